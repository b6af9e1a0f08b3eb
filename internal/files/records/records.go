// Package records holds what the formats share whose files are a run of records,
// each of which names its own fields. Such a file is read twice: first to find its
// columns, and then for their values.
package records

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/table"
)

// Options are the ReadOptions of these formats.
type Options struct {
	Fields    []string
	DTypes    map[string]tensor.DType
	MaskNulls bool
	Note      func(message string)
}

// Wants reports whether a column was asked for: by its name, by its mask's, or by
// what comes before a dot in its name.
func (o Options) Wants(name string) bool {
	return len(o.Fields) == 0 || slices.ContainsFunc(o.Fields, func(wanted string) bool {
		return strings.HasPrefix(name+table.MaskSuffix+".", wanted+".")
	})
}

// Notef passes a note on, if anyone listens.
func (o Options) Notef(message string, args ...any) {
	if o.Note != nil {
		o.Note(fmt.Sprintf(message, args...))
	}
}

// Column is a field that some records have.
type Column struct {
	format.Field
	// Present counts those records.
	Present int
	// Masked is set if the file itself says that the field has a mask.
	Masked bool
	// Value returns the current record's value, if it has one.
	Value func() (_ tensor.Tensor, present bool, _ error)
}

// Scan is what the first reading of a file found.
type Scan struct {
	File     *File
	Columns  []Column
	Records  int
	Metadata map[string]string
	// Advance moves to the next record, and after the last returns io.EOF.
	Advance func() (key string, _ error)
}

// column is a Column as it is imported.
type column struct {
	Column
	// absent stands in for a missing value, and mask names the field that says so.
	absent tensor.Tensor
	mask   string
}

type source struct {
	Scan
	schema  format.Schema
	columns []column
	// values holds what the columns give, and sample the part that was asked for.
	values, sample format.Sample
	read           int
}

// Source rewinds the file, and returns the fields that are asked for. It owns the
// file if it succeeds.
func (scan Scan) Source(opts Options) (format.Source, error) {
	s := &source{Scan: scan, values: format.Sample{}, sample: format.Sample{}}
	for _, c := range scan.Columns {
		if err := s.add(column{Column: c}, opts); err != nil {
			return nil, fmt.Errorf("field %q: %w", c.Name, err)
		}
	}
	names := s.schema.Names()
	chosen, err := table.Select(names, opts.Fields)
	if err != nil {
		return nil, err
	}
	if _, err := table.Select(names, slices.Sorted(maps.Keys(opts.DTypes))); err != nil {
		return nil, err
	}
	all := s.schema
	s.schema = make(format.Schema, len(chosen))
	for i, at := range chosen {
		s.schema[i] = all[at]
	}
	if err := s.schema.Validate(); err != nil {
		return nil, err
	}
	return s, s.File.Rewind()
}

// add lists a column and its mask, and prepares to read it if it is wanted.
func (s *source) add(c column, opts Options) error {
	if dtype := opts.DTypes[c.Name]; dtype != 0 {
		if c.IsOpen() || dtype.IsVariable() != c.DType.IsVariable() {
			return fmt.Errorf("--dtype cannot make %v of %v", dtype, c.Field)
		}
		c.DType = dtype
	}
	missing := s.Records - c.Present
	if missing > 0 || c.Masked {
		c.mask = c.Name + table.MaskSuffix
		c.Field, c.absent = allowAbsence(c.Field)
	}
	s.schema = append(s.schema, c.Field)
	if c.mask != "" {
		s.schema = append(s.schema, format.Field{Name: c.mask, DType: tensor.Bool})
	}
	if !opts.Wants(c.Name) {
		return nil
	}
	s.columns = append(s.columns, c)
	if missing == 0 || c.Masked {
		return nil
	}
	standIn := "empty"
	switch {
	case c.IsOpen() || len(c.Shape) > 0 || c.DType.IsVariable():
	case c.DType.IsFloat():
		standIn = "NaN"
	case opts.MaskNulls:
		standIn = "0"
	default:
		return fmt.Errorf("%d of %d records lack it, and 0 may be a real value; --nulls mask stores 0 with the field %q, and --fields leaves it out", missing, s.Records, c.mask)
	}
	opts.Notef("%s: %d of %d records lack %q; it is %s there, and %q is false", s.File.Path, missing, s.Records, c.Name, standIn, c.mask)
	return nil
}

