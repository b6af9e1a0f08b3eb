// Package format holds what datasets and file formats have in common: samples,
// schemas, and the two shapes that files come in, a [Source] of samples and an
// [Archive] of arrays. Each file format is a package below this one. None of
// them knows about stores.
package format

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
)

// Limits on a schema.
const (
	// MaxFields is the most fields in a schema.
	MaxFields = 1 << 16
	// MaxNameSize is the most bytes in a field's name.
	MaxNameSize = 4096
)

// Ragged is a dimension whose length varies from record to record.
const Ragged = -1

// Sample is one record's tensors, by field name.
type Sample map[string]tensor.Tensor

// Clone returns a copy that shares no memory with s.
func (s Sample) Clone() Sample {
	c := make(Sample, len(s))
	for name, t := range s {
		c[name] = t.Clone()
	}
	return c
}

// Field is a name, a dtype and a shape. An empty shape is a scalar. A zero
// DType leaves the dtype and the shape open: each record gives its own.
type Field struct {
	Name  string       `json:"name"`
	DType tensor.DType `json:"dtype"`
	Shape []int        `json:"shape"`
}

// IsOpen reports whether each record gives its own dtype and shape.
func (f Field) IsOpen() bool { return f.DType == 0 }

// IsRagged reports whether a dimension is [Ragged].
func (f Field) IsRagged() bool { return slices.Contains(f.Shape, Ragged) }

// Equal reports whether two fields have the same name, dtype and shape.
func (f Field) Equal(g Field) bool {
	return f.Name == g.Name && f.DType == g.DType && slices.Equal(f.Shape, g.Shape)
}

// String describes the field, as in `"image" uint8[28 28]`.
func (f Field) String() string {
	if f.IsOpen() {
		return strconv.Quote(f.Name) + " any"
	}
	return fmt.Sprintf("%q %v%v", f.Name, f.DType, f.Shape)
}

// Check returns an error, with the field's name and both shapes, unless t fits.
func (f Field) Check(t tensor.Tensor) error {
	if err := t.Err(); err != nil {
		return fmt.Errorf("field %q: %w", f.Name, err)
	}
	fits := func(want, got int) bool { return want == got || want == Ragged }
	if f.IsOpen() || f.DType == t.DType() && slices.EqualFunc(f.Shape, t.Shape(), fits) {
		return nil
	}
	return fmt.Errorf("field %q: got %v, but the schema has %v%v", f.Name, t, f.DType, f.Shape)
}

func (f Field) validate() error {
	switch {
	case f.Name == "" || !utf8.ValidString(f.Name):
		return errors.New("its name must be UTF-8 text and not empty")
	case len(f.Name) > MaxNameSize:
		return &kv.LimitError{What: "field name size", Size: int64(len(f.Name)), Limit: MaxNameSize}
	case f.IsOpen() && len(f.Shape) > 0:
		return errors.New("a shape needs a dtype")
	case !f.IsOpen() && !f.DType.Valid():
		return fmt.Errorf("unknown dtype %v", f.DType)
	}
	least := slices.Clone(f.Shape)
	for i, d := range least {
		if d == Ragged {
			least[i] = 1
		}
	}
	_, err := tensor.Count(least)
	return err
}

// Schema is the fields of every sample of a dataset, in order.
type Schema []Field

// SchemaOf returns the schema that s fits exactly, with the fields sorted by name.
func SchemaOf(s Sample) (Schema, error) {
	schema := make(Schema, 0, len(s))
	for _, name := range slices.Sorted(maps.Keys(s)) {
		t := s[name]
		if err := t.Err(); err != nil {
			return nil, fmt.Errorf("field %q: %w", name, err)
		}
		schema = append(schema, Field{Name: name, DType: t.DType(), Shape: slices.Clone(t.Shape())})
	}
	return schema, schema.Validate()
}

// Validate returns an error unless the schema has fields, their names are
// distinct, and all is within the limits.
func (s Schema) Validate() error {
	if len(s) == 0 {
		return errors.New("a schema needs at least one field")
	}
	if len(s) > MaxFields {
		return &kv.LimitError{What: "field count", Size: int64(len(s)), Limit: MaxFields}
	}
	seen := make(map[string]bool, len(s))
	for _, f := range s {
		if err := f.validate(); err != nil {
			return fmt.Errorf("field %.200q: %w", f.Name, err)
		}
		if seen[f.Name] {
			return fmt.Errorf("field %q appears twice", f.Name)
		}
		seen[f.Name] = true
	}
	return nil
}

// Index returns the position of the named field, or -1.
func (s Schema) Index(name string) int {
	return slices.IndexFunc(s, func(f Field) bool { return f.Name == name })
}

// Names returns the fields' names, in order.
func (s Schema) Names() []string {
	names := make([]string, len(s))
	for i, f := range s {
		names[i] = f.Name
	}
	return names
}

// Equal reports whether two schemas have the same fields, in any order.
func (s Schema) Equal(other Schema) bool {
	byName := func(f, g Field) int { return strings.Compare(f.Name, g.Name) }
	return slices.EqualFunc(s, other, Field.Equal) ||
		slices.EqualFunc(slices.SortedFunc(slices.Values(s), byName), slices.SortedFunc(slices.Values(other), byName), Field.Equal)
}

// Check returns an error unless the sample has just these fields and each fits.
func (s Schema) Check(sample Sample) error {
	for _, f := range s {
		t, ok := sample[f.Name]
		if !ok {
			return fmt.Errorf("field %v is missing from the sample", f)
		}
		if err := f.Check(t); err != nil {
			return err
		}
	}
	if len(sample) > len(s) {
		unknown := maps.Clone(sample)
		for _, f := range s {
			delete(unknown, f.Name)
		}
		return fmt.Errorf("field %q is not in the schema, which has %q", slices.Min(slices.Collect(maps.Keys(unknown))), s.Names())
	}
	return nil
}
