package csvtable

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/internal/files/tensorjson"
	"github.com/larderdb/larder/internal/files/textfile"
)

type source struct {
	file      *textfile.File
	opts      ReadOptions
	delimiter byte
	mark      byte
	skip      int // lines above the table
	header    bool
	first     *row
	width     int      // cells in each row of data
	names     []string // of the columns
	fields    []*field
	schema    format.Schema
	allText   bool // so that a row of quoted empty cells is data
	rows      int

	in        *scanner
	read      int
	cells     classifier
	sampleOut format.Sample
}

func (s *source) scanner(delimiter byte, skip int) (*scanner, error) {
	text, err := s.file.Text()
	if err != nil {
		return nil, err
	}
	in := &scanner{in: text, delimiter: delimiter, noQuotes: s.opts.NoQuotes, maxSize: maxRowSize}
	return in, in.skipTo(skip)
}

// rewind goes to the first row of data.
func (s *source) rewind() (err error) {
	if s.in, err = s.scanner(s.delimiter, s.first.line-1); err == nil && s.header {
		_, err = s.in.next()
	}
	return err
}

func (s *source) open() error {
	m, err := s.findDelimiter()
	if err != nil {
		return err
	}
	if len(m.rows) == 0 || errors.Is(m.err, errEncoding) && len(m.rows) < 3 {
		return cmp.Or(m.err, errors.New("the file is empty: it has no rows"))
	}
	s.delimiter = m.delimiter
	if s.first, s.header, err = m.findHeader(s.opts); err != nil {
		return err
	}
	if err := s.makeFields(); err != nil {
		return err
	}
	if err := s.survey(); err != nil {
		return err
	}
	return s.rewind()
}

func (s *source) makeFields() (err error) {
	s.names = make([]string, s.first.len())
	for i := range s.names {
		if s.header {
			s.names[i] = string(unguard(s.first.text(i)))
		}
	}
	if s.opts.LabelTensor {
		s.names = s.names[:s.first.used()]
		s.fields, err = labelAndImage(s.names, s.opts.Shape)
	} else {
		s.fields, err = parseHeader(s.names)
	}
	if err != nil {
		return fmt.Errorf("line %d: %w", s.first.line, err)
	}
	names := make([]string, len(s.fields))
	for i, f := range s.fields {
		names[i] = f.Name
		if dtype, ok := s.opts.DTypes[f.Name]; ok {
			f.DType, f.exact = dtype, true
		}
	}
	if _, err := table.Select(names, slices.Sorted(maps.Keys(s.opts.DTypes))); err != nil {
		return err
	}
	chosen, err := table.Select(names, s.opts.Fields)
	all := s.fields
	s.fields = nil
	for _, i := range chosen {
		s.fields = append(s.fields, all[i])
	}
	return err
}

// nextRow returns the next row that is not blank, or whose empty cells are quoted.
func (s *source) nextRow() (*row, error) {
	for {
		r, err := s.in.next()
		if err != nil {
			return nil, err
		}
		used := r.used()
		if used == 0 && (r.len() != s.first.len() || slices.Contains(r.quoted, false)) || r.len() == 1 && string(r.data) == "\x1a" && !r.quoted[0] {
			continue // the second is DOS's mark of a file's end
		}
		// The header and the data may differ in empty cells at the end, if all data agrees.
		if s.width == 0 && used <= len(s.names) && (r.len() >= s.first.used()) {
			s.width = r.len()
		}
		if r.len() != s.width || used > len(s.names) {
			return nil, s.widthError(r)
		}
		return r, nil
	}
}

func (s *source) widthError(r *row) error {
	hint := fmt.Sprintf("a cell that holds %q needs quotes", s.delimiter)
	switch {
	case bytes.HasPrefix(r.data, []byte("```")) || bytes.HasPrefix(s.first.data, []byte("```")):
		hint = "remove the Markdown code fence around the table"
	case s.width == 0 || len(s.names) == 1:
		hint = fmt.Sprintf("if a title is above the table use --skip-lines, and if %q does not separate the cells use --delimiter", s.delimiter)
	case r.len() < s.width:
		hint = "the row may be cut short, or be a note that should be removed"
	}
	want := len(s.names)
	if r.len() != s.width {
		want = cmp.Or(s.width, want)
	}
	return fmt.Errorf("line %d has %d cells, but the table that starts on line %d has %d; %s", r.line, r.len(), s.first.line, want, hint)
}

var totalLabel = regexp.MustCompile(`(?i)^\W*(grand |sub)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt\w*|итого|всего|合計|合计|总计|합계)(\W|$)`)

