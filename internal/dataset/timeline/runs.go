package timeline

import (
	"context"
	"slices"

	"github.com/larderdb/larder/internal/dataset/episodes"
)

// Run is a span of whole episodes in one shard whose times never fall. A shard that
// writers made is one run, unless the clock went back between two of them. A store
// that merges others, or keeps its records in key order, may have many.
type Run struct {
	Span
	Oldest, Newest int64
}

// Runs returns the runs in record order. They must not be changed.
func (f *Finder) Runs(ctx context.Context) ([]Run, error) {
	if f.Kind == episodes.Plain {
		return f.plainRuns()
	}
	m := f.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	if f.runs != nil {
		return f.runs, nil
	}
	all, known := []Run{}, make(map[shardName][]Run, len(m.runs))
	for _, shard := range f.Records.Shards() {
		// Go on from where an earlier snapshot of the shard ended.
		name := shardName{shard.ID, shard.Path}
		runs, done := m.runs[name], 0
		if len(runs) > 0 {
			done = runs[len(runs)-1].End
		}
		if !stillHolds(shard, done) {
			runs, done = nil, 0
		}
		found, err := f.findRuns(ctx, Span{done, shard.Records}.shift(shard.Start), appendOnly(shard))
		if err != nil {
			return nil, err
		}
		if len(found) > 0 {
			runs = slices.Clone(runs)
		}
		for _, r := range found {
			r.Span = r.shift(-shard.Start)
			if last := len(runs) - 1; last >= 0 && runs[last].Newest <= r.Oldest {
				runs[last].End, runs[last].Newest = r.End, r.Newest
			} else {
				runs = append(runs, r)
			}
		}
		known[name] = runs
		for _, r := range runs {
			r.Span = r.shift(shard.Start)
			all = append(all, r)
		}
	}
	m.runs, f.runs = known, all
	return all, nil
}

// plainRuns returns a run for each store that plain records were first appended to.
// They have no times of their own, so all are as new as that store's last write.
func (f *Finder) plainRuns() ([]Run, error) {
	origins, err := f.Records.Origins()
	runs := make([]Run, len(origins))
	for i, o := range origins {
		runs[i] = Run{Span{o.Start, o.Start + o.Records}, o.Time, o.Time}
	}
	return runs, err
}

// findRuns divides s into runs. It goes from the end, an episode at a time, or with
// leap set over all that one writer appended.
func (f *Finder) findRuns(ctx context.Context, s Span, leap bool) (runs []Run, err error) {
	for s.Len() > 0 {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		last, err := f.At(s.End - 1)
		if err != nil {
			return nil, err
		}
		if last.End != s.End || last.Start < s.Start {
			return nil, f.Broken(s.End-1, f.keys.Key(0), "later steps of its %s are missing", f.Kind.Unit())
		}
		first := last
		if leap {
			if first, err = f.firstOfRun(last, s.Start); err != nil {
				return nil, err
			}
		}
		if i := len(runs) - 1; i >= 0 && last.Time <= runs[i].Oldest {
			runs[i].Start, runs[i].Oldest = first.Start, first.Time
		} else {
			runs = append(runs, Run{Span{first.Start, last.End}, first.Time, last.Time})
		}
		s.End = first.Start
	}
	slices.Reverse(runs)
	return runs, nil
}

// probes is how many episodes must be in place for a leap over all between them.
const probes = 4

// firstOfRun returns an early episode, from record floor on, that the same writer
// appended before last, or else last. Where episodes have been moved or deleted since
// they were written, it tries ever shorter leaps.
func (f *Finder) firstOfRun(last Episode, floor int) (Episode, error) {
	distance := int(min(max(last.Before, 0), int64(last.Start-floor)))
	for ; distance > 0; distance /= probes {
		if first, ok, err := f.leap(last, distance); ok || err != nil {
			return first, err
		}
	}
	return last, nil
}

// leap returns the episode so many records before last, if all seems to be in place.
func (f *Finder) leap(last Episode, distance int) (first Episode, ok bool, err error) {
	first = last
	for i := 1; i <= probes; i++ {
		e, err := f.At(last.Start - distance*i/probes)
		if err != nil || !inPlace(e, last) || e.Time > first.Time {
			return last, false, err
		}
		first = e
	}
	return first, true, nil
}

// inPlace reports whether one writer appended both episodes, this far apart.
func inPlace(a, b Episode) bool {
	return a.Run == b.Run && b.Before-a.Before == int64(b.Start-a.Start)
}
