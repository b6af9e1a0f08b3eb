package replay

import (
	"math/bits"

	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/timeline"
	"github.com/larderdb/larder/internal/sys/prefetch"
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
	// An episode is in one of the two entries that its hash gives.
	entries [][2]cachedHeader

	found  []timeline.Episode
	firsts []int64 // for each row of a batch, the id of its episode's first step
	missed []int   // rows of a batch
}

type cachedHeader struct {
	first, generation int64
	steps             int32 // 0 in an entry that is not used
	terminal          bool
}

// fit makes room for the episodes of a window.
func (c *headerCache) fit(steps int) {
	if size := min(1<<bits.Len(uint(steps/stepsPerEntry/2)), maxEntries/2); size > len(c.entries) {
		c.entries = make([][2]cachedHeader, size)
	}
}

// twins returns the two entries that may have an episode.
func (c *headerCache) twins(first int64) *[2]cachedHeader {
	return &c.entries[episodes.Mix(uint64(first))&uint64(len(c.entries)-1)]
}

// remember puts an episode in front of its twin.
func (c *headerCache) remember(h cachedHeader) {
	twins := c.twins(h.first)
	if twins[0].first != h.first {
		twins[1] = twins[0]
	}
	twins[0] = h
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
		prefetch.Value(c.twins(c.firsts[row]))
	}
	for row, record := range steps.Numbers() {
		first, twins := c.firsts[row], c.twins(c.firsts[row])
		e, index := &twins[oneIf(twins[0].first != first)], int(ids[row]-first)
		if e.first != first || index < 0 || index >= int(e.steps) {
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
		c.found[row] = e
		c.remember(cachedHeader{first, e.Generation, int32(e.Steps), e.IsTerminal()})
	}
	return c.found, nil
}
