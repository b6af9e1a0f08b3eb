package arrowconv

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/nested"
	"github.com/larderdb/larder/kv"
)

// cell reads a leaf's part of one row after another.
type cell struct {
	leaf
	nested.Cell
	gathered nested.Column // what Cell is filled for: the leaf's, in the dtype that is stored
	limit    int
	coarse   bool // an INT96 timestamp lies outside the range of nanoseconds
}

func newCell(l leaf, limit int) *cell {
	c := &cell{leaf: l, gathered: l.Column, limit: limit}
	c.gathered.DType = l.stored
	if l.IsPresence() && len(l.Shape) > 0 {
		c.Shape = []int{format.Ragged}
	}
	return c
}

// read fills the Cell from a row.
func (c *cell) read(column arrow.Array, row int) error {
	c.Reset(&c.gathered)
	return c.gather(column, row, row+1, c.members, 0)
}

// put sets the fields of the row that was read.
func (c *cell) put(sample format.Sample) (err error) {
	if err := c.Finish(); err != nil {
		return err
	}
	if c.IsPresence() {
		sample[c.Name] = c.Values
		return nil
	}
	if c.tensor != nil && !slices.IsSorted(c.tensor.Permutation) {
		if len(c.Nulls[len(c.Shape)]) > 0 {
			return errors.New("a tensor with a permutation has a null element")
		}
		axes := []int{0}
		for _, axis := range c.tensor.Permutation {
			axes = append(axes, axis+1)
		}
		tensors := c.Entries(len(c.lists) - 1)
		c.Values = c.Values.Reshape(slices.Concat([]int{tensors}, c.tensor.Shape)...).Transpose(axes...).Clone()
	}
	if c.Values, err = c.Values.Convert(c.DType); err != nil {
		return err
	}
	return c.Put(&c.Cell, sample)
}

// gather adds entries from to to of a, which is inside depth lists.
func (c *cell) gather(a arrow.Array, from, to int, members []int, depth int) error {
	if from < 0 || from > to || to > a.Len() {
		return fmt.Errorf("entries %d to %d are outside an array of %d", from, to, a.Len())
	}
	if !hasOwnNulls(a) {
		return c.gatherValid(a, from, to, members, depth)
	}
	return c.each(from, to, func(i int) error {
		if a.DataType().ID() != arrow.NULL && a.IsValid(i) {
			return c.gatherValid(a, i, i+1, members, depth)
		}
		if size, _ := tensor.Count(c.fillerShape(depth)); size > c.limit/8 {
			return &kv.LimitError{What: "list length", Size: int64(size), Limit: int64(c.limit / 8)}
		}
		c.Null(depth)
		return nil
	})
}

// fillerShape returns the lengths that the lists under a null are given.
func (c *cell) fillerShape(depth int) []int {
	shape := c.gathered.Shape[depth:]
	if ragged := slices.Index(shape, format.Ragged); ragged >= 0 {
		return shape[:ragged]
	}
	return shape
}

func hasOwnNulls(a arrow.Array) bool { return a.NullN() != 0 || a.DataType().ID() == arrow.NULL }

// gatherValid is gather for entries that a does not call null.
func (c *cell) gatherValid(a arrow.Array, from, to int, members []int, depth int) error {
	switch a := a.(type) {
	case array.ExtensionArray:
		return c.gather(a.Storage(), from, to, members, depth)
	case *array.Struct:
		if len(members) > 0 {
			return c.gather(a.Field(members[0]), from, to, members[1:], depth)
		}
		return c.each(from, to, func(int) error { // the struct's own mask
			c.Data = append(c.Data, 1)
			return nil
		})
	case *array.Dictionary:
		return c.each(from, to, func(i int) error {
			at := a.GetValueIndex(i)
			return c.gather(a.Dictionary(), at, at+1, members, depth)
		})
	case *array.RunEndEncoded:
		return c.each(from, to, func(i int) error {
			at := a.GetPhysicalIndex(i)
			return c.gather(a.Values(), at, at+1, members, depth)
		})
	case array.ListLike:
		return c.each(from, to, func(i int) error { return c.gatherList(a, i, members, depth) })
	}
	if size := c.stored.Size(); from < to && size > 0 && c.stored != tensor.Bool && !c.int96 {
		data := a.Data()
		values := slices.Clip(data.Buffers()[1].Bytes())
		c.Data = append(c.Data, values[(data.Offset()+from)*size:(data.Offset()+to)*size]...)
		return nil
	}
	return c.each(from, to, func(i int) error { return c.appendValue(a, i) })
}

