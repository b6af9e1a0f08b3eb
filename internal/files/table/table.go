// Package table holds what the formats made of rows have in common: choosing
// columns, gathering a cell's elements, and walking a source to write it.
package table

import (
	"fmt"
	"io"
	"maps"
	"strings"
	"unicode/utf8"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
)

// Select returns the positions in names of the wanted ones, in the order asked
// for, or of all if none is asked for.
func Select(names, wanted []string) ([]int, error) {
	var chosen []int
	positions := make(map[string][]int, len(names))
	for i, name := range names {
		positions[name] = append(positions[name], i)
		if len(wanted) == 0 {
			chosen = append(chosen, i)
		}
	}
	for _, name := range wanted {
		at, ok := positions[name]
		if !ok {
			return nil, &MissingError{Name: name, Have: names}
		}
		chosen, positions[name] = append(chosen, at...), nil
	}
	return chosen, nil
}

// MissingError says that a file has no field of a name that was asked for.
type MissingError struct {
	Name string
	Have []string
}

// Error lists the first few fields that the file has.
func (e *MissingError) Error() string {
	const most = 20
	var quoted []string
	for _, name := range e.Have[:min(len(e.Have), most)] {
		quoted = append(quoted, fmt.Sprintf("%.80q", name))
	}
	if len(e.Have) > most {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(e.Have)-most))
	}
	return fmt.Sprintf("no field %q: the fields are %s", e.Name, strings.Join(quoted, ", "))
}

// Buffer gathers the elements of one tensor, and can be used again.
type Buffer struct {
	Data    []byte
	offsets []int
}

// Reset empties the buffer, which ends the life of the last Tensor.
func (b *Buffer) Reset() { b.Data, b.offsets = b.Data[:0], append(b.offsets[:0], 0) }

// EndItem ends a String or Bytes element at the end of Data.
func (b *Buffer) EndItem() { b.offsets = append(b.offsets, len(b.Data)) }

// Size returns about how many bytes the buffer holds.
func (b *Buffer) Size() int { return len(b.Data) + 8*len(b.offsets) }

// Tensor returns a tensor over what was gathered since Reset.
func (b *Buffer) Tensor(dtype tensor.DType, shape []int) (tensor.Tensor, error) {
	if dtype.IsVariable() {
		return tensor.FromOffsets(dtype, b.Data, b.offsets, shape...)
	}
	return tensor.FromBytes(dtype, b.Data, shape...)
}

// Metadata returns the source's metadata with that of the options over it.
func Metadata(src format.Source, opts format.Options) map[string]string {
	all := map[string]string{}
	maps.Copy(all, src.Metadata())
	maps.Copy(all, opts.Metadata)
	return all
}

// Each calls fn with the tensors of each sample, in the schema's order, having
// checked them against it. Errors say which record.
func Each(src format.Source, opts format.Options, fn func(row []tensor.Tensor) error) error {
	schema := src.Schema()
	row := make([]tensor.Tensor, len(schema))
	for n := 0; ; n++ {
		_, sample, err := src.Next()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure
			return nil
		} else if err != nil {
			return err
		}
		if err := schema.Check(sample); err != nil {
			return fmt.Errorf("record %d: %w", n, err)
		}
		for i, f := range schema {
			if row[i] = sample[f.Name]; !opts.SkipValidation && !validText(row[i]) {
				return fmt.Errorf("record %d: field %q holds text that is not UTF-8; store it as bytes, or leave it out with --fields", n, f.Name)
			}
		}
		if err := fn(row); err != nil {
			return fmt.Errorf("record %d: %w", n, err)
		}
	}
}

func validText(t tensor.Tensor) bool {
	if t.DType() == tensor.String {
		for i := range t.Len() {
			if !utf8.Valid(t.Item(i)) {
				return false
			}
		}
	}
	return true
}

// CheckNesting returns an error if nested lists would forget a dimension of t:
// an empty list does not say how long its members would have been.
func CheckNesting(f format.Field, t tensor.Tensor) error {
	empty := false
	for i, d := range t.Shape() {
		if empty && d != 0 && f.Shape[i] == format.Ragged {
			return fmt.Errorf("field %q: nested lists cannot hold the empty shape %v; export to JSON Lines", f.Name, t.Shape())
		}
		empty = empty || d == 0
	}
	return nil
}
