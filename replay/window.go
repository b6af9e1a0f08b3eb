package replay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/runs"
	"github.com/larderdb/larder/internal/dataset/timeline"
)

// Range is steps whose ids and record numbers are both consecutive.
type Range struct {
	// ID and Record are those of the first step.
	ID     int64 `json:"id"`
	Record int   `json:"record"`
	Steps  int   `json:"steps"`
}

// window is the steps that a Sampler draws from. Their places are numbered from 0,
// range after range. It is never changed.
type window struct {
	ranges []Range
	size   int

	starts  []int // the place of each range's first step, and then the size
	byPlace runs.Index[int]

	inIDOrder []int // the ranges' indexes
	byID      runs.Index[int64]
	endID     int64 // after the last of them
}

func newWindow(ranges []Range) *window {
	w := &window{ranges: ranges, starts: make([]int, len(ranges)+1), inIDOrder: make([]int, len(ranges))}
	for i, r := range ranges {
		w.size += r.Steps
		w.starts[i+1], w.inIDOrder[i] = w.size, i
	}
	slices.SortFunc(w.inIDOrder, func(a, b int) int { return cmp.Compare(ranges[a].ID, ranges[b].ID) })
	ids := make([]int64, 0, len(ranges)+1)
	for _, i := range w.inIDOrder {
		ids, w.endID = append(ids, ranges[i].ID), ranges[i].ID+int64(ranges[i].Steps)
	}
	w.byPlace, w.byID = runs.New(w.starts), runs.New(append(ids, w.endID))
	return w
}

// spot is a step of a window: the index of its range, and its offset there.
type spot struct{ index, offset int }

// at returns the step at a place.
func (w *window) at(place int) spot {
	index := w.byPlace.Find(place)
	return spot{index, place - w.starts[index]}
}

// find returns the step that has an id, if the window has it.
func (w *window) find(id int64) (spot, bool) {
	if id < 0 || id >= w.endID {
		return spot{}, false
	}
	index := w.inIDOrder[w.byID.Find(id)]
	r := &w.ranges[index]
	return spot{index, int(id - r.ID)}, uint64(id-r.ID) < uint64(r.Steps)
}

func (w *window) id(s spot) int64   { return w.ranges[s.index].ID + int64(s.offset) }
func (w *window) record(s spot) int { return w.ranges[s.index].Record + s.offset }

// idBits is the width of a store's first id. Adding a record's number to it cannot
// overflow an int64.
const idBits = 62

// firstID returns the id of the first record that was appended to a store. It is as
// good as random, so that the ids of two stores do not overlap. A file that was copied
// within the folder has the store id of the original, and is told apart by its turn.
func firstID(store string, turn int) int64 {
	if turn > 0 {
		store += "#" + strconv.Itoa(turn)
	}
	sum := sha256.Sum256([]byte(store))
	return int64(binary.LittleEndian.Uint64(sum[:]) >> (64 - idBits))
}

// ranges returns the ids of all records, in record order.
func (v *view) ranges() ([]Range, error) {
	origins, err := v.Records.Origins()
	if err != nil {
		return nil, err
	}
	type progress struct{ turn, end int }
	seen := make(map[string]progress, len(origins))
	var all []Range
	for _, o := range origins {
		p := seen[o.ID]
		if o.First < p.end {
			p.turn++
		}
		p.end = o.First + o.Records
		seen[o.ID] = p
		all = appendRange(all, Range{firstID(o.ID, p.turn) + int64(o.First), o.Start, o.Records})
	}
	return all, nil
}

// appendRange adds r to the last range if it goes on from there.
func appendRange(ranges []Range, r Range) []Range {
	if i := len(ranges) - 1; i >= 0 && ranges[i].ID+int64(ranges[i].Steps) == r.ID && ranges[i].Record+ranges[i].Steps == r.Record {
		ranges[i].Steps += r.Steps
		return ranges
	}
	return append(ranges, r)
}

// window returns those of the n newest steps that are of some generations, or of any.
func (v *view) window(ctx context.Context, n int, generations *Generations) (*window, error) {
	spans, err := v.Newest(ctx, n)
	if err == nil && generations != nil {
		spans, err = v.OfGenerations(ctx, spans, generations.First, generations.Last)
	}
	if err != nil {
		return nil, err
	}
	all, err := v.ranges()
	if err != nil {
		return nil, err
	}
	return newWindow(intersect(all, spans)), nil
}

// intersect returns the parts of the ranges that lie in the spans. Both are in record order.
func intersect(ranges []Range, spans []timeline.Span) (parts []Range) {
	for len(ranges) > 0 && len(spans) > 0 {
		r, s := ranges[0], spans[0]
		if start, end := max(r.Record, s.Start), min(r.Record+r.Steps, s.End); start < end {
			parts = appendRange(parts, Range{r.ID + int64(start-r.Record), start, end - start})
		}
		if r.Record+r.Steps <= s.End {
			ranges = ranges[1:]
		} else {
			spans = spans[1:]
		}
	}
	return parts
}

// generator is SplitMix64. Its draws are part of the documented sampling order.
type generator uint64

func (g *generator) next() uint64 {
	*g += 0x9e3779b97f4a7c15
	return episodes.Mix(uint64(*g))
}

// below returns a uniform number under n, and the random word that chose it.
func (g *generator) below(n uint64) (number int, word uint64) {
	for {
		// The lowest 2^64 mod n words would make low numbers likelier.
		if word = g.next(); word >= n || word >= -n%n {
			return int(word % n), word
		}
	}
}
