package stream

import (
	"errors"
	"fmt"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/nested"
)

// The files of one dataset each settle their schema alone. One may have a mask that another
// has no need of, or a column of empty lists whose dtype only another shows. So parts are
// compared column by column, and converted to columns that hold them all.

// columns returns the part's fields with their companions.
func (p Part) columns() []*nested.Column {
	if p.Columns != nil {
		return p.Columns
	}
	return nested.ColumnsByName(p.Schema(), p.Metadata())
}

func columnsByName(columns []*nested.Column) map[string]*nested.Column {
	byName := make(map[string]*nested.Column, len(columns))
	for _, c := range columns {
		byName[c.Name] = c
	}
	return byName
}

// sameColumns reports whether each list has the other's columns, but for those that can be made up.
func sameColumns(a, b []*nested.Column) bool {
	covers := func(all, some []*nested.Column) bool {
		byName := columnsByName(all)
		return !slices.ContainsFunc(some, func(c *nested.Column) bool { return byName[c.Name] == nil && !c.Omitted && !c.IsPresence() })
	}
	return covers(a, b) && covers(b, a)
}

// widenColumn returns a column that holds the rows of both a and b.
func widenColumn(a, b *nested.Column, aGuessed, bGuessed bool) (*nested.Column, bool) {
	if a.Vacant && (!b.Vacant || len(b.Shape) > len(a.Shape)) {
		a, b, aGuessed, bGuessed = b, a, bGuessed, aGuessed
	}
	wide, other := *a, b.Field
	if b.Vacant && len(b.Shape) <= len(a.Shape) {
		// It takes the other's dtype and inner lists. Its nulls become empty lists.
		other.DType, other.Shape = a.DType, slices.Concat(b.Shape, a.Shape[len(b.Shape):])
		if depth := len(b.Shape); depth < len(a.Shape) && slices.Contains(b.Nulls, depth) {
			other.Shape[depth], wide.Uneven = format.Ragged, wide.Uneven || depth > 0
		}
	}
	var ok bool
	wide.Field, ok = widen(a.Field, other, aGuessed, bGuessed)
	wide.Uneven = wide.Uneven || b.Uneven
	wide.Omitted = a.Omitted && b.Omitted
	for _, depth := range b.Nulls {
		wide.AddNulls(depth)
	}
	return &wide, ok && (!wide.IsOpen() || wide.IsPlain())
}

// widen returns a field that holds the values of both f and g.
func widen(f, g format.Field, fGuessed, gGuessed bool) (format.Field, bool) {
	switch {
	case f.IsOpen() || g.IsOpen():
		return format.Field{Name: f.Name}, true
	case len(f.Shape) != len(g.Shape):
		return f, false
	case f.DType == g.DType, gGuessed && g.DType == tensor.Int64 && holdsIntegers(f.DType):
	case fGuessed && f.DType == tensor.Int64 && holdsIntegers(g.DType):
		f.DType = g.DType
	default:
		return f, false
	}
	f.Shape = slices.Clone(f.Shape)
	for i, d := range g.Shape {
		if d == f.Shape[i] {
			continue
		}
		if !fGuessed && !gGuessed && d != format.Ragged && f.Shape[i] != format.Ragged {
			return f, false
		}
		f.Shape[i] = format.Ragged
	}
	return f, true
}

func holdsIntegers(d tensor.DType) bool { return d.IsInteger() || d.IsFloat() }

// dtypeHint names the way out if two fields differ in a dtype that was guessed.
func dtypeHint(f, g format.Field, guessed bool) string {
	if !guessed || f.DType == g.DType || len(f.Shape) != len(g.Shape) {
		return ""
	}
	return "; --dtype FIELD=DTYPE sets a type that is guessed from text"
}

