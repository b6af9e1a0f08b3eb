package arrowconv

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/kv"
)

// File is an open file of Arrow columns.
type File struct {
	Path string
	// Schema describes the arrays that Read returns. Declared is the schema that
	// the file's writer began with, which may say more.
	Schema, Declared *arrow.Schema
	Metadata         map[string]string
	// Rows is the number of rows, or -1.
	Rows  int
	Limit Limit
	// Read returns the next rows of the numbered columns, which are the same in
	// each call, and then io.EOF. The arrays are valid until the next call.
	Read func(columns []int) ([]arrow.Array, error)
	io.Closer
}

type source struct {
	file     File
	schema   format.Schema
	metadata map[string]string
	columns  []int
	cells    []*cell
	absent   []*cell // left out for being null, as they must then be in every row
	batch    []arrow.Array
	at, row  int // the next row, in the batch and in the file
	sample   format.Sample
	err      error
}

// NewSource returns the named fields of the file's rows, or all.
func NewSource(file File, fields []string) (_ format.Source, err error) {
	defer Recover(&err)
	var leaves []leaf
	for i, f := range file.Schema.Fields() {
		l, first := leaf{field: format.Field{Name: f.Name}, column: i}, len(leaves)
		if f.Name == "" {
			l.field.Name = fmt.Sprintf("column_%d", i+1)
		}
		if leaves = l.leaves(leaves, f.Type, file.Declared.Field(i)); len(leaves) == first+1 {
			leaves[first].restore(file.Declared.Field(i))
		}
	}
	names := make([]string, len(leaves))
	for i, l := range leaves {
		names[i] = l.field.Name
	}
	chosen, err := table.Select(names, fields)
	if err != nil {
		return nil, err
	}
	s := &source{file: file, metadata: textOf(file.Metadata), sample: format.Sample{}}
	slots := map[int]int{}
	for _, i := range chosen {
		l := leaves[i]
		if l.err != nil {
			return nil, fmt.Errorf("column %q: %w; leave it out with --fields", l.field.Name, l.err)
		}
		if _, ok := slots[l.column]; !ok {
			slots[l.column], s.columns = len(s.columns), append(s.columns, l.column)
		}
		l.column = slots[l.column]
		s.cells = append(s.cells, &cell{leaf: l, limit: min(int(file.Limit), kv.MaxValueSize)})
		if standIns[l.values.ID()] != 0 {
			s.metadata[typePrefix+l.field.Name] = l.values.String()
		}
	}
	if len(fields) == 0 && slices.ContainsFunc(s.cells, func(c *cell) bool { return c.either }) {
		s.dropAbsent()
	}
	for _, c := range s.cells {
		s.schema = append(s.schema, c.field)
	}
	return s, s.schema.Validate()
}

// textOf returns the metadata that describes the data, all as UTF-8. What
// pandas notes describes the layout of one file, and would mislead in another.
func textOf(metadata map[string]string) map[string]string {
	text := map[string]string{}
	for key, value := range metadata {
		if !utf8.ValidString(value) {
			value = "base64:" + base64.StdEncoding.EncodeToString([]byte(value))
		}
		if key != "pandas" && utf8.ValidString(key) {
			text[key] = value
		}
	}
	return text
}

// dropAbsent leaves out the path of an embedded file, or the bytes of a linked
// one, if the first row has the one and not the other.
func (s *source) dropAbsent() {
	if s.err = s.fill(); s.err != nil {
		return
	}
	for i := 0; i+1 < len(s.cells); i++ {
		if !s.cells[i].either || !s.cells[i+1].either {
			continue
		}
		if first, second := s.isNull(s.cells[i]), s.isNull(s.cells[i+1]); first == second {
			i++
		} else {
			drop := i
			if second {
				drop++
			}
			s.absent = append(s.absent, s.cells[drop])
			s.cells = slices.Delete(s.cells, drop, drop+1)
		}
	}
}

func (s *source) isNull(c *cell) bool {
	_, err := c.read(s.batch[c.column], s.at)
	return errors.Is(err, errNull)
}

// fill reads on until the batch has a row left.
func (s *source) fill() (err error) {
	defer Recover(&err)
	for s.batch == nil || s.at >= s.batch[0].Len() {
		s.batch, s.at = nil, 0
		if s.batch, err = s.file.Read(s.columns); err != nil {
			if err == io.EOF && s.file.Rows >= 0 && s.row != s.file.Rows { //nolint:errorlint // a wrapped EOF is a failure
				return fmt.Errorf("the file says that it has %d rows, but has %d", s.file.Rows, s.row)
			}
			return err
		}
		for _, a := range s.batch {
			if a.Len() != s.batch[0].Len() {
				return errors.New("the columns have different lengths")
			}
		}
	}
	return nil
}

func (s *source) next() (err error) {
	defer Recover(&err)
	if err := s.fill(); err != nil {
		return err
	}
	for _, c := range s.cells {
		if s.sample[c.field.Name], err = c.read(s.batch[c.column], s.at); err != nil {
			return fmt.Errorf("column %q: %w, or leave the column out with --fields", c.field.Name, err)
		}
	}
	for _, c := range s.absent {
		if !s.isNull(c) {
			return fmt.Errorf("column %q is null in earlier rows only; leave it out with --fields", c.field.Name)
		}
	}
	s.at++
	s.row++
	return nil
}

func (s *source) Next() (string, format.Sample, error) {
	if s.err == nil {
		s.err = s.next()
	}
	switch s.err {
	case nil:
		return "", s.sample, nil
	case io.EOF: //nolint:errorlint // a wrapped EOF is a failure
		return "", nil, io.EOF
	}
	return "", nil, fmt.Errorf("%s: row %d: %w", s.file.Path, s.row, s.err)
}

func (s *source) Schema() format.Schema       { return s.schema }
func (s *source) Metadata() map[string]string { return s.metadata }
func (s *source) Len() int                    { return s.file.Rows }

func (s *source) Close() error {
	s.batch, s.err = nil, errors.New("the file is closed")
	return s.file.Close()
}
