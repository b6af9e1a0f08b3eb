package zarr

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
)

// A band is the rows that share their chunks. A reader keeps a window of decoded
// rows: a whole band if it can, so that each chunk is decoded once, and otherwise
// as much as the budget allows, decoding the band's chunks again for each window.

// windowsSize is the memory for the windows of all the arrays of a folder.
const windowsSize = 128 << 20

// windowBudget shares windowsSize among arrays, in proportion to their bands.
type windowBudget struct{ bandsSize float64 }

// share returns the fraction of a band that fits in its array's window.
func (b *windowBudget) share() float64 { return min(1, windowsSize/b.bandsSize) }

// reader reads an array whose values are each a run of bytes, or one string.
type reader[T byte | string] struct {
	*chunks
	budget *windowBudget
	// width is the number of Ts in a value, and rowLen in a row.
	width, rowLen int
	// fillValue is empty for zeros, and may be shorter than a value.
	fillValue []T
	parse     func(chunk []byte) ([]T, error)
	toTensor  func(values []T) (tensor.Tensor, error)

	window   []T
	from, to int // the window's rows
	joined   []T // a read that spans windows
}

func newReader(c *chunks, budget *windowBudget) arrayio.ReadFunc {
	e, rowLen := c.element, arrayio.RowLen(c.shape)
	budget.bandsSize += float64(min(c.chunk[0], c.shape[0])) * float64(rowLen*cmp.Or(e.size, stringSize))
	if e.size == 0 {
		r := &reader[string]{chunks: c, budget: budget, width: 1, rowLen: rowLen, fillValue: []string{string(c.fill)}, toTensor: e.fromVariable}
		r.parse = func(chunk []byte) ([]string, error) { return splitValues(chunk, c.count()) }
		return r.rows
	}
	r := &reader[byte]{chunks: c, budget: budget, width: e.size, rowLen: rowLen * e.size, fillValue: c.fill, toTensor: e.fromFixed}
	r.parse = func(chunk []byte) ([]byte, error) {
		if want := c.count() * e.size; len(chunk) != want {
			return nil, fmt.Errorf("damaged: it holds %d bytes, not %d", len(chunk), want)
		}
		return chunk, nil
	}
	return r.rows
}

func (r *reader[T]) rows(from, to int) (tensor.Tensor, error) {
	if size := (to - from) * arrayio.RowLen(r.shape) * cmp.Or(r.element.size, stringSize); size > maxReadSize {
		return tensor.Tensor{}, tooLarge("size of one read", size, maxReadSize)
	}
	values, err := r.gather(from, to)
	if err != nil {
		return tensor.Tensor{}, err
	}
	if to == r.shape[0] { // or reading each array in turn would hold them all
		r.window, r.joined, r.from, r.to = nil, nil, 0, 0
		r.index, r.indexOf = nil, ""
	}
	return r.toTensor(values)
}

// gather returns some rows' values, from one window after another.
func (r *reader[T]) gather(from, to int) ([]T, error) {
	r.joined = r.joined[:0]
	for at := from; at < to && r.rowLen > 0; {
		if at < r.from || at >= r.to {
			if err := r.load(at, to); err != nil {
				return nil, err
			}
		}
		end := min(to, r.to)
		part := r.window[(at-r.from)*r.rowLen : (end-r.from)*r.rowLen]
		if at == from && end == to {
			return part, nil
		}
		r.joined = append(slices.Grow(r.joined, (to-at)*r.rowLen), part...)
		at = end
	}
	return r.joined, nil
}

// load moves the window to start at row from. It reaches row want, if the band does.
func (r *reader[T]) load(from, want int) error {
	band := from / r.chunk[0]
	allowed := int(r.budget.share() * float64(min(r.chunk[0], r.shape[0])))
	to := min(max(want, from+allowed), (band+1)*r.chunk[0], r.shape[0])

	// Start from the fill value, which absent chunks leave in place.
	r.from, r.to = 0, 0
	r.window = slices.Grow(r.window[:0], (to-from)*r.rowLen)[:(to-from)*r.rowLen]
	clear(r.window)
	if len(r.fillValue) > 0 {
		copy(r.window, r.fillValue)
		for n := r.width; n < len(r.window); n *= 2 {
			copy(r.window[n:], r.window[:n])
		}
	}

	// Lay each chunk of the band over it.
	grid, place, held := r.grid(), make([]int, len(r.shape)), 0
	place[0] = band
	for more := true; more; more = advance(place[1:], grid[1:]) {
		err := r.read(place, func(chunk []byte) error {
			if r.element.size == 0 { // a string keeps its whole chunk in memory
				held += len(chunk)
			}
			if held > maxChunkSize {
				return tooLarge("size of the chunks of strings that share a row", held, maxChunkSize)
			}
			values, err := r.parse(chunk)
			if err == nil {
				r.overlay(values, place, from, to)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	r.from, r.to = from, to
	return nil
}

// advance moves place to the next one in a grid, and reports whether there was one.
func advance(place, grid []int) bool {
	for axis := len(place) - 1; axis >= 0; axis-- {
		place[axis]++
		if place[axis] < grid[axis] {
			return true
		}
		place[axis] = 0
	}
	return false
}

// span is one axis of a box that is copied: its length, and its strides in the
// window and in the chunk.
type span struct{ length, dstStride, srcStride int }

// overlay copies what a chunk has of the rows from up to to into the window.
func (r *reader[T]) overlay(chunk []T, place []int, from, to int) {
	box := make([]span, len(r.shape))
	stride := r.width
	for _, axis := range slices.Backward(r.order) {
		box[axis].srcStride = stride
		stride *= r.chunk[axis]
	}
	stride, start := r.width, 0
	for axis := len(box) - 1; axis > 0; axis-- {
		first := place[axis] * r.chunk[axis]
		box[axis].length, box[axis].dstStride = min(r.chunk[axis], r.shape[axis]-first), stride
		start += first * stride
		stride *= r.shape[axis]
	}
	box[0].length, box[0].dstStride = to-from, stride
	chunk = chunk[from%r.chunk[0]*box[0].srcStride:]

	// Last axes that are contiguous on both sides make one run.
	run := r.width
	for len(box) > 0 && box[len(box)-1].dstStride == run && box[len(box)-1].srcStride == run {
		run *= box[len(box)-1].length
		box = box[:len(box)-1]
	}
	copyBox(r.window[start:], chunk, box, run)
}

func copyBox[T any](dst, src []T, box []span, run int) {
	if len(box) == 0 {
		copy(dst[:run], src)
		return
	}
	for i, s := 0, box[0]; i < s.length; i++ {
		copyBox(dst[i*s.dstStride:], src[i*s.srcStride:], box[1:], run)
	}
}
