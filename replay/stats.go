package replay

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/timeline"
)

// Stats sum up the episodes of one generation.
type Stats struct {
	Generation int64 `json:"generation"`
	Episodes   int   `json:"episodes"`
	Steps      int   `json:"steps"`
	// Terminal counts the episodes that ended, and were not cut short.
	Terminal int `json:"terminal"`
	// First and Last are the times of the oldest and the newest episode.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// PerHour is the rate of episodes between those times, or 0 if they are the same.
	PerHour float64 `json:"episodes_per_hour"`
}

// Stats returns an entry for each generation, in rising order. It reads only the
// episodes' headers.
func (d *Dataset) Stats(ctx context.Context) ([]Stats, error) {
	v, err := d.ref()
	if err != nil {
		return nil, err
	}
	defer v.Unref()
	if n := v.Records.Len(); v.Kind == episodes.Plain && n > 0 {
		return []Stats{{Episodes: n, Steps: n, Terminal: n}}, nil
	}
	type tally struct {
		Stats
		period episodes.Period
	}
	tallies, ends := map[int64]*tally{}, endings{}
	err = v.Finder().Walk(ctx, v.All(), func(e timeline.Episode) error {
		found := []timeline.Episode{e}
		if err := ends.mark(v, found); err != nil {
			return err
		}
		t := tallies[e.Generation]
		if t == nil {
			t = &tally{Stats: Stats{Generation: e.Generation}}
			tallies[e.Generation] = t
		}
		t.period.Add(e.Header)
		t.Episodes++
		t.Steps += e.Steps
		if found[0].IsTerminal() {
			t.Terminal++
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	all := make([]Stats, 0, len(tallies))
	for _, generation := range slices.Sorted(maps.Keys(tallies)) {
		t := tallies[generation]
		t.First, t.Last, t.PerHour = t.period.First, t.period.Last, t.period.PerHour()
		all = append(all, t.Stats)
	}
	return all, nil
}
