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
// for, or of all if none is asked for. A struct's name stands for its members.
func Select(names, wanted []string) ([]int, error) {
	var chosen []int
	positions := make(map[string][]int, len(names))
	for i, name := range names {
		positions[name] = append(positions[name], i)
		if len(wanted) == 0 {
			chosen = append(chosen, i)
		}
	}
	taken := make([]bool, len(names))
	for _, name := range wanted {
		at, ok := positions[name]
		for i := 0; !ok && i < len(names); i++ {
			if strings.HasPrefix(names[i], name+".") {
				at = append(at, i)
			}
		}
		if len(at) == 0 {
			return nil, &MissingError{Name: name, Have: names}
		}
		for _, i := range at {
			if !taken[i] {
				chosen, taken[i] = append(chosen, i), true
			}
		}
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

// Items returns how many String or Bytes elements have ended.
func (b *Buffer) Items() int { return len(b.offsets) - 1 }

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

// EachSample calls fn with each sample, having checked it against the schema. Errors
// say which record.
func EachSample(src format.Source, opts format.Options, fn func(sample format.Sample) error) error {
	schema := src.Schema()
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
		for _, f := range schema {
			if f.DType.Size() == 0 && !opts.SkipValidation && !validText(sample[f.Name]) {
				return fmt.Errorf("record %d: field %q holds text that is not UTF-8; store it as bytes, or leave it out with --fields", n, f.Name)
			}
		}
		if err := fn(sample); err != nil {
			return fmt.Errorf("record %d: %w", n, err)
		}
	}
}

// Each is like EachSample, but gives the tensors in the schema's order.
func Each(src format.Source, opts format.Options, fn func(row []tensor.Tensor) error) error {
	schema := src.Schema()
	row := make([]tensor.Tensor, len(schema))
	return EachSample(src, opts, func(sample format.Sample) error {
		for i, f := range schema {
			row[i] = sample[f.Name]
		}
		return fn(row)
	})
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

// MaskSuffix ends the name of the bool field that is false where another field is null.
const MaskSuffix = ".valid"
