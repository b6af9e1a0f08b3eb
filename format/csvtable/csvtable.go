// Package csvtable reads and writes tables of comma-, semicolon- or
// tab-separated values.
//
// A row is a sample and a column is a field. [Open] finds the encoding, the
// delimiter, the header and the decimal mark, and reads the whole file once to
// settle each column's dtype. Where the file leaves one of these in doubt, the
// error names the line and the option that settles it. Where one reading is much
// the likelier, [format.Notes] tells of the guess.
//
// A cell that is empty, or a word such as n/a, is a null among numbers and bools. Its
// column gets the bool field FIELD.valid, which [Write] turns back.
//
// A source holds one row in memory. It is not safe for concurrent use, and each
// sample is valid until the next is asked for.
package csvtable

import (
	"errors"
	"fmt"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/textfile"
)

// Header says whether a table's first row names its columns.
type Header int

const (
	// HeaderAuto takes the first row for a header unless it has numbers where the
	// rows below it do.
	HeaderAuto Header = iota
	// HeaderPresent takes it for a header.
	HeaderPresent
	// HeaderAbsent takes it for data, and names the columns column_1, column_2, ...
	HeaderAbsent
)

// ReadOptions say how a table was saved and what to read of it. The zero value
// finds out from the file and reads all.
type ReadOptions struct {
	// Fields names the fields to read. The others may hold anything.
	Fields []string
	// DTypes gives the named fields a dtype instead of the one their cells suggest.
	DTypes map[string]tensor.DType
	// MaskNulls lets integers and bools be missing too. It also takes for nulls the
	// empty cells of text that have no quotes, and keeps rows of empty cells.
	MaskNulls bool
	// Delimiter is the ASCII character between cells.
	Delimiter rune
	// Decimal is the decimal mark, '.' or ','.
	Decimal rune
	// Header says whether the first row names the columns.
	Header Header
	// SkipLines is the number of lines above the table.
	SkipLines int
	// NoQuotes takes quotation marks for ordinary text.
	NoQuotes bool
	// Verbatim keeps the spaces around text, and an apostrophe before a formula.
	Verbatim bool
	// Encoding names the encoding, such as "windows-1252", of a file that is not Unicode.
	Encoding string
	// LabelTensor makes the first column, or the one named so, the field "label",
	// and all others one field "image".
	LabelTensor bool
	// Shape is the shape of that image. Without one it is a vector.
	Shape []int
}

func (o ReadOptions) validate() error {
	if err := textfile.CheckDelimiter(o.Delimiter); err != nil {
		return fmt.Errorf("the delimiter %w", err)
	}
	if err := textfile.CheckDecimal(o.Decimal); err != nil {
		return fmt.Errorf("the decimal mark %w", err)
	}
	switch {
	case o.Header < HeaderAuto || o.Header > HeaderAbsent:
		return fmt.Errorf("unknown header setting %d", o.Header)
	case o.SkipLines < 0:
		return errors.New("the number of lines to skip is negative")
	case len(o.Shape) > 0 && !o.LabelTensor:
		return errors.New("--shape needs --label-tensor")
	}
	return nil
}

// Open opens a table, which may be gzipped.
func Open(path string, opts ReadOptions) (format.Source, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	file, err := textfile.Open(path, opts.Encoding)
	if err != nil {
		return nil, err
	}
	s := &source{file: file, opts: opts, skip: opts.SkipLines, sampleOut: format.Sample{}}
	if err := s.open(); err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}
