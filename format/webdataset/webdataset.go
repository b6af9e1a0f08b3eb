// Package webdataset reads and writes WebDataset tar files.
//
// A sample is a run of files whose paths agree up to the first dot of the name.
// That much is its key, and the rest, in lower case, names a field. The field's
// last extension gives its type:
//
//	cls, cls2, index, inx, id           int64
//	txt, text, transcript, json, jsn    string
//	npy                                 the array
//	any other                           bytes, so media stay encoded
//
// Both directions stream, and a file that is read may be gzipped. A sample may take
// 512 MiB, and a file may have 1,024 fields. A source is not safe for concurrent
// use, and each sample is valid until the next is asked for.
package webdataset

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"io"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/records"
)

const (
	maxSampleSize = 512 << 20
	maxFields     = 1 << 10
	// rememberedKeys bounds the memory for finding a sample whose files lie apart.
	// A file that was packed in no order shows that long before.
	rememberedKeys = 1 << 20
)

// ReadOptions say how to read a file. The zero value is the default.
type ReadOptions struct {
	// Fields chooses fields and their order. Empty means all.
	Fields []string
	// DTypes converts numbers to another dtype, or chooses between string and bytes.
	DTypes map[string]tensor.DType
	// MaskNulls lets samples lack an integer scalar, which is then 0. A missing float
	// is NaN and anything else is empty. Each such field gets a bool field NAME.valid.
	MaskNulls bool
	// Note, if set, is told of missing values, of files that were left out, and of
	// fields that do not hold what their extension says.
	Note func(message string)
}

var kind = records.Kind{Name: "a tar file", Starts: func(head []byte) bool {
	const magicOffset = 257
	return len(head) > magicOffset && bytes.HasPrefix(head[magicOffset:], []byte("ustar"))
}}

// Sniff reports whether a file that starts with head is a tar file.
func Sniff(head []byte) bool { return kind.Sniff(head) }

// Open reads the file once, to settle the schema. A file that [Write] made has
// its fields, keys and metadata as they were.
func Open(path string, opts ReadOptions) (format.Source, error) {
	file, err := kind.Open(path)
	if err != nil {
		return nil, err
	}
	src, err := scan(file, records.Options(opts))
	if err != nil {
		_ = file.Close() // it was only read
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return src, nil
}

func scan(file *records.File, opts records.Options) (format.Source, error) {
	r := newReader(file)
	found := records.Scan{File: file, Advance: r.advance}
	var (
		seed    = maphash.MakeSeed()
		seen    = map[uint64]bool{}
		returns string // a key that came back after other samples
	)
	for ; ; found.Records++ {
		key, err := r.advance()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure
			break
		} else if err != nil {
			return nil, err
		}
		for _, c := range r.columns {
			c.observe(key)
		}
		hash := maphash.String(seed, key)
		if seen[hash] && returns == "" {
			returns = key
		} else if len(seen) < rememberedKeys {
			seen[hash] = true
		}
	}
	if found.Records == 0 && r.about.Fields == nil {
		return nil, errors.New("it holds no samples, which are files named as in 0001.jpg")
	}
	if r.skipped > 0 {
		opts.Notef("%s: left out %d entries that are links or not named KEY.EXTENSION, such as %.200q", file.Path, r.skipped, r.firstSkipped)
	}
	for _, c := range r.columns {
		if returns != "" && c.samples < found.Records && r.about.Fields == nil {
			return nil, fmt.Errorf("the files of the sample %.200q do not follow each other; pack them again with tar --sort=name", returns)
		}
		column := c.settled()
		if c.misfit != nil && opts.Wants(column.Name) {
			opts.Notef("%s: %q is read as %v, since %v", file.Path, column.Name, column.DType, c.misfit)
		}
		found.Columns = append(found.Columns, column)
	}
	found.Metadata = r.about.Metadata
	r.restart()
	return found.Source(opts)
}
