package stream

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/files/nested"
	"github.com/larderdb/larder/internal/files/table"
)

// Part is one of several sources that make up a dataset.
type Part struct {
	format.Source
	// Name is how messages refer to it.
	Name string
	// Guessed is set if its schema was inferred from its values, so that another
	// part may widen it.
	Guessed bool
	// Columns, if set, is what a survey found of the fields.
	Columns []*nested.Column
	// MaskNulls is set if its nulls may stand among another part's integers.
	MaskNulls bool
	// KeyField names its field that holds keys, if it has one. HasKeys is set if its
	// records come with keys.
	KeyField string
	HasKeys  bool
}

// Joined is a Source made of parts.
type Joined interface {
	format.Source
	// Place says where the last record came from, as in "record 7 of a.csv".
	Place() string
	// Part counts the parts that came before the last record's.
	Part() int
	// Columns returns the fields with their companions.
	Columns() []*nested.Column
}

// Join makes one Source of the parts. Those with the same field names follow
// each other, and the runs that result are side by side: they give different
// fields of the same records. Runs that have keys are matched by them, and the others
// by position. Where parts disagree on a metadata entry, the first one's stands. If
// Join fails, the caller closes the parts.
func Join(parts []Part) (Joined, error) {
	runs, err := makeRuns(parts)
	if err != nil {
		return nil, err
	}
	j := &joined{all: runs, n: -1, metadata: map[string]string{}, sample: format.Sample{}}
	for _, p := range slices.Backward(parts) {
		maps.Copy(j.metadata, p.Metadata())
	}

	// One run with keys leads, and those with the key field are looked up.
	lead := slices.IndexFunc(runs, func(r *run) bool { return r.parts[0].HasKeys && r.parts[0].KeyField == "" })
	if lead < 0 {
		lead = slices.IndexFunc(runs, func(r *run) bool { return r.parts[0].KeyField != "" })
	}
	hasKeyField := false
	for i, r := range runs {
		field := r.parts[0].KeyField
		repeats := func(name string) bool {
			return hasKeyField && field != "" && (name == field || name == field+table.MaskSuffix)
		}
		j.schema = append(j.schema, slices.DeleteFunc(slices.Clone(r.schema), func(f format.Field) bool { return repeats(f.Name) })...)
		j.columns = append(j.columns, slices.DeleteFunc(slices.Clone(r.columns), func(c *nested.Column) bool { return repeats(c.Name) })...)
		hasKeyField = hasKeyField || field != ""
		if field != "" && i != lead {
			j.lead, j.lookups = runs[lead], append(j.lookups, &lookup{run: r})
			continue
		}
		for _, earlier := range j.runs {
			if err := checkLengths(earlier, r); err != nil {
				return nil, err
			}
		}
		j.runs, j.n = append(j.runs, r), max(j.n, r.len())
	}
	return j, j.schema.Validate()
}

// makeRuns puts together the parts that have a field in common, other than the keys'.
func makeRuns(parts []Part) (runs []*run, err error) {
	owner := map[string]*run{}
	for _, p := range parts {
		var names []string
		columns := p.columns()
		for _, c := range columns {
			if c.Name != p.KeyField || len(columns) == 1 {
				names = append(names, c.Name)
			}
		}
		if shared := slices.IndexFunc(names, func(name string) bool { return owner[name] != nil }); shared >= 0 {
			if err := owner[names[shared]].add(p); err != nil {
				return nil, err
			}
			continue
		}
		runs = append(runs, newRun(p))
		for _, name := range names {
			owner[name] = runs[len(runs)-1]
		}
	}
	return runs, nil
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
	all      []*run
	runs     []*run // those that are read in step
	lead     *run   // the one of them whose keys are looked up
	lookups  []*lookup
	notes    []string
	columns  []*nested.Column
	schema   format.Schema
	metadata map[string]string
	n, at    int
	sample   format.Sample
}

func (j *joined) Schema() format.Schema       { return j.schema }
func (j *joined) Metadata() map[string]string { return j.metadata }
func (j *joined) Columns() []*nested.Column   { return j.columns }
func (j *joined) Notes() []string             { return j.notes }
func (j *joined) Part() int                   { return j.runs[0].at }
func (j *joined) Len() int                    { return j.n }

func (j *joined) Place() string {
	var places []string
	for _, r := range j.runs {
		places = append(places, r.place())
	}
	return strings.Join(places, " and ")
}

func (j *joined) Next() (string, format.Sample, error) {
	if len(j.all) == 1 {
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
		return "", nil, j.finish()
	case ended != nil:
		return "", nil, fmt.Errorf("%s ends after %d records but %s has more; sources side by side must be equally long", ended.name(), j.at, live.name())
	}
	j.at++
	return key, j.sample, j.lookUp(key)
}

// lookUp adds to the sample what the other runs have under the leading run's key.
func (j *joined) lookUp(key string) (err error) {
	if j.lead == nil {
		return nil
	}
	field := j.lead.parts[0].KeyField
	if field != "" {
		key, err = keyOf(j.sample, field)
	}
	for _, l := range j.lookups {
		var found format.Sample
		if err == nil {
			found, err = l.find(key, field == "")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", j.lead.place(), err)
		}
		// The first run that has the key field gives it, in its own dtype.
		own := l.parts[0].KeyField
		if first, given := j.sample[own]; given && field != "" {
			found[own] = first
		}
		maps.Copy(j.sample, found)
		if field == "" {
			key, err = keyOf(found, own)
			field = own
		}
	}
	return err
}

// finish returns io.EOF, unless a run that was paired by position has more records.
func (j *joined) finish() error {
	for _, l := range j.lookups {
		switch {
		case l.store == nil:
		case l.byPosition && l.used != l.store.Len():
			return fmt.Errorf("%s ends after %d records but %s has more; sources side by side must be equally long", j.lead.name(), j.at, l.name())
		case l.byPosition:
			j.notes = append(j.notes, fmt.Sprintf(`the first key of %s is not in the --key field of %s, so their %s were paired by position; "larder ls" shows a store's keys`,
				j.lead.name(), l.name(), nested.Count(j.at, "record")))
		case l.used < l.store.Len():
			j.notes = append(j.notes, fmt.Sprintf("left out %s of %s whose --key is not in %s", nested.Count(l.store.Len()-l.used, "record"), l.name(), j.lead.name()))
		}
	}
	return io.EOF
}

func (j *joined) Close() (err error) {
	for _, l := range j.lookups {
		err = errors.Join(err, l.close())
	}
	for _, r := range j.all {
		for ; r.at < len(r.parts); r.at++ {
			err = errors.Join(err, r.parts[r.at].Close())
		}
	}
	return err
}
