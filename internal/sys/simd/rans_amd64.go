//go:build !purego

package simd

// minVectorLanes is the fewest lanes for which a vector of 16 beats plain Go.
const minVectorLanes = 6

// stepKernel also steps the idle lanes up to a multiple of 16.
func stepKernel(l *Lanes, t *Tables, column int, out, predictor, context *Row) bool {
	if !useAVX512 || l.count < minVectorLanes {
		return false
	}
	// Loading every lane's next word is slow, and bytes seldom use up a word in
	// three steps. The kernel also loads them whenever a lane turns out to lack its own.
	loadWords := t.packed == nil || l.steps%3 == 0
	l.steps++
	stepAVX512(l.laneRows, &l.words[0], t, (*[MaxClasses]uint32)(t.views[column:]), out, predictor, context, l.count, loadWords)
	return true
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
func stepAVX512(l *laneRows, words *uint32, t *Tables, views *[MaxClasses]uint32, out, predictor, context *Row, n int, loadWords bool)

//go:noescape
func transpose8AVX512(tile *Tile, rows *uint32, n int)

//go:noescape
func transpose16AVX512(tile *Tile, rows *uint32, n int)

//go:noescape
func transpose32AVX512(tile *Tile, rows *uint32, n int)