func (c *cell) gatherList(a array.ListLike, i int, members []int, depth int) error {
	start, end := a.ValueOffsets(i)
	n := int(end - start)
	if want := c.lists[depth]; want != format.Ragged && want != n {
		return fmt.Errorf("it has a list of %d elements, but its type says %d", n, want)
	}
	inner := depth + 1
	if c.tensor != nil && inner == len(c.lists) {
		inner = len(c.gathered.Shape) // one list holds all of a tensor's dimensions
	}
	if err := c.gather(a.ListValues(), int(start), int(end), members, inner); err != nil {
		return err
	}
	if c.tensor != nil && depth+1 == len(c.lists) {
		c.Lists(depth, c.gathered.Shape[depth:])
	} else {
		c.List(depth, n)
	}
	return nil
}

// each calls entry for from up to to, within the limit on a value.
func (c *cell) each(from, to int, entry func(i int) error) error {
	if to-from > c.limit {
		return &kv.LimitError{What: "list length", Size: int64(to - from), Limit: int64(c.limit)}
	}
	for i := from; i < to; i++ {
		if err := entry(i); err != nil {
			return err
		}
		if size := c.Size(); size > c.limit {
			return &kv.LimitError{What: "value size", Size: int64(size), Limit: int64(c.limit)}
		}
	}
	return nil
}

// Int96Size is the size of a timestamp that Spark writes to Parquet: the nanoseconds of
// the day in 8 bytes, and the Julian day in 4.
const Int96Size = 12

// appendInt96 appends nanoseconds since 1970, or microseconds once the cell is coarse.
func (c *cell) appendInt96(raw []byte) {
	const (
		unixDay   = 2440588 // the Julian day of 1970-01-01
		dayMicros = 86400 * 1_000_000
	)
	nanos := int64(binary.LittleEndian.Uint64(raw))
	days := int64(int32(binary.LittleEndian.Uint32(raw[8:]))) - unixDay
	value := days*dayMicros + nanos/1000
	if value >= math.MaxInt64/1000 || value <= math.MinInt64/1000 {
		c.coarse = true
	}
	if !c.coarse {
		value = value*1000 + nanos%1000
	}
	c.Data = binary.LittleEndian.AppendUint64(c.Data, uint64(value))
}

// appendValue appends a value that cannot be copied as it lies in memory.
func (c *cell) appendValue(a arrow.Array, i int) error {
	var unscaled *big.Int
	switch a := a.(type) {
	case *array.Boolean:
		var b byte
		if a.Value(i) {
			b = 1
		}
		c.Data = append(c.Data, b)
		return nil
	case interface{ Value(int) string }:
		c.Data = append(c.Data, a.Value(i)...)
	case interface{ Value(int) []byte }:
		if c.int96 {
			c.appendInt96(a.Value(i))
			return nil
		}
		c.Data = append(c.Data, a.Value(i)...)
	case *array.Decimal32:
		unscaled = big.NewInt(int64(a.Value(i)))
	case *array.Decimal64:
		unscaled = big.NewInt(int64(a.Value(i)))
	case *array.Decimal128:
		unscaled = a.Value(i).BigInt()
	case *array.Decimal256:
		unscaled = a.Value(i).BigInt()
	default:
		return fmt.Errorf("no dtype holds the type %v", a.DataType())
	}
	if unscaled != nil {
		c.Data = appendDecimal(c.Data, unscaled, int(a.DataType().(arrow.DecimalType).GetScale()))
	}
	c.EndItem()
	return nil
}

// appendDecimal is exact, where the library's text goes through a float.
func appendDecimal(dst []byte, unscaled *big.Int, scale int) []byte {
	const mostDigits = 76
	if scale < 0 || scale > mostDigits {
		return fmt.Appendf(dst, "%de%d", unscaled, -scale)
	}
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return append(dst, new(big.Rat).SetFrac(unscaled, unit).FloatString(scale)...)
}
