package edit

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/timeline"
	"github.com/larderdb/larder/reader"
)

// ages orders a dataset's records by time, and those of equal time by number.
type ages struct {
	// stretches are in record order.
	stretches []stretch
	// newest has each shard's newest record.
	newest []moment
	// protected is set for each shard that may be removed only by force.
	protected []bool
	finder    *timeline.Finder // nil unless they are episodes
}

// moment is a record's place in that order.
type moment struct {
	time   int64
	number int
}

func (m moment) compare(other moment) int {
	return cmp.Or(cmp.Compare(m.time, other.time), cmp.Compare(m.number, other.number))
}

// never is the moment of a shard of episodes that has none.
var never = moment{time: math.MinInt64}

// stretch is records that were appended to one shard, and whose times never fall. If a
// time is past Newest, Newest counts in its place.
type stretch struct {
	timeline.Run
	shard  int
	writer string
	serial int
}

func (t *turn) readAges(ctx context.Context, records *reader.Dataset) (*ages, error) {
	line, err := timeline.New(t.path, records)
	if err != nil {
		return nil, err
	}
	a := &ages{newest: slices.Repeat([]moment{never}, len(t.shards)), protected: make([]bool, len(t.shards))}
	for i, s := range t.shards {
		pieces, err := origins(ctx, s)
		if err != nil {
			return nil, err
		}
		for _, p := range pieces {
			span := timeline.Span{Start: s.start + p.At, End: s.start + p.At + p.Records}
			a.stretches = append(a.stretches, stretch{timeline.Run{Span: span, Oldest: p.Time, Newest: p.Time}, i, p.Writer, p.Serial})
			a.protected[i] = a.protected[i] || p.Writer == "" && line.Kind == episodes.Plain && !t.force
		}
	}

	// A file's time is easily changed. An episode's is doubted only if it is yet to come.
	doubtedFrom := int64(math.MinInt64)
	if line.Kind != episodes.Plain {
		a.finder = line.Finder()
		if err := a.useEpisodeTimes(ctx); err != nil {
			return nil, err
		}
		doubtedFrom = time.Now().Add(timeline.MaxClockStep).UnixNano()
	}
	a.followSerials(doubtedFrom)

	for _, s := range a.stretches {
		if last := (moment{s.Newest, s.End - 1}); last.compare(a.newest[s.shard]) > 0 {
			a.newest[s.shard] = last
		}
	}
	return a, nil
}

// origins returns where a shard's records were first appended. An empty shard has one
// empty piece, or none if an edit made it.
func origins(ctx context.Context, s shard) ([]ledger.Piece, error) {
	own := ledger.Piece{Records: s.records, Writer: s.Writer, Serial: s.Serial, Time: s.Stamp.Modified}
	if s.Writer != "" {
		return []ledger.Piece{own}, nil
	}
	in, err := openInput(ctx, s)
	if err != nil {
		return nil, err
	}
	defer in.close()
	pieces := in.lineage.Pieces(s.records)
	own.At = min(in.lineage.Len(), s.records)
	own.Records -= own.At
	switch {
	case own.Records > 0:
		pieces[len(pieces)-1] = own
	case s.records == 0 && !s.Output:
		pieces = append(pieces, own)
	}
	return pieces, nil
}

// useEpisodeTimes cuts the stretches where their episodes' times fall, and gives them those.
func (a *ages) useEpisodeTimes(ctx context.Context) error {
	runs, err := a.finder.Runs(ctx)
	if err != nil {
		return err
	}
	var cut []stretch
	for _, s := range a.stretches {
		for end := s.End; s.Start < end; s.Start = s.End {
			for runs[0].End <= s.Start {
				runs = runs[1:]
			}
			s.End = min(end, runs[0].End)
			if s.Oldest, err = a.timeIn(runs[0], s.Start); err != nil {
				return err
			}
			if s.Newest, err = a.timeIn(runs[0], s.End-1); err != nil {
				return err
			}
			cut = append(cut, s)
		}
	}
	a.stretches = cut
	return ctx.Err()
}

// timeIn returns the time of a record of a run.
func (a *ages) timeIn(run timeline.Run, number int) (int64, error) {
	switch {
	case number == run.Start || run.Oldest == run.Newest:
		return run.Oldest, nil
	case number == run.End-1:
		return run.Newest, nil
	}
	episode, err := a.finder.At(number)
	return min(episode.Time, run.Newest), err
}

// followSerials makes each stretch with a doubted time older than all that its writer
// appended afterwards.
func (a *ages) followSerials(doubtedFrom int64) {
	written := make([]*stretch, len(a.stretches))
	for i := range a.stretches {
		written[i] = &a.stretches[i]
	}
	slices.SortStableFunc(written, func(x, y *stretch) int {
		return cmp.Or(strings.Compare(x.writer, y.writer), cmp.Compare(x.serial, y.serial))
	})
	for i := len(written) - 2; i >= 0; i-- {
		s, next := written[i], written[i+1]
		if s.writer != "" && s.writer == next.writer && s.Newest >= doubtedFrom {
			s.Newest = min(s.Newest, next.Oldest-1)
			s.Oldest = min(s.Oldest, s.Newest)
		}
	}
}

// oldestFirst returns the indexes of the shards, in the order of their newest records.
func (a *ages) oldestFirst() []int {
	order := make([]int, len(a.newest))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int { return a.newest[i].compare(a.newest[j]) })
	return order
}

// outside returns those first shards of oldestFirst that hold none of the newest records.
func (a *ages) outside(order []int, keep int) (_ []int, err error) {
	needed := sort.Search(len(order), func(i int) bool {
		newest := a.newest[order[i]]
		if newest == never || err != nil {
			return false
		}
		var newer int
		newer, err = a.countNewer(newest)
		return newer < keep
	})
	return order[:needed], err
}

// countNewer counts the records that come after a moment.
func (a *ages) countNewer(than moment) (newer int, err error) {
	for _, s := range a.stretches {
		if (moment{s.Newest, s.End - 1}).compare(than) <= 0 {
			continue
		}
		older := 0
		if (moment{s.Oldest, s.Start}).compare(than) <= 0 {
			older = sort.Search(s.Len(), func(i int) bool {
				at, readErr := a.timeIn(s.Run, s.Start+i)
				err = cmp.Or(err, readErr)
				return moment{at, s.Start + i}.compare(than) > 0
			})
		}
		newer += s.Len() - older
	}
	return newer, err
}
