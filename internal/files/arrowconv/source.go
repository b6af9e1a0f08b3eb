package arrowconv

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/nested"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/kv"
)

// File is an open file of Arrow columns.
type File struct {
	Path string
	// Schema describes the arrays that Scan gives. Declared is the schema that
	// the file's writer began with, which may say more.
	Schema, Declared *arrow.Schema
	Metadata         map[string]string
	// Rows is the number of rows, or -1.
	Rows  int
	Limit Limit
	// Scan starts at the first row of the numbered columns.
	Scan func(columns []int) Batches
	// HasNoNulls, if set, reports whether the file's statistics rule out nulls in a column.
	HasNoNulls func(column int) bool
	// Notes are those of the file as a whole.
	Notes []string
	io.Closer
}

// Batches returns the next rows, and then io.EOF. The arrays are valid until the next call.
type Batches func() ([]arrow.Array, error)

// Options say what to read of a File.
type Options struct {
	Fields    []string
	MaskNulls bool
}

// rows walks some cells through a file.
type rows struct {
	cells   []*cell
	slots   []int // where each cell's column is in a batch
	next    Batches
	batch   []arrow.Array
	at, row int // the next row, in the batch and in the file
}

func newRows(file File, cells []*cell) *rows {
	r := &rows{cells: cells}
	var columns []int
	slots := map[int]int{}
	for _, c := range cells {
		if _, ok := slots[c.column]; !ok {
			slots[c.column], columns = len(columns), append(columns, c.column)
		}
		r.slots = append(r.slots, slots[c.column])
	}
	if len(columns) == 0 {
		columns = []int{0} // to count the rows
	}
	r.next = file.Scan(columns)
	return r
}

// fill reads on until the batch has a row left.
func (r *rows) fill() (err error) {
	for r.batch == nil || r.at >= r.batch[0].Len() {
		r.batch, r.at = nil, 0
		if r.batch, err = r.next(); err != nil {
			return err
		}
		for _, a := range r.batch {
			if a.Len() != r.batch[0].Len() {
				return errors.New("the columns have different lengths")
			}
		}
	}
	return nil
}

type source struct {
	*rows
	file     File
	columns  []*nested.Column
	index    *rangeIndex // if it is a field
	schema   format.Schema
	metadata map[string]string
	notes    []string
	sample   format.Sample
	err      error
}

// NewSource returns the named fields of the file's rows, or all. It first reads the
// columns that may have nulls or uneven lists, to settle the schema.
func NewSource(file File, opts Options) (_ format.Source, err error) {
	defer Recover(&err)
	s := &source{file: file, metadata: textOf(file.Metadata), notes: file.Notes, sample: format.Sample{}}
	cells, err := s.choose(opts.Fields)
	if err != nil {
		return nil, err
	}
	if cells, err = s.survey(cells, opts); err != nil {
		return nil, err
	}
	for _, c := range cells {
		s.columns = append(s.columns, &c.Column)
		if standIns[c.values.ID()] != 0 {
			s.metadata[typePrefix+c.Name] = c.values.String()
		}
	}
	if s.index != nil {
		s.columns = append(s.columns, &nested.Column{Field: format.Field{Name: s.index.Name, DType: tensor.Int64}})
	}
	nested.Describe(s.metadata, s.columns)
	s.rows, s.schema = newRows(file, cells), nested.Schema(s.columns)
	s.notes = append(s.notes, nested.Notes(s.columns)...)
	return s, s.schema.Validate()
}

// choose returns a cell for each leaf that is asked for.
func (s *source) choose(fields []string) (cells []*cell, err error) {
	var leaves []leaf
	for i, f := range s.file.Schema.Fields() {
		l := leaf{column: i}
		l.Name = cmp.Or(f.Name, fmt.Sprintf("column_%d", i+1))
		leaves = l.namedLeaves(leaves, l.Name, f.Type, s.file.Declared.Field(i))
	}
	var names []string
	for _, l := range leaves {
		names = append(names, l.Name)
	}
	index := pandasIndex(s.file)
	if index != nil && !slices.Contains(names, index.Name) {
		names = append(names, index.Name)
	}
	chosen, err := table.Select(names, nested.Owners(names, fields))
	if missing, ok := errors.AsType[*table.MissingError](err); ok {
		for i, l := range slices.Backward(leaves) {
			if l.IsPresence() { // it may never be a field
				missing.Have = slices.Delete(missing.Have, i, i+1)
			}
		}
	}
	for _, i := range chosen {
		switch {
		case i == len(leaves):
			s.index = index
		case leaves[i].err != nil:
			return nil, fmt.Errorf("column %q: %w; leave it out with --fields", names[i], leaves[i].err)
		default:
			cells = append(cells, newCell(leaves[i], min(int(s.file.Limit), kv.MaxValueSize)))
		}
	}
	return cells, err
}

// rangeIndex is an index that pandas saves as metadata, and not as a column.
type rangeIndex struct {
	Kind, Name        string
	Start, Stop, Step int64
}

// pandasIndex returns the file's range index, if it has a name and still fits the rows.
func pandasIndex(file File) *rangeIndex {
	var pandas struct {
		Indexes []rangeIndex `json:"index_columns"`
	}
	if json.Unmarshal([]byte(file.Metadata["pandas"]), &pandas) != nil || len(pandas.Indexes) != 1 {
		return nil // other indexes are columns
	}
	index := &pandas.Indexes[0]
	if index.Kind != "range" || index.Name == "" || index.Step == 0 {
		return nil
	}
	if rows := math.Ceil(float64(index.Stop-index.Start) / float64(index.Step)); file.Rows >= 0 && rows != float64(file.Rows) {
		return nil
	}
	return index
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

func (s *source) advance() (err error) {
	defer Recover(&err)
	err = s.fill()
	if err == io.EOF && s.file.Rows >= 0 && s.row != s.file.Rows { //nolint:errorlint // a wrapped EOF is a failure
		return fmt.Errorf("the file says that it has %d rows, but has %d", s.file.Rows, s.row)
	} else if err != nil {
		return err
	}
	for i, c := range s.cells {
		if err = c.read(s.batch[s.slots[i]], s.at); err == nil {
			err = c.put(s.sample)
		}
		if err != nil {
			return c.explain(err)
		}
	}
	if s.index != nil {
		s.sample[s.index.Name] = tensor.Scalar(s.index.Start + s.index.Step*int64(s.row))
	}
	s.at++
	s.row++
	return nil
}

func (c *cell) explain(err error) error {
	return fmt.Errorf("column %q: %w; --fields can leave it out", c.Name, err)
}

func (s *source) Next() (string, format.Sample, error) {
	if s.err == nil {
		s.err = s.advance()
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
func (s *source) Notes() []string             { return s.notes }
func (s *source) Columns() []*nested.Column   { return s.columns }
func (s *source) Len() int                    { return s.file.Rows }

func (s *source) Close() error {
	s.batch, s.err = nil, errors.New("the file is closed")
	return s.file.Close()
}
