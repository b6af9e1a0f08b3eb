package timeline

import (
	"context"
	"slices"

	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/reader"
)

// stretch is consecutive episodes of one generation.
type stretch struct {
	Span
	generation int64
}

// OfGenerations returns the parts of some spans, which are in record order, whose
// generation is from first to last. It reads each header of the shards that the spans
// touch, once for all snapshots.
func (t *Timeline) OfGenerations(ctx context.Context, spans []Span, first, last int64) ([]Span, error) {
	m, f := t.memory, t.Finder()
	m.mu.Lock()
	defer m.mu.Unlock()
	var kept []Span
	known := map[shardName][]stretch{}
	for _, shard := range t.Records.Shards() {
		name := shardName{shard.ID, shard.Path}
		stretches := m.generations[name]
		if spans = endingAfter(spans, shard.Start); len(spans) > 0 && spans[0].Start < shard.Start+shard.Records {
			var err error
			if stretches, err = f.extend(ctx, shard, stretches); err != nil {
				return nil, err
			}
			for _, s := range stretches {
				if s.generation >= first && s.generation <= last {
					spans = endingAfter(spans, shard.Start+s.Start)
					kept = appendOverlaps(kept, spans, s.shift(shard.Start))
				}
			}
		}
		known[name] = stretches
	}
	m.generations = known
	return kept, nil
}

// extend returns the stretches of all of a shard, given those of an earlier snapshot.
func (f *Finder) extend(ctx context.Context, shard reader.Shard, stretches []stretch) ([]stretch, error) {
	if f.Kind == episodes.Plain {
		return []stretch{{Span: Span{0, shard.Records}}}, nil
	}
	done := 0
	if len(stretches) > 0 {
		done = stretches[len(stretches)-1].End
	}
	if !stillHolds(shard, done) {
		stretches, done = nil, 0
	}
	stretches = slices.Clone(stretches)
	err := f.Walk(ctx, Span{done, shard.Records}.shift(shard.Start), func(e Episode) error {
		if i := len(stretches) - 1; i >= 0 && stretches[i].generation == e.Generation {
			stretches[i].End += e.Steps
		} else {
			stretches = append(stretches, stretch{e.shift(-shard.Start), e.Generation})
		}
		return nil
	})
	return stretches, err
}

// endingAfter drops the spans that lie wholly before a record.
func endingAfter(spans []Span, number int) []Span {
	for len(spans) > 0 && spans[0].End <= number {
		spans = spans[1:]
	}
	return spans
}

// appendOverlaps appends the parts of spans, none of which ends before s, that lie in s.
func appendOverlaps(dst, spans []Span, s Span) []Span {
	for ; len(spans) > 0 && spans[0].Start < s.End; spans = spans[1:] {
		dst = append(dst, Span{max(s.Start, spans[0].Start), min(s.End, spans[0].End)})
	}
	return dst
}
