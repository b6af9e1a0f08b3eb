// Package caffe reads and writes a key-value store whose values are Caffe's Datum
// messages.
//
// A sample has the fields "image", of channels x height x width, and "label",
// and keeps the record's key. Encoded images are decoded to BGR, as Caffe does.
// The records "__len__" and "__keys__", which some loaders add, are no samples.
//
// A source is not safe for concurrent use, and each sample is valid until the
// next is asked for.
package caffe

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/imagefile"
	"github.com/larderdb/larder/kv"
)

// ReadOptions say how to read the records. The zero value decodes images and
// keeps the store's order.
type ReadOptions struct {
	// NumericKeys orders the samples by the number that each key is, so that "2"
	// comes before "10".
	NumericKeys bool
	// KeepEncoded gives the bytes of encoded images instead of their pixels.
	KeepEncoded bool
}

type entry struct {
	record int
	number uint64
}

type source struct {
	store   kv.Reader
	opts    ReadOptions
	schema  format.Schema
	entries []entry
	next    int
}

// Open reads every record once, to settle the schema. Closing the source leaves
// the store open.
func Open(store kv.Reader, opts ReadOptions) (format.Source, error) {
	s := &source{store: store, opts: opts}
	var image format.Field
	record := -1
	for r, err := range store.Scan(nil) {
		if err != nil {
			return nil, err
		}
		if record++; string(r.Key) == "__len__" || string(r.Key) == "__keys__" {
			continue
		}
		e := entry{record: record}
		if opts.NumericKeys {
			if e.number, err = strconv.ParseUint(string(r.Key), 10, 64); err != nil {
				return nil, s.fail(r, errors.New("the key is not a number, as --numeric-keys needs"))
			}
		}
		d, err := parseDatum(r.Value)
		if err != nil {
			return nil, s.fail(r, err)
		}
		dtype, shape, err := d.layout(opts.KeepEncoded)
		if err != nil {
			return nil, s.fail(r, err)
		}
		imagefile.Widen(&image, dtype, shape...)
		s.entries = append(s.entries, e)
	}
	if len(s.entries) == 0 {
		return nil, fmt.Errorf("%s has no Datum records", s.name())
	}
	slices.SortStableFunc(s.entries, func(a, b entry) int { return cmp.Compare(a.number, b.number) })
	s.schema = format.Schema{image, {Name: "label", DType: tensor.Int32}}
	return s, nil
}

func (s *source) name() string {
	if d, ok := s.store.(kv.Describer); ok {
		return d.Info().Path
	}
	return "the store"
}

func (s *source) fail(r kv.Record, err error) error {
	return fmt.Errorf("%s: record %.200q: %w", s.name(), r.Key, err)
}

func (s *source) Next() (string, format.Sample, error) {
	if s.next >= len(s.entries) {
		return "", nil, io.EOF
	}
	r, err := s.store.At(s.entries[s.next].record)
	if err != nil {
		return "", nil, err
	}
	d, err := parseDatum(r.Value)
	if err != nil {
		return "", nil, s.fail(r, err)
	}
	image, err := d.image(s.opts.KeepEncoded)
	if err != nil {
		return "", nil, s.fail(r, err)
	}
	s.next++
	return string(r.Key), format.Sample{"image": image, "label": tensor.Scalar(d.label)}, nil
}

func (s *source) Schema() format.Schema       { return s.schema }
func (s *source) Metadata() map[string]string { return nil }
func (s *source) Len() int                    { return len(s.entries) }
func (s *source) Close() error                { return nil }
