package csvtable

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/nested"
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
	columns   []*nested.Column
	metadata  map[string]string
	found     findings
	notes     []string
	measured  bool // checkLines has been run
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
	in := &scanner{in: text, delimiter: delimiter, noQuotes: s.opts.NoQuotes, maxSize: maxRowSize, onLong: s.measure}
	return in, in.skipTo(skip)
}

// measure refuses a file that is past the limits before memory is spent on a long row.
func (s *source) measure() error {
	if s.measured {
		return nil
	}
	s.measured = true
	text, err := s.file.Text()
	if err != nil {
		return err
	}
	if given := cmp.Or(s.delimiter, byte(s.opts.Delimiter)); given != 0 {
		return checkLines(text, string(rune(given)))
	}
	return checkLines(text, delimiters)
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
	s.takeNotes(m)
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
	chosen, err := table.Select(names, nested.Owners(names, s.opts.Fields))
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
		if r.len() == 1 && string(r.data) == "\x1a" && !r.quoted[0] {
			continue // DOS's mark of a file's end
		}
		if used == 0 && r.len() != s.first.len() {
			continue
		}
		if used == 0 && slices.Contains(r.quoted, false) && (!s.opts.MaskNulls || r.len() == 1) {
			s.found.skipEmpty(r)
			continue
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

func (s *source) Next() (string, format.Sample, error) {
	r, err := s.nextRow()
	for err == nil && !s.allText && s.isQuotedBlank(r) {
		r, err = s.nextRow()
	}
	if end := errors.Is(err, io.EOF); end && s.read == s.rows {
		return "", nil, io.EOF
	} else if end || err == nil && s.read == s.rows {
		err = errors.New("the file changed while it was read")
	}
	for i := 0; i < len(s.fields) && err == nil; i++ {
		err = s.parse(s.fields[i], r)
	}
	if err != nil {
		return "", nil, fmt.Errorf("%s: %w", s.file.Name(), err)
	}
	s.read++
	return "", s.sampleOut, nil
}

// parse sets a field of the sample from a row.
func (s *source) parse(f *field, r *row) error {
	f.cell.Reset(&f.Column)
	for _, i := range f.columns {
		if err := s.parseCell(f, r, i); err != nil {
			var at place
			at.keepFirst(r.line, i, r.trimmed(i))
			return fmt.Errorf("%s does not fit %v; choose another type with --dtype", s.describe(at), f.DType)
		}
	}
	f.cell.Lists(0, f.Shape)
	if err := f.cell.Finish(); err != nil {
		return err
	}
	return f.Put(&f.cell, s.sampleOut)
}

func (s *source) parseCell(f *field, r *row, i int) (err error) {
	if !f.DType.IsVariable() {
		switch n := s.cells.read(r.trimmed(i), s.mark); {
		case n.kind == kindMissing && !f.IsPlain():
			f.cell.Null(len(f.Shape))
		case n.kind < kindID:
			err = errors.ErrUnsupported
		default:
			f.cell.Data, err = tensorjson.ParseNumber(f.cell.Data, f.DType, n.plain)
		}
		return err
	}
	switch {
	case !f.IsPlain() && r.isBare(i):
		f.cell.Null(len(f.Shape))
		return nil
	case f.DType == tensor.Bytes:
		f.cell.Data, err = base64.StdEncoding.AppendDecode(f.cell.Data, unguard(r.text(i)))
	case s.opts.Verbatim:
		f.cell.Data = append(f.cell.Data, r.raw(i)...)
	case f.exact:
		f.cell.Data = append(f.cell.Data, unguard(r.raw(i))...)
	default:
		f.cell.Data = append(f.cell.Data, unguard(r.text(i))...)
	}
	f.cell.EndItem()
	return err
}

func (s *source) Schema() format.Schema       { return s.schema }
func (s *source) Metadata() map[string]string { return s.metadata }
func (s *source) Columns() []*nested.Column   { return s.columns }
func (s *source) Notes() []string             { return s.notes }
func (s *source) Len() int                    { return s.rows }
func (s *source) Close() error                { return s.file.Close() }
