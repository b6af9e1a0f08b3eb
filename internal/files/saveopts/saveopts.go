// Package saveopts applies the options that say what of a tensor is kept: its
// precision, its gradient and its operation history. Every file format's writer
// passes its input through here.
package saveopts

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
)

// Dropped returns the names that hold the gradient or the operation history of
// another of the names, and that opts leaves out.
func Dropped(names []string, opts format.Options) (dropped []string) {
	all := make(map[string]bool, len(names))
	for _, name := range names {
		all[name] = true
	}
	for _, name := range names {
		attached := func(suffix string) bool {
			base, ok := strings.CutSuffix(name, suffix)
			return ok && all[base]
		}
		if !opts.Gradients && attached(format.GradientSuffix) || !opts.History && attached(format.HistorySuffix) {
			dropped = append(dropped, name)
		}
	}
	return dropped
}

// fields returns those that are kept, in their new dtypes, and where each was.
func fields(all format.Schema, opts format.Options) (kept format.Schema, places []int, _ error) {
	if err := opts.Validate(); err != nil {
		return nil, nil, err
	}
	names := all.Names()
	for _, name := range slices.Sorted(maps.Keys(opts.Precision)) {
		if !slices.Contains(names, name) {
			return nil, nil, fmt.Errorf("a precision is given for %q, but no field has that name", name)
		}
	}
	dropped := map[string]bool{}
	for _, name := range Dropped(names, opts) {
		dropped[name] = true
	}
	for i, f := range all {
		if dtype, ok := opts.Precision[f.Name]; ok && !f.IsOpen() {
			if !f.DType.IsFloat() {
				return nil, nil, fmt.Errorf("a precision is given for field %v, which does not hold floats", f)
			}
			f.DType = dtype
		}
		if !dropped[f.Name] {
			kept, places = append(kept, f), append(places, i)
		}
	}
	return kept, places, nil
}

// Arrays returns the arrays that are kept, at their precision. It validates opts.
func Arrays(arrays []format.Array, opts format.Options) ([]format.Array, error) {
	all := make(format.Schema, len(arrays))
	for i, a := range arrays {
		all[i] = a.Field()
	}
	kept, places, err := fields(all, opts)
	result := make([]format.Array, len(kept))
	for i, f := range kept {
		result[i] = NarrowArray(arrays[places[i]], f.DType)
	}
	return result, err
}

// NarrowArray returns a with its floats rounded to dtype, unless that is zero.
func NarrowArray(a format.Array, dtype tensor.DType) format.Array {
	f := a.Field()
	if dtype == 0 || dtype == f.DType || !f.DType.IsFloat() {
		return a
	}
	f.DType = dtype
	return roundedArray{a, f}
}

type roundedArray struct {
	format.Array
	field format.Field
}

func (a roundedArray) Field() format.Field { return a.field }
func (a roundedArray) Info() format.Info   { return format.InfoOf(a.Array) }

func (a roundedArray) Rows(from, to int) (tensor.Tensor, error) {
	t, err := a.Array.Rows(from, to)
	if err != nil {
		return t, err
	}
	return Narrow(a.field.Name, t, a.field.DType)
}

// Narrow rounds the tensor of a named field to dtype. It leaves one that holds no
// floats as it is: an open field may have one.
func Narrow(name string, t tensor.Tensor, dtype tensor.DType) (tensor.Tensor, error) {
	if !t.DType().IsFloat() {
		return t, nil
	}
	t, err := t.Convert(dtype)
	if err != nil {
		return t, fmt.Errorf("field %q: %w; choose a wider precision", name, err)
	}
	return t, nil
}

// Source returns src with the fields that are kept, at their precision. It
// validates opts and the schema.
func Source(src format.Source, opts format.Options) (format.Source, error) {
	if err := src.Schema().Validate(); err != nil {
		return nil, err
	}
	kept, _, err := fields(src.Schema(), opts)
	if err != nil {
		return nil, err
	}
	if len(kept) == len(src.Schema()) && len(opts.Precision) == 0 {
		return src, nil
	}
	return &source{Source: src, schema: kept, precision: opts.Precision, sample: format.Sample{}}, nil
}

type source struct {
	format.Source
	schema    format.Schema
	precision map[string]tensor.DType
	sample    format.Sample
	record    int
}

func (s *source) Schema() format.Schema { return s.schema }

func (s *source) Next() (string, format.Sample, error) {
	key, in, err := s.Source.Next()
	if err != nil {
		return "", nil, err
	}
	err = s.Source.Schema().Check(in)
	for i := 0; i < len(s.schema) && err == nil; i++ {
		name := s.schema[i].Name
		s.sample[name] = in[name]
		if dtype, ok := s.precision[name]; ok {
			s.sample[name], err = Narrow(name, in[name], dtype)
		}
	}
	if err != nil {
		return "", nil, fmt.Errorf("record %d: %w", s.record, err)
	}
	s.record++
	return key, s.sample, nil
}
