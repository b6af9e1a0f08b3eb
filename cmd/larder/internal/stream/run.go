package stream

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/files/nested"
)

// run is parts with the same fields, one after another.
type run struct {
	parts   []Part
	columns []*nested.Column // wide enough for all of them
	schema  format.Schema
	guessed bool
	at      int           // the part being read
	taken   int           // how many records it has given
	current format.Source // that part, converted to schema
}

func newRun(p Part) *run {
	return &run{parts: []Part{p}, columns: slices.Clone(p.columns()), schema: p.Schema(), guessed: p.Guessed}
}

func (r *run) add(p Part) error {
	first, theirs := r.parts[0], p.columns()
	if !sameColumns(r.columns, theirs) {
		return fmt.Errorf("%s has the fields %s and %s has %s; sources follow each other if they have the same fields, and stand side by side if they share none but --key; choose fields with --fields",
			first.Name, List(r.schema.Names()), p.Name, List(p.Schema().Names()))
	}
	byName := columnsByName(theirs)
	for i, ours := range r.columns {
		c := byName[ours.Name]
		if delete(byName, ours.Name); c == nil {
			continue
		}
		wide, ok := widenColumn(ours, c, r.guessed, p.Guessed)
		if !ok {
			return fmt.Errorf("%s cannot follow %s: it has %v, not %v%s", p.Name, first.Name, c.Field, ours.Field, dtypeHint(ours.Field, c.Field, r.guessed || p.Guessed))
		}
		// Only now may nulls turn out to stand among integers.
		if wide.FirstNull = "in " + p.Name + " or before it"; c.Vacant && len(c.Nulls) > 0 || ours.Vacant && len(ours.Nulls) > 0 {
			if err := wide.CheckNulls(p.MaskNulls); err != nil {
				return err
			}
		}
		r.columns[i] = wide
	}
	for _, c := range theirs {
		if byName[c.Name] != nil {
			r.columns = append(r.columns, c)
		}
	}
	// The fields keep their order unless there are new ones.
	wide := nested.Schema(r.columns)
	if r.schema = Subset(wide, r.schema.Names()); len(r.schema) != len(wide) {
		r.schema = wide
	}
	r.parts, r.guessed = append(r.parts, p), r.guessed && p.Guessed
	return nil
}

func (r *run) len() (n int) {
	for _, p := range r.parts {
		if p.Len() < 0 {
			return -1
		}
		n += p.Len()
	}
	return n
}

func (r *run) name() string {
	names := make([]string, len(r.parts))
	for i, p := range r.parts {
		names[i] = p.Name
	}
	if len(names) > 3 {
		return fmt.Sprintf("%s + %d more", names[0], len(names)-1)
	}
	return strings.Join(names, " + ")
}

// place names the last record.
func (r *run) place() string {
	return fmt.Sprintf("record %d of %s", r.taken-1, r.parts[min(r.at, len(r.parts)-1)].Name)
}

func (r *run) next() (string, format.Sample, error) {
	for r.at < len(r.parts) {
		p := r.parts[r.at]
		if r.current == nil {
			r.current, r.taken = exactly(p, r.columns, r.schema), 0
		}
		key, sample, err := r.current.Next()
		if err != io.EOF { //nolint:errorlint // a wrapped EOF is a failure
			r.taken++
			return key, sample, err
		}
		r.at, r.current = r.at+1, nil
		if err := p.Close(); err != nil {
			return "", nil, err
		}
	}
	return "", nil, io.EOF
}
