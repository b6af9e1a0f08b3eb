package reader

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/cast"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/kv"
)

// Conversion changes a field as a batch is read. The zero value changes nothing.
// This one gives 28 by 28 uint8 images as [N, 28, 28, 1] float32 in [0, 1]:
//
//	Conversion{DType: tensor.Float32, Divide: 255, Shape: []int{28, 28, 1}}
type Conversion struct {
	// DType is the dtype to give. A value that it cannot hold is an error, as in
	// [tensor.Tensor.Convert].
	DType tensor.DType
	// Divide, unless it is zero, divides each value. The dtype must be a float.
	Divide float64
	// Shape is the shape of each record. Without Pad it must hold as many elements
	// as the field's. With Pad it is the shape to pad to, in which
	// [format.Ragged] means the longest in the batch, and a longer record is an error.
	Shape []int
	// Pad makes a ragged field one tensor, by filling the end of each axis with
	// PadValue up to the longest in the batch, or up to Shape.
	Pad      bool
	PadValue float64
	// Truncate, with Pad, cuts a record that is longer than Shape. [Batch.Row] and
	// [Batch.Offsets] still give it whole.
	Truncate bool
}

// maxPadded is the most bytes that padding may make of one field of a batch.
const maxPadded = 16 << 30

// conversion is a Conversion that suits its field.
type conversion struct {
	dtype    tensor.DType
	caster   *cast.Caster // nil if the values stay as they are
	shape    []int        // of a record; nil if that stays too
	filler   []byte       // one element; nil unless the field is padded
	truncate bool
}

// output turns a column into the tensor that a Batch gives.
type output struct {
	conversion
	values tensor.Tensor

	cast, padded []byte
	dims         []int
}

func newOutput(f format.Field, c Conversion) (o output, err error) {
	if c.DType == 0 {
		c.DType = f.DType
	}
	changesValues := c.DType != f.DType || c.Divide != 0
	switch {
	case c.PadValue != 0 && !c.Pad:
		return o, errors.New("PadValue needs Pad")
	case c.Truncate && !c.Pad:
		return o, errors.New("only a padded field can be truncated: set Pad")
	case !changesValues && !c.Pad && c.Shape == nil:
		return o, nil
	case f.DType.Size() == 0:
		return o, errors.New("only a numeric or bool field can be converted or padded")
	}
	o.dtype = c.DType
	if changesValues {
		if o.caster, err = cast.New(f.DType, c.DType, c.Divide); err != nil {
			return o, err
		}
	}
	if o.shape = c.Shape; c.Shape == nil {
		o.shape = append([]int{}, f.Shape...)
	}
	if !c.Pad {
		if c.Shape != nil && !sameCount(f.Shape, c.Shape) {
			if !slices.Contains(f.Shape, format.Ragged) {
				return o, fmt.Errorf("its records cannot take shape %v: without Pad, it must list every length and hold as many elements", c.Shape)
			}
			return o, fmt.Errorf("its records cannot take shape %v without Pad", c.Shape)
		}
		return o, nil
	}
	holds := func(have, want int) bool {
		return want == format.Ragged || want >= max(have, 0) || c.Truncate && want >= 0
	}
	if !slices.EqualFunc(f.Shape, o.shape, holds) {
		return o, fmt.Errorf("its records cannot be padded to shape %v", o.shape)
	}
	filler, err := tensor.Scalar(c.PadValue).Convert(c.DType)
	if err != nil {
		return o, fmt.Errorf("%v cannot hold PadValue %v", c.DType, c.PadValue)
	}
	o.filler = filler.Bytes()
	o.truncate = c.Truncate
	return o, nil
}

func sameCount(a, b []int) bool {
	m, errA := tensor.Count(a)
	n, errB := tensor.Count(b)
	return errA == nil && errB == nil && m == n
}

