package entropy

import (
	"errors"
	"math"
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"github.com/larderdb/larder/internal/sys/simd"
)

const maxCodeBits = 12

// Dict replaces each element with its place in its column's list of values.
// Values that are in no list follow the codes in full.
type Dict struct {
	width int
	// Each column's codes have just enough bits for its count itself, which means any other value.
	columns []simd.DictColumn
	// values has each column's list, padded so that every code is a place in it.
	values []byte
	// starts has the bits before each column's code in a period, and then the period's.
	starts []int
	codes  func() []map[uint64]uint16
	vector *simd.Dict // nil unless it can do the decoding
}

// TrainDict returns a Dict for elements of that width, of which element i is in
// column i%period.
func TrainDict(samples []Array, width, period int) *Dict {
	sequences := make([][]uint64, period)
	for _, a := range samples {
		for i := range a.Len() {
			sequences[i%period] = append(sequences[i%period], a.at(i))
		}
	}
	d := newDict(width)
	for _, sequence := range sequences {
		common, _ := tally(sequence)
		best, bestCost := common, math.MaxInt
		for size := range maxCodeBits + 1 {
			listed := common[:min(len(common), 1<<size-1)]
			// A value's first occurrence stands for those that training has missed.
			missed := len(sequence)
			for _, s := range listed {
				missed -= s.count - 1
			}
			if cost := size*len(sequence) + 8*width*missed; cost < bestCost {
				best, bestCost = listed, cost
			}
		}
		var list []byte
		for _, s := range best {
			list = appendWord(list, s.value, width)
		}
		d.addColumn(list)
	}
	d.vectorize()
	return d
}

func newDict(width int) *Dict {
	d := &Dict{width: width, starts: []int{0}}
	d.codes = sync.OnceValue(func() (codes []map[uint64]uint16) {
		for j, c := range d.columns {
			codes = append(codes, make(map[uint64]uint16, c.Count))
			for code := range c.Count {
				codes[j][load(d.values[int(c.First+code)*width:], width)] = uint16(code)
			}
		}
		return codes
	})
	return d
}

func (d *Dict) addColumn(list []byte) {
	count := len(list) / d.width
	size := bits.Len(uint(count))
	d.starts = append(d.starts, d.starts[len(d.columns)]+size)
	d.columns = append(d.columns, simd.DictColumn{First: uint32(len(d.values) / d.width), Count: uint32(count), Bits: uint32(size), Mask: 1<<size - 1})
	d.values = append(append(d.values, list...), make([]byte, (1<<size-count)*d.width)...)
}

// ParseDict is the inverse of [Dict.Marshal].
func ParseDict(data []byte, width int) (*Dict, error) {
	p, d := parser{data: data}, newDict(width)
	for range p.count("column count", MaxPeriod, 1) {
		d.addColumn(p.bytes(width * p.count("value count", 1<<maxCodeBits-1, width)))
	}
	if len(d.columns) == 0 {
		p.fail(errors.New("there are no columns"))
	}
	if err := p.finish(); err != nil {
		return nil, err
	}
	d.vectorize()
	return d, nil
}

// vectorize is called once all columns are there.
func (d *Dict) vectorize() {
	if d.width == 4 {
		d.vector = simd.NewDict(d.columns, d.values)
	}
}

// Marshal returns the Dict's parameters.
func (d *Dict) Marshal() []byte {
	data := appendNumbers(nil, len(d.columns))
	for _, c := range d.columns {
		data = append(appendNumbers(data, int(c.Count)), d.values[int(c.First)*d.width:][:int(c.Count)*d.width]...)
	}
	return data
}

// codeBytes returns the size of the codes of n elements.
func (d *Dict) codeBytes(n int) int {
	period := len(d.columns)
	switch period {
	case 1:
		return (n*d.starts[1] + 7) / 8
	case n:
		return (d.starts[n] + 7) / 8
	}
	return (n/period*d.starts[period] + d.starts[n%period] + 7) / 8
}

