package csvtable

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/nested"
	"github.com/larderdb/larder/internal/sys/printable"
)

// field is the columns that make one tensor. Its DType is zero until settled.
type field struct {
	nested.Column
	columns []int
	unnamed bool
	exact   bool // the caller asked for text, so spaces around it stay
	narrow  bool // bytes are enough, if every cell fits one
	seen    evidence
	text    textTally
	cell    nested.Cell
}

func newField(name string, shape []int, columns ...int) *field {
	return &field{Column: nested.Column{Field: format.Field{Name: name, Shape: shape}}, columns: columns}
}

// isGuarded reports whether text, after any apostrophes, would run as a
// formula. Write puts one more apostrophe before such text, and Open drops it.
func isGuarded(text []byte) bool {
	text = bytes.TrimLeft(text, "'")
	if len(text) == 0 || text[0] >= 'A' && text[0] <= 'z' || isDigit(text[0]) {
		return false
	}
	return printable.IsFormula(string(text))
}

func unguard(text []byte) []byte {
	if len(text) > 0 && text[0] == '\'' && isGuarded(text) {
		return text[1:]
	}
	return text
}

// A header cell may end in a dtype, as in "zip:string", and the first of a
// tensor's in its shape too, as in "image[0][0]:uint8[28x28]".
var annotation = regexp.MustCompile(`(?s)^(.+):(bool|u?int(?:8|16|32|64)|float(?:16|32|64)|bfloat16|string|bytes)(?:\[(\d{1,7}(?:x\d{1,7}){0,63})\])?$`)

func isAnnotated(r *row) bool {
	for i := range r.len() {
		if bytes.IndexByte(r.raw(i), ':') >= 0 && annotation.Match(r.text(i)) {
			return true
		}
	}
	return false
}

// subscript returns "[1][2]" for that element of a shape, counted in C order.
func subscript(shape []int, element int) (text string) {
	for _, d := range slices.Backward(shape) {
		text, element = "["+strconv.Itoa(element%d)+"]"+text, element/d
	}
	return text
}

// parseHeader returns a field for each column, or each run of a tensor's
// columns, and names those that have no name.
func parseHeader(names []string) ([]*field, error) {
	var fields []*field
	for i := 0; i < len(names); {
		if len(fields) == format.MaxFields {
			return nil, fmt.Errorf("%d columns are too many for a field each; gather them with --label-tensor", len(names))
		}
		f := newField(names[i], nil)
		f.unnamed = names[i] == ""
		if f.unnamed {
			f.Name = "column_" + strconv.Itoa(i+1)
		} else if parts := annotation.FindStringSubmatch(f.Name); parts != nil {
			f.Name = parts[1]
			f.DType, _ = tensor.ParseDType(parts[2])
			for d := range strings.FieldsFuncSeq(parts[3], func(r rune) bool { return r == 'x' }) {
				n, _ := strconv.Atoi(d)
				f.Shape = append(f.Shape, n)
			}
		}
		names[i] = f.Name
		count, err := tensor.Count(f.Shape)
		if err != nil || count == 0 || count > len(names)-i {
			return nil, fmt.Errorf("column %.80q starts a tensor of shape %v, which the %d columns from there cannot hold", f.Name, f.Shape, len(names)-i)
		}
		f.Name = strings.TrimSuffix(f.Name, subscript(f.Shape, 0))
		for element := range count {
			if want := f.Name + subscript(f.Shape, element); names[i] != want {
				return nil, fmt.Errorf("column %.80q stands where the tensor's %.80q should", names[i], want)
			}
			f.columns = append(f.columns, i)
			i++
		}
		fields = append(fields, f)
	}
	return fields, nil
}

// labelAndImage returns a field for the label's column, and one for all others.
func labelAndImage(names []string, shape []int) ([]*field, error) {
	stem := func(i int) string { return strings.TrimRight(names[i], "0123456789") }
	label := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, "label") })
	if unlabelled := len(names) > 1 && stem(0) == "pixel" && stem(len(names)-1) == "pixel"; label < 0 && !unlabelled {
		label = 0
	}
	var fields []*field
	image := newField("image", slices.Clone(shape))
	image.narrow = true
	for i := range names {
		if names[i] == "" {
			names[i] = "column_" + strconv.Itoa(i+1)
		}
		if i == label {
			fields = append(fields, newField("label", nil, i))
		} else {
			image.columns = append(image.columns, i)
		}
	}
	if len(shape) == 0 {
		image.Shape = []int{len(image.columns)}
	}
	if n, err := tensor.Count(image.Shape); err != nil || n != len(image.columns) || n == 0 {
		return nil, fmt.Errorf("a row has %d cells besides its label, which do not fill the shape %v; check --shape and --delimiter", len(image.columns), image.Shape)
	}
	return append(fields, image), nil
}
