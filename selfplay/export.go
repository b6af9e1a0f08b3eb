package selfplay

import (
	"context"
	"fmt"
	"os"

	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
)

// ExportKZero writes the games, oldest first, as the kZero set with this name.
// The files have no place for ids, times, generations, movers or own fields. Unless
// overwrite is set, a file in the way gives [io/fs.ErrExist]. A failed export
// leaves nothing behind.
func (d *Dataset) ExportKZero(ctx context.Context, name string, overwrite bool) error {
	v, err := d.snapshot(ctx)
	if err != nil {
		return err
	}
	defer v.Records.Close()
	if v.Records.Len() == 0 {
		return fmt.Errorf("%s: there are no games, and kZero cannot read an empty set", d.path)
	}
	if err := v.checkNotOwn(name); err != nil {
		return err
	}
	layout, err := v.oldestLayout(ctx)
	if err != nil {
		return err
	}
	w, err := kzero.Create(name, layout, overwrite)
	if err != nil {
		return err
	}
	defer w.Close()
	var game []kzero.Position
	var refused error
	err = v.readAll(ctx, func(id string, _ episodes.Header, r *rows) bool {
		game = game[:0]
		for ply := range r.scalars {
			game = append(game, r.position(ply))
		}
		if err := w.Append(game); err != nil {
			refused = fmt.Errorf("game %q of %s: %w", id, d.path, err)
		}
		return refused == nil
	})
	switch {
	case err != nil:
		return err
	case refused != nil:
		return refused
	}
	return w.Finish()
}

// checkNotOwn refuses a set whose .bin would replace the store being exported.
func (v *snapshot) checkNotOwn(name string) error {
	_, bin, _ := kzero.Files(name)
	target, missing := os.Stat(bin)
	for _, shard := range v.Records.Shards() {
		if own, err := os.Stat(shard.Path); missing == nil && err == nil && os.SameFile(own, target) {
			return fmt.Errorf("%s is the store being exported; give the kZero set another name", bin)
		}
	}
	return nil
}

// oldestLayout returns the oldest layout that holds all of the games, so that a set
// which was imported comes out as it went in.
func (v *snapshot) oldestLayout(ctx context.Context) (kzero.Layout, error) {
	layout, absent, first := kzero.Layout{Spec: v.Spec}, int64(-1), ""
	err := v.walk(ctx, func(id string, h episodes.Header, start, _ *Scalars) error {
		absent &= h.Flags
		noFinal := float32(h.Steps) == start.GameLength
		if first == "" {
			layout.NoFinalPositions, first = noFinal, id
		}
		if noFinal != layout.NoFinalPositions {
			return fmt.Errorf("%s: only one of the games %q and %q has a final position, and a kZero set has one in every game or in none; "+
				"keep games from older kZero files in a store of their own", v.Path, first, id)
		}
		return nil
	})
	for i, name := range kzero.ScalarNames() {
		if absent&(1<<i) == 0 {
			layout.ScalarNames = append(layout.ScalarNames, name)
		}
	}
	layout.ScalarNames = append(layout.ScalarNames, v.Extra...)
	layout.NoGameStarts = absent&games.NoGameStarts != 0
	return layout, err
}
