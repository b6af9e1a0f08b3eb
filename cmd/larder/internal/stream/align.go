package stream

import (
	"maps"
	"slices"

	"github.com/larderdb/larder/format"
)

// ShareLists makes a scalar a vector of one value, if its field is a vector in
// another part. It is for a format such as TFRecord, in which all values are lists and each
// shard settles its schema alone.
func ShareLists(parts []Part) {
	isList := map[string]bool{}
	for _, p := range parts {
		for _, f := range p.Schema() {
			isList[f.Name] = isList[f.Name] || len(f.Shape) == 1
		}
	}
	for i, p := range parts {
		a := &aligned{Source: p.Source, schema: slices.Clone(p.Schema())}
		for at, f := range a.schema {
			if isList[f.Name] && len(f.Shape) == 0 {
				a.schema[at].Shape = []int{1}
				a.lists = append(a.lists, f.Name)
			}
		}
		if len(a.lists) > 0 {
			parts[i].Source = a
		}
	}
}

// aligned is a source with some scalars made lists.
type aligned struct {
	format.Source
	schema format.Schema
	lists  []string
}

func (a *aligned) Schema() format.Schema { return a.schema }

func (a *aligned) Next() (string, format.Sample, error) {
	key, sample, err := a.Source.Next()
	if err != nil {
		return "", nil, err
	}
	sample = maps.Clone(sample)
	for _, name := range a.lists {
		sample[name] = sample[name].Reshape(1)
	}
	return key, sample, nil
}
