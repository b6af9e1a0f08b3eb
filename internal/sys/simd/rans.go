package simd

import "unsafe"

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

// Lanes is the state of the streams. Stream k has Words[At[k]:End[k]] still to
// read. There must be a word at every At, though it may be past End.
type Lanes struct {
	States  [MaxLanes]uint64
	At, End Row
	Words   []uint32
}

// View is a table of frequencies: its first slot<<4 | its precision.
type View uint32

// Tables is all tables of a model, end to end. The kernels trust that every
// view's slots, and every slot's symbol, are there.
type Tables struct {
	// Slots has the place in Symbols<<12 | how far the slot is from its symbol's first.
	Slots   []uint32
	Symbols []Symbol
	// Packed is nil unless elements are bytes. It has, for each slot,
	// Freq<<20 | how far it is from the first<<8 | Base, or 0 if there are extra bits.
	Packed []uint32
	// Classes picks a view by the byte at ContextShift of an earlier element.
	Classes      [256]byte
	ContextShift uint32
	ElementMask  uint32
}

// Symbol stands for the values Base + extra<<Shift, where extra has that many Bits.
type Symbol struct {
	Base        uint32
	Bits, Shift uint8
	Freq        uint16
}

// Step decodes the next element of the first n streams into out. Each is coded
// less its predictor, in the view that its context picks. Other lanes may be
// stepped too, so they must be valid.
func (l *Lanes) Step(t *Tables, views *[MaxClasses]View, out, predictor, context *Row, n int) {
	if !stepKernel(l, t, views, out, predictor, context, min(n, MaxLanes)) {
		l.stepPlain(t, views, out, predictor, context, n)
	}
}

func (l *Lanes) stepPlain(t *Tables, views *[MaxClasses]View, out, predictor, context *Row, n int) {
	// Short loops keep their variables in registers, and their loads overlap.
	var slots, precisions Row
	for k, x := range l.States[:n] {
		view := uint32(views[t.Classes[byte(context[k]>>(t.ContextShift&31))]%MaxClasses])
		precisions[k] = view & 15
		slots[k] = view>>4 + uint32(x)&(1<<(view&15)-1)
	}
	for k := range l.States[:n] {
		entry := t.Slots[slots[k]]
		s := &t.Symbols[entry>>12]
		x := l.refill(k, uint64(s.Freq)*(l.States[k]>>(precisions[k]&63))+uint64(entry&0xfff))
		value := s.Base + predictor[k]
		if s.Bits > 0 {
			value += uint32(x&(1<<(s.Bits&63)-1)) << (s.Shift & 31)
			x = l.refill(k, x>>(s.Bits&63))
		}
		l.States[k], out[k] = x, value&t.ElementMask
	}
}

func (l *Lanes) refill(k int, x uint64) uint64 {
	if x < 1<<32 && l.At[k] < l.End[k] {
		x = x<<32 | uint64(l.Words[l.At[k]])
		l.At[k]++
	}
	return x
}

// The size of a Tile.
const (
	TileLanes = 16
	TileRows  = 64
)

// Tile has, for each of some lanes, its elements from successive rows.
type Tile [TileLanes][4 * TileRows]byte

// Transpose fills the tile with elements of that width from the first n rows,
// n being at least 1, and from the lanes that start at firstLane.
func (t *Tile) Transpose(rows *[TileRows]Row, firstLane, n, width int) {
	if !transposeKernel(t, rows, firstLane, len(rows[:n]), width) {
		t.transposePlain(rows, firstLane, n, width)
	}
}

func (t *Tile) transposePlain(rows *[TileRows]Row, firstLane, n, width int) {
	switch width {
	case 1:
		transpose[uint8](t, rows[:n], firstLane)
	case 2:
		transpose[uint16](t, rows[:n], firstLane)
	default:
		transpose[uint32](t, rows[:n], firstLane)
	}
}

func transpose[T Word](t *Tile, rows []Row, firstLane int) {
	for k := range t {
		lane, elements := (firstLane+k)%MaxLanes, (*[TileRows]T)(unsafe.Pointer(&t[k]))[:len(rows)]
		for i := range rows {
			elements[i] = T(rows[i][lane])
		}
	}
}
