package simd

import (
	"math/bits"
	"unsafe"
)

// These loops are bound by the number of their instructions, so they leave out
// bounds checks, and leave to the end the few lanes that need a word. A branch
// for those would be mispredicted.

// minPlainLanes is the fewest streams for which plain Go gains by lockstep.
const minPlainLanes = 24

// lookup is one table, as plain Go takes it.
type lookup struct {
	slots           unsafe.Pointer // the table's first, in packed if there is one and else in slots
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
		if at := l.at[k]; at < l.end[k] {
			l.high[k], l.low[k] = l.low[k], l.words[at]
			l.at[k] = at + 1
		}
	}
}

func (l *Lanes) stepPlain(t *Tables, column int, out, predictor, context *Row) {
	n := l.count
	lookups := (*[256]lookup)(t.lookups[column:])
	if t.packed == nil {
		l.refill(l.takeSymbols(t, lookups, context, n), n)
		l.refill(l.takeExtras(t.elementMask, out, predictor, n), n)
		return
	}
	for k := 0; k < n; k++ {
		var low uint64
		k, low = l.takeBytes(lookups, out, predictor, context, k, n)
		l.refill(low, k)
		if k < n {
			l.stepLane(t, column, out, predictor, context, k)
		}
	}
}

// takeBytes decodes the lanes from k on, up to the first whose symbol has extra
// bits. It returns that one, and the set of those before it that are low.
func (l *laneRows) takeBytes(lookups *[256]lookup, out, predictor, context *Row, k, n int) (end int, low uint64) {
	_, _, _, _, _ = l.low[0], lookups[0], out[0], predictor[0], context[0] // so that the loop has no checks for nil
	for n = min(n, MaxLanes); uint(k) < uint(n); k++ {
		v, x := &lookups[byte(context[k])], l.state(k)
		entry := v.entry(x)
		if entry == 0 {
			break
		}
		out[k] = uint32(byte(entry + predictor[k]))
		x = uint64(entry>>20)*(x>>(v.precision&63)) + uint64(entry>>8&0xfff)
		l.setState(k, x)
		low = noteLow(low, x)
	}
	return k, low
}

// takeSymbols decodes each lane's symbol into bases and details, and returns the lanes that are low.
func (l *laneRows) takeSymbols(t *Tables, lookups *[256]lookup, context *Row, n int) (low uint64) {
	_, _ = lookups[0], context[0]
	symbols, shift := unsafe.Pointer(unsafe.SliceData(t.symbols)), t.contextShift&31
	for k := range l.low[:n] {
		x := l.state(k)
		v := &lookups[byte(context[k]>>shift)]
		entry := v.entry(x)
		s := *(*uint64)(unsafe.Add(symbols, 8*uintptr(entry>>12)))
		x = s>>48*(x>>(v.precision&63)) + uint64(entry&0xfff)
		l.setState(k, x)
		l.bases[k], l.details[k] = uint32(s), uint32(s>>32)
		low = noteLow(low, x)
	}
	return low
}

// takeExtras completes each lane's element, and returns the lanes that are low.
func (l *laneRows) takeExtras(mask uint32, out, predictor *Row, n int) (low uint64) {
	_, _ = out[0], predictor[0]
	for k := range l.low[:n] {
		x := l.state(k)
		details := l.details[k]
		size := details & 63
		rest := x >> size
		out[k] = (l.bases[k] + predictor[k] + uint32(x^rest<<size)<<(details>>8&31)) & mask
		l.setState(k, rest)
		low = noteLow(low, rest)
	}
	return low
}

// stepLane steps one lane, of any kind.
func (l *Lanes) stepLane(t *Tables, column int, out, predictor, context *Row, k int) {
	view := t.views[column+int(t.classes[byte(context[k]>>t.contextShift)])]
	x, precision := l.state(k), view&15
	entry := t.slots[view>>4+uint32(x)&(1<<precision-1)]
	s := t.symbols[entry>>12]
	l.setState(k, uint64(s.Freq)*(x>>precision)+uint64(entry&0xfff))
	l.refill(noteLow(0, l.state(k)), k+1)
	extra := l.low[k] & (1<<s.Bits - 1)
	l.setState(k, l.state(k)>>s.Bits)
	l.refill(noteLow(0, l.state(k)), k+1)
	out[k] = (s.Base + extra<<s.Shift + predictor[k]) & t.elementMask
}
