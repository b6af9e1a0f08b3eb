package nested

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/table"
)

// Cell is a column's part of one row. A reader calls Reset, then List, Null and the
// Buffer's methods in the order of the entries, then Finish and [Column.Put]. A
// writer has [Column.Get] fill it.
type Cell struct {
	// Lengths holds, for each depth, the length of each list.
	Lengths [][]int
	// Nulls holds, for each depth, the positions of the null entries, in rising order.
	Nulls [][]int
	// Buffer gathers the elements.
	table.Buffer
	// Values holds the elements in C order, in any shape.
	Values tensor.Tensor

	column *Column
}

// Reset empties the cell for a row of the column.
func (c *Cell) Reset(column *Column) {
	rank := len(column.Shape)
	if len(c.Nulls) != rank+1 {
		c.Lengths, c.Nulls = make([][]int, rank), make([][]int, rank+1)
	}
	for depth := range c.Lengths {
		c.Lengths[depth] = c.Lengths[depth][:0]
	}
	for depth := range c.Nulls {
		c.Nulls[depth] = c.Nulls[depth][:0]
	}
	c.Buffer.Reset()
	c.column = column
}

// List adds a list of n entries, which must be added too.
func (c *Cell) List(depth, n int) { c.Lengths[depth] = append(c.Lengths[depth], n) }

// Lists adds the lists of a tensor with the shape.
func (c *Cell) Lists(depth int, shape []int) {
	count := 1
	for i, n := range shape {
		for range count {
			c.List(depth+i, n)
		}
		count *= n
	}
}

// Null adds a null, and what stands for it: an empty list, or else elements that are
// NaN, empty or 0.
func (c *Cell) Null(depth int) {
	position := c.elements()
	if depth < len(c.Lengths) {
		position = len(c.Lengths[depth])
	}
	c.Nulls[depth] = append(c.Nulls[depth], position)
	c.fill(depth)
}

func (c *Cell) fill(depth int) {
	switch dtype := c.column.DType; {
	case depth < len(c.Lengths):
		n := max(c.column.Shape[depth], 0)
		c.List(depth, n)
		for range n {
			c.fill(depth + 1)
		}
	case dtype.IsVariable():
		c.EndItem()
	default:
		c.Data = append(c.Data, fillers[dtype]...)
	}
}

// fillers holds the element that stands for a null in each dtype of fixed size.
var fillers = func() map[tensor.DType][]byte {
	all := map[tensor.DType][]byte{}
	nan := tensor.Scalar(math.Float64frombits(0x7ff8 << 48)) // NumPy's, which Go's is not
	for dtype := tensor.Bool; dtype.Valid(); dtype++ {
		all[dtype] = make([]byte, dtype.Size())
		if dtype.IsFloat() {
			t, _ := nan.Convert(dtype) // every float has a NaN
			all[dtype] = t.Bytes()
		}
	}
	return all
}()

// elements returns how many the Buffer holds.
func (c *Cell) elements() int {
	if size := c.column.DType.Size(); size > 0 {
		return len(c.Data) / size
	}
	return c.Items()
}

// Size returns about how many bytes the cell holds.
func (c *Cell) Size() int {
	size := c.Buffer.Size()
	for _, lengths := range c.Lengths {
		size += 8 * len(lengths)
	}
	return size
}

// Finish makes Values of the Buffer.
func (c *Cell) Finish() (err error) {
	var shape []int
	if len(c.Lengths) > 0 {
		shape = []int{c.elements()}
	}
	c.Values, err = c.Tensor(c.column.DType, shape)
	return err
}

// SetValues gives a cell that Get has filled its elements in another dtype, with that
// dtype's filler in each null one.
func (c *Cell) SetValues(values tensor.Tensor) {
	c.Values = values
	if nulls := c.Nulls[len(c.Lengths)]; len(nulls) > 0 {
		c.Values = values.Clone()
		for _, position := range nulls {
			copy(c.Values.Bytes()[position*values.DType().Size():], fillers[values.DType()])
		}
	}
}

// Entries returns how many entries there are at a depth.
func (c *Cell) Entries(depth int) int {
	if depth == 0 {
		return 1
	}
	n := 0
	for _, length := range c.Lengths[depth-1] {
		n += length
	}
	return n
}

// IsNull reports whether an entry is null.
func (c *Cell) IsNull(depth, position int) bool {
	_, found := slices.BinarySearch(c.Nulls[depth], position)
	return found
}

// HasNulls reports whether any entry is null.
func (c *Cell) HasNulls() bool {
	return slices.ContainsFunc(c.Nulls, func(positions []int) bool { return len(positions) > 0 })
}

// IsUneven reports whether the lists at some depth differ in length.
func (c *Cell) IsUneven() bool {
	return slices.ContainsFunc(c.Lengths, func(lengths []int) bool { return len(lengths) > 1 && slices.Min(lengths) != slices.Max(lengths) })
}

// DropFillers removes the entries inside null lists, so that each of those is empty.
// It returns the elements that a null hid, whether or not they were removed.
func (c *Cell) DropFillers() (hidden []tensor.Tensor, err error) {
	if !c.HasNulls() {
		return nil, nil
	}
	dropped := []bool{false} // for each entry at the depth, whether a list around it is null
	for depth := range c.Nulls {
		var (
			inner          []bool
			lengths, nulls []int
			kept           int
		)
		for position, drop := range dropped {
			null := c.IsNull(depth, position)
			if depth < len(c.Lengths) {
				n := c.Lengths[depth][position]
				inner = append(inner, slices.Repeat([]bool{drop || null}, n)...)
				if null {
					n = 0
				}
				if !drop {
					lengths = append(lengths, n)
				}
			} else if drop || null {
				hidden = append(hidden, c.Values.Reshape(len(dropped)).Row(position))
			}
			if !drop && null {
				nulls = append(nulls, kept)
			}
			if !drop {
				kept++
			}
		}
		c.Nulls[depth] = nulls
		if depth < len(c.Lengths) {
			c.Lengths[depth], dropped = lengths, inner
		}
	}
	return hidden, c.dropElements(dropped)
}

