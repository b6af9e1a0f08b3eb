package stream

import (
	"maps"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	recordfiles "github.com/larderdb/larder/internal/files/records"
)

// The shards of one dataset each settle their schema alone, so they can differ in
// ways that say nothing of the data. These functions undo that before a Join.

// ShareMasks gives FIELD.valid, which is always true, to each part that has FIELD
// with no mask, if another part has both.
func ShareMasks(parts []Part) {
	masked := map[string]bool{}
	for _, p := range parts {
		fields := byName(p.Schema())
		for name := range fields {
			if mask := fields[name+recordfiles.ValidSuffix]; mask.DType == tensor.Bool && len(mask.Shape) == 0 {
				masked[name] = true
			}
		}
	}
	for i, p := range parts {
		a, fields := &aligned{Source: p.Source}, byName(p.Schema())
		for _, f := range p.Schema() {
			a.schema = append(a.schema, f)
			mask := f.Name + recordfiles.ValidSuffix
			if _, has := fields[mask]; masked[f.Name] && !has {
				a.schema = append(a.schema, format.Field{Name: mask, DType: tensor.Bool})
				a.masks = append(a.masks, mask)
			}
		}
		if len(a.masks) > 0 {
			parts[i].Source = a
		}
	}
}

// ShareLists makes a scalar a vector of one value, if its field is a vector in
// another part. It is for a format such as TFRecord, in which all values are lists.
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

func byName(schema format.Schema) map[string]format.Field {
	fields := make(map[string]format.Field, len(schema))
	for _, f := range schema {
		fields[f.Name] = f
	}
	return fields
}

// aligned is a source with some masks added, and some scalars made lists.
type aligned struct {
	format.Source
	schema       format.Schema
	masks, lists []string
}

func (a *aligned) Schema() format.Schema { return a.schema }

func (a *aligned) Next() (string, format.Sample, error) {
	key, sample, err := a.Source.Next()
	if err != nil {
		return "", nil, err
	}
	sample = maps.Clone(sample)
	for _, name := range a.masks {
		sample[name] = tensor.Scalar(true)
	}
	for _, name := range a.lists {
		sample[name] = sample[name].Reshape(1)
	}
	return key, sample, nil
}
