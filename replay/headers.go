package replay

import (
	"math/bits"

	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/timeline"
	"github.com/larderdb/larder/internal/sys/prefetch"
	"github.com/larderdb/larder/reader"
)

const (
	// stepsPerSet sizes a headerCache by its window, at no more than two bytes a step.
	stepsPerSet = 64
	// maxSets keeps it to a megabyte. A larger one would be no nearer in memory than the
	// headers themselves.
	maxSets = 1 << 14
)

// headerCache finds the episodes of drawn steps. Reading a header costs about as much as
// reading the step, so it remembers some. It goes by the id of an episode's first step,
// and so stays true through refreshes.
type headerCache struct {
	// An episode is in the set that its hash gives.
	sets []headerSet

	found  []timeline.Episode
	firsts []int64 // for each row of a batch, the id of its episode's first step
	missed []int   // rows of a batch
}

// headerSet holds three episodes, newest first, and fills one cache line.
type headerSet struct {
	first, generation [3]int64
	steps             [3]int32 // 0 where there is no episode
	terminal          [3]bool
}

// fit makes room for the episodes of a window.
func (c *headerCache) fit(steps int) {
	if size := min(1<<bits.Len(uint(steps/stepsPerSet)), maxSets); size > len(c.sets) {
		c.sets = make([]headerSet, size)
	}
}

// set returns the set that may have an episode.
func (c *headerCache) set(first int64) *headerSet {
	return &c.sets[episodes.Mix(uint64(first))&uint64(len(c.sets)-1)]
}

// remember puts an episode in the front of its set.
func (c *headerCache) remember(first int64, e *timeline.Episode) {
	s := c.set(first)
	for k := len(s.first) - 1; k > 0 && s.first[0] != first; k-- {
		s.first[k], s.generation[k], s.steps[k], s.terminal[k] = s.first[k-1], s.generation[k-1], s.steps[k-1], s.terminal[k-1]
	}
	s.first[0], s.generation[0], s.steps[0], s.terminal[0] = first, e.Generation, int32(e.Steps), e.IsTerminal()
}

// find returns the episodes of some steps, which have these ids. It calls read for the
// rows that it does not know. The result has no times, and is valid until the next call.
func (c *headerCache) find(steps *reader.Batch, ids []int64, read func(rows []int) ([]timeline.Episode, error)) ([]timeline.Episode, error) {
	c.found, c.firsts, c.missed = resize(c.found, len(ids)), resize(c.firsts, len(ids)), c.missed[:0]
	// All entries are asked for first, so that the waits for memory overlap.
	for row, id := range ids {
		index, ok := episodes.StepOf(steps.Key(row))
		if !ok {
			index = -1
		}
		c.firsts[row] = id - int64(index)
		prefetch.Value(c.set(c.firsts[row]))
	}
	for row, record := range steps.Numbers() {
		first, s := c.firsts[row], c.set(c.firsts[row])
		k, index := max(oneIf(s.first[1] == first), 2*oneIf(s.first[2] == first)), int(ids[row]-first)
		if s.first[k] != first || index < 0 || index >= int(s.steps[k]) {
			c.missed = append(c.missed, row)
			continue
		}
		found, start := &c.found[row], record-index
		found.Span = timeline.Span{Start: start, End: start + int(s.steps[k])}
		found.Header = episodes.Header{Steps: int(s.steps[k]), Generation: s.generation[k]}
		found.SetTerminal(s.terminal[k])
	}
	if len(c.missed) == 0 {
		return c.found, nil
	}
	others, err := read(c.missed)
	if err != nil {
		return nil, err
	}
	for i, row := range c.missed {
		c.found[row] = others[i]
		c.remember(ids[row]-int64(steps.Numbers()[row]-others[i].Start), &others[i])
	}
	return c.found, nil
}
