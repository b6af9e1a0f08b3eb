package simd

import (
	"math/bits"
	"unsafe"
)

// These loops are bound by the number of their instructions, so they leave out
// bounds checks, and leave to the end the few lanes that need a word. A branch
// for those would be mispredicted.

// lookup is a View as plain Go takes it.
type lookup struct {
	slots           unsafe.Pointer // the view's first, in Packed if there is one and else in Slots
	mask, precision uint32
}

func (v *lookup) entry(x uint64) uint32 {
	return *(*uint32)(unsafe.Add(v.slots, 4*uintptr(uint32(x)&v.mask)))
}

// noteLow shifts into a set of lanes whether the state x of the next is below 1<<32.
func noteLow(set, x uint64) uint64 { return set*2 + (x>>32-1)>>63 }

// refill gives a word to each lane of a set that has one left. Bit 0 is the lane before end.
func (l *Lanes) refill(set uint64, end int) {
	for ; set != 0; set &= set - 1 {
		k := uint(end-1-bits.TrailingZeros64(set)) % MaxLanes
		if at := l.At[k]; at < l.End[k] {
			l.States[k] = l.States[k]<<32 | uint64(l.Words[at])
			l.At[k] = at + 1
		}
	}
}

func (l *Lanes) stepPlain(t *Tables, column int, out, predictor, context *Row, n int) {
	lookups := (*[256]lookup)(t.lookups[column:])
	if t.packed == nil {
		l.stepWords(t, lookups, out, predictor, context, n)
		return
	}
	for k := l.stepBytes(lookups, out, predictor, context, 0, n); k < n; k = l.stepBytes(lookups, out, predictor, context, k+1, n) {
		l.stepLane(t, column, out, predictor, context, k)
	}
}

// stepBytes steps the lanes from k on, up to the first whose symbol has extra bits, and returns that one.
func (l *Lanes) stepBytes(lookups *[256]lookup, out, predictor, context *Row, k, n int) int {
	_, _, _, _ = lookups[0], out[0], predictor[0], context[0]
	var low uint64
	for states := l.States[:n]; uint(k) < uint(len(states)); k++ {
		v, x := &lookups[byte(context[k])], states[k]
		entry := v.entry(x)
		if entry == 0 {
			break
		}
		out[k] = uint32(byte(entry + predictor[k]))
		x = uint64(entry>>20)*(x>>(v.precision&63)) + uint64(entry>>8&0xfff)
		states[k] = x
		low = noteLow(low, x)
	}
	l.refill(low, k)
	return k
}

func (l *Lanes) stepWords(t *Tables, lookups *[256]lookup, out, predictor, context *Row, n int) {
	l.refill(l.takeSymbols(t, lookups, context, n), n)
	l.refill(l.takeExtras(t.elementMask, out, predictor, n), n)
}

func (l *Lanes) takeSymbols(t *Tables, lookups *[256]lookup, context *Row, n int) (low uint64) {
	_, _ = lookups[0], context[0]
	symbols, shift := unsafe.Pointer(unsafe.SliceData(t.symbols)), t.contextShift&31
	for k, x := range l.States[:n] {
		v := &lookups[byte(context[k]>>shift)]
		entry := v.entry(x)
		s := *(*uint64)(unsafe.Add(symbols, 8*uintptr(entry>>12)))
		x = s>>48*(x>>(v.precision&63)) + uint64(entry&0xfff)
		l.States[k], l.symbols[k] = x, s
		low = noteLow(low, x)
	}
	return low
}

func (l *Lanes) takeExtras(mask uint32, out, predictor *Row, n int) (low uint64) {
	_, _ = out[0], predictor[0]
	for k, x := range l.States[:n] {
		s := l.symbols[k]
		size := s >> 32 & 63
		rest := x >> size
		out[k] = (uint32(s) + predictor[k] + uint32(x^rest<<size)<<(s>>40&31)) & mask
		l.States[k] = rest
		low = noteLow(low, rest)
	}
	return low
}

// stepLane steps one lane, of any kind.
func (l *Lanes) stepLane(t *Tables, column int, out, predictor, context *Row, k int) {
	view := t.views[column+int(t.classes[byte(context[k]>>t.contextShift)])]
	x, precision := l.States[k], view&15
	entry := t.slots[view>>4+uint32(x)&(1<<precision-1)]
	s := t.symbols[entry>>12]
	l.States[k] = uint64(s.Freq)*(x>>precision) + uint64(entry&0xfff)
	l.refill(noteLow(0, l.States[k]), k+1)
	extra := uint32(l.States[k] & (1<<s.Bits - 1))
	l.States[k] >>= s.Bits
	l.refill(noteLow(0, l.States[k]), k+1)
	out[k] = (s.Base + extra<<s.Shift + predictor[k]) & t.elementMask
}