// dropElements is for a cell that Get has filled, whose Buffer is free.
func (c *Cell) dropElements(dropped []bool) error {
	if !slices.Contains(dropped, true) {
		return nil
	}
	values := c.Values.Reshape(len(dropped))
	for i, drop := range dropped {
		if drop {
			continue
		}
		c.Data = append(c.Data, values.Row(i).Bytes()...)
		if values.DType().IsVariable() {
			c.EndItem()
		}
	}
	return c.Finish()
}

// HidesValues reports whether a null has something other than a filler in its place.
// It drops the fillers.
func (c *Cell) HidesValues() (bool, error) {
	hidden, err := c.DropFillers()
	return slices.ContainsFunc(hidden, func(element tensor.Tensor) bool { return !isFiller(element) }), err
}

func isFiller(element tensor.Tensor) bool {
	if !element.DType().IsFloat() {
		return slices.Equal(element.Bytes(), fillers[element.DType()])
	}
	wide, _ := element.Convert(tensor.Float64) // it holds every float
	value, _ := tensor.Value[float64](wide)
	return math.IsNaN(value) || value == 0
}

var errChanged = errors.New("it has nulls or uneven lists that were not there when the file was opened, or that its statistics deny")

// Put sets the column's fields in a sample. They are valid until the cell changes.
func (c *Column) Put(cell *Cell, sample format.Sample) error {
	for depth, positions := range cell.Nulls {
		if len(positions) > 0 && !slices.Contains(c.Nulls, depth) {
			return errChanged
		}
	}
	if c.Omitted {
		return nil
	}
	// The values.
	shape := slices.Clone(c.Shape)
	switch {
	case c.Uneven:
		merged := c.merged()
		shape = slices.Replace(shape, 0, merged, cell.Entries(merged))
		for depth := 1; depth < merged; depth++ {
			lengths := make([]int64, len(cell.Lengths[depth]))
			for i, n := range cell.Lengths[depth] {
				lengths[i] = int64(n)
			}
			sample[c.lengthsName(depth)] = tensor.New(lengths)
		}
	case cell.IsUneven():
		return errChanged
	default:
		for depth, lengths := range cell.Lengths {
			shape[depth] = max(shape[depth], 0) // as it is inside an empty list
			if len(lengths) > 0 {
				shape[depth] = lengths[0]
			}
		}
	}
	values := cell.Values
	if !slices.Equal(values.Shape(), shape) {
		values = values.Reshape(shape...)
	}
	sample[c.Name] = values

	// The masks.
	for _, depth := range c.Nulls {
		valid := slices.Repeat([]bool{true}, cell.Entries(depth))
		for _, position := range cell.Nulls[depth] {
			valid[position] = false
		}
		mask := tensor.New(valid)
		if !c.Uneven || depth == 0 {
			mask = mask.Reshape(shape[:depth]...)
		}
		sample[c.maskName(depth)] = mask
	}
	return values.Err()
}

// Get is the inverse of Put, for a sample that fits the column's fields.
func (c *Column) Get(sample format.Sample, cell *Cell) error {
	cell.Reset(c)
	cell.Values = sample[c.Name]
	if !c.Uneven {
		cell.Lists(0, cell.Values.Shape())
	} else if err := c.getLengths(sample, cell); err != nil {
		return err
	}
	for _, depth := range c.Nulls {
		valid := sample[c.maskName(depth)].Bytes()
		if len(valid) != cell.Entries(depth) {
			return fmt.Errorf("field %q has %d entries, but its mask %q has %d", c.Name, cell.Entries(depth), c.maskName(depth), len(valid))
		}
		for position, b := range valid {
			if b == 0 {
				cell.Nulls[depth] = append(cell.Nulls[depth], position)
			}
		}
	}
	return nil
}

func (c *Column) getLengths(sample format.Sample, cell *Cell) error {
	merged := c.merged()
	cell.List(0, sample[c.lengthsName(1)].Len())
	for depth := 1; depth < merged; depth++ {
		lengths, err := tensor.Values[int64](sample[c.lengthsName(depth)])
		if err != nil {
			return err
		}
		// The lengths must share out just the entries of the next depth.
		left := int64(cell.Values.Shape()[0])
		if depth+1 < merged {
			left = int64(sample[c.lengthsName(depth+1)].Len())
		}
		for _, n := range lengths {
			if n < 0 || n > left {
				left = -1
				break
			}
			left -= n
			cell.List(depth, int(n))
		}
		if left != 0 {
			return fmt.Errorf("the lengths in %q do not add up to what field %q holds", c.lengthsName(depth), c.Name)
		}
	}
	for range cell.Values.Shape()[0] {
		cell.Lists(merged, c.Shape[merged:])
	}
	return nil
}

// Refill makes c hold for a column what the cell of a vacant one held: the same lists
// and nulls, with this column's fillers.
func (c *Cell) Refill(column *Column, vacant *Cell) error {
	c.Reset(column)
	rank := len(vacant.Lengths)
	for depth := range rank {
		c.Lengths[depth] = append(c.Lengths[depth], vacant.Lengths[depth]...)
		c.Nulls[depth] = append(c.Nulls[depth], vacant.Nulls[depth]...)
	}
	for position := range vacant.Entries(rank) {
		if vacant.IsNull(rank, position) {
			c.Null(rank)
		} else {
			c.fill(rank)
		}
	}
	return c.Finish()
}
