// Package nested lays a table's nulls, uneven lists and structs out as tensors, and
// takes them back. Every table format reads and writes through it.
//
// A [Column] is one field of values with its companions: a bool mask FIELD.valid
// if it has nulls, and FIELD.lengths if the lists inside one row differ in length.
// A [Cell] is a column's part of one row. docs/tables.md describes the fields.
//
// The depth of an entry is the number of lists around it. A row's whole value has
// depth 0, and the elements have the column's rank as their depth.
package nested

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/table"
)

const (
	lengthsSuffix = ".lengths"
	// keyPrefix starts the metadata that holds a column's Path. The entry is also the
	// proof that the fields named like companions are companions.
	keyPrefix = "column."
)

// The steps of a Path.
const (
	// Member starts the step to a table's column or a struct's member, whose name follows.
	Member = "."
	// List steps to a list's entries.
	List = "[]"
	// Map steps to a map's pairs.
	Map = "{}"
	// Presence ends the path of a struct's own mask, which has a bool for each struct.
	Presence = "?"
)

// Column is a field of values and its companions.
type Column struct {
	// Field is what one tensor would be, were there no nulls and no uneven lists.
	format.Field
	// Uneven is set if the lists inside one row may differ in length.
	Uneven bool
	// Nulls lists the depths that have nulls, in rising order.
	Nulls []int
	// Path leads from the row to the innermost struct's member. It is empty for a
	// column that is in no struct.
	Path []string

	// The rest is known only of a file that was surveyed.

	// Vacant is set if there is no value in any row, so that the dtype and the rank
	// are placeholders. If Omitted is set too, the column has no fields.
	Vacant, Omitted bool
	// NullRows counts the rows that have a null, and FirstNull names one, as in "line 3".
	NullRows  int
	FirstNull string
}

// Key returns the key of the metadata entry that describes a column.
func Key(name string) string { return keyPrefix + name }

// IsEntry reports whether a metadata entry describes a column.
func IsEntry(key, value string) bool {
	return strings.HasPrefix(key, keyPrefix) && json.Unmarshal([]byte(value), new([]string)) == nil
}

// IsPlain reports whether the column is just its Field.
func (c *Column) IsPlain() bool { return !c.Uneven && len(c.Nulls) == 0 }

// IsPresence reports whether the column is a struct's own mask.
func (c *Column) IsPresence() bool { return len(c.Path) > 0 && c.Path[len(c.Path)-1] == Presence }

// Depth returns the number of lists on the column's Path.
func (c *Column) Depth() (lists int) {
	for _, step := range c.Path {
		if step == List || step == Map {
			lists++
		}
	}
	return lists
}

// AddNulls records that there are nulls at a depth.
func (c *Column) AddNulls(depth int) {
	if at, found := slices.BinarySearch(c.Nulls, depth); !found {
		c.Nulls = slices.Insert(slices.Clip(c.Nulls), at, depth)
	}
}

// merged returns how many dimensions an uneven column's values have made into one.
func (c *Column) merged() int {
	n := len(c.Shape)
	for n > 0 && c.Shape[n-1] != format.Ragged {
		n--
	}
	return n
}

// maskName returns FIELD.valid for the outermost mask, if its rank tells its depth.
func (c *Column) maskName(depth int) string {
	if depth == c.Nulls[0] && (!c.Uneven || depth < 2) {
		return c.Name + table.MaskSuffix
	}
	return c.Name + table.MaskSuffix + strconv.Itoa(depth)
}

func (c *Column) lengthsName(depth int) string {
	if depth == 1 {
		return c.Name + lengthsSuffix
	}
	return c.Name + lengthsSuffix + strconv.Itoa(depth)
}

// Fields returns the field of the values, and then its companions.
func (c *Column) Fields() format.Schema {
	if c.Omitted {
		return nil
	}
	fields, flat := format.Schema{c.Field}, []int{format.Ragged}
	if c.Uneven {
		fields[0].Shape = slices.Concat(flat, c.Shape[c.merged():])
		for depth := 1; depth < c.merged(); depth++ {
			fields = append(fields, format.Field{Name: c.lengthsName(depth), DType: tensor.Int64, Shape: flat})
		}
	}
	for _, depth := range c.Nulls {
		mask := format.Field{Name: c.maskName(depth), DType: tensor.Bool, Shape: slices.Clone(c.Shape[:depth])}
		if c.Uneven && depth > 0 {
			mask.Shape = flat
		}
		fields = append(fields, mask)
	}
	return fields
}

// Schema returns the fields of all the columns.
func Schema(columns []*Column) (schema format.Schema) {
	for _, c := range columns {
		schema = append(schema, c.Fields()...)
	}
	return schema
}

// Describe adds the entries by which [Columns] knows the columns again.
func Describe(metadata map[string]string, columns []*Column) {
	for _, c := range columns {
		if !c.IsPlain() || len(c.Path) > 0 {
			path, _ := json.Marshal(append([]string{}, c.Path...)) // strings always can be
			metadata[Key(c.Name)] = string(path)
		}
	}
}

