package stream

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
)

// Part is one of several sources that make up a dataset.
type Part struct {
	format.Source
	// Name is how messages refer to it.
	Name string
	// Guessed is set if its schema was inferred from its values, so that another
	// part may widen it.
	Guessed bool
}

// Joined is a Source made of parts.
type Joined interface {
	format.Source
	// Place says where the last record came from, as in "record 7 of a.csv".
	Place() string
}

// Join makes one Source of the parts. Those with the same field names follow
// each other, and the runs that result are side by side: they give different
// fields of the same records. Where parts disagree on a metadata entry, the
// first one's stands. If Join fails, the caller closes the parts.
func Join(parts []Part) (Joined, error) {
	var runs []*run
	owner := map[string]*run{}
	for _, p := range parts {
		names := p.Schema().Names()
		shared := slices.IndexFunc(names, func(name string) bool { return owner[name] != nil })
		if shared < 0 {
			r := &run{parts: []Part{p}, schema: slices.Clone(p.Schema()), guessed: p.Guessed}
			for _, name := range names {
				owner[name] = r
			}
			runs = append(runs, r)
		} else if err := owner[names[shared]].add(p); err != nil {
			return nil, err
		}
	}
	j := &joined{runs: runs, n: -1, metadata: map[string]string{}, sample: format.Sample{}}
	for _, p := range slices.Backward(parts) {
		maps.Copy(j.metadata, p.Metadata())
	}
	for i, r := range runs {
		for _, earlier := range runs[:i] {
			if err := checkLengths(earlier, r); err != nil {
				return nil, err
			}
		}
		j.schema, j.n = append(j.schema, r.schema...), max(j.n, r.len())
	}
	return j, j.schema.Validate()
}

// run is parts with the same fields, one after another.
type run struct {
	parts   []Part
	schema  format.Schema
	guessed bool
	at      int           // the part being read
	taken   int           // how many records it has given
	current format.Source // that part, converted to schema
}

func (r *run) add(p Part) error {
	first, theirs := r.parts[0], p.Schema()
	sorted := func(s format.Schema) []string { return slices.Sorted(slices.Values(s.Names())) }
	if !slices.Equal(sorted(r.schema), sorted(theirs)) {
		return fmt.Errorf("%s has the fields %s and %s has %s; sources follow each other if they have the same fields, and stand side by side if they share none; choose fields with --fields",
			first.Name, List(r.schema.Names()), p.Name, List(theirs.Names()))
	}
	for i, f := range r.schema {
		g := theirs[theirs.Index(f.Name)]
		wide, ok := widen(f, g, r.guessed, p.Guessed)
		if !ok {
			return fmt.Errorf("%s cannot follow %s: it has %v, not %v%s", p.Name, first.Name, g, f, dtypeHint(f, g, r.guessed || p.Guessed))
		}
		r.schema[i] = wide
	}
	r.parts, r.guessed = append(r.parts, p), r.guessed && p.Guessed
	return nil
}

// dtypeHint names the way out if two fields differ in a dtype that was guessed.
func dtypeHint(f, g format.Field, guessed bool) string {
	if !guessed || f.DType == g.DType || len(f.Shape) != len(g.Shape) {
		return ""
	}
	return "; --dtype FIELD=DTYPE sets a type that is guessed from text"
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

func (r *run) next() (string, format.Sample, error) {
	for r.at < len(r.parts) {
		p := r.parts[r.at]
		if r.current == nil {
			r.current, r.taken = exactly(p, r.schema), 0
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

// checkLengths compares runs of as many parts pair by pair, since equal totals
// would hide labels that were given in another order than their images.
func checkLengths(a, b *run) error {
	differ := func(aName string, aLen int, bName string, bLen int) error {
		if aLen < 0 || bLen < 0 || aLen == bLen {
			return nil
		}
		return fmt.Errorf("%s has %d records but %s has %d; sources with different fields stand side by side, and must be equally long", aName, aLen, bName, bLen)
	}
	if len(a.parts) != len(b.parts) {
		return differ(a.name(), a.len(), b.name(), b.len())
	}
	for i, p := range a.parts {
		if err := differ(p.Name, p.Len(), b.parts[i].Name, b.parts[i].Len()); err != nil {
			return err
		}
	}
	return nil
}

type joined struct {
	runs     []*run
	schema   format.Schema
	metadata map[string]string
	n, at    int
	sample   format.Sample
}

func (j *joined) Schema() format.Schema       { return j.schema }
func (j *joined) Metadata() map[string]string { return j.metadata }
func (j *joined) Len() int                    { return j.n }

func (j *joined) Place() string {
	var places []string
	for _, r := range j.runs {
		places = append(places, fmt.Sprintf("record %d of %s", r.taken-1, r.parts[min(r.at, len(r.parts)-1)].Name))
	}
	return strings.Join(places, " and ")
}

func (j *joined) Next() (string, format.Sample, error) {
	if len(j.runs) == 1 {
		return j.runs[0].next()
	}
	var (
		key                string
		ended, live, keyed *run
	)
	for _, r := range j.runs {
		k, sample, err := r.next()
		switch {
		case err == io.EOF: //nolint:errorlint // a wrapped EOF is a failure
			ended = r
			continue
		case err != nil:
			return "", nil, err
		case k != "" && key != "" && k != key:
			return "", nil, fmt.Errorf("record %d has the key %.200q in %s but %.200q in %s; sources side by side must be in the same order", j.at, key, keyed.name(), k, r.name())
		case k != "":
			key, keyed = k, r
		}
		live = r
		maps.Copy(j.sample, sample)
	}
	switch {
	case live == nil:
		return "", nil, io.EOF
	case ended != nil:
		return "", nil, fmt.Errorf("%s ends after %d records but %s has more; sources side by side must be equally long", ended.name(), j.at, live.name())
	}
	j.at++
	return key, j.sample, nil
}

func (j *joined) Close() (err error) {
	for _, r := range j.runs {
		for ; r.at < len(r.parts); r.at++ {
			err = errors.Join(err, r.parts[r.at].Close())
		}
	}
	return err
}
