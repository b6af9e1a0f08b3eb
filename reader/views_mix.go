package reader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/internal/dataset/shuffle"
)

// MixOptions are the settings of [Mix] and [Balance].
type MixOptions struct {
	// Length is the number of records in an epoch. Zero means as many as the sources have.
	Length int
	// Seed chooses the order in which each source's records are drawn.
	Seed uint64
}

// maxMixLength keeps the division of an epoch among its sources exact in a float64.
const maxMixLength = 1 << 48

// Mix returns a view in which each source has its weight's share of every epoch.
// Nil weights are the sources' lengths. The sources must have the same fields. A
// mix takes no memory for each record.
//
// Each source is drawn from in shuffled passes. A small one repeats within an
// epoch, and a large one goes on in the next epoch where it left off, so
// [BatchOptions].Epoch changes which records a mix has. All that goes by number or
// key sees epoch 0, as do the views that are made from it, other than by Mix and [Select]. So
// filter and split first, and mix last.
func Mix(sources []Source, weights []float64, options MixOptions) (*View, error) {
	switch {
	case len(sources) == 0:
		return nil, errors.New("a mix needs at least one source")
	case weights != nil && len(weights) != len(sources):
		return nil, fmt.Errorf("a mix of %d sources has %d weights", len(sources), len(weights))
	}
	weights = slices.Clone(weights)
	return recipe{"mix", func(_ context.Context, inputs []*node) ([]arrangement, error) {
		m := &mixture{inputs: inputs}
		sizes := make([]int, len(inputs))
		var first *node // with a schema
		for i, input := range inputs {
			sizes[i] = input.len()
			switch {
			case input.schema() == nil:
			case first == nil:
				first, m.codebook = input, input.schema()
			case input.schema().fields != m.codebook.fields:
				return nil, fmt.Errorf("cannot mix datasets whose fields differ: %s",
					catalog.Difference(input.path(), input.fields(), first.path(), first.fields()))
			}
		}
		var err error
		m.draws, err = newDraws(sizes, weights, options, func(i int) string { return fmt.Sprintf("source %d (%s)", i, inputs[i].path()) })
		return []arrangement{m}, err
	}}.view(context.Background(), sources...)
}

// Balance returns a mix of source's classes, with equal weights. A class is the
// records that have one value in a field, which holds one integer, bool or text in
// each. Records whose value is null are left out. It reads each record once.
func Balance(ctx context.Context, source Source, field string, options MixOptions) (*View, error) {
	return recipe{"balance", func(ctx context.Context, inputs []*node) ([]arrangement, error) {
		input := inputs[0]
		classes, err := input.classes(ctx, field)
		if err != nil {
			return nil, err
		}
		sizes := make([]int, len(classes))
		for i := range classes {
			sizes[i] = classes[i].len()
		}
		name := func(int) string { return fmt.Sprintf("each of the %d classes", len(classes)) }
		d, err := newDraws(sizes, slices.Repeat([]float64{1}, len(classes)), options, name)
		if err != nil {
			return nil, fmt.Errorf("%s: balancing %q: %w", input.path(), field, err)
		}
		return []arrangement{&balanced{d, input, classes}}, nil
	}}.view(ctx, source)
}

// classes lists the records that have each value of a field, in the order in which
// the values first appear.
func (n *node) classes(ctx context.Context, name string) ([]numberList, error) {
	field, err := scalarField(n.fields(), name)
	if err == nil && field.DType.IsFloat() {
		err = fmt.Errorf("field %v holds floats, not classes", field)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", n.path(), err)
	}
	// No value is in an empty list, so only nulls fail this filter.
	notNull, err := NewFilter(n.fields(), Condition{Field: name, Op: "not in"})
	if err != nil {
		return nil, err
	}
	var classes []numberList
	byValue := map[string]int{}
	err = n.scan(ctx, notNull.Fields(), func(b *Batch, row, number int) error {
		if !notNull.MatchRow(b, row) {
			return nil
		}
		value := b.Row(name, row)
		class, seen := byValue[string(value.Bytes())]
		if !seen {
			class = len(classes)
			byValue[string(value.Bytes())] = class
			classes = append(classes, numberList{})
		}
		classes[class].add(number)
		return nil
	})
	for i := range classes {
		classes[i] = classes[i].trimmed()
	}
	return classes, err
}

// draws is what a mix and a balanced view share: which source, and which of its
// records, each position has.
type draws struct {
	*shuffle.Mix
	seed          uint64
	sizes, counts []int
}

