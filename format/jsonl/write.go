package jsonl

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/saveopts"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/internal/files/tensorjson"
	"github.com/larderdb/larder/kv"
)

// Write writes the rest of src, a sample on each line. ChunkSize is the size of a
// write; the format has no room for metadata or compression.
func Write(w io.Writer, src format.Source, opts format.Options) error {
	src, err := saveopts.Source(src, opts)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(w, min(cmp.Or(opts.ChunkSize, 64<<10), 64<<20))
	schema := src.Schema()
	var line []byte
	err = table.Each(src, opts, func(row []tensor.Tensor) (err error) {
		line = append(line[:0], '{')
		for i, f := range schema {
			line = append(tensorjson.AppendString(line, []byte(f.Name)), ':')
			if line, err = appendValue(line, f, row[i]); err != nil {
				return err
			}
			if line = append(line, ','); len(line) >= maxLineSize {
				return fmt.Errorf("field %q: %w; export to an array format", f.Name, &kv.LimitError{What: "line size", Size: int64(len(line)) + 1, Limit: maxLineSize})
			}
		}
		line = append(line[:len(line)-1], '}', '\n')
		_, err = out.Write(line)
		return err
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

// appendValue appends plain JSON if that reads back as the same tensor.
func appendValue(dst []byte, f format.Field, t tensor.Tensor) (_ []byte, err error) {
	switch f.DType {
	case tensor.Bool, tensor.Int64, tensor.Float64, tensor.String:
		if t.Len() > 0 {
			return tensorjson.AppendNested(dst, t)
		}
	}
	dst = append(append(append(dst, `{"dtype":"`...), t.DType().String()...), `","shape":[`...)
	for i, d := range t.Shape() {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = strconv.AppendInt(dst, int64(d), 10)
	}
	dst, err = tensorjson.AppendData(append(dst, `],"data":`...), t)
	return append(dst, '}'), err
}
