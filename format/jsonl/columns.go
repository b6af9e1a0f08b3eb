package jsonl

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/kv"
)

// isObjects reports whether a value is an array of objects, some of which may be null.
func isObjects(text []byte) bool {
	return text[0] == '[' && bytes.HasPrefix(bytes.TrimLeft(text[1:], "nul,"+spaces), []byte("{"))
}

// column is one member's values in an array of objects.
type column struct {
	name    string
	steps   []step
	entries map[int][]byte // by the object's number
}

// columnSet gathers the members of an array of objects.
type columnSet struct {
	list    []*column
	byName  map[string]*column
	objects int
}

func (s *columnSet) set(name []byte, steps []step, v value) error {
	c := s.byName[string(name)]
	if c == nil {
		if len(s.list) == format.MaxFields {
			return &kv.LimitError{What: "field count", Size: format.MaxFields + 1, Limit: format.MaxFields}
		}
		c = &column{name: string(name), steps: slices.Clone(steps), entries: map[int][]byte{}}
		s.list, s.byName[c.name] = append(s.list, c), c
	}
	if c.entries[s.objects] != nil {
		return fmt.Errorf("field %.80q appears twice", name)
	} else if v.dtype != 0 {
		return fmt.Errorf("field %.80q is a typed tensor inside an array, which cannot be read", name)
	}
	c.entries[s.objects] = v.text
	return nil
}

// entry returns a column's value in one object. If that lacks it, the value is that of
// what is around it, as on a line.
func (s *columnSet) entry(c *column, object int) []byte {
	if text := c.entries[object]; text != nil {
		return text
	}
	for _, step := range slices.Backward(c.steps) {
		if outer := s.byName[c.name[:step.end]]; outer != nil && outer.entries[object] != nil && isHollow(outer.entries[object]) {
			return outer.entries[object]
		}
	}
	return null
}

// columns turns an array of objects into an array of as many nulls, and an array for each
// of the objects' members.
func (p *parser) columns(text []byte, depth int) error {
	all := &columnSet{byName: map[string]*column{}}
	all.list = []*column{{name: string(p.name), steps: p.steps}}
	steps := append(slices.Clip(p.steps), step{end: len(p.name), list: true})
	inner := parser{text: text, asText: p.asText, set: all.set}
	err := inner.list("[]", depth, func() (err error) {
		inner.name, inner.steps = append(append(inner.name[:0], p.name...), '.'), steps
		if inner.peek() == 'n' {
			_, err = inner.scalar()
		} else {
			err = inner.fields(depth + 1)
		}
		all.objects++
		if cells := all.objects * len(all.list); cells > maxParts {
			return &kv.LimitError{What: "count of objects times members", Size: int64(cells), Limit: maxParts}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("in the array %.80q: %w; --dtype %.80q keeps it as JSON text", p.name, err, string(p.name)+"=string")
	}
	size := 0
	for i, c := range all.list {
		array := []byte("[")
		for object := range all.objects {
			entry := null
			if i > 0 {
				entry = all.entry(c, object)
			}
			array = append(append(array, entry...), ',')
		}
		if size += len(array); size > maxLineSize {
			return &kv.LimitError{What: "line size", Size: int64(size), Limit: maxLineSize}
		}
		array[len(array)-1] = ']'
		if err := p.set([]byte(c.name), c.steps, value{text: array}); err != nil {
			return err
		}
	}
	return nil
}
