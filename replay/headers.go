package replay

import (
	"math/bits"

	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/timeline"
	"github.com/larderdb/larder/reader"
)

const (
	// stepsPerEntry sizes a headerCache by its window, at under two bytes a step.
	stepsPerEntry = 32
	// maxEntries keeps it under a megabyte. A larger one would be no nearer in memory
	// than the headers themselves.
	maxEntries = 1 << 15
)

// headerCache finds the episodes of drawn steps. Reading a header costs about as much as
// reading the step, so it remembers some. It goes by the id of an episode's first step,
// and so stays true through refreshes.
type headerCache struct {
	// An episode is in the entry that its hash gives, or in that entry's twin.
	entries []cachedHeader

	found  []timeline.Episode
	missed []int // rows of a batch
}

type cachedHeader struct {
	first, generation int64
	steps             int32 // 0 in an entry that is not used
	terminal          bool
}

// fit makes room for the episodes of a window.
func (c *headerCache) fit(steps int) {
	if size := min(2<<bits.Len(uint(steps/stepsPerEntry/2)), maxEntries); size > len(c.entries) {
		c.entries = make([]cachedHeader, size)
	}
}

// entry returns the entry that has an episode, or else the one that should take it.
func (c *headerCache) entry(first int64) *cachedHeader {
	i := episodes.Mix(uint64(first)) & uint64(len(c.entries)-1)
	if e, twin := &c.entries[i], &c.entries[i^1]; e.first == first || twin.first != first && twin.steps != 0 {
		return e
	}
	return &c.entries[i^1]
}

// find returns the episodes of some steps, which have these ids. It calls read for the
// rows that it does not know. The result has no times, and is valid until the next call.
func (c *headerCache) find(steps *reader.Batch, ids []int64, read func(rows []int) ([]timeline.Episode, error)) ([]timeline.Episode, error) {
	c.found, c.missed = resize(c.found, len(ids)), c.missed[:0]
	for row, record := range steps.Numbers() {
		index, ok := episodes.StepOf(steps.Key(row))
		e := c.entry(ids[row] - int64(index))
		if !ok || e.first != ids[row]-int64(index) || index >= int(e.steps) {
			c.missed = append(c.missed, row)
			continue
		}
		found := &c.found[row]
		found.Span = timeline.Span{Start: record - index, End: record - index + int(e.steps)}
		found.Header = episodes.Header{Steps: int(e.steps), Generation: e.generation}
		found.SetTerminal(e.terminal)
	}
	if len(c.missed) == 0 {
		return c.found, nil
	}
	others, err := read(c.missed)
	if err != nil {
		return nil, err
	}
	for i, row := range c.missed {
		e := others[i]
		first := ids[row] - int64(steps.Numbers()[row]-e.Start)
		c.found[row], *c.entry(first) = e, cachedHeader{first, e.Generation, int32(e.Steps), e.IsTerminal()}
	}
	return c.found, nil
}