// Fit returns p with the schema and the metadata of the store that it is appended to. It
// fails unless the store can hold each field without changing a value.
func Fit(p Part, schema format.Schema, metadata map[string]string) (format.Source, error) {
	want, have := nested.ColumnsByName(schema, metadata), p.columns()
	theirs, ours := columnsByName(have), columnsByName(want)
	extra := slices.ContainsFunc(have, func(c *nested.Column) bool { return ours[c.Name] == nil && !c.Omitted })
	if extra || !sameColumns(want, have) {
		return nil, fmt.Errorf("the store has the fields %s, but %s has %s", List(schema.Names()), p.Name, List(p.Schema().Names()))
	}
	for _, c := range want {
		g := theirs[c.Name]
		if g == nil {
			continue
		}
		switch wide, ok := widenColumn(c, g, false, p.Guessed); {
		case !ok || !wide.Equal(c.Field):
			return nil, fmt.Errorf("the store has %v, but %s has %v%s", c.Field, p.Name, g.Field, dtypeHint(c.Field, g.Field, p.Guessed))
		case !wide.Fields().Equal(c.Fields()):
			return nil, fmt.Errorf("field %q of %s has nulls or uneven lists, for which the store lacks the fields %s; import all the sources together into a new store",
				c.Name, p.Name, List(wide.Fields().Names()[1:]))
		}
	}
	return exactly(p, want, schema), nil
}

// conversion turns one of a part's columns into a wider one.
type conversion struct {
	from, to     *nested.Column
	cell, filled nested.Cell
}

// exactly returns p with the wider columns, whose fields the schema has.
func exactly(p Part, columns []*nested.Column, schema format.Schema) format.Source {
	if slices.EqualFunc(p.Schema(), schema, format.Field.Equal) {
		return p.Source
	}
	var conversions []*conversion
	have := columnsByName(p.columns())
	for _, to := range columns {
		from := have[to.Name]
		if from == nil && to.IsPresence() {
			from = firstMember(p.columns(), to)
		}
		if !to.Omitted && !to.IsOpen() && (from == nil || !from.Fields().Equal(to.Fields())) {
			conversions = append(conversions, &conversion{from: from, to: to})
		}
	}
	return &mapped{Source: p.Source, schema: schema, name: p.Name + ": ", edit: func(key string, in, out format.Sample) (string, error) {
		for _, c := range conversions {
			if err := c.apply(in, out); err != nil {
				return "", fmt.Errorf("field %q: %w", c.to.Name, err)
			}
		}
		return key, nil
	}}
}

// firstMember returns a column inside the struct of which presence is the mask, or nil.
func firstMember(columns []*nested.Column, presence *nested.Column) *nested.Column {
	path := presence.Path[:len(presence.Path)-1]
	for _, c := range columns {
		if !c.Omitted && !c.IsPresence() && len(c.Path) > len(path) && slices.Equal(c.Path[:len(path)], path) {
			return c
		}
	}
	return nil
}

func (c *conversion) apply(in, out format.Sample) error {
	switch {
	case c.to.IsPresence():
		return c.allPresent(in, out)
	case c.from == nil || c.from.Omitted:
		c.cell.Reset(c.to)
		c.cell.Null(0)
		if err := c.cell.Finish(); err != nil {
			return err
		}
		return c.to.Put(&c.cell, out)
	}
	if err := c.from.Get(in, &c.cell); err != nil {
		return err
	}
	if c.from.Vacant {
		if err := c.filled.Refill(c.to, &c.cell); err != nil {
			return err
		}
		return c.to.Put(&c.filled, out)
	}
	if err := c.convertValues(); err != nil {
		return err
	}
	return c.to.Put(&c.cell, out)
}

// convertValues gives the cell's elements the wider dtype, if that changes none.
func (c *conversion) convertValues() error {
	before := c.cell.Values
	if before.DType() == c.to.DType {
		return nil
	}
	after, err := before.Convert(c.to.DType)
	if err != nil {
		return err
	}
	if back, err := after.Convert(before.DType()); err != nil || !back.Equal(before) {
		return fmt.Errorf("it holds an integer that %v would round", c.to.DType)
	}
	c.cell.SetValues(after)
	return nil
}

// allPresent sets a struct's mask for a part in which the struct is never null.
func (c *conversion) allPresent(in, out format.Sample) error {
	depth := c.to.Depth()
	if depth == 0 {
		out[c.to.Name] = tensor.Scalar(true)
		return nil
	}
	if c.from == nil || len(c.from.Shape) < depth {
		return errors.New("no member of the struct tells how many there are")
	}
	if err := c.from.Get(in, &c.cell); err != nil {
		return err
	}
	_, err := c.cell.DropFillers()
	out[c.to.Name] = tensor.New(slices.Repeat([]bool{true}, c.cell.Entries(depth)))
	return err
}
