package arrowconv

import (
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/kv"
)

var errNull = errors.New("it holds a null, which no tensor can; fill or drop the nulls first")

// cell reads a leaf's tensor from one row after another.
type cell struct {
	leaf
	shape []int
	buf   table.Buffer
	limit int
}

func (c *cell) read(column arrow.Array, row int) (tensor.Tensor, error) {
	c.buf.Reset()
	c.shape = append(c.shape[:0], c.lists...)
	if err := c.gather(column, row, row+1, c.members, 0); err != nil {
		return tensor.Tensor{}, err
	}
	for i, d := range c.shape {
		c.shape[i] = max(d, 0) // the lists inside an empty one
	}
	if c.tensor != nil {
		c.shape = append(c.shape[:len(c.shape)-1], c.tensor.Shape...)
	}
	t, err := c.buf.Tensor(c.stored, c.shape)
	if err != nil {
		return t, err
	}
	if c.tensor != nil && !slices.IsSorted(c.tensor.Permutation) {
		axes := make([]int, len(c.shape))
		outer := len(axes) - len(c.tensor.Shape)
		for i := range axes {
			if axes[i] = i; i >= outer {
				axes[i] = outer + c.tensor.Permutation[i-outer]
			}
		}
		t = t.Transpose(axes...).Clone()
	}
	return t.Convert(c.field.DType)
}

// gather appends the values under entries from to to of a, which is inside depth lists.
func (c *cell) gather(a arrow.Array, from, to int, members []int, depth int) error {
	if from < 0 || from > to || to > a.Len() {
		return fmt.Errorf("entries %d to %d are outside an array of %d", from, to, a.Len())
	}
	if a.NullN() != 0 {
		for i := from; i < to; i++ {
			if a.IsNull(i) || a.DataType().ID() == arrow.NULL {
				return errNull
			}
		}
	}
	var entry func(i int) error
	switch a := a.(type) {
	case array.ExtensionArray:
		return c.gather(a.Storage(), from, to, members, depth)
	case *array.Struct:
		return c.gather(a.Field(members[0]), from, to, members[1:], depth)
	case *array.Dictionary:
		entry = func(i int) error {
			at := a.GetValueIndex(i)
			return c.gather(a.Dictionary(), at, at+1, members, depth)
		}
	case *array.RunEndEncoded:
		entry = func(i int) error {
			at := a.GetPhysicalIndex(i)
			return c.gather(a.Values(), at, at+1, members, depth)
		}
	case array.ListLike:
		entry = func(i int) error {
			start, end := a.ValueOffsets(i)
			if n := int(end - start); c.shape[depth] == format.Ragged {
				c.shape[depth] = n
			} else if c.shape[depth] != n {
				return fmt.Errorf("it has lists of %d and of %d elements, but a tensor's rows have one length; pad them", c.shape[depth], n)
			}
			return c.gather(a.ListValues(), int(start), int(end), members, depth+1)
		}
	default:
		if size := c.stored.Size(); from < to && size > 0 && c.stored != tensor.Bool {
			data := a.Data()
			values := slices.Clip(data.Buffers()[1].Bytes())
			c.buf.Data = append(c.buf.Data, values[(data.Offset()+from)*size:(data.Offset()+to)*size]...)
			return nil
		}
		entry = func(i int) error { return c.appendValue(a, i) }
	}
	if to-from > c.limit {
		return &kv.LimitError{What: "list length", Size: int64(to - from), Limit: int64(c.limit)}
	}
	for i := from; i < to; i++ {
		if err := entry(i); err != nil {
			return err
		}
		if size := c.buf.Size(); size > c.limit {
			return &kv.LimitError{What: "value size", Size: int64(size), Limit: int64(c.limit)}
		}
	}
	return nil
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
		c.buf.Data = append(c.buf.Data, b)
		return nil
	case interface{ Value(int) string }:
		c.buf.Data = append(c.buf.Data, a.Value(i)...)
	case interface{ Value(int) []byte }:
		c.buf.Data = append(c.buf.Data, a.Value(i)...)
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
		c.buf.Data = appendDecimal(c.buf.Data, unscaled, int(a.DataType().(arrow.DecimalType).GetScale()))
	}
	c.buf.EndItem()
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
