package selfplay

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/larderdb/larder/internal/dataset/episodes"
)

// Stats sum up a dataset's games. Lengths count moves. With no games all are 0.
type Stats struct {
	Games     int     `json:"games"`
	Positions int     `json:"positions"`
	Shortest  int     `json:"shortest"`
	Mean      float64 `json:"mean"`
	Longest   int     `json:"longest"`
	// RootWDL holds the shares of games that the first mover won, drew and lost.
	RootWDL [3]float64 `json:"root_wdl"`
	// CutShort is the share of games known to have hit a move limit. Older kZero
	// files do not say.
	CutShort float64 `json:"cut_short"`
}

// GenerationStats sum up the games of one generation.
type GenerationStats struct {
	Generation int64 `json:"generation"`
	Stats
	// First and Last are the times of the oldest and the newest game.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// GamesPerHour is the rate between those times, or 0 if they are the same.
	GamesPerHour float64 `json:"games_per_hour"`
}

// Stats reads the first and last position of each game, and no others.
func (d *Dataset) Stats(ctx context.Context) (Stats, error) {
	var s Stats
	if err := d.walk(ctx, s.add); err != nil {
		return Stats{}, err
	}
	return s.finish(), nil
}

// StatsByGeneration is Stats for each generation, in rising order.
func (d *Dataset) StatsByGeneration(ctx context.Context) ([]GenerationStats, error) {
	type tally struct {
		Stats
		episodes.Period
	}
	tallies := map[int64]*tally{}
	err := d.walk(ctx, func(h episodes.Header, first, last *Scalars) {
		if tallies[h.Generation] == nil {
			tallies[h.Generation] = new(tally)
		}
		tallies[h.Generation].add(h, first, last)
		tallies[h.Generation].Add(h)
	})
	if err != nil {
		return nil, err
	}
	all := make([]GenerationStats, 0, len(tallies))
	for _, generation := range slices.Sorted(maps.Keys(tallies)) {
		t := tallies[generation]
		all = append(all, GenerationStats{generation, t.finish(), t.First, t.Last, t.PerHour()})
	}
	return all, nil
}

func (d *Dataset) walk(ctx context.Context, visit func(h episodes.Header, first, last *Scalars)) error {
	v, err := d.snapshot(ctx)
	if err != nil {
		return err
	}
	defer v.Records.Close()
	return v.walk(ctx, func(_ string, h episodes.Header, first, last *Scalars) error {
		visit(h, first, last)
		return nil
	})
}

// add counts a game. It leaves sums where the means will be.
func (s *Stats) add(h episodes.Header, first, last *Scalars) {
	length := int(first.GameLength)
	if s.Games == 0 {
		s.Shortest = length
	}
	s.Games++
	s.Positions += h.Steps
	s.Shortest, s.Longest = min(s.Shortest, length), max(s.Longest, length)
	s.Mean += float64(length)
	result := withWDL(first.Result)
	for i, p := range []float32{result.Win, result.Draw, result.Loss} {
		if p >= 0 && p <= 1 { // not NaN, which JSON cannot hold
			s.RootWDL[i] += float64(p)
		}
	}
	if last.HitMoveLimit == 1 {
		s.CutShort++
	}
}

// finish returns the Stats with means in place of sums.
func (s Stats) finish() Stats {
	for _, sum := range []*float64{&s.Mean, &s.RootWDL[0], &s.RootWDL[1], &s.RootWDL[2], &s.CutShort} {
		*sum /= float64(max(s.Games, 1))
	}
	return s
}
