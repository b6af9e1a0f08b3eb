//go:build !purego

package simd

import (
	"math/bits"
	"unsafe"
)

// MinLanes returns the fewest streams that are faster in lockstep than one by one.
func MinLanes() int {
	switch {
	case useAVX512:
		return 8
	case useAVX2:
		return 12
	}
	return minPlainLanes
}

// stepKernel also steps the idle lanes that share a vector with busy ones.
func stepKernel(l *Lanes, t *Tables, column int, out, predictor, context *Row) bool {
	if !useAVX512 {
		return useAVX2 && l.stepAVX2(t, (*[256]lookup)(t.lookups[column:]), out, predictor, context)
	}
	// Loading every lane's next word is slow, and bytes seldom use up a word in
	// three steps. The kernel also loads them whenever a lane turns out to lack its own.
	loadWords := t.packed == nil || l.steps%3 == 0
	l.steps++
	stepAVX512(l.laneRows, &l.words[0], t, (*[MaxClasses]uint32)(t.views[column:]), out, predictor, context, l.count, loadWords)
	return true
}

// stepAVX2 looks up in Go, and leaves the arithmetic to vectors. It declines the
// rare step in which a byte has extra bits.
func (l *Lanes) stepAVX2(t *Tables, lookups *[256]lookup, out, predictor, context *Row) bool {
	refill := func(low uint64) { l.refill(bits.Reverse64(low), MaxLanes) }
	if t.packed != nil {
		if !l.findBytes(lookups, context, l.count) {
			return false
		}
		refill(takeBytesAVX2(l.laneRows, out, predictor, l.count, t.elementMask))
		return true
	}
	l.findSymbols(t, lookups, context, l.count)
	refill(takeSymbolsAVX2(l.laneRows, out, predictor, l.count, t.elementMask))
	refill(takeExtrasAVX2(l.laneRows, out, predictor, l.count, t.elementMask))
	return true
}

// findBytes fills entries and precisions, unless a symbol has extra bits.
func (l *laneRows) findBytes(lookups *[256]lookup, context *Row, n int) bool {
	_, _ = lookups[0], context[0] // so that the loop has no checks for nil
	for k, x := range l.low[:n] {
		v := &lookups[byte(context[k])]
		entry := v.entry(uint64(x))
		if entry == 0 {
			return false
		}
		l.entries[k], l.precisions[k] = entry, v.precision
	}
	return true
}

// findSymbols fills entries, precisions, bases and details.
func (l *laneRows) findSymbols(t *Tables, lookups *[256]lookup, context *Row, n int) {
	_, _ = lookups[0], context[0]
	symbols, shift := unsafe.Pointer(unsafe.SliceData(t.symbols)), t.contextShift&31
	for k, x := range l.low[:n] {
		v := &lookups[byte(context[k]>>shift)]
		entry := v.entry(uint64(x))
		halves := (*[2]uint32)(unsafe.Add(symbols, 8*uintptr(entry>>12)))
		l.entries[k], l.precisions[k] = entry, v.precision
		l.bases[k], l.details[k] = halves[0], halves[1]
	}
}

// transposeKernel rounds n up to a multiple of 16.
func transposeKernel(tile *Tile, rows *[TileRows]Row, firstLane, n, width int) bool {
	switch first := &rows[0][firstLane : firstLane+TileLanes][0]; {
	case !useAVX512:
		return false
	case width == 1:
		transpose8AVX512(tile, first, n)
	case width == 2:
		transpose16AVX512(tile, first, n)
	default:
		transpose32AVX512(tile, first, n)
	}
	return true
}

//go:noescape
func takeBytesAVX2(l *laneRows, out, predictor *Row, n int, elementMask uint32) uint64

//go:noescape
func takeSymbolsAVX2(l *laneRows, out, predictor *Row, n int, elementMask uint32) uint64

//go:noescape
func takeExtrasAVX2(l *laneRows, out, predictor *Row, n int, elementMask uint32) uint64

//go:noescape
func stepAVX512(l *laneRows, words *uint32, t *Tables, views *[MaxClasses]uint32, out, predictor, context *Row, n int, loadWords bool)

//go:noescape
func transpose8AVX512(tile *Tile, rows *uint32, n int)

//go:noescape
func transpose16AVX512(tile *Tile, rows *uint32, n int)

//go:noescape
func transpose32AVX512(tile *Tile, rows *uint32, n int)
