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
	"github.com/larderdb/larder/internal/files/nested"
	"github.com/larderdb/larder/internal/files/saveopts"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/internal/files/tensorjson"
)

// lookahead is how many bytes of rows are seen before the header is written.
const lookahead = 1 << 20

// Write writes the rest of src as comma-separated UTF-8 with a header. A tensor
// takes a column for each element, bytes are base64, and a null is an empty cell.
// Text that a spreadsheet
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
	columns   []*nested.Column
	cell      nested.Cell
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
	w := &writer{columns: nested.Columns(src.Schema(), table.Metadata(src, opts)), delimiter: delimiter}
	w.seen = make([]evidence, len(w.columns))
	columns := 0
	for _, c := range w.columns {
		f := c.Field
		n, _ := tensor.Count(f.Shape)
		if f.IsOpen() || n == 0 {
			return fmt.Errorf("field %v has no fixed number of elements to give a column each; export to JSON Lines or Parquet, or leave it out with --fields", f)
		}
		if columns += n; columns > maxColumns {
			return fmt.Errorf("field %v takes the table past %d columns; export to Parquet, or leave it out with --fields", f, maxColumns)
		}
	}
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
	err = table.EachSample(src, opts, func(sample format.Sample) error {
		if err := w.appendRow(sample); err != nil {
			return err
		}
		if w.seen == nil || len(w.buf) >= lookahead {
			return flush()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return cmp.Or(flush(), out.Flush())
}

func (w *writer) appendRow(sample format.Sample) error {
	w.rows++
	start := len(w.buf)
	for i, c := range w.columns {
		t := sample[c.Name]
		if !c.IsPlain() {
			if err := c.Get(sample, &w.cell); err != nil {
				return err
			}
		}
		if len(t.Shape()) == 0 && t.DType().IsFloat() {
			t, _ = t.Convert(tensor.Float64) // as it will be read, since the header is silent
		}
		dtype, data := t.DType(), t.Bytes()
		for j := range t.Len() {
			switch {
			case !c.IsPlain() && w.isNull(j, t.Len()):
			case dtype == tensor.String:
				text := guard(t.Item(j))
				if w.buf = appendText(w.buf, text); w.seen != nil {
					w.seen[i].add(&w.cells, w.rows, i, bytes.TrimSpace(text))
				}
			case dtype == tensor.Bytes:
				w.buf = appendText(w.buf, guard(base64.StdEncoding.AppendEncode(nil, t.Item(j))))
			default:
				w.buf = tensorjson.AppendNumber(w.buf, dtype, data[j*dtype.Size():])
			}
			w.buf = append(w.buf, w.delimiter)
		}
	}
	if w.buf = w.buf[:len(w.buf)-1]; len(w.buf) == start {
		w.buf = append(w.buf, `""`...) // a blank line would be no row
	}
	w.buf = append(w.buf, '\n')
	return nil
}

// isNull reports whether one of the cell's n elements, or a list around it, is null.
func (w *writer) isNull(element, n int) bool {
	for depth, nulls := range w.cell.Nulls {
		if len(nulls) > 0 && w.cell.IsNull(depth, element/(n/w.cell.Entries(depth))) {
			return true
		}
	}
	return false
}

func (w *writer) header() (line []byte) {
	for i, c := range w.columns {
		f := c.Field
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
