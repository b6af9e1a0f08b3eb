package replay

import (
	"context"
	"fmt"
	"slices"

	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/timeline"
	"github.com/larderdb/larder/reader"
)

// All methods of Sampler in this file need s.mu.

// draws are the steps of the batch that is being made.
type draws struct {
	spots   []spot
	records []int
	found   []timeline.Episode // empty until all are known
}

// fill draws a batch and reads it.
func (s *Sampler) fill(ctx context.Context, v *view) error {
	if s.window.size == 0 {
		if g := s.options.Generations; g != nil && v.Records.Len() > 0 {
			return s.fail(fmt.Errorf("%w: the window has no %s of the generations %d to %d", ErrEmpty, v.Kind.Unit(), g.First, g.Last))
		}
		return s.fail(fmt.Errorf("%w: there are no %ss yet", ErrEmpty, v.Kind.Unit()))
	}
	d, b, size := &s.draws, &s.batch, s.options.Size
	d.spots, d.records, d.found = resize(d.spots, size), resize(d.records, size), d.found[:0]
	b.IDs, b.Weights, b.Choices = resize(b.IDs, size), resize(b.Weights, size), resize(b.Choices, size)
	for i := range b.Weights {
		b.Weights[i] = 1
	}
	var err error
	if s.masses != nil {
		err = s.drawByMass()
	} else {
		err = s.drawUniformly(ctx, v)
	}
	if err == nil {
		err = s.read(v)
	}
	if err == nil {
		s.describe(v)
	}
	return err
}

// take completes the draws from first on, which have their spots and, as choices, their words.
func (s *Sampler) take(first int) {
	d, b := &s.draws, &s.batch
	spots, records, ids, choices := d.spots[first:], d.records[first:], b.IDs[first:], b.Choices[first:]
	for i, step := range spots {
		records[i], ids[i], choices[i] = s.window.record(step), s.window.id(step), episodes.Mix(choices[i])
	}
}

func (s *Sampler) drawByMass() error {
	total := s.masses.total()
	if total.sum == 0 {
		return s.fail(fmt.Errorf("%w: each of the %d steps of the window is left out or has no weight", ErrEmpty, s.window.size))
	}
	b := &s.batch
	for i := range b.Choices {
		b.Choices[i] = s.random.next()
	}
	s.powers = resize(s.powers, len(b.Choices))
	s.masses.search(b.Choices, s.draws.spots, s.powers)
	s.take(0)
	p := s.options.Priorities
	if p == nil {
		return nil
	}

	for i := range s.powers {
		s.powers[i] /= float64(total.least())
	}
	raise(s.powers, -p.Beta)
	for i, weight := range s.powers {
		b.Weights[i] = float32(weight)
	}
	return nil
}

// drawUniformly draws as many steps as are missing, drops those that are not eligible,
// and goes on until the batch is full.
func (s *Sampler) drawUniformly(ctx context.Context, v *view) (err error) {
	spots, words, w := s.draws.spots, s.batch.Choices, s.window
	for kept, tried := 0, 0; kept < len(spots); {
		if err := ctx.Err(); err != nil {
			return err
		}
		// Without an eligible step this would never end.
		if !s.hasEligible && tried >= scanSize {
			if err := s.findEligible(ctx, v); err != nil {
				return err
			}
		}
		for i := kept; i < len(spots); i++ {
			place, word := s.random.below(uint64(w.size))
			spots[i], words[i] = w.at(place), word
		}
		tried += len(spots) - kept
		s.take(kept)
		if s.judged == nil {
			break
		}
		if kept, err = s.dropIneligible(v, kept); err != nil {
			return err
		}
	}
	return nil
}

// dropIneligible judges the draws from first on, moves up those that it keeps, and returns
// where they end.
func (s *Sampler) dropIneligible(v *view, first int) (kept int, err error) {
	d, b, kept := &s.draws, &s.batch, first
	eligible, found, err := s.judge(v, d.records[first:], b.IDs[first:])
	if err != nil {
		return 0, err
	}
	for i, ok := range eligible {
		if !ok {
			continue
		}
		d.spots[kept], d.records[kept] = d.spots[first+i], d.records[first+i]
		b.IDs[kept], b.Choices[kept] = b.IDs[first+i], b.Choices[first+i]
		if found != nil {
			d.found = append(d.found, found[i])
		}
		kept++
		s.hasEligible = true
	}
	return kept, nil
}

