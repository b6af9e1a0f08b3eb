package timeline

import (
	"container/heap"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/larderdb/larder/internal/dataset/episodes"
)

// Newest returns the spans that hold the n newest records, in record order. None is
// empty. Records are ordered by their episode's time, and then by number.
func (t *Timeline) Newest(ctx context.Context, n int) ([]Span, error) {
	spans := []Span{t.All()}
	if n < t.Records.Len() {
		f := t.Finder()
		runs, err := f.Runs(ctx)
		if err == nil {
			spans, err = f.selectNewest(ctx, runs, n)
		}
		if err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(spans, func(s Span) bool { return s.Len() == 0 }), nil
}

// selectNewest returns the part of each run that is among the n newest records. It
// is a quickselect over all runs at once: edges[i] is where the edge in run i may
// still be, and each round splits all of them at one record's age.
func (f *Finder) selectNewest(ctx context.Context, runs []Run, n int) ([]Span, error) {
	edges, cuts := make([]Span, len(runs)), make([]int, len(runs))
	for i, r := range runs {
		edges[i] = r.Span
	}
	pivots := rand.New(rand.NewPCG(1, 2)) // they change the cost, never the result
	for open := total(edges); open > 0; open = total(edges) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		// Take any record whose side is still open.
		home, pivot := 0, pivots.IntN(open)
		for ; pivot >= edges[home].Len(); home++ {
			pivot -= edges[home].Len()
		}
		pivot += edges[home].Start
		episode, err := f.within(runs[home], pivot)
		if err != nil {
			return nil, err
		}

		// Count it and all that are newer.
		newer := 0
		for i, r := range runs {
			if cuts[i] = pivot; i != home {
				if cuts[i], err = f.firstAfter(r, edges[i], episode); err != nil {
					return nil, err
				}
			}
			newer += r.End - cuts[i]
		}

		// If those are too many, the pivot and all that are older are out.
		if newer > n {
			cuts[home]++
		}
		for i, cut := range cuts {
			if newer > n {
				edges[i].Start = cut
			} else {
				edges[i].End = cut
			}
		}
	}
	for i, r := range runs {
		edges[i].End = r.End
	}
	return edges, nil
}

func total(spans []Span) (records int) {
	for _, s := range spans {
		records += s.Len()
	}
	return records
}

// within is At for a record of r. It gives a plain record its run's time.
func (f *Finder) within(r Run, number int) (Episode, error) {
	if f.Kind == episodes.Plain {
		return Episode{episodes.Header{Steps: 1, Time: r.Newest, Flags: episodes.Terminal}, Span{number, number + 1}}, nil
	}
	return f.At(number)
}

// firstAfter returns the first record of s, a part of r, that is newer than an
// episode of another run. If none is, it returns s.End.
func (f *Finder) firstAfter(r Run, s Span, other Episode) (int, error) {
	switch {
	case r.Oldest > other.Time:
		return s.Start, nil
	case r.Newest < other.Time:
		return s.End, nil
	}
	for s.Len() > 0 {
		e, err := f.within(r, s.Start+s.Len()/2)
		if err != nil {
			return 0, err
		}
		if other.olderThan(e) {
			s.End = max(e.Start, s.Start)
		} else {
			s.Start = min(e.End, s.End)
		}
	}
	return s.Start, nil
}

func (e Episode) olderThan(other Episode) bool {
	return e.Time < other.Time || e.Time == other.Time && e.Start < other.Start
}

// ByAge visits each episode, oldest first, until visit returns false or an error.
func (f *Finder) ByAge(ctx context.Context, visit func(Episode) (bool, error)) error {
	runs, err := f.Runs(ctx)
	if err != nil {
		return err
	}
	next := make(cursors, len(runs))
	for i, r := range runs {
		next[i].run = r
		if next[i].Episode, err = f.within(r, r.Start); err != nil {
			return err
		}
	}
	for heap.Init(&next); len(next) > 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		c := &next[0]
		if more, err := visit(c.Episode); !more || err != nil {
			return err
		}
		if c.End >= c.run.End {
			heap.Pop(&next)
			continue
		}
		if c.Episode, err = f.within(c.run, c.End); err != nil {
			return err
		}
		heap.Fix(&next, 0)
	}
	return nil
}

// cursors is a heap of each run's next episode.
type cursors []cursor

type cursor struct {
	Episode
	run Run
}

func (c cursors) Len() int           { return len(c) }
func (c cursors) Less(i, j int) bool { return c[i].olderThan(c[j].Episode) }
func (c cursors) Swap(i, j int)      { c[i], c[j] = c[j], c[i] }
func (c *cursors) Push(x any)        { *c = append(*c, x.(cursor)) }
func (c *cursors) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}
