package replay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/internal/dataset/timeline"
	"github.com/larderdb/larder/reader"
)

// scanSize is how many steps are read at once, where all of many must be looked at.
const scanSize = 4096

// UpdatePriorities gives steps new priorities. It ignores steps that are not in the
// window of the latest batch, and of a repeated id the last counts. A priority that is
// negative, infinite or NaN is an error, and then none is changed.
func (s *Sampler) UpdatePriorities(ids []int64, priorities []float64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.options.Priorities
	switch {
	case p == nil:
		return s.fail(errNoPriorities)
	case len(ids) != len(priorities):
		return s.fail(fmt.Errorf("there are %d priorities for %d ids", len(priorities), len(ids)))
	}
	for i, priority := range priorities {
		if !(priority >= 0 && priority <= math.MaxFloat64) {
			return s.fail(fmt.Errorf("priority %d of the update is %v, but must be finite and not negative", i, priority))
		}
	}
	if s.masses == nil { // no batch has been drawn
		return nil
	}
	s.powers = append(s.powers[:0], priorities...)
	p.toMasses(s.powers)
	s.masses.update(ids, s.powers, func(i int) { s.highest = max(s.highest, priorities[i]) })
	return nil
}

var errNoPriorities = errors.New("the sampler was made without priorities")

// toMasses turns priorities into masses, which are still to be rounded by toMass.
func (p *Priorities) toMasses(values []float64) {
	for i := range values {
		values[i] += p.Epsilon
	}
	raise(values, p.Alpha)
}

// raise is math.Pow for results that become float32s, at a fraction of the cost. Each
// step has a loop to itself, in which the processor overlaps the calls.
func raise(xs []float64, y float64) {
	for i, x := range xs {
		if xs[i] = 0; y != 0 {
			xs[i] = y * math.Log(x)
		}
	}
	for i, x := range xs {
		xs[i] = math.Exp(x)
	}
}

// number reads one number of each step, as a float64.
type number struct {
	batch          *reader.Batch
	field          string
	element, width int
}

// newNumber returns a reader of one element of a field or, if element is negative, of a
// field that has just one. A game's scalars can be asked for by their names.
func (v *view) newNumber(field string, element int) (*number, error) {
	if scalar := v.gameScalar(field); scalar >= 0 && element <= 0 {
		field, element = games.ScalarsField, scalar
	}
	schema := v.Schema()
	i := schema.Index(field)
	if i < 0 {
		return nil, fmt.Errorf("field %q is not in the schema, which has %q", field, schema.Names())
	}
	width, err := tensor.Count(schema[i].Shape)
	switch {
	case err != nil || schema[i].DType.Size() == 0:
		return nil, fmt.Errorf("field %v is not numeric and of a fixed shape", schema[i])
	case element < 0 && width != 1:
		return nil, fmt.Errorf("field %v is not a single number", schema[i])
	case element >= width:
		return nil, fmt.Errorf("field %v has no element %d", schema[i], element)
	}
	batch := reader.NewBatch([]string{field}, map[string]reader.Conversion{field: {DType: tensor.Float64}})
	return &number{batch: batch, field: field, element: max(element, 0), width: width}, nil
}

// read returns the numbers of some records, which are valid until the next call.
func (n *number) read(v *view, records []int) ([]float64, error) {
	if err := v.Records.Gather(n.batch, records); err != nil {
		return nil, err
	}
	values, err := tensor.Values[float64](n.batch.Field(n.field))
	if err != nil {
		return nil, err
	}
	for i := range records {
		values[i] = values[i*n.width+n.element]
	}
	return values[:len(records)], nil
}

// weigher is the filler that follows a Sampler's options. It reads the new steps a few
// thousand at a time, if it must read them at all.
type weigher struct {
	*Sampler
	ctx     context.Context
	view    *view
	initial float32 // the mass of a step that has no weight of its own
	records []int
	targets []*float32

	// The episode that was last summed up, for Weights.Share.
	episode timeline.Span
	mean    float64
	steps   []int
}

func (s *Sampler) newWeigher(ctx context.Context, v *view) *weigher {
	w := &weigher{Sampler: s, ctx: ctx, view: v}
	if p := s.options.Priorities; p != nil {
		highest := []float64{s.highest}
		p.toMasses(highest)
		w.initial = toMass(highest[0])
	}
	return w
}

func (w *weigher) add(record int, mass *float32) error {
	*mass = w.initial
	if w.weight == nil && w.judged == nil {
		return nil
	}
	w.records, w.targets = append(w.records, record), append(w.targets, mass)
	if len(w.records) < scanSize {
		return nil
	}
	return w.flush()
}

func (w *weigher) flush() error {
	if len(w.records) == 0 {
		return nil
	}
	if err := w.ctx.Err(); err != nil {
		return err
	}
	if w.weight != nil {
		if err := w.weigh(); err != nil {
			return err
		}
	}
	if w.judged != nil {
		eligible, _, err := w.judge(w.view, w.records, nil)
		if err != nil {
			return err
		}
		for i, target := range w.targets {
			if !eligible[i] {
				*target = leftOut
			}
		}
	}
	w.records, w.targets = w.records[:0], w.targets[:0]
	return nil
}

// weigh sets the waiting steps' masses from their field.
func (w *weigher) weigh() error {
	weights, err := w.readWeights(w.records)
	if err != nil {
		return err
	}
	if w.options.Weights.Share > 0 {
		weights = slices.Clone(weights) // spreading reads more
		if err := w.spread(weights); err != nil {
			return err
		}
	}
	if p := w.options.Priorities; p != nil {
		p.toMasses(weights)
	}
	for i, target := range w.targets {
		*target = toMass(weights[i])
	}
	return nil
}

func (w *weigher) readWeights(records []int) ([]float64, error) {
	weights, err := w.weight.read(w.view, records)
	// A final position's divergence is NaN, and rounding can take another's below zero.
	lenient := w.weight.field != w.options.Weights.Field
	for i, weight := range weights {
		switch {
		case weight >= 0 && weight <= math.MaxFloat64:
		case lenient:
			weights[i] = 0
		default:
			return nil, w.fail(fmt.Errorf("record %d, key %.300q: the weight in field %q is %v, but must be finite and not negative",
				records[i], w.weight.batch.Key(i), w.weight.field, weight))
		}
	}
	return weights, err
}

// spread scales the waiting steps' weights so that each episode's have a mean of 1.
func (w *weigher) spread(weights []float64) error {
	share := w.options.Weights.Share
	for i, record := range w.records {
		if record < w.episode.Start || record >= w.episode.End {
			if err := w.sumUp(record); err != nil {
				return err
			}
		}
		if w.mean > 0 {
			weights[i] = 1 - share + share*weights[i]/w.mean
		} else {
			weights[i] = 1
		}
	}
	return nil
}

// sumUp finds the mean weight in the episode that has a record.
func (w *weigher) sumUp(record int) error {
	e, err := w.finder.At(record)
	if err != nil {
		return err
	}
	w.steps = appendSpan(w.steps[:0], e.Start, e.End)
	weights, err := w.readWeights(w.steps)
	sum := 0.0
	for _, weight := range weights {
		sum += weight
	}
	w.episode, w.mean = e.Span, sum/float64(e.Steps)
	return err
}

// appendSpan appends the numbers from start up to, but not including, end.
func appendSpan(dst []int, start, end int) []int {
	for ; start < end; start++ {
		dst = append(dst, start)
	}
	return dst
}
