package entropy

import (
	"errors"

	"github.com/larderdb/larder/internal/sys/simd"
)

var errState = errors.New("the stream does not end with the last element")

// decoder holds all of a Model's tables in flat form.
type decoder struct {
	views   []view
	symbols []symbol
	// slots gives, for each state modulo a table's total, the symbol's place in that table.
	slots []uint16
	// packed has the same for byte elements, as freq<<20 | (slot-start)<<8 | base,
	// or 0 for a symbol with extra bits.
	packed  []uint32
	context context
	// The class of a neighbour that is a byte, and its table in column 0.
	byValue     [256]byte
	byNeighbour *[256]view
}

// view is a table's part of a decoder.
type view struct {
	slots, symbols, mask, precision uint32
}

func (m *Model) newDecoder() *decoder {
	d := &decoder{context: m.context}
	for v := range d.byValue {
		d.byValue[v] = byte(m.context.class(uint64(v)))
	}
	for _, t := range m.tables {
		d.views = append(d.views, view{uint32(len(d.slots)), uint32(len(d.symbols)), 1<<t.precision - 1, uint32(t.precision)})
		d.symbols = append(d.symbols, t.symbols...)
		for i, s := range t.symbols {
			for offset := range uint32(s.freq) {
				d.slots = append(d.slots, uint16(i))
				if m.width == 1 && s.bits == 0 {
					d.packed = append(d.packed, uint32(s.freq)<<20|offset<<8|uint32(s.base))
				} else if m.width == 1 {
					d.packed = append(d.packed, 0)
				}
			}
		}
	}
	if m.width == 1 && m.context.Neighbour != (Neighbour{}) {
		d.byNeighbour = new([256]view)
		for v, class := range d.byValue {
			d.byNeighbour[v] = d.views[class]
		}
	}
	return d
}

// stream is the state of a decoding.
type stream struct {
	x     uint64
	words []uint32
	// The distances of the neighbours.
	predictor, context int
	period             int
}

// Decode fills dst, which has rows of that many elements, from src.
func (m *Model) Decode(dst, src []byte, row int) error {
	s := stream{period: m.period, predictor: m.predictor.distance(row), context: m.context.distance(row)}
	s.x, s.words = splitHead(src)
	switch d := m.decoder(); m.width {
	case 1:
		d.decodeBytes(&s, dst)
	case 2:
		decodeWords(d, &s, simd.Words[uint16](dst))
	case 4:
		decodeWords(d, &s, simd.Words[uint32](dst))
	default:
		decodeWords(d, &s, simd.Words[uint64](dst))
	}
	if !ended(s.x, len(s.words)) {
		return errState
	}
	return nil
}

// splitHead returns the state that a body starts in, and the words that follow.
func splitHead(src []byte) (x uint64, words []uint32) {
	head := len(src)
	if head > 8 {
		head = 5 + (head-5)%4
	}
	return loadShort(src[:head]), simd.Words[uint32](src[head:])
}

// ended reports whether a stream is as it should be after its last element.
func ended(x uint64, wordsLeft int) bool { return wordsLeft == 0 && (x == 0 || x == low) }

func (s *stream) refill(x uint64) uint64 {
	if x < low && len(s.words) > 0 {
		x = x<<32 | uint64(s.words[0])
		s.words = s.words[1:]
	}
	return x
}

// next decodes one residual from state x, and returns the new state too.
func (d *decoder) next(s *stream, v *view, x uint64) (residual, state uint64) {
	slot := uint32(x) & v.mask
	symbol := &d.symbols[v.symbols+uint32(d.slots[v.slots+slot])]
	x = s.refill(uint64(symbol.freq)*(x>>(v.precision&63)) + uint64(slot-uint32(symbol.start)))
	if symbol.bits == 0 {
		return symbol.base, x
	}
	n := min(symbol.bits, 32)
	extra := x & (1<<n - 1)
	x = s.refill(x >> n)
	if n = symbol.bits - n; n > 0 {
		extra |= x & (1<<n - 1) << 32
		x = s.refill(x >> n)
	}
	return symbol.base + extra<<(symbol.shift&63), x
}

func decodeWords[T simd.Word](d *decoder, s *stream, dst []T) {
	x, column := s.x, 0
	for i := range dst {
		v := &d.views[column+d.context.class(uint64(before(dst, i, s.context)))]
		if column++; column == s.period {
			column = 0
		}
		var residual uint64
		residual, x = d.next(s, v, x)
		dst[i] = T(residual) + before(dst, i, s.predictor)
	}
	s.x = x
}

func (d *decoder) decodeBytes(s *stream, dst []byte) {
	lag := s.context
	for i := 0; ; i++ {
		if s.period == 1 && s.predictor == lag && lag < len(dst) {
			if i = d.plainBytes(s, dst[:lag], i); i >= lag {
				i += d.laggedBytes(s, dst[i:], dst[i-lag:])
			}
		} else {
			i = d.plainBytes(s, dst, i)
		}
		if i >= len(dst) {
			return
		}
		var residual uint64
		residual, s.x = d.next(s, &d.views[i%s.period+int(d.byValue[before(dst, i, s.context)])], s.x)
		dst[i] = byte(residual) + before(dst, i, s.predictor)
	}
}

// laggedBytes is plainBytes for one column whose elements, as in an image, have
// one neighbour as both context and predictor.
func (d *decoder) laggedBytes(s *stream, dst, neighbours []byte) int {
	x, packed, views := s.x, d.packed, d.byNeighbour
	for i := range neighbours[:len(dst)] {
		v := &views[neighbours[i]]
		entry := uint64(packed[v.slots+uint32(x)&v.mask])
		if entry == 0 {
			s.x = x
			return i
		}
		x = s.refill(entry>>20*(x>>(v.precision&63)) + entry>>8&0xfff)
		dst[i] = byte(entry) + neighbours[i]
	}
	s.x = x
	return len(dst)
}

// plainBytes decodes from element i up to the first with extra bits, and returns
// where that is. It makes no calls, so that its state stays in registers.
func (d *decoder) plainBytes(s *stream, dst []byte, i int) int {
	x, column := s.x, i%s.period
	for ; uint(i) < uint(len(dst)); i++ {
		v := &d.views[column+int(d.byValue[before(dst, i, s.context)])]
		entry := uint64(d.packed[v.slots+uint32(x)&v.mask])
		if entry == 0 {
			break
		}
		x = s.refill(entry>>20*(x>>(v.precision&63)) + entry>>8&0xfff)
		dst[i] = byte(entry) + before(dst, i, s.predictor)
		if column++; column == s.period {
			column = 0
		}
	}
	s.x = x
	return i
}

// loadShort reads a little-endian number of at most eight bytes.
func loadShort(src []byte) (v uint64) {
	for i, b := range src {
		v |= uint64(b) << (8 * i & 63)
	}
	return v
}
