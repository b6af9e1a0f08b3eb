package entropy

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/larderdb/larder/internal/sys/simd"
)

const (
	listLen = 256
	// maxGap is the furthest that a patch can be from the one before.
	maxGap = 255
	// windowHeader is the usual size of what precedes a window's codes.
	windowHeader = 3
	// minGain is the share of its size that coding must save on a plane. Less is
	// not worth the time to encode and decode it.
	minGain = 1.0 / 16
)

// Planes splits elements by byte. A plane whose bytes lie close together, as
// the exponents of floats do, is coded as short distances from a base. The lowest
// two planes may instead go through a list of common values, which suits token ids.
type Planes struct {
	width int
	turn  int        // how far the top 16 bits are rotated left: 1 moves a float's sign out of its exponent's way
	plain byte       // bit j is set if plane j is stored as it is
	list  *simd.List // or nil
	// places has 1 + each 16-bit value's place in the list, or 0.
	places func() *[1 << 16]uint16
}

// TrainPlanes returns a Planes for elements of that width. Without samples it
// takes only the top plane of floats, or the upper planes of integers, for worth coding.
func TrainPlanes(samples []Array, width int, floats bool) *Planes {
	p := &Planes{width: width, plain: 1}
	if floats && width > 1 {
		p.turn, p.plain = 1, 1<<(width-1)-1
	}
	if len(samples) == 0 {
		return p
	}

	// Measure each plane as windows, and count the values of the lowest 16 bits.
	var sizes [8]int
	n, counts := totalLen(samples), make([]int32, 1<<16)
	var buffer []byte
	for _, a := range samples {
		planes := p.split(a.Data, &buffer)
		for j, plane := range planes[:width] {
			sizes[j] += fitWindow(plane, 0).size
		}
		for i := range planes[1] {
			counts[int(planes[0][i])|int(planes[1][i])<<8]++
		}
	}
	p.plain = 0
	for j, size := range sizes[:width] {
		if float64(size) > (1-minGain)*float64(n) {
			p.plain |= 1 << j
			sizes[j] = n
		}
	}
	if width > 1 {
		if list, size := trainList(counts, n); float64(size+len(samples)) < float64(sizes[0]+sizes[1])-minGain*float64(n) {
			p.plain &^= 0b11
			p.setList(list)
		}
	}
	return p
}

// trainList lists the commonest of n values, and returns the size that all then take.
func trainList(counts []int32, n int) (list *simd.List, size int) {
	var repeated []int
	for value, count := range counts {
		if count > 1 {
			repeated = append(repeated, value)
		}
	}
	slices.SortFunc(repeated, func(a, b int) int { return cmp.Or(int(counts[b]-counts[a]), a-b) })
	list, size = new(simd.List), 2*n+n/8
	for i, value := range repeated[:min(len(repeated), listLen)] {
		list.Low[i], list.High[i] = byte(value), byte(value>>8)
		size -= int(counts[value]) - 1 // its first occurrence stands for those that training has missed
	}
	return list, size
}

func (p *Planes) setList(list *simd.List) {
	p.list = list
	p.places = sync.OnceValue(func() *[1 << 16]uint16 {
		places := new([1 << 16]uint16)
		for i := listLen - 1; i >= 0; i-- {
			places[int(list.Low[i])|int(list.High[i])<<8] = uint16(i + 1)
		}
		return places
	})
}

// Marshal returns the parameters.
func (p *Planes) Marshal() []byte {
	data := []byte{byte(p.turn), p.plain}
	if p.list != nil {
		data = slices.Concat(data, p.list.Low[:], p.list.High[:])
	}
	return data
}

// ParsePlanes is the inverse of [Planes.Marshal].
func ParsePlanes(data []byte, width int) (*Planes, error) {
	in := parser{data: data}
	p := &Planes{width: width, turn: in.number("rotation", min(width-1, 1)), plain: in.bytes(1)[0]}
	if len(in.data) > 0 {
		p.setList(&simd.List{Low: [listLen]byte(in.bytes(listLen)), High: [listLen]byte(in.bytes(listLen))})
	}
	if err := in.finish(); err != nil {
		return nil, err
	}
	if p.plain>>width != 0 || p.list != nil && (width == 1 || p.plain&0b11 != 0) {
		return nil, fmt.Errorf("the planes do not suit elements of %d bytes", width)
	}
	return p, nil
}

// cut returns planes for size bytes of elements, in *buffer.
func (p *Planes) cut(size int, buffer *[]byte) (planes simd.Planes) {
	*buffer = slices.Grow((*buffer)[:0], size)[:size]
	planes.Cut(*buffer, p.width)
	return planes
}

func (p *Planes) split(data []byte, buffer *[]byte) simd.Planes {
	planes := p.cut(len(data), buffer)
	planes.Split(data, p.width, p.turn)
	return planes
}

// firstUnlisted returns the lowest plane that the list does not cover.
func (p *Planes) firstUnlisted() int {
	if p.list != nil {
		return 2
	}
	return 0
}

