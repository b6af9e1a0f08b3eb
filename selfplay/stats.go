package selfplay

import (
	"context"

	"github.com/larderdb/larder/internal/dataset/games"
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

// Stats reads the first and last position of each game, and no others.
func (d *Dataset) Stats(ctx context.Context) (Stats, error) {
	v, err := d.acquire()
	if err != nil {
		return Stats{}, err
	}
	defer v.release()
	s, ends := Stats{Positions: v.records.Len()}, newScalarRows()
	err = v.hop(ctx, func(e entry) error {
		if err := ends.read(v, []int{e.start, e.end - 1}); err != nil {
			return err
		}
		if string(ends.batch.Key(1)) != games.Key(string(ends.id(0)), e.len()-1) {
			return ends.broken(0, "later positions of its game are missing")
		}
		s.add(&ends.scalars[0], &ends.scalars[1])
		return nil
	})
	if err != nil {
		return Stats{}, err
	}
	for _, sum := range []*float64{&s.Mean, &s.RootWDL[0], &s.RootWDL[1], &s.RootWDL[2], &s.CutShort} {
		*sum /= float64(max(s.Games, 1))
	}
	return s, nil
}

// add counts a game. It leaves sums where the means will be.
func (s *Stats) add(first, last *Scalars) {
	length := int(first.GameLength)
	if s.Games == 0 {
		s.Shortest = length
	}
	s.Games++
	s.Shortest, s.Longest = min(s.Shortest, length), max(s.Longest, length)
	s.Mean += float64(length)
	for i, p := range []float32{first.Result.Win, first.Result.Draw, first.Result.Loss} {
		if p >= 0 && p <= 1 { // not NaN, which JSON cannot hold
			s.RootWDL[i] += float64(p)
		}
	}
	if last.HitMoveLimit == 1 {
		s.CutShort++
	}
}

// hop visits each game's entry, in record order.
func (v *view) hop(ctx context.Context, visit func(entry) error) error {
	l := v.locator()
	for i, n := 0, v.records.Len(); i < n; {
		if err := ctx.Err(); err != nil {
			return err
		}
		e, err := l.gameAt(i)
		if err == nil {
			err = visit(e)
		}
		if err != nil {
			return err
		}
		i = e.end
	}
	return nil
}