// Encode appends the coded elements to dst.
func (d *Dict) Encode(dst []byte, a Array) []byte {
	codes, at := d.codes(), len(dst)
	dst = append(dst, make([]byte, d.codeBytes(a.Len()))...)
	pending, have, j := uint32(0), uint32(0), 0
	for data := a.Data; len(data) > 0; data = data[d.width:] {
		v, c := load(data, d.width), &d.columns[j]
		code, ok := codes[j][v]
		if !ok {
			code, dst = uint16(c.Count), appendWord(dst, v, d.width)
		}
		pending |= uint32(code) << have
		for have += c.Bits; have >= 8; have -= 8 {
			dst[at] = byte(pending)
			at, pending = at+1, pending>>8
		}
		if j++; j == len(d.columns) {
			j = 0
		}
	}
	if have > 0 {
		dst[at] = byte(pending)
	}
	return dst
}

// Decode fills dst from src. It grows and uses *scratch.
func (d *Dict) Decode(dst, src []byte, scratch *[]byte) error {
	size := d.codeBytes(len(dst) >> bits.TrailingZeros(uint(d.width)))
	if size > len(src) {
		return errShort
	}
	if len(src)-size > len(dst) {
		return errLong
	}
	var end int
	if d.vector != nil {
		end = d.vector.Decode(simd.Words[uint32](dst), src, size)
	} else {
		end = d.decodePlainly(dst, src, size, scratch)
	}
	if end > len(src) {
		return errShort
	}
	if end < len(src) {
		return errLong
	}
	return nil
}

// decodePlainly takes unlisted values from offset at of src, and returns where they end.
func (d *Dict) decodePlainly(dst, src []byte, at int, scratch *[]byte) int {
	// In this copy every code can be loaded as four bytes, and every element can
	// be an unlisted value, so the loop needs no checks.
	*scratch = append(slices.Grow((*scratch)[:0], at+len(dst)+8), src...)
	codes := unsafe.Pointer(unsafe.SliceData(*scratch))
	switch d.width {
	case 1:
		return decodeDict(d, dst, codes, at)
	case 2:
		return decodeDict(d, simd.Words[uint16](dst), codes, at)
	case 4:
		return decodeDict(d, simd.Words[uint32](dst), codes, at)
	}
	return decodeDict(d, simd.Words[uint64](dst), codes, at)
}

func decodeDict[T simd.Word](d *Dict, dst []T, src unsafe.Pointer, at int) int {
	values, bit := unsafe.Pointer(unsafe.SliceData(d.values)), uint(0)
	if len(d.columns) == 1 {
		c := d.columns[0]
		for i := range dst {
			code := *(*uint32)(unsafe.Add(src, bit>>3)) >> (bit & 7) & c.Mask
			bit += uint(c.Bits)
			dst[i] = *(*T)(unsafe.Add(values, uintptr(code)*unsafe.Sizeof(T(0))))
			if code >= c.Count {
				dst[i] = *(*T)(unsafe.Add(src, at))
				at += int(unsafe.Sizeof(T(0)))
			}
		}
		return at
	}
	j := 0
	for i := range dst {
		c := &d.columns[j]
		if j++; j == len(d.columns) {
			j = 0
		}
		code := *(*uint32)(unsafe.Add(src, bit>>3)) >> (bit & 7) & c.Mask
		bit += uint(c.Bits)
		// Columns miss at unlike rates, which a branch would predict badly.
		v, next := *(*T)(unsafe.Add(values, uintptr(c.First+code)*unsafe.Sizeof(T(0)))), *(*T)(unsafe.Add(src, at))
		unlisted := int(int32(c.Count-code-1) >> 31)
		dst[i] = v ^ (v^next)&T(unlisted)
		at += int(unsafe.Sizeof(T(0))) & unlisted
	}
	return at
}