// judge says which records may be drawn. It returns their episodes if it had to find
// them, in which their ids, unless nil, help. Both results are valid until the next call.
func (s *Sampler) judge(v *view, records []int, ids []int64) (eligible []bool, found []timeline.Episode, err error) {
	if err := v.Records.Gather(s.judged, records); err != nil {
		return nil, nil, err
	}
	if s.returns != nil {
		if found, err = s.findEpisodes(v, s.judged, ids); err != nil {
			return nil, nil, err
		}
	}
	s.eligible = resize(s.eligible, len(records))
	for i, record := range records {
		cutHere := found != nil && record == found[i].End-1 && !found[i].IsTerminal()
		s.eligible[i] = !cutHere && (s.options.Filter == nil || s.options.Filter.Keep(s.judged, i))
	}
	return s.eligible, found, nil
}

// findEpisodes returns the episodes of some steps, which are valid until the next call.
// The steps' ids may be nil.
func (s *Sampler) findEpisodes(v *view, steps *reader.Batch, ids []int64) ([]timeline.Episode, error) {
	read := func(rows []int) ([]timeline.Episode, error) {
		found, err := s.finder.Of(steps, rows)
		if err == nil && s.returns != nil {
			err = s.endings.mark(v, found)
		}
		return found, err
	}
	if ids == nil || v.Kind == episodes.Plain {
		s.rows = appendSpan(s.rows[:0], 0, steps.Len())
		return read(s.rows)
	}
	s.headers.fit(s.window.size)
	return s.headers.find(steps, ids, read)
}

// findEligible returns ErrEmpty unless the window has an eligible step.
func (s *Sampler) findEligible(ctx context.Context, v *view) error {
	var records []int
	for _, r := range s.window.ranges {
		for start, end := r.Record, r.Record+r.Steps; start < end; start += scanSize {
			if err := ctx.Err(); err != nil {
				return err
			}
			records = appendSpan(records[:0], start, min(start+scanSize, end))
			eligible, _, err := s.judge(v, records, nil)
			if s.hasEligible = slices.Contains(eligible, true); s.hasEligible || err != nil {
				return err
			}
		}
	}
	return s.fail(fmt.Errorf("%w: the sampler's options skip all %d steps of the window", ErrEmpty, s.window.size))
}

// read reads the steps that were drawn, those around them, and their returns.
func (s *Sampler) read(v *view) (err error) {
	d, q := &s.draws, s.steps
	// A sequence needs its episode's bounds before it is read. A single step has the key
	// that leads there.
	if len(d.found) == 0 && q.Length > 1 {
		if err := v.Records.Gather(s.keys, d.records); err != nil {
			return err
		}
		if err := s.keepEpisodes(v, s.keys); err != nil {
			return err
		}
	}
	for i, record := range d.records {
		if q.Length > 1 {
			q.place(i, record, d.found[i].Span)
		} else {
			q.Valid[i], q.Records[i] = true, record
		}
	}
	if err = q.fill(v); err == nil && len(d.found) == 0 {
		err = s.keepEpisodes(v, q.read)
	}
	if err == nil && s.returns != nil {
		err = s.returns.fill(v, d.records, d.found)
	}
	return err
}

// keepEpisodes finds the episodes of all draws, given a batch with their keys.
func (s *Sampler) keepEpisodes(v *view, steps *reader.Batch) error {
	found, err := s.findEpisodes(v, steps, s.batch.IDs)
	s.draws.found = append(s.draws.found, found...)
	return err
}

// describe fills in the rest of the batch.
func (s *Sampler) describe(v *view) {
	d, b, q := &s.draws, &s.batch, s.steps
	generations, indexes, terminal := resize(b.Generations, q.Size), resize(b.Indexes, q.Size), resize(b.Terminal, q.Size)
	for i, record := range d.records {
		e := &d.found[i]
		generations[i], indexes[i], terminal[i] = e.Generation, record-e.Start, e.IsTerminal()
	}
	b.Generations, b.Indexes, b.Terminal = generations, indexes, terminal
	b.history, b.kind = q.history, v.Kind
	b.Steps, b.Seed = q.Steps, uint64(s.random)
	if r := s.returns; r != nil {
		r.next.lent = r.next.Steps
		b.Returns, b.Discounts, b.Next = r.sums, r.discounts, &r.next.lent
	} else if v.Kind == episodes.Games {
		b.Terminal = nil
	}

	// A restored window's records have the numbers that they had when it was saved.
	for i := 0; s.restored != nil && i < len(d.spots); i++ {
		by := s.restored[d.spots[i].index].Record - s.window.ranges[d.spots[i].index].Record
		q.renumber(i, by)
		if s.returns != nil {
			s.returns.next.renumber(i, by)
		}
	}
}