// allowAbsence returns what stands in for a missing value, and a field that it fits.
func allowAbsence(f format.Field) (format.Field, tensor.Tensor) {
	var absent tensor.Tensor
	switch {
	case f.IsOpen():
		absent = tensor.New([]uint8{})
	case len(f.Shape) > 0:
		f.Shape = append([]int{format.Ragged}, f.Shape[1:]...)
		empty := make([]int, len(f.Shape))
		for axis, d := range f.Shape {
			empty[axis] = max(d, 0)
		}
		var none table.Buffer
		none.Reset()
		absent, _ = none.Tensor(f.DType, empty)
	case f.DType.IsVariable():
		absent, _ = tensor.FromOffsets(f.DType, nil, []int{0, 0})
	case f.DType.IsFloat():
		absent, _ = tensor.Scalar(math.NaN()).Convert(f.DType)
	default:
		absent, _ = tensor.Scalar(uint8(0)).Convert(f.DType)
	}
	return f, absent
}

var errChanged = errors.New("the file changed while it was read")

func (s *source) Next() (string, format.Sample, error) {
	key, err := s.Advance()
	ended := err == io.EOF //nolint:errorlint // a wrapped EOF is a failure
	switch {
	case ended && s.read == s.Records:
		return "", nil, io.EOF
	case ended, err == nil && s.read == s.Records:
		err = errChanged
	}
	if err != nil {
		return "", nil, fmt.Errorf("%s: %w", s.File.Path, err)
	}
	for _, c := range s.columns {
		value, present, err := c.value()
		if err != nil {
			return "", nil, fmt.Errorf("%s: record %d: field %q: %w", s.File.Path, s.read, c.Name, err)
		}
		s.values[c.Name] = value
		if c.mask != "" {
			s.values[c.mask] = tensor.Scalar(present)
		}
	}
	// A column may be wanted without its mask, or a mask without its column.
	for _, f := range s.schema {
		s.sample[f.Name] = s.values[f.Name]
	}
	s.read++
	return key, s.sample, nil
}

func (c column) value() (t tensor.Tensor, present bool, err error) {
	t, present, err = c.Value()
	switch {
	case err != nil:
		return t, false, err
	case !present && c.mask == "":
		return t, false, errChanged
	case !present:
		return c.absent, false, nil
	case !c.IsOpen() && t.DType() != c.DType:
		if t, err = convert(t, c.DType); err != nil {
			return t, false, err
		}
	}
	return t, true, c.Check(t)
}

// convert is Tensor.Convert, and also makes text of bytes and bytes of text.
func convert(t tensor.Tensor, to tensor.DType) (tensor.Tensor, error) {
	if !to.IsVariable() || !t.DType().IsVariable() {
		return t.Convert(to)
	}
	offsets := make([]int, t.Len()+1)
	for i := range t.Len() {
		if to == tensor.String && !utf8.Valid(t.Item(i)) {
			return t, errors.New("it is not UTF-8 text")
		}
		offsets[i+1] = offsets[i] + len(t.Item(i))
	}
	return tensor.FromOffsets(to, t.Bytes(), offsets, t.Shape()...)
}

func (s *source) Schema() format.Schema       { return s.schema }
func (s *source) Metadata() map[string]string { return s.Scan.Metadata }
func (s *source) Len() int                    { return s.Records }
func (s *source) Close() error                { return s.File.Close() }
