package jsonl

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/nested"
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
	columns := nested.Columns(src.Schema(), table.Metadata(src, opts))
	var (
		line []byte
		cell nested.Cell
	)
	err = table.EachSample(src, opts, func(sample format.Sample) (err error) {
		line = append(line[:0], '{')
		for _, f := range columns {
			line = append(tensorjson.AppendString(line, []byte(f.Name)), ':')
			if line, err = appendColumn(line, f, sample, &cell); err != nil {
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

// appendColumn appends a column's value, as plain JSON if it has companions and is null,
// uneven or empty.
func appendColumn(dst []byte, c *nested.Column, sample format.Sample, cell *nested.Cell) ([]byte, error) {
	if c.IsPlain() {
		return appendValue(dst, c.Field, sample[c.Name])
	}
	if err := c.Get(sample, cell); err != nil {
		return nil, err
	}
	if !c.Uneven && !cell.HasNulls() && cell.Values.Len() > 0 {
		return appendValue(dst, c.Field, sample[c.Name])
	}
	if _, err := cell.DropFillers(); err != nil {
		return nil, err
	}
	values := cell.Values.Reshape(cell.Values.Len())
	next := make([]int, len(cell.Nulls)) // the position of the next entry at each depth
	var entry func(depth int)
	entry = func(depth int) {
		position := next[depth]
		next[depth]++
		switch {
		case cell.IsNull(depth, position):
			dst = append(dst, null...)
		case depth == len(cell.Lengths):
			dst = tensorjson.AppendElement(dst, c.DType, values.Row(position).Bytes())
		default:
			dst = append(dst, '[')
			for i := range cell.Lengths[depth][position] {
				if i > 0 {
					dst = append(dst, ',')
				}
				entry(depth + 1)
			}
			dst = append(dst, ']')
		}
	}
	entry(0)
	return dst, nil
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
