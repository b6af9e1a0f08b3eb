package simd

import (
	"math/bits"
	"unsafe"
)

// One rANS stream decodes slowly, because each element waits for the one before.
// Many streams in lockstep keep the processor busy. docs/codecs.md has the
// arithmetic, under entropy.

// Limits of decoding in lockstep.
const (
	MaxLanes   = 64
	MaxClasses = 32 // as many as two vectors hold
	MaxSymbols = 1 << 20
)

// Row is one element, of at most 32 bits, of each stream.
type Row [MaxLanes]uint32

// Lanes is the state of some streams. Call Reset first.
type Lanes struct {
	*laneRows
	words []uint32 // with a spare one at the end, for loading ahead
	count int      // of streams
	steps int      // that the kernel has taken
}

// laneRows has no pointers, so the allocator aligns it for vectors.
type laneRows struct {
	high, low Row // the halves of each state
	// Stream k has words[at[k]:end[k]] still to read.
	at, end Row
	// The kernel loads words ahead: word[k] is words[wordAt[k]].
	word, wordAt Row //nolint:unused // only the assembly uses them

	// What one phase of a step leaves for the next.
	slots, precisions, entries Row //nolint:unused // only the assembly uses slots
	bases, details             Row // the halves of each Symbol
}

// Reset removes all streams.
func (l *Lanes) Reset() {
	if l.laneRows == nil {
		l.laneRows = new(laneRows)
	}
	*l.laneRows = laneRows{}
	l.words = append(l.words[:0], 0)
	l.count, l.steps = 0, 0
}

// Add gives the next lane, after a Reset, to a stream in state x. It copies the
// words. If there are any, x is at least 1<<32, and then stays so until they run out.
func (l *Lanes) Add(x uint64, words []uint32) {
	k, start := l.count, len(l.words)-1
	l.words = append(append(l.words[:start], words...), 0)
	l.setState(k, x)
	l.at[k], l.end[k] = uint32(start), uint32(start+len(words))
	l.count++
}

// Retire idles the last stream, and returns its state and how many words it has left.
func (l *Lanes) Retire() (x uint64, wordsLeft int) {
	l.count--
	k := l.count
	x, wordsLeft = l.state(k), int(l.end[k]-l.at[k])
	l.setState(k, 0) // in which the kernel finds the commonest symbol, and so stays on its fast path
	return x, wordsLeft
}

// Len returns the number of streams.
func (l *Lanes) Len() int { return l.count }

func (l *laneRows) state(k int) uint64 { return uint64(l.high[k])<<32 | uint64(l.low[k]) }

func (l *laneRows) setState(k int, x uint64) { l.high[k], l.low[k] = uint32(x>>32), uint32(x) }

// Symbol stands for the values Base + extra<<Shift, where extra has that many
// Bits. The kernels load it as one 64-bit word.
type Symbol struct {
	Base        uint32
	Bits, Shift uint8
	Freq        uint16
}

// Tables is all tables of frequencies of a model, end to end.
type Tables struct {
	// views has each table's first slot<<4 | its precision, and then spare
	// entries, so that MaxClasses can be loaded from any column.
	views []uint32
	// slots has the place in symbols<<12 | how far the slot is from its symbol's first.
	slots   []uint32
	symbols []Symbol
	// packed is nil unless elements are bytes. It has, for each slot,
	// Freq<<20 | how far it is from the first<<8 | Base, or 0 if there are extra bits.
	packed []uint32

	classes      [256]byte
	contextShift uint32
	elementMask  uint32

	// lookups is by column, or if there are classes by the context's byte: all of
	// it if elements are bytes. It too has spare entries.
	lookups []lookup
}

// NewTables takes elements of 1, 2 or 4 bytes, and at most MaxSymbols symbols.
// Each table's frequencies add up to a power of two, at most 4,096.
//
// An element's table is either that of its column, and then all classes are 0,
// or classes[byte(context>>shift)], which is below MaxClasses.
func NewTables(tables [][]Symbol, width int, classes *[256]byte, shift int) *Tables {
	t := &Tables{classes: *classes, contextShift: uint32(shift), elementMask: 1<<(8*width) - 1}
	for _, symbols := range tables {
		first := len(t.slots)
		for _, s := range symbols {
			t.addSymbol(s, width)
		}
		t.views = append(t.views, uint32(first<<4|bits.TrailingZeros(uint(len(t.slots)-first))))
	}

	entries, byteShift := t.slots, 0
	if width == 1 {
		entries, byteShift = t.packed, shift
	}
	for i := range len(tables) + 256 {
		view := t.views[min(i, len(tables)-1)]
		if *classes != [256]byte{} {
			view = t.views[classes[byte(i)>>byteShift]]
		}
		t.lookups = append(t.lookups, lookup{unsafe.Pointer(&entries[view>>4]), 1<<(view&15) - 1, view & 15})
	}
	t.views = append(t.views, make([]uint32, MaxClasses)...)
	return t
}

func (t *Tables) addSymbol(s Symbol, width int) {
	for offset := range uint32(s.Freq) {
		t.slots = append(t.slots, uint32(len(t.symbols))<<12|offset)
		if width == 1 && s.Bits == 0 {
			t.packed = append(t.packed, uint32(s.Freq)<<20|offset<<8|s.Base)
		} else if width == 1 {
			t.packed = append(t.packed, 0)
		}
	}
	t.symbols = append(t.symbols, s)
}

// Step decodes into out the next element of each stream. It is in that column,
// and is coded less its predictor. If the tables have no classes, context must be
// zeros. The rest of out may change too.
func (l *Lanes) Step(t *Tables, column int, out, predictor, context *Row) {
	if !stepKernel(l, t, column, out, predictor, context) {
		l.stepPlain(t, column, out, predictor, context)
	}
}

// The size of a Tile.
const (
	TileLanes = 16
	TileRows  = 64
)

// Tile has, for each of some lanes, its elements from successive rows.
type Tile [TileLanes][4 * TileRows]byte

// Transpose fills the tile with elements of that width from the first n rows,
// n being at least 1, and from the lanes that start at firstLane, a multiple of
// TileLanes. Every value in rows, also past the first n, must fit that width.
func (t *Tile) Transpose(rows *[TileRows]Row, firstLane, n, width int) {
	if !transposeKernel(t, rows, firstLane, len(rows[:n]), width) {
		t.transposePlain(rows, firstLane, n, width)
	}
}

// transposePlain takes two lanes at a time, and from each as many rows as fill 32 bits.
func (t *Tile) transposePlain(rows *[TileRows]Row, firstLane, n, width int) {
	pairs := (*[TileRows][MaxLanes / 2]uint64)(unsafe.Pointer(rows))
	for k := 0; k < TileLanes; k += 2 {
		pair := uint(firstLane+k) / 2 % (MaxLanes / 2)
		even, odd := (*[TileRows]uint32)(unsafe.Pointer(&t[k])), (*[TileRows]uint32)(unsafe.Pointer(&t[k+1]))
		for i := range even[:(n*width+3)/4] {
			var both uint64
			switch width {
			case 1:
				four := (*[4][MaxLanes / 2]uint64)(pairs[4*i:])
				both = four[0][pair] | four[1][pair]<<8 | four[2][pair]<<16 | four[3][pair]<<24
			case 2:
				two := (*[2][MaxLanes / 2]uint64)(pairs[2*i:])
				both = two[0][pair] | two[1][pair]<<16
			default:
				both = pairs[i][pair]
			}
			even[i], odd[i] = uint32(both), uint32(both>>32)
		}
	}
}
