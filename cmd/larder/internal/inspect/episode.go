package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/internal/dataset/timeline"
	"github.com/larderdb/larder/reader"
)

// Episode is a whole game or episode.
type Episode struct {
	ID         string    `json:"id"`
	Generation int64     `json:"generation"`
	Time       time.Time `json:"time"`
	// Result is for people to read.
	Result string          `json:"result"`
	Steps  []reader.Record `json:"-"`
}

// Episode returns the game or episode that has an id, or kv.ErrNotFound.
func (l *Legend) Episode(ds *reader.Dataset, id string) (Episode, error) {
	b := reader.NewBatch(nil, nil)
	h, err := timeline.OfKind(ds.Info().Path, ds, l.Kind).Finder().Lookup(b, id)
	if err != nil {
		return Episode{}, err
	}
	e := Episode{ID: id, Generation: h.Generation, Time: time.Unix(0, h.Time).UTC(), Result: "cut short"}
	names := l.Schema.Names()
	for i := range b.Len() {
		e.Steps = append(e.Steps, Row(b, names, i))
	}
	switch {
	case l.Kind == episodes.Games:
		e.Result = gameResult(e.Steps)
	case h.IsTerminal():
		e.Result = "ended"
	}
	return e, nil
}

func gameResult(positions []reader.Record) string {
	first, last := Scalars(positions[0].Sample), Scalars(positions[len(positions)-1].Sample)
	result := "drawn"
	switch {
	case last.HitMoveLimit == 1:
		result = "cut short"
	case first.Result.Value > 0:
		result = "the first mover won"
	case first.Result.Value < 0:
		result = "the first mover lost"
	}
	return fmt.Sprintf("%s after %s moves", result, Number(float64(first.GameLength)))
}

// WeightedMove is a legal move, and the search's weight for it.
type WeightedMove struct {
	Move   uint32
	Weight float32
}

// BestMoves returns the n moves that a position's policy weighs most, from the top.
// If the move that was played is not among them, it follows.
func BestMoves(position reader.Sample, n int) (best []WeightedMove) {
	moves, _ := tensor.Values[uint32](position[games.PolicyIndexField]) // the Legend has checked the schema
	weights, _ := tensor.Values[float32](position[games.PolicyValueField])
	for i := range min(len(moves), len(weights)) {
		best = append(best, WeightedMove{moves[i], weights[i]})
	}
	slices.SortStableFunc(best, func(a, b WeightedMove) int { return cmp.Compare(b.Weight, a.Weight) })
	move := Scalars(position).Move
	if played := slices.IndexFunc(best, func(m WeightedMove) bool { return float32(m.Move) == move }); played >= n {
		return append(best[:n], best[played])
	}
	return best[:min(n, len(best))]
}
