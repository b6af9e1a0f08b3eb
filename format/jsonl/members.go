package jsonl

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/kv"
)

// member is a dotted name that some line has.
type member struct {
	field  *field // nil unless it is to be read
	filled bool   // it has been more than an empty array
	// An empty array may turn out to be one of objects, whose members are the fields.
	parent    bool
	parentRow int // the row that showed it
}

// members matches each line's names to fields.
type members struct {
	opts   ReadOptions
	byName map[string]*member
	names  []string
	fields []*field
	rows   int // how many were surveyed
}

func (m *members) asText(name []byte) bool { return m.opts.DTypes[string(name)] == tensor.String }

// set takes a value of the current line.
func (m *members) set(name []byte, v value) (err error) {
	empty := v.dtype == 0 && v.text[0] == '[' && len(bytes.Trim(v.text[1:], " \t")) == 1
	hollow := empty || v.dtype == 0 && v.text[0] == 'n'
	e := m.byName[string(name)]
	if e == nil {
		if e, err = m.add(string(name), hollow); e == nil {
			return err
		}
	}
	e.filled = e.filled || !empty
	switch f := e.field; {
	case e.parent && !hollow && len(m.opts.Fields) == 0:
		return fmt.Errorf("field %.80q holds objects on other lines, but not here", name)
	case e.parent && hollow:
		for _, f := range m.fields {
			if strings.HasPrefix(f.Name, string(name)+".") {
				f.value, f.value.present = v, true
			}
		}
	case f != nil && f.value.present:
		return fmt.Errorf("field %.80q appears twice", name)
	case f != nil:
		f.value, f.value.present = v, true
	}
	return nil
}

// add notes a new name. It returns nil if there is no room for one that is not needed.
func (m *members) add(name string, hollow bool) (*member, error) {
	wanted := len(m.opts.Fields) == 0 || slices.Contains(m.opts.Fields, name)
	if len(m.names) >= format.MaxFields && len(m.opts.Fields) == 0 {
		return nil, &kv.LimitError{What: "field count", Size: format.MaxFields + 1, Limit: format.MaxFields}
	} else if len(m.names) >= format.MaxFields && !wanted {
		return nil, nil
	}
	e := &member{parentRow: -1}
	m.names, m.byName[name] = append(m.names, name), e
	if m.rows > 0 && hollow {
		e.parent = slices.ContainsFunc(m.fields, func(f *field) bool { return strings.HasPrefix(f.Name, name+".") })
	}
	if e.parent || !wanted {
		return e, nil
	}
	e.field = &field{Field: format.Field{Name: name}, asked: m.opts.DTypes[name]}
	if m.rows > 0 {
		if !m.adopt(name) {
			return nil, fmt.Errorf("field %.80q is missing from the lines before; choose the fields that all lines have with --fields", name)
		}
		e.field.lines, e.field.Shape = m.rows, []int{0}
	}
	m.fields = append(m.fields, e.field)
	return e, nil
}

// adopt reports whether a new name lies inside what earlier lines had as an empty array.
func (m *members) adopt(name string) bool {
	for end := strings.LastIndexByte(name, '.'); end >= 0; end = strings.LastIndexByte(name[:end], '.') {
		if e := m.byName[name[:end]]; e != nil && !e.filled && (!e.parent || e.parentRow == m.rows) {
			m.fields = slices.DeleteFunc(m.fields, func(f *field) bool { return f == e.field })
			*e = member{parent: true, parentRow: m.rows}
			return true
		}
	}
	return false
}

// choose puts the fields in the order asked for.
func (m *members) choose() error {
	names := slices.DeleteFunc(slices.Clone(m.names), func(name string) bool { return m.byName[name].parent })
	if _, err := table.Select(names, slices.Sorted(maps.Keys(m.opts.DTypes))); err != nil {
		return err
	}
	chosen, err := table.Select(names, m.opts.Fields)
	m.fields = nil
	for _, i := range chosen {
		m.fields = append(m.fields, m.byName[names[i]].field)
	}
	return err
}
