package stream

import (
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
)

// WholeField is the field of the records that Whole makes.
const WholeField = "tensor"

const (
	slabSize = 4 << 20 // bytes read from a file's arrays at a time
	// textRows bounds a slab of strings, whose size is not known before it is read.
	textRows = 256
)

// Arrays is some of the arrays of an open file.
type Arrays struct {
	io.Closer
	// List holds the arrays. Each has a name.
	List []format.Array
	// Metadata is what the Source will give as its own.
	Metadata map[string]string
}

// Rows returns a Source whose record i holds entry i of each array's first axis.
func Rows(a Arrays) (format.Source, error) {
	s := &rows{arrays: a, sample: format.Sample{}, slabs: make([]tensor.Tensor, len(a.List))}
	for i, array := range a.List {
		f := array.Field()
		if len(f.Shape) == 0 {
			return nil, fmt.Errorf("%q is a scalar, with no first axis to count records; use --whole to store each tensor as one record, or leave it out with --fields", f.Name)
		}
		if i > 0 && f.Shape[0] != s.n {
			return nil, fmt.Errorf("the arrays differ in length (%s), so they are not fields of the same records; choose some with --fields, or store each as one record with --whole", lengths(a.List))
		}
		s.n, f.Shape = f.Shape[0], f.Shape[1:]
		s.schema = append(s.schema, f)
	}
	if err := s.schema.Validate(); err != nil {
		return nil, err
	}
	s.step = slabRows(s.schema)
	return s, nil
}

// slabRows returns how many records of a schema to read at a time.
func slabRows(schema format.Schema) int {
	size, most := int64(1), int64(math.MaxInt32)
	for i, f := range schema {
		n, fixed := RecordSize(schema[i : i+1])
		size += n
		switch {
		case f.IsRagged():
			return 1
		case !fixed:
			most = textRows
		}
	}
	return int(min(most, max(1, slabSize/size)))
}

func lengths(arrays []format.Array) string {
	const most = 12
	var parts []string
	for _, a := range arrays[:min(len(arrays), most)] {
		if f := a.Field(); len(f.Shape) > 0 {
			parts = append(parts, fmt.Sprintf("%q has %d", f.Name, f.Shape[0]))
		}
	}
	if len(arrays) > most {
		parts = append(parts, "...")
	}
	return strings.Join(parts, ", ")
}

type rows struct {
	arrays   Arrays
	schema   format.Schema
	n, step  int
	at       int
	from, to int // the rows in slabs
	slabs    []tensor.Tensor
	sample   format.Sample
}

func (s *rows) Schema() format.Schema       { return s.schema }
func (s *rows) Metadata() map[string]string { return s.arrays.Metadata }
func (s *rows) Len() int                    { return s.n }
func (s *rows) Close() error                { return s.arrays.Close() }

func (s *rows) Next() (string, format.Sample, error) {
	if s.at == s.n {
		return "", nil, io.EOF
	}
	if s.at == s.to {
		to := s.at + min(s.step, s.n-s.at)
		for i, a := range s.arrays.List {
			slab, err := a.Rows(s.at, to)
			if err != nil {
				return "", nil, err
			}
			// Row would gather a strided slab again for every record.
			s.slabs[i] = slab.Reshape(slab.Shape()...)
		}
		s.from, s.to = s.at, to
	}
	for i, f := range s.schema {
		s.sample[f.Name] = s.slabs[i].Row(s.at - s.from)
	}
	s.at++
	return "", s.sample, nil
}

// Whole returns a Source with a record for each array, keyed by its name.
func Whole(a Arrays) (format.Source, error) {
	for _, array := range a.List {
		f := array.Field()
		if f.IsRagged() {
			return nil, fmt.Errorf("the rows of %q differ in length, so it is not one tensor; leave out --whole", f.Name)
		}
		if size, _ := RecordSize(format.Schema{f}); size > kv.MaxValueSize {
			limit := &kv.LimitError{What: "record size", Size: size, Limit: kv.MaxValueSize}
			return nil, fmt.Errorf("%q: %w; leave out --whole to store each row as a record", f.Name, limit)
		}
	}
	return &whole{arrays: a}, nil
}

type whole struct {
	arrays Arrays
	at     int
}

func (s *whole) Schema() format.Schema       { return format.Schema{{Name: WholeField}} }
func (s *whole) Metadata() map[string]string { return s.arrays.Metadata }
func (s *whole) Len() int                    { return len(s.arrays.List) }
func (s *whole) Close() error                { return s.arrays.Close() }

func (s *whole) Next() (string, format.Sample, error) {
	if s.at == s.Len() {
		return "", nil, io.EOF
	}
	a := s.arrays.List[s.at]
	f, n := a.Field(), 1
	if len(f.Shape) > 0 {
		n = f.Shape[0]
	}
	t, err := a.Rows(0, n)
	if err != nil {
		return "", nil, err
	}
	s.at++
	return f.Name, format.Sample{WholeField: t.Reshape(f.Shape...)}, nil
}