// fill sets o.values from the column's rows.
func (o *output) fill(column *record.Column) (err error) {
	if o.shape == nil {
		o.values = column.Values()
		return nil
	}
	if o.caster != nil {
		if o.cast, err = o.caster.Cast(o.cast, column.Bytes()); err != nil {
			return o.blame(column, err)
		}
	}
	data := o.elements(column)
	switch {
	case o.filler != nil:
		if err := o.pad(column); err != nil {
			return err
		}
		data = o.padded
	case column.IsRagged():
		o.dims = append(o.dims[:0], column.Offsets()[column.Len()])
	default:
		o.dims = append(append(o.dims[:0], column.Len()), o.shape...)
	}
	o.values, err = tensor.FromBytes(o.dtype, data, o.dims...)
	return err
}

// rowError is a failure to convert one record of a batch.
type rowError struct {
	row int
	error
}

func (e rowError) Unwrap() error { return e.error }

// blame finds the record that a cast of the whole column failed on.
func (o *output) blame(column *record.Column, err error) error {
	for i := range column.Len() {
		if _, err := o.caster.Cast(nil, column.Row(i).Bytes()); err != nil {
			return rowError{i, err}
		}
	}
	return err
}

// elements returns the converted elements of all rows, end to end.
func (o *output) elements(column *record.Column) []byte {
	if o.caster != nil {
		return o.cast
	}
	return column.Bytes()
}

// pad sets o.padded, and o.dims to its shape.
func (o *output) pad(column *record.Column) error {
	o.dims = append(append(o.dims[:0], column.Len()), o.shape...)
	shape := o.dims[1:]
	for axis, d := range shape {
		if d == format.Ragged {
			shape[axis] = max(column.Shape[axis], 0)
		}
	}
	for i := range column.Len() {
		have := column.Row(i).Shape()
		for axis, d := range have {
			if o.shape[axis] == format.Ragged {
				shape[axis] = max(shape[axis], d)
			} else if d > shape[axis] && !o.truncate {
				return rowError{i, fmt.Errorf("shape %v does not fit in %v", have, o.shape)}
			}
		}
	}
	n, err := tensor.Count(o.dims)
	if err != nil {
		return err
	}
	width := len(o.filler)
	if size := int64(n) * int64(width); size > min(maxPadded, math.MaxInt) {
		return &kv.LimitError{What: "padded size", Size: size, Limit: maxPadded}
	}
	if o.padded = cast.Resize(o.padded, n*width); n == 0 {
		return nil
	}
	for done := copy(o.padded, o.filler); done < len(o.padded); {
		done += copy(o.padded[done:], o.padded[:done])
	}
	src, step := o.elements(column), len(o.padded)/column.Len()
	for i := range column.Len() {
		row := column.Row(i)
		size := row.Len() * width
		copyCorner(o.padded[i*step:(i+1)*step], shape, src[:size], row.Shape())
		src = src[size:]
	}
	return nil
}

// copyCorner copies a tensor into the leading corner of another, as far as it fits.
func copyCorner(dst []byte, dstShape []int, src []byte, srcShape []int) {
	if len(src) == 0 || len(srcShape) == 0 || slices.Equal(dstShape[1:], srcShape[1:]) {
		copy(dst, src)
		return
	}
	dstStep, srcStep := len(dst)/dstShape[0], len(src)/srcShape[0]
	for i := range min(srcShape[0], dstShape[0]) {
		copyCorner(dst[i*dstStep:(i+1)*dstStep], dstShape[1:], src[i*srcStep:(i+1)*srcStep], srcShape[1:])
	}
}

// row returns row i, converted but not padded.
func (o *output) row(column *record.Column, i int) tensor.Tensor {
	stored := column.Row(i)
	if o.shape == nil || stored.Err() != nil {
		return stored
	}
	shape, start := stored.Shape(), i*stored.Len()
	if column.IsRagged() {
		start = column.Offsets()[i]
	} else if o.filler == nil {
		shape = o.shape
	}
	from, to := start*o.dtype.Size(), (start+stored.Len())*o.dtype.Size()
	t, err := tensor.FromBytes(o.dtype, o.elements(column)[from:to:to], shape...)
	if err != nil {
		return tensor.Invalid(err)
	}
	return t
}