// Columns is the inverse of Schema and Describe. A field that the metadata does not
// describe has no companions.
func Columns(schema format.Schema, metadata map[string]string) []*Column {
	return gather(schema, metadata, false)
}

// ColumnsByName is like Columns, but takes for a companion whatever is named and
// shaped like one.
func ColumnsByName(schema format.Schema, metadata map[string]string) []*Column {
	return gather(schema, metadata, true)
}

func gather(schema format.Schema, metadata map[string]string, byName bool) []*Column {
	// Find each field's companions by their names.
	related := map[string]format.Schema{}
	for _, f := range schema {
		if owner, ok := Owner(f.Name); ok {
			related[owner] = append(related[owner], f)
		}
	}
	var columns []*Column
	taken := map[string]bool{}
	for _, f := range schema {
		c := &Column{Field: f}
		path, described := metadata[Key(f.Name)]
		if described && json.Unmarshal([]byte(path), &c.Path) != nil {
			c.Path, described = nil, false
		}
		if _, isCompanion := Owner(f.Name); (described || byName && !isCompanion) && !f.IsOpen() && c.adopt(related[f.Name]) {
			for _, companion := range c.Fields()[1:] {
				taken[companion.Name] = true
			}
		}
		columns = append(columns, c)
	}
	return slices.DeleteFunc(columns, func(c *Column) bool { return taken[c.Name] })
}

// Owner returns the field of which name would be a companion.
func Owner(name string) (string, bool) {
	stem := strings.TrimRight(name, "0123456789")
	if owner, ok := strings.CutSuffix(stem, table.MaskSuffix); ok {
		return owner, true
	}
	return strings.CutSuffix(stem, lengthsSuffix)
}

// Owners returns the wanted names, with a column's own in place of a companion's that
// is not among the names.
func Owners(names, wanted []string) []string {
	wanted = slices.Clone(wanted)
	for i, name := range wanted {
		if owner, ok := Owner(name); ok && !slices.Contains(names, name) && slices.Contains(names, owner) {
			wanted[i] = owner
		}
	}
	return wanted
}

// adopt makes the fields the column's companions, if they are just what it would then have.
func (c *Column) adopt(companions format.Schema) bool {
	whole := *c
	for _, f := range companions {
		if strings.HasPrefix(f.Name, c.Name+lengthsSuffix) {
			whole.Uneven = true
			whole.Shape = slices.Concat([]int{format.Ragged}, whole.Shape)
		} else if depth, err := strconv.Atoi(strings.TrimPrefix(f.Name, c.Name+table.MaskSuffix)); err == nil {
			whole.AddNulls(depth)
		} else {
			whole.AddNulls(len(f.Shape))
		}
	}
	if len(companions) == 0 || len(whole.Nulls) > 0 && slices.Max(whole.Nulls) > len(whole.Shape) ||
		!whole.Fields().Equal(append(format.Schema{c.Field}, companions...)) {
		return false
	}
	*c = whole
	return true
}

// CheckNulls returns an error if a null would be stored as a 0 or a false, which are
// values like any other, unless the caller has asked for masks.
func (c *Column) CheckNulls(masks bool) error {
	if masks || c.Vacant || len(c.Nulls) == 0 || c.DType.IsFloat() || c.DType.IsVariable() {
		return nil
	}
	if slices.Contains(c.Shape[slices.Max(c.Nulls):], format.Ragged) {
		return nil // the nulls become empty lists
	}
	return fmt.Errorf("%s: field %.80q is null or missing, and %v has no value for that; --nulls mask stores 0 there, and false in the bool field %.80q; or leave it out with --fields",
		c.FirstNull, c.Name, c.DType, c.Name+table.MaskSuffix)
}

// Notes says what became of the nulls and the uneven lists of surveyed columns.
func Notes(columns []*Column) (notes []string) {
	const most = 8
	var changed []string
	for _, c := range columns {
		if c.Omitted || c.IsPresence() {
			continue
		}
		if len(c.Nulls) > 0 {
			changed = append(changed, fmt.Sprintf("%.80q has nulls in %s (first at %s), stored as %s with false in the bool field %.80q",
				c.Name, Count(c.NullRows, "row"), c.FirstNull, c.filler(), c.maskName(c.Nulls[0])))
		}
		if c.Uneven {
			changed = append(changed, fmt.Sprintf("%.80q has lists of unequal lists, stored end to end with their lengths in %.80q", c.Name, c.lengthsName(1)))
		}
	}
	for _, note := range changed[:min(len(changed), most)] {
		notes = append(notes, note+"; --fields can leave it out")
	}
	if len(changed) > most {
		notes = append(notes, fmt.Sprintf(`%d more fields have nulls or unequal lists; "larder info" lists their FIELD.valid and FIELD.lengths`, len(changed)-most))
	}
	return notes
}

// filler names what stands for the outermost nulls.
func (c *Column) filler() string {
	switch {
	case c.DType.IsVariable() || slices.Contains(c.Shape[c.Nulls[0]:], format.Ragged):
		return "empty"
	case c.DType.IsFloat():
		return "NaN"
	}
	return "0"
}

// Count returns a number and its noun, as in "1 row" and "2 rows".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
