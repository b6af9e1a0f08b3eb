package replay

import (
	"fmt"
	"slices"

	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/internal/dataset/timeline"
	"github.com/larderdb/larder/reader"
)

// Self-play games are episodes whose layout is older. This file has all that differs.

// sameGame returns an error if a shard describes another game than the dataset does.
func sameGame(shard, dataset map[string]string) error {
	if err := games.Agree(shard, dataset); err != nil {
		return fmt.Errorf("another shard has a different game: %w", err)
	}
	return nil
}

// gameScalar returns the place of a name among the scalars of a game, or -1.
func (v *view) gameScalar(name string) int {
	if v.Kind != episodes.Games || v.Records.Schema().Index(name) >= 0 {
		return -1
	}
	return slices.Index(kzero.ScalarNames(), name)
}

// gameEnded reports whether the rules ended a game, given the scalars of its positions
// up to the last.
func gameEnded(scalars tensor.Tensor) (bool, error) {
	values, err := tensor.Values[float32](scalars)
	if err != nil || len(values) < kzero.NumScalars {
		return false, fmt.Errorf("field %q does not hold a game's scalars", games.ScalarsField)
	}
	var last kzero.Scalars
	copy(last.Array()[:], values[len(values)-kzero.NumScalars:])
	return last.HitMoveLimit != 1, nil
}

// endings tells episodes that ended from those that were cut short.
type endings struct {
	lasts   *reader.Batch
	numbers []int
}

// mark sets the flag Terminal of each episode that ended. A game has no such flag, and
// costs a look at its last position.
func (e *endings) mark(v *view, found []timeline.Episode) error {
	if v.Kind != episodes.Games {
		return nil
	}
	if e.lasts == nil {
		e.lasts = reader.NewBatch([]string{games.ScalarsField}, nil)
	}
	e.numbers = resize(e.numbers, len(found))
	for i := range found {
		e.numbers[i] = found[i].End - 1
	}
	if err := v.Records.Gather(e.lasts, e.numbers); err != nil {
		return err
	}
	for i := range found {
		ended, err := gameEnded(e.lasts.Row(games.ScalarsField, i))
		if err != nil {
			return fmt.Errorf("%s: %w", v.Path, err)
		}
		found[i].SetTerminal(ended)
	}
	return nil
}
