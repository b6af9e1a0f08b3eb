package reader

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// JoinBy says how [Join] pairs records.
type JoinBy int

const (
	// ByKey gives each record the fields of the first one that has its key.
	ByKey JoinBy = iota
	// ByPosition gives each record the fields of the one that has its number.
	ByPosition
)

// Join returns the records of left, with their keys, and with right's fields added
// to their own. No field may be in both; see [Select].
//
// [ByKey] reads each record of both once. A key that right lacks is an error that
// matches [kv.ErrNotFound], but right may have more. [ByPosition] reads nothing, and
// needs equal lengths.
func Join(ctx context.Context, left, right Source, by JoinBy) (*View, error) {
	return recipe{"join", func(ctx context.Context, inputs []*node) ([]arrangement, error) {
		left, right := inputs[0], inputs[1]
		j := &joined{inputs: inputs, by: by}
		err := j.combineFields()
		switch {
		case err != nil:
		case by == ByKey:
			err = j.pairKeys(ctx)
		case by != ByPosition:
			err = fmt.Errorf("%d is not ByKey or ByPosition", by)
		case left.len() != right.len():
			err = fmt.Errorf("by position they must be equally long, but they have %d and %d records", left.len(), right.len())
		}
		if err != nil {
			return nil, fmt.Errorf("joining %s with %s: %w", left.path(), right.path(), err)
		}
		return []arrangement{j}, nil
	}}.view(ctx, left, right)
}

// joined is the records of its first input with the fields of both.
type joined struct {
	inputs   []*node
	by       JoinBy
	codebook *codebook
	// partners has, by key, the number in the second input of each record.
	partners numberList
}

func (j *joined) combineFields() (err error) {
	left, right := j.inputs[0].fields(), j.inputs[1].fields()
	for _, f := range right {
		if left.Index(f.Name) >= 0 {
			return fmt.Errorf("both have field %q; select other fields of one first", f.Name)
		}
	}
	if fields := slices.Concat(left, right); len(fields) > 0 {
		j.codebook, err = new(codebooks).root(fields)
	}
	return err
}

func (j *joined) pairKeys(ctx context.Context) error {
	left, right := j.inputs[0], j.inputs[1]
	index, err := right.indexKeys(ctx)
	if err != nil {
		return err
	}
	err = left.scan(ctx, nil, func(b *Batch, row, number int) error {
		key := b.Key(row)
		partner, found := index[hashKey(key)]
		switch {
		case len(key) == 0:
			return fmt.Errorf("record %d of %s has no key, so it can only be joined by position", number, left.path())
		case !found:
			return store.KeyError(right.path(), key, kv.ErrNotFound)
		}
		j.partners.add(partner)
		return nil
	})
	j.partners = j.partners.trimmed()
	return err
}

func (j *joined) len() int             { return j.inputs[0].len() }
func (j *joined) schema() *codebook    { return j.codebook }
func (j *joined) shardCounts() []int   { return j.inputs[0].shardCounts() }
func (j *joined) describe(w io.Writer) { j.partners.describe(w) }

func (j *joined) fill(b *Batch, numbers []int) error {
	parts, err := b.beginParts(j, j.inputs)
	if err != nil {
		return err
	}
	left, right := parts[0], parts[1]
	if len(right.wanted) > 0 {
		partners := append(right.buffers.numbers[:0], numbers...)
		right.buffers.numbers = partners
		if j.by == ByKey {
			for i, number := range partners {
				partners[i] = j.partners.at(number)
			}
		}
		if err := b.fillColumns(right, j.inputs[1], partners); err != nil {
			return err
		}
	}
	return b.finishWith(left, j.inputs, numbers)
}

// Select returns the records of source with only those fields. It is for joining
// datasets that share a field, and for mixing those that have others besides. To
// read fewer fields, [BatchOptions].Fields is enough.
func Select(source Source, fields ...string) (*View, error) {
	fields = slices.Clone(fields)
	return recipe{"select", func(_ context.Context, inputs []*node) ([]arrangement, error) {
		all := inputs[0].fields()
		var chosen format.Schema
		for _, name := range fields {
			i := all.Index(name)
			if i < 0 {
				return nil, fmt.Errorf("%s: field %.200q is not in the schema, which has %q", inputs[0].path(), name, all.Names())
			}
			chosen = append(chosen, all[i])
		}
		book, err := new(codebooks).root(chosen)
		if err != nil {
			return nil, fmt.Errorf("%s: selecting %q: %w", inputs[0].path(), fields, err)
		}
		return []arrangement{&projection{inputs, book}}, nil
	}}.view(context.Background(), source)
}

// projection is some fields of its one input.
type projection struct {
	inputs   []*node
	codebook *codebook
}

func (p *projection) len() int           { return p.inputs[0].len() }
func (p *projection) schema() *codebook  { return p.codebook }
func (p *projection) shardCounts() []int { return p.inputs[0].shardCounts() }
func (p *projection) describe(io.Writer) {}

func (p *projection) fill(b *Batch, numbers []int) error {
	parts, err := b.beginParts(p, p.inputs)
	if err != nil {
		return err
	}
	return b.finishWith(parts[0], p.inputs, numbers)
}

// finishWith takes b's keys and its remaining columns from the first input.
func (b *Batch) finishWith(part *Batch, inputs []*node, numbers []int) error {
	if err := b.fillColumns(part, inputs[0], numbers); err != nil {
		return err
	}
	b.keys, b.keyEnds = append(b.keys, part.keys...), append(b.keyEnds, part.keyEnds...)
	return b.finishParts(inputs)
}

// fillColumns has an input decode straight into those of b's columns that part takes.
func (b *Batch) fillColumns(part *Batch, input *node, numbers []int) error {
	if schema := input.schema(); schema != nil {
		if err := part.bind(schema); err != nil {
			return err
		}
	}
	b.swapColumns(part)
	defer b.swapColumns(part)
	return input.fill(part, numbers)
}

// swapColumns exchanges part's columns with b's of the same names, which are in the
// same order.
func (b *Batch) swapColumns(part *Batch) {
	next := 0
	for k := range b.columns {
		if next < len(part.columns) && b.columns[k].Name == part.columns[next].Name {
			b.columns[k], part.columns[next] = part.columns[next], b.columns[k]
			next++
		}
	}
}
