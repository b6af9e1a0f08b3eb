package jsonl

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/nested"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/kv"
)

// members matches each line's names to fields.
//
// A name whose value is an array of objects is a field for a while too: its value is the
// array with a null for each object. That, or a null or an empty array in its place, is
// what a member inside has on a line that lacks it.
type members struct {
	opts   ReadOptions
	byName map[string]*field // nil for a name that is not needed
	names  []string
	fields []*field
	chosen []*field // those that are read
	// rows counts the lines that were surveyed, and first is the number of the first.
	rows, first int
	// given and lacking count the fields' values on those lines.
	given, lacking int
}

func (m *members) asText(name []byte) bool { return m.opts.DTypes[string(name)] == tensor.String }

// set takes a value of the current line.
func (m *members) set(name []byte, steps []step, v value) (err error) {
	f, known := m.byName[string(name)]
	if !known {
		if f, err = m.add(string(name), steps); err != nil {
			return err
		}
	}
	if f == nil {
		return nil
	}
	if f.value.present {
		return fmt.Errorf("field %.80q appears twice", name)
	}
	f.value, f.value.present = v, true
	return nil
}

// add notes a new name, and returns its field if it is needed.
func (m *members) add(name string, steps []step) (*field, error) {
	related := func(wanted string) bool {
		return strings.HasPrefix(name+".", wanted+".") || strings.HasPrefix(wanted, name+".")
	}
	needed := len(m.opts.Fields) == 0 || slices.ContainsFunc(m.opts.Fields, related)
	if len(m.names) >= format.MaxFields && !needed {
		return nil, nil
	} else if len(m.fields) >= format.MaxFields {
		return nil, &kv.LimitError{What: "field count", Size: format.MaxFields + 1, Limit: format.MaxFields}
	}
	m.names, m.byName[name] = append(m.names, name), nil
	if !needed {
		return nil, nil
	}
	f := &field{asked: m.opts.DTypes[name], certain: len(m.opts.Fields) == 0 || slices.Contains(m.opts.Fields, name)}
	f.Name, f.Path = name, pathOf(name, steps)
	for _, s := range slices.Backward(steps) {
		f.outer = append(f.outer, name[:s.end])
	}
	// The lines so far lacked it, so it has had the values of what is around it.
	if outer := m.around(f, func(g *field) bool { return !g.deep }); outer != nil {
		f.Shape, f.Uneven, f.Nulls = slices.Clone(outer.Shape), outer.Uneven, outer.Nulls
		f.NullRows, f.FirstNull = outer.NullRows, outer.FirstNull
	} else if m.rows > 0 {
		f.Nulls, f.NullRows, f.FirstNull = []int{0}, m.rows, fmt.Sprintf("line %d", m.first)
	}
	m.fields, m.byName[name] = append(m.fields, f), f
	return f, nil
}

// pathOf returns a member's nested.Column.Path.
func pathOf(name string, steps []step) (path []string) {
	start := 0
	for _, s := range steps {
		path = append(path, nested.Member+name[start:s.end])
		if start = s.end + 1; s.list {
			path = append(path, nested.List)
		}
	}
	if len(path) == 0 {
		return nil
	}
	return append(path, nested.Member+name[start:])
}

// around returns the innermost field around f that passes a test, or nil.
func (m *members) around(f *field, test func(*field) bool) *field {
	for _, name := range f.outer {
		if g := m.byName[name]; g != nil && test(g) {
			return g
		}
	}
	return nil
}

// valueOf returns what the current line holds for a field.
func (m *members) valueOf(f *field) value {
	if f.value.present {
		m.given++
		return f.value
	}
	m.lacking++
	if outer := m.around(f, func(g *field) bool { return g.value.present && isHollow(g.value.text) }); outer != nil {
		return outer.value
	}
	return value{text: null}
}

// checkDensity refuses lines whose names are data, which would make a huge table of nulls.
func (m *members) checkDensity() error {
	const leastLacking, lackingPerGiven = 1 << 24, 100
	if m.lacking > leastLacking && m.lacking/lackingPerGiven > m.given {
		return errors.New("the lines have hardly any members in common, so almost every value would be null; " +
			"choose some with --fields, or keep an object as JSON text with --dtype FIELD=string")
	}
	return nil
}

// choose leaves the fields that were asked for, in that order.
func (m *members) choose() error {
	holders := map[string]bool{}
	for _, f := range m.fields {
		for _, name := range f.outer {
			if g := m.byName[name]; g != nil && !g.deep && !g.opaque {
				holders[name] = true
			}
		}
	}
	names := slices.DeleteFunc(slices.Clone(m.names), func(name string) bool { return holders[name] })
	if _, err := table.Select(names, slices.Sorted(maps.Keys(m.opts.DTypes))); err != nil {
		return err
	}
	chosen, err := table.Select(names, nested.Owners(names, m.opts.Fields))
	for _, i := range chosen {
		m.chosen = append(m.chosen, m.byName[names[i]])
	}
	return err
}