// Encode appends the coded elements to dst. It grows and uses *scratch.
func (p *Planes) Encode(dst []byte, a Array, scratch *[]byte) []byte {
	start, planes := len(dst), p.split(a.Data, scratch)
	for j := p.width - 1; j >= p.firstUnlisted(); j-- {
		if p.plain>>j&1 != 0 {
			dst = append(dst, planes[j]...)
			continue
		}
		// A body has a bit for each element at least, so that its size bounds their number.
		minBits := 0
		if j == 0 && 8*(len(dst)-start+windowHeader) < a.Len() {
			minBits = 1
		}
		dst = fitWindow(planes[j], minBits).encode(dst, planes[j])
	}
	if p.list != nil {
		dst = p.appendListed(dst, planes[0], planes[1])
	}
	return dst
}

// appendListed writes what [simd.List.LookUp] reads. It overwrites the planes.
func (p *Planes) appendListed(dst, low, high []byte) []byte {
	at := len(dst)
	dst = append(dst, make([]byte, (len(low)+7)/8)...)
	places, bitmap, unlisted := p.places(), dst[at:], 0
	for i := range low {
		l, h := low[i], high[i]
		place := int(places[uint16(l)|uint16(h)<<8]) - 1
		missing := place >> 8 // all ones or none, since a branch would be mispredicted
		low[i] = byte(place&^missing | int(l)&missing)
		high[unlisted] = h
		unlisted -= missing
		bitmap[i>>3] |= byte(missing&1) << (i & 7)
	}
	return append(append(dst, high[:unlisted]...), low...)
}

// Decode fills dst from src. It grows and uses *scratch.
func (p *Planes) Decode(dst, src []byte, scratch *[]byte) (err error) {
	planes := p.cut(len(dst), scratch)
	n := len(planes[0])
	if n > 8*len(src) {
		return errShort
	}
	for j := p.width - 1; j >= p.firstUnlisted(); j-- {
		if p.plain>>j&1 == 0 {
			if src, err = decodeWindow(planes[j], src); err != nil {
				return err
			}
			continue
		}
		if len(src) < n {
			return errShort
		}
		planes[j], src = src[:n], src[n:]
	}
	if p.list == nil && len(src) > 0 {
		return errLong
	}
	if p.list != nil && !p.list.LookUp(planes[0], planes[1], src) {
		return errors.New("the listed values do not match their bitmap")
	}
	planes.Join(dst, p.width, p.turn)
	return nil
}

// window codes the bytes from base to base + 1<<bits - 1, which may wrap around.
// Any others are patched in afterwards.
type window struct {
	bits int
	base byte
	size int // that the plane takes, roughly
}

// fitWindow returns the window in which a plane is smallest.
func fitWindow(plane []byte, minBits int) window {
	n := len(plane)
	if minBits == 0 && string(plane[1:]) == string(plane[:n-1]) {
		return window{base: plane[0], size: windowHeader}
	}
	// Two tables, so that runs of one value do not wait on one counter.
	var counts [2][256]uint32
	for i, b := range plane {
		counts[i&1][b]++
	}
	// below[v] counts the bytes less than v, going round twice.
	var below [2*256 + 1]uint32
	commonest, most := 0, uint32(0)
	for v := range 256 {
		count := counts[0][v] + counts[1][v]
		below[v+1] = below[v] + count
		below[v+257] = below[v+1] + uint32(n)
		if count > most {
			commonest, most = v, count
		}
	}
	// Try the windows that hold the commonest byte, until wider ones cannot win.
	best := window{bits: 8, size: windowHeader + n}
	for bits := minBits; windowHeader+(n*bits+7)/8 < best.size; bits++ {
		for first := commonest - 1<<bits + 1; first <= commonest; first++ {
			base := first & 255
			outside := n - int(below[base+1<<bits]-below[base])
			size := windowHeader + (n*bits+7)/8 + 2*outside
			if size < best.size {
				best = window{bits, byte(base), size}
			}
		}
	}
	return best
}

func (w window) encode(dst, plane []byte) []byte {
	dst = simd.PackCodes(append(dst, byte(w.bits), w.base), plane, w.bits, w.base)
	start, last := len(dst), 0
	for i := 0; ; i++ {
		if i += simd.IndexOutside(plane[i:], w.bits, w.base); i == len(plane) {
			break
		}
		// Patches that change nothing bridge a long gap.
		for i-last > maxGap {
			last += maxGap
			dst = append(dst, maxGap, plane[last])
		}
		dst = append(dst, byte(i-last), plane[i])
		last = i
	}
	var count [binary.MaxVarintLen64]byte
	return slices.Insert(dst, start, binary.AppendUvarint(count[:0], uint64(len(dst)-start)/2)...)
}

// decodeWindow fills a plane from the start of src, and returns the rest.
func decodeWindow(plane, src []byte) (rest []byte, err error) {
	if len(src) < windowHeader {
		return nil, errShort
	}
	bits, base, codes := int(src[0]), src[1], src[2:]
	if bits > 8 {
		return nil, fmt.Errorf("a plane has codes of %d bits", bits)
	}
	rest = codes[min((len(plane)*bits+7)/8, len(codes)):]
	count, n := binary.Uvarint(rest)
	if n <= 0 || count > uint64(len(rest)-n)/2 {
		return nil, errShort
	}
	patches, rest := rest[n:n+2*int(count)], rest[n+2*int(count):]
	simd.UnpackCodes(plane, codes, bits, base)
	for i, at := 1, 0; i < len(patches); i += 2 {
		if at += int(patches[i-1]); at >= len(plane) {
			return nil, errors.New("a patch lies past the last element")
		}
		plane[at] = patches[i]
	}
	return rest, nil
}
