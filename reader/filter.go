package reader

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/table"
)

// Filter tells which records of one schema meet all of some conditions. It is
// safe for concurrent use.
//
// NaN equals NaN and no number, and is neither below nor above anything. In a
// field of another type, a null (false in the bool field FIELD.valid) meets no
// condition.
type Filter struct {
	tests []fieldTest
}

// fieldTest is a condition that has been checked against a schema.
type fieldTest struct {
	field string
	dtype tensor.DType
	holds func(element []byte) bool
}

// NewFilter checks the conditions against a schema. With none, all records match.
func NewFilter(schema format.Schema, conditions ...Condition) (*Filter, error) {
	f := new(Filter)
	for _, c := range conditions {
		test, err := newFieldTest(schema, c)
		if err != nil {
			return nil, fmt.Errorf("condition %.200q: %w", c, err)
		}
		f.tests = append(f.tests, test)
		valid := format.Field{Name: c.Field + table.MaskSuffix, DType: tensor.Bool}
		if !test.dtype.IsFloat() && slices.ContainsFunc(schema, valid.Equal) {
			f.tests = append(f.tests, fieldTest{valid.Name, tensor.Bool, func(b []byte) bool { return b[0] != 0 }})
		}
	}
	return f, nil
}

// Fields returns the names of the fields that the Filter looks at. It is not nil.
func (f *Filter) Fields() []string {
	names := []string{}
	for _, test := range f.tests {
		if !slices.Contains(names, test.field) {
			names = append(names, test.field)
		}
	}
	return names
}

// Match reports whether a sample meets the conditions. One that lacks a field of
// [Filter.Fields], or does not fit the schema in it, does not.
func (f *Filter) Match(sample Sample) bool {
	return f.match(func(field string) tensor.Tensor { return sample[field] })
}

// MatchRow is [Filter.Match] for record i of a batch.
func (f *Filter) MatchRow(b *Batch, i int) bool {
	return f.match(func(field string) tensor.Tensor { return b.Row(field, i) })
}

func (f *Filter) match(get func(field string) tensor.Tensor) bool {
	for _, test := range f.tests {
		if t := get(test.field); t.DType() != test.dtype || t.Len() != 1 || !test.holds(t.Bytes()) {
			return false
		}
	}
	return true
}

// scalarField returns the named field, which must hold one value in each record.
func scalarField(schema format.Schema, name string) (format.Field, error) {
	i := schema.Index(name)
	if i < 0 {
		return format.Field{}, fmt.Errorf("field %.200q is not in the schema, which has %q", name, schema.Names())
	}
	if f := schema[i]; f.IsOpen() || slices.ContainsFunc(f.Shape, func(d int) bool { return d != 1 }) {
		return format.Field{}, fmt.Errorf("field %v does not hold one value in each record", f)
	}
	return schema[i], nil
}

func newFieldTest(schema format.Schema, c Condition) (fieldTest, error) {
	field, err := scalarField(schema, c.Field)
	if err != nil {
		return fieldTest{}, err
	}
	holds, err := elementTest(field.DType, c)
	return fieldTest{field: c.Field, dtype: field.DType, holds: holds}, err
}

// elementTest compares in the widest Go type that is exact for the dtype.
func elementTest(dtype tensor.DType, c Condition) (func([]byte) bool, error) {
	switch {
	case dtype.IsVariable():
		return comparison(c.Op, c.Values, func(b []byte) string { return string(b) })
	case dtype == tensor.Bool:
		values, err := parseAll(c.Values, parseBool)
		if err != nil {
			return nil, err
		}
		return comparison(c.Op, values, func(b []byte) byte { return b[0] })
	case dtype == tensor.Uint64:
		if values, err := parseAll(c.Values, func(s string) (uint64, error) { return strconv.ParseUint(s, 10, 64) }); err == nil {
			return comparison(c.Op, values, binary.LittleEndian.Uint64)
		}
	case dtype.IsInteger():
		if values, err := parseAll(c.Values, func(s string) (int64, error) { return strconv.ParseInt(s, 10, 64) }); err == nil {
			return comparison(c.Op, values, func(b []byte) int64 { return readInt(dtype, b) })
		}
	}
	// Integers come here too when a value is a fraction, or beyond their range.
	values, err := parseAll(c.Values, func(s string) (float64, error) { return parseFloat(dtype, s) })
	if err != nil {
		return nil, err
	}
	return comparison(c.Op, values, func(b []byte) float64 { return readFloat(dtype, b) })
}

func comparison[T cmp.Ordered](op string, values []T, read func([]byte) T) (func([]byte) bool, error) {
	if op == "in" || op == "not in" {
		sorted, want := slices.Sorted(slices.Values(values)), op == "in"
		return func(b []byte) bool {
			_, found := slices.BinarySearch(sorted, read(b))
			return found == want
		}, nil
	}
	holds := map[string]func(x, value T) bool{
		"=":  func(x, value T) bool { return cmp.Compare(x, value) == 0 },
		"==": func(x, value T) bool { return cmp.Compare(x, value) == 0 },
		"!=": func(x, value T) bool { return cmp.Compare(x, value) != 0 },
		"<":  func(x, value T) bool { return x < value },
		"<=": func(x, value T) bool { return x <= value },
		">":  func(x, value T) bool { return x > value },
		">=": func(x, value T) bool { return x >= value },
	}[op]
	switch {
	case holds == nil:
		return nil, fmt.Errorf(`the operator %.20q is not one of = != < <= > >=, "in" or "not in"`, op)
	case len(values) != 1:
		return nil, fmt.Errorf("%s takes one value, not %d", op, len(values))
	}
	value := values[0]
	return func(b []byte) bool { return holds(read(b), value) }, nil
}

func parseAll[T any](texts []string, parse func(string) (T, error)) (values []T, err error) {
	values = make([]T, len(texts))
	for i, text := range texts {
		if values[i], err = parse(text); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func parseBool(text string) (byte, error) {
	value, err := strconv.ParseBool(text)
	if err != nil {
		return 0, fmt.Errorf("the field holds bool, and %.40q is not true or false", text)
	}
	return tensor.Scalar(value).Bytes()[0], nil
}

// parseFloat reads a number, and rounds it as a float dtype would store it.
func parseFloat(dtype tensor.DType, text string) (float64, error) {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("the field holds %v, and %.40q is not a number", dtype, text)
	}
	if stored, err := tensor.Scalar(value).Convert(dtype); err == nil && dtype.IsFloat() {
		return readFloat(dtype, stored.Bytes()), nil
	}
	return value, nil
}

// readInt reads an element of an integer dtype other than Uint64.
func readInt(dtype tensor.DType, element []byte) int64 {
	var word [8]byte
	copy(word[:], element)
	value := int64(binary.LittleEndian.Uint64(word[:]))
	if dtype <= tensor.Int64 { // signed: extend the sign
		spare := 64 - 8*len(element)
		return value << spare >> spare
	}
	return value
}

// readFloat reads an element of a numeric dtype.
func readFloat(dtype tensor.DType, element []byte) float64 {
	switch dtype {
	case tensor.Float16:
		return float64(tensor.F16(binary.LittleEndian.Uint16(element)).Float32())
	case tensor.BFloat16:
		return float64(tensor.BF16(binary.LittleEndian.Uint16(element)).Float32())
	case tensor.Float32:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(element)))
	case tensor.Float64:
		return math.Float64frombits(binary.LittleEndian.Uint64(element))
	case tensor.Uint64:
		return float64(binary.LittleEndian.Uint64(element))
	}
	return float64(readInt(dtype, element))
}