func newDraws(sizes []int, weights []float64, options MixOptions, name func(source int) string) (draws, error) {
	length := cmp.Or(options.Length, sum(sizes))
	if weights == nil {
		for _, size := range sizes {
			weights = append(weights, float64(size))
		}
	}
	var all float64
	for i, w := range weights {
		switch all += w; {
		case !(w >= 0) || math.IsInf(all, 0):
			return draws{}, fmt.Errorf("%s has weight %v, and a weight must be finite and not negative", name(i), w)
		case w > 0 && sizes[i] == 0:
			return draws{}, fmt.Errorf("%s has a weight but no records", name(i))
		}
	}
	switch {
	case all == 0:
		return draws{}, errors.New("there is nothing to mix: no source has both records and a weight")
	case length < 0 || length > maxMixLength:
		return draws{}, fmt.Errorf("an epoch's length is %d, and must be from 1 to %d", length, maxMixLength)
	}
	counts := shuffle.Apportion(weights, length)
	for i, count := range counts {
		if count == 0 && weights[i] > 0 {
			return draws{}, fmt.Errorf("an epoch of %d records is too short to have one from %s", length, name(i))
		}
	}
	return draws{shuffle.NewMix(options.Seed, sizes, counts), options.Seed, sizes, counts}, nil
}

func (d *draws) len() int             { return d.Len() }
func (d *draws) shardCounts() []int   { return nil }
func (d *draws) describe(w io.Writer) { _, _ = fmt.Fprintln(w, d.seed, d.sizes, d.counts) }

// isEndless reports whether an arrangement has other records in each epoch.
func isEndless(a arrangement) bool {
	switch a := a.(type) {
	case *mixture, *balanced:
		return true
	case *projection:
		return a.inputs[0].endless
	}
	return false
}

// balanced is a mix of lists of one input's records.
type balanced struct {
	draws
	input   *node
	classes []numberList
}

func (m *balanced) schema() *codebook { return m.input.schema() }

func (m *balanced) describe(w io.Writer) {
	m.draws.describe(w)
	for i := range m.classes {
		m.classes[i].describe(w)
	}
}

func (m *balanced) fill(b *Batch, numbers []int) error {
	b.buffers.draws = m.Draws(b.buffers.draws, numbers)
	for i, d := range b.buffers.draws {
		numbers[i] = m.classes[d.Source].at(d.Number)
	}
	return m.input.fill(b, numbers)
}

// mixture is a mix of inputs.
type mixture struct {
	draws
	inputs   []*node
	codebook *codebook
}

func (m *mixture) schema() *codebook { return m.codebook }

func (m *mixture) fill(b *Batch, numbers []int) error {
	parts, err := b.beginParts(m, m.inputs)
	if err != nil {
		return err
	}

	// Sort the rows by input. A pass over a mix is an epoch of it.
	s := &b.buffers
	s.draws, s.rows = m.Draws(s.draws, numbers), s.rows[:0]
	for _, part := range parts {
		part.buffers.numbers = part.buffers.numbers[:0]
	}
	for _, d := range s.draws {
		if m.inputs[d.Source].endless {
			d.Number += d.Pass * m.sizes[d.Source]
		}
		wanted := &parts[d.Source].buffers.numbers
		s.rows = append(s.rows, record.Pick{Column: d.Source, Row: len(*wanted)})
		*wanted = append(*wanted, d.Number)
	}

	// Read each input's rows at once, which is what makes a store fast.
	for source, part := range parts {
		if wanted := part.buffers.numbers; len(wanted) > 0 {
			if err := m.inputs[source].fill(part, wanted); err != nil {
				return err
			}
		}
	}

	// Put them in the order that was asked for.
	for k := range b.columns {
		s.columns = s.columns[:0]
		for _, part := range parts {
			s.columns = append(s.columns, part.columnAt(k))
		}
		b.columns[k].AppendRows(s.columns, s.rows)
	}
	for _, r := range s.rows {
		b.keys = append(b.keys, parts[r.Column].Key(r.Row)...)
		b.keyEnds = append(b.keyEnds, len(b.keys))
	}
	return b.finishParts(m.inputs)
}

// columnAt returns column k, or nil if the Batch has never been filled.
func (b *Batch) columnAt(k int) *record.Column {
	if k >= len(b.columns) {
		return nil
	}
	return &b.columns[k]
}
