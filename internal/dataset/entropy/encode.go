package entropy

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
	"sort"
	"unsafe"

	"github.com/larderdb/larder/internal/sys/simd"
)

const (
	// low is the least state between the first word of a stream and the last.
	low = 1 << 32
	// From state 0 a table's first symbol costs nothing. Arrays longer than
	// freeElements start from low instead, so that their size bounds their length.
	freeElements = 1 << 16
)

// MaxElementsPerByte bounds a Model's ratio: n coded bytes hold at most n+1 times
// this many elements.
const MaxElementsPerByte = freeElements

// encoder finds the symbol for a value, by table.
type encoder struct {
	finders []finder
	bytes   [][256]code // what the finders say, if elements are bytes
}

// code is what encoding needs of a symbol.
type code struct {
	freq, start uint16
	ranged      uint16 // 1 + its place in its table if it has extra bits, or 0
	precision   uint8
}

type finder struct {
	exact  map[uint64]code
	ranges []span // sorted by base
	escape code
}

type span struct {
	base, free uint64
	code       code
}

func (m *Model) newEncoder() *encoder {
	e := &encoder{}
	for _, t := range m.tables {
		f := finder{exact: map[uint64]code{}}
		for i, s := range t.symbols {
			c := code{s.freq, s.start, uint16(i + 1), uint8(t.precision)}
			switch int(s.bits) {
			case 0:
				c.ranged = 0
				f.exact[s.base] = c
			case 8 * m.width:
				f.escape = c
			default:
				f.ranges = append(f.ranges, span{s.base, lowBits(int(s.bits)) << s.shift, c})
			}
		}
		slices.SortStableFunc(f.ranges, func(a, b span) int { return cmp.Compare(a.base, b.base) })
		if m.width > 1 {
			e.finders = append(e.finders, f)
			continue
		}
		var direct [256]code
		for v := range direct {
			direct[v] = f.find(uint64(v))
		}
		e.bytes = append(e.bytes, direct)
	}
	return e
}

func (f *finder) find(v uint64) code {
	if c, ok := f.exact[v]; ok {
		return c
	}
	if k := sort.Search(len(f.ranges), func(k int) bool { return f.ranges[k].base > v }); k > 0 {
		if r := &f.ranges[k-1]; (v-r.base)&^r.free == 0 {
			return r.code
		}
	}
	return f.escape
}

// Encode appends the coded elements to dst. rANS decodes in the opposite order
// to that of encoding, so it works backwards and then reverses what it wrote.
func (m *Model) Encode(dst []byte, a Array) []byte {
	start := len(dst)
	var x uint64
	if a.Len() > freeElements {
		x = low
	}
	switch m.width {
	case 1:
		dst, x = encodeWords(m, dst, x, a.Data, a.Row)
	case 2:
		dst, x = encodeWords(m, dst, x, simd.Words[uint16](a.Data), a.Row)
	case 4:
		dst, x = encodeWords(m, dst, x, simd.Words[uint32](a.Data), a.Row)
	default:
		dst, x = encodeWords(m, dst, x, simd.Words[uint64](a.Data), a.Row)
	}
	for size := (bits.Len64(x) + 7) / 8; size > 0; size-- {
		dst = append(dst, byte(x>>(8*size-8)))
	}
	slices.Reverse(dst[start:])
	return dst
}

func encodeWords[T simd.Word](m *Model, dst []byte, x uint64, src []T, row int) ([]byte, uint64) {
	e, context, predictor := m.encoder(), m.context.distance(row), m.predictor.distance(row)
	for i, column := len(src)-1, len(src)%m.period; i >= 0; i-- {
		if column--; column < 0 {
			column = m.period - 1
		}
		k, v := column+m.context.class(uint64(before(src, i, context))), uint64(src[i]-before(src, i, predictor))
		var c code
		if unsafe.Sizeof(T(0)) == 1 {
			c = e.bytes[k][byte(v)]
		} else {
			c = e.finders[k].find(v)
		}
		if c.ranged != 0 {
			s := &m.tables[k].symbols[c.ranged-1]
			extra := (v - s.base) >> s.shift & lowBits(int(s.bits))
			if s.bits > 32 {
				dst, x = pushBits(dst, x, extra>>32, s.bits-32)
			}
			dst, x = pushBits(dst, x, extra&(low-1), min(s.bits, 32))
		}
		freq := uint64(c.freq)
		if x>>1>>((63-c.precision)&63) >= freq {
			dst, x = binary.BigEndian.AppendUint32(dst, uint32(x)), x>>32
		}
		x = x/freq<<(c.precision&63) + x%freq + uint64(c.start)
	}
	return dst, x
}

func pushBits(dst []byte, x, v uint64, n uint8) ([]byte, uint64) {
	if x>>(64-n) != 0 {
		dst, x = binary.BigEndian.AppendUint32(dst, uint32(x)), x>>32
	}
	return dst, x<<n | v
}
