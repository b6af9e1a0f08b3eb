// Package entropy holds the codecs that learn from samples: [Dict] and [Planes],
// whose codes have fixed widths and decode fast, and [Model], which codes with
// rANS and is small. All hold any value, whatever they were trained on, and all
// are safe for concurrent use. docs/codecs.md gives their bytes.
package entropy

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/larderdb/larder/internal/sys/simd"
	"github.com/larderdb/larder/kv"
)

// MaxPeriod is the most columns that a codec tells apart.
const MaxPeriod = 1024

var (
	errShort = errors.New("the data ends too soon")
	errLong  = errors.New("bytes follow the last element")
)

// Array is elements, taken as unsigned little-endian integers.
type Array struct {
	Data []byte
	// Width is the bytes in an element: 1, 2, 4 or 8.
	Width int
	// Row is the elements in a row.
	Row int
}

// Len returns the number of elements.
func (a Array) Len() int { return len(a.Data) / a.Width }

func totalLen(samples []Array) (n int) {
	for _, a := range samples {
		n += a.Len()
	}
	return n
}

// at returns element i, and 0 before the first.
func (a Array) at(i int) uint64 {
	if i < 0 {
		return 0
	}
	return load(a.Data[i*a.Width:], a.Width)
}

func load(data []byte, width int) uint64 {
	switch width {
	case 1:
		return uint64(data[0])
	case 2:
		return uint64(binary.LittleEndian.Uint16(data))
	case 4:
		return uint64(binary.LittleEndian.Uint32(data))
	}
	return binary.LittleEndian.Uint64(data)
}

func appendWord(dst []byte, v uint64, width int) []byte {
	return binary.LittleEndian.AppendUint64(dst, v)[:len(dst)+width]
}

// before returns the element that distance before i, or 0 if there is none.
func before[T simd.Word](data []T, i, distance int) T {
	if j := i - distance; uint(j) < uint(len(data)) {
		return data[j]
	}
	return 0
}

func lowBits(n int) uint64 { return 1<<n - 1 }

// parser reads a codec's parameters. After a fault it returns zeros.
type parser struct {
	data []byte
	err  error
}

func (p *parser) fail(err error) {
	p.err, p.data = cmp.Or(p.err, err), nil
}

func (p *parser) number(what string, limit int) int {
	v, n := binary.Uvarint(p.data)
	if n <= 0 {
		p.fail(errShort)
		return 0
	}
	if v > uint64(limit) {
		p.fail(&kv.LimitError{What: what, Size: int64(min(v, 1<<63-1)), Limit: int64(limit)})
		return 0
	}
	p.data = p.data[n:]
	return int(v)
}

// count reads how many things follow, each of at least size bytes.
func (p *parser) count(what string, limit, size int) int {
	n := p.number(what, limit)
	if n*size > len(p.data) {
		p.fail(errShort)
		return 0
	}
	return n
}

func (p *parser) bytes(n int) []byte {
	if n > len(p.data) {
		p.fail(errShort)
		return make([]byte, n)
	}
	b := p.data[:n]
	p.data = p.data[n:]
	return b
}

func (p *parser) word(width int) uint64 { return load(p.bytes(width), width) }

func (p *parser) finish() error {
	if len(p.data) > 0 {
		p.fail(errors.New("bytes follow the last table"))
	}
	return p.err
}

func appendNumbers(dst []byte, numbers ...int) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	return dst
}

// seen is how often a value occurs in a sequence, and where.
type seen struct {
	value              uint64
	count, first, last int
}

// tally splits the distinct values of a sequence into those that are likely to
// come again, most frequent first, and the rest. A value that occurs once is not
// likely to, nor is one that fills a short stretch, as a serial number does.
func tally(values []uint64) (common, rare []seen) {
	var all []seen
	var small [256]int
	large := map[uint64]int{}
	for i, v := range values {
		var k int
		if v < 256 {
			k = small[v]
		} else {
			k = large[v]
		}
		if k == 0 {
			all = append(all, seen{value: v, first: i})
			if k = len(all); v < 256 {
				small[v] = k
			} else {
				large[v] = k
			}
		}
		all[k-1].count++
		all[k-1].last = i
	}
	for _, s := range all {
		if s.last-s.first > len(values)/16 {
			common = append(common, s)
		} else {
			rare = append(rare, s)
		}
	}
	slices.SortFunc(common, func(a, b seen) int { return cmp.Or(b.count-a.count, cmp.Compare(a.value, b.value)) })
	return common, rare
}
