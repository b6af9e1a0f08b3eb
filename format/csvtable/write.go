package csvtable

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/saveopts"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/internal/files/tensorjson"
)

// lookahead is how many bytes of rows are seen before the header is written.
const lookahead = 1 << 20

// Write writes the rest of src as comma-separated UTF-8 with a header. A tensor
// takes a column for each element, and bytes are base64. Text that a spreadsheet
// would run as a formula gets an apostrophe before it, which [Open] removes.
// ChunkSize is the size of a write; a table has no room for metadata or compression.
func Write(w io.Writer, src format.Source, opts format.Options) error {
	return write(w, src, opts, ',')
}

// WriteTSV is like [Write], with tabs between the cells.
func WriteTSV(w io.Writer, src format.Source, opts format.Options) error {
	return write(w, src, opts, '\t')
}

type writer struct {
	schema    format.Schema
	delimiter byte
	seen      []evidence // of the text fields, until the header is written
	cells     classifier
	rows      int
	buf       []byte
}

func write(dst io.Writer, src format.Source, opts format.Options, delimiter byte) error {
	src, err := saveopts.Source(src, opts)
	if err != nil {
		return err
	}
	columns := 0
	for _, f := range src.Schema() {
		n, _ := tensor.Count(f.Shape)
		if f.IsOpen() || n == 0 {
			return fmt.Errorf("field %v has no fixed number of elements to give a column each; export to JSON Lines or Parquet, or leave it out with --fields", f)
		}
		if columns += n; columns > maxColumns {
			return fmt.Errorf("field %v takes the table past %d columns; export to Parquet, or leave it out with --fields", f, maxColumns)
		}
	}
	w := &writer{schema: src.Schema(), delimiter: delimiter, seen: make([]evidence, len(src.Schema()))}
	out := bufio.NewWriterSize(dst, min(cmp.Or(opts.ChunkSize, 64<<10), 64<<20))
	flush := func() error {
		if w.seen != nil {
			_, _ = out.Write(w.header()) // the next write reports a failure
			w.seen = nil
		}
		_, err := out.Write(w.buf)
		w.buf = w.buf[:0]
		return err
	}
	err = table.Each(src, opts, func(row []tensor.Tensor) error {
		if w.appendRow(row); w.seen == nil || len(w.buf) >= lookahead {
			return flush()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return cmp.Or(flush(), out.Flush())
}

func (w *writer) appendRow(row []tensor.Tensor) {
	w.rows++
	for i, t := range row {
		if len(t.Shape()) == 0 && t.DType().IsFloat() {
			t, _ = t.Convert(tensor.Float64) // as it will be read, since the header is silent
		}
		dtype, data := t.DType(), t.Bytes()
		for j := range t.Len() {
			switch dtype {
			case tensor.String:
				text := guard(t.Item(j))
				if w.buf = appendText(w.buf, text); w.seen != nil {
					w.seen[i].add(&w.cells, w.rows, i, bytes.TrimSpace(text))
				}
			case tensor.Bytes:
				w.buf = appendText(w.buf, guard(base64.StdEncoding.AppendEncode(nil, t.Item(j))))
			default:
				w.buf = tensorjson.AppendNumber(w.buf, dtype, data[j*dtype.Size():])
			}
			w.buf = append(w.buf, w.delimiter)
		}
	}
	w.buf[len(w.buf)-1] = '\n'
}

func (w *writer) header() (line []byte) {
	for i, f := range w.schema {
		count, _ := tensor.Count(f.Shape)
		for element := range count {
			name := f.Name + subscript(f.Shape, element)
			if element == 0 && len(f.Shape) > 0 {
				name += ":" + f.DType.String() + strings.ReplaceAll(fmt.Sprint(f.Shape), " ", "x")
			} else if element == 0 && w.needsDType(f, &w.seen[i]) {
				name += ":" + f.DType.String()
			}
			line = append(appendText(line, guard([]byte(name))), w.delimiter)
		}
	}
	line[len(line)-1] = '\n'
	return line
}

// needsDType reports whether a scalar's name alone would be read back as
// something else.
func (w *writer) needsDType(f format.Field, seen *evidence) bool {
	name := bytes.TrimSpace([]byte(f.Name))
	if w.rows == 0 || f.DType == tensor.Bytes || w.cells.either(name).kind != kindText || annotation.MatchString(f.Name) || len(name) == 5 && bytes.EqualFold(name[:4], []byte("sep=")) {
		return true
	}
	if f.DType != tensor.String {
		return false
	}
	return slices.ContainsFunc(seen[:], func(t tally) bool {
		dtype, _, _ := t.dtype()
		// Words among numbers would also put the header in doubt.
		words, values := t.count[kindText], t.numbers()+t.count[kindBool]+t.count[kindID]
		return dtype != tensor.String || words == 0 && t.count[kindID] == 0 || words > 0 && words < 6*values
	})
}

func guard(text []byte) []byte {
	if isGuarded(text) {
		return append([]byte{'\''}, text...)
	}
	return text
}

// appendText quotes what any reader might split or trim, whichever delimiter it
// expects, or take for the start of a web page.
func appendText(dst, text []byte) []byte {
	if len(text) > 0 && text[0] != '<' && !bytes.ContainsAny(text, ",;\t|\"\r\n\x00\x1a\ufeff") && len(bytes.TrimSpace(text)) == len(text) {
		return append(dst, text...)
	}
	return append(append(append(dst, '"'), bytes.ReplaceAll(text, []byte(`"`), []byte(`""`))...), '"')
}
