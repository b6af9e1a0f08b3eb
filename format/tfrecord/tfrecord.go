// Package tfrecord reads TFRecord files of Example messages, plain or compressed
// with gzip or zlib, and checks both checksums of every record.
//
// Each feature is a field of int64, float32, or else string if all its values are
// text and bytes if not. It is a scalar if it always has one value, and otherwise a
// vector, which is ragged if its length varies. Media stay encoded.
//
// Reading streams. A record may take 256 MiB, stored or decoded. A source is not
// safe for concurrent use, and each sample is valid until the next is asked for.
package tfrecord

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/records"
)

// ReadOptions say how to read a file. The zero value is the default.
type ReadOptions struct {
	// Fields chooses fields and their order. Empty means all, by name.
	Fields []string
	// DTypes converts numbers to another dtype, or chooses between string and bytes.
	DTypes map[string]tensor.DType
	// MaskNulls lets records lack an integer scalar, which is then 0. A missing float
	// is NaN and anything else is empty. Each such field gets a bool field NAME.valid.
	MaskNulls bool
	// Note, if set, is told of missing values.
	Note func(message string)
}

var kind = records.Kind{Name: "a TFRecord file", Starts: startsWithFrame}

// Sniff reports whether a file that starts with head is a TFRecord file.
func Sniff(head []byte) bool { return kind.Sniff(head) }

// Open reads every record once, to settle the schema.
func Open(path string, opts ReadOptions) (format.Source, error) {
	file, err := kind.Open(path)
	if err != nil {
		return nil, err
	}
	r := &reader{file: file, features: map[string]*feature{}}
	src, err := r.scan(records.Options(opts))
	if err != nil {
		_ = file.Close() // it was only read
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return src, nil
}

type reader struct {
	file     *records.File
	features map[string]*feature
	// Of the current record: its number from 1, its bytes, its features, and the
	// memory that their values take.
	number  int
	data    []byte
	current []*feature
	decoded int
}

// advance reads and parses the next record.
func (r *reader) advance() (key string, err error) {
	offset := r.file.Offset
	r.data, err = readFrame(r.file, r.data[:0])
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure
		return "", err
	}
	r.number++
	if err == nil {
		err = r.parseExample(r.data)
	}
	if err != nil {
		return "", fmt.Errorf("record %d, at byte %d: %w", r.number-1, offset, err)
	}
	return "", nil
}

func (r *reader) scan(opts records.Options) (format.Source, error) {
	scan := records.Scan{File: r.file, Advance: r.advance}
	for ; ; scan.Records++ {
		if _, err := r.advance(); err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure
			break
		} else if err != nil {
			return nil, err
		}
		for _, f := range r.current {
			if err := f.observe(); err != nil && opts.Wants(f.name) {
				return nil, fmt.Errorf("record %d: feature %q: %w; leave it out with --fields", scan.Records, f.name, err)
			}
		}
	}
	if len(r.features) == 0 {
		return nil, errors.New("its records hold no features of an Example")
	}
	// The order of features within a record is arbitrary.
	for _, name := range slices.Sorted(maps.Keys(r.features)) {
		scan.Columns = append(scan.Columns, r.column(r.features[name]))
	}
	r.number = 0
	for _, f := range r.features {
		f.record = 0
	}
	return scan.Source(opts)
}

func (r *reader) column(f *feature) records.Column {
	field := format.Field{Name: f.name, DType: cmp.Or(f.all.dtype, tensor.Bytes)}
	if f.all.dtype == tensor.Bytes && !f.all.binary {
		field.DType = tensor.String
	}
	if f.all.length != 1 {
		field.Shape = []int{f.all.length}
	}
	return records.Column{Field: field, Present: f.all.records, Value: func() (tensor.Tensor, bool, error) {
		if f.record != r.number {
			return tensor.Tensor{}, false, nil
		}
		shape := []int{f.length}
		if field.Shape == nil {
			shape = nil
		}
		t, err := f.values.Tensor(cmp.Or(f.all.dtype, tensor.Bytes), shape)
		return t, true, err
	}}
}