// survey reads every row, to settle the dtypes.
func (s *source) survey() error {
	if err := s.rewind(); err != nil {
		return err
	}
	var (
		blanks int
		last   place // the first cell of the last row
	)
	for {
		r, err := s.nextRow()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if r.len() > 1 && r.used() == 0 {
			blanks++
			continue
		}
		s.rows++
		last = place{}
		for i := 0; i < r.len() && last.text == ""; i++ {
			last = place{r.line, min(i, len(s.names)-1), string(r.trimmed(i)[:min(len(r.trimmed(i)), 40)])}
		}
		for _, f := range s.fields {
			for _, i := range f.columns {
				if !f.DType.IsVariable() {
					f.seen.add(&s.cells, r.line, i, r.trimmed(i))
				}
			}
		}
	}
	if err := s.settle(last); err != nil {
		return err
	}
	if s.allText {
		s.rows += blanks
	}
	return nil
}

func (s *source) settle(last place) (err error) {
	if s.mark, err = s.settleMark(); err != nil {
		return err
	}
	mark := strings.IndexByte(marks, s.mark)
	s.fields = slices.DeleteFunc(s.fields, func(f *field) bool {
		return f.unnamed && f.DType == 0 && len(s.opts.Fields) == 0 && f.seen[0].count[kindMissing] == s.rows && f.seen[0].first[kindMissing].text == ""
	})
	s.allText = true
	for _, f := range s.fields {
		t := &f.seen[mark]
		if f.DType == 0 && t.isTotal() && totalLabel.MatchString(last.text) {
			return fmt.Errorf("%s starts a row of totals, which is no sample; remove the row, or keep it by giving %q a type with --dtype", s.describe(last), f.Name)
		}
	}
	for _, f := range s.fields {
		if f.unnamed && s.header && f.columns[0] > 0 && s.opts.Header == HeaderAuto {
			return fmt.Errorf("line %d has no name for column %d; if it is a title use --skip-lines, and if it is the header use --header yes", s.first.line, f.columns[0]+1)
		}
		if f.DType == 0 {
			if err := s.settleDType(f, &f.seen[mark]); err != nil {
				return err
			}
		}
		s.allText = s.allText && f.DType.IsVariable()
		s.schema = append(s.schema, f.Field)
	}
	if err := s.schema.Validate(); err != nil {
		return fmt.Errorf("line %d: %w; if that line is no header use --header no", s.first.line, err)
	}
	return nil
}

func (s *source) settleDType(f *field, t *tally) error {
	if s.rows == 0 {
		return fmt.Errorf("line %d is a header with no rows of data below it", s.first.line)
	}
	var (
		at      place
		problem string
	)
	if f.DType, at, problem = t.dtype(); f.narrow && f.DType == tensor.String {
		at, problem = earliest(t.first[:kindInt]...), "is not a number, as --label-tensor needs"
	}
	if at.line != 0 {
		return fmt.Errorf("%s %s; correct it, keep the column as text with --dtype %.80q, or leave it out with --fields", s.describe(at), problem, f.Name+"=string")
	}
	if f.narrow && f.DType == tensor.Int64 && !t.wide {
		f.DType = tensor.Uint8
	}
	return nil
}

func (s *source) Next() (string, format.Sample, error) {
	r, err := s.nextRow()
	for err == nil && !s.allText && r.len() > 1 && r.used() == 0 {
		r, err = s.nextRow()
	}
	if end := errors.Is(err, io.EOF); end && s.read == s.rows {
		return "", nil, io.EOF
	} else if end || err == nil && s.read == s.rows {
		err = errors.New("the file changed while it was read")
	}
	for i := 0; i < len(s.fields) && err == nil; i++ {
		s.sampleOut[s.fields[i].Name], err = s.parse(s.fields[i], r)
	}
	if err != nil {
		return "", nil, fmt.Errorf("%s: %w", s.file.Name(), err)
	}
	s.read++
	return "", s.sampleOut, nil
}

func (s *source) parse(f *field, r *row) (_ tensor.Tensor, err error) {
	f.buf.Reset()
	for _, i := range f.columns {
		switch {
		case f.DType == tensor.Bytes:
			f.buf.Data, err = base64.StdEncoding.AppendDecode(f.buf.Data, unguard(r.text(i)))
		case f.DType == tensor.String && f.exact:
			f.buf.Data = append(f.buf.Data, unguard(r.raw(i))...)
		case f.DType == tensor.String:
			f.buf.Data = append(f.buf.Data, unguard(r.text(i))...)
		default:
			if n := s.cells.read(r.trimmed(i), s.mark); n.kind < kindID {
				err = errors.ErrUnsupported
			} else {
				f.buf.Data, err = tensorjson.ParseNumber(f.buf.Data, f.DType, n.plain)
			}
		}
		if err != nil {
			var at place
			at.keepFirst(r.line, i, r.trimmed(i))
			return tensor.Tensor{}, fmt.Errorf("%s does not fit %v; choose another type with --dtype", s.describe(at), f.DType)
		}
		if f.DType.IsVariable() {
			f.buf.EndItem()
		}
	}
	return f.buf.Tensor(f.DType, f.Shape)
}

func (s *source) Schema() format.Schema       { return s.schema }
func (s *source) Metadata() map[string]string { return nil }
func (s *source) Len() int                    { return s.rows }
func (s *source) Close() error                { return s.file.Close() }
