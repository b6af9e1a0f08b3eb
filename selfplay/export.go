package selfplay

import (
	"context"
	"fmt"
	"os"

	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/internal/dataset/games"
)

// ExportKZero writes the games, oldest first, as the kZero set with this name.
// The files have no place for ids, times, generations or movers. Unless
// overwrite is set, a file in the way gives [io/fs.ErrExist]. A failed export
// leaves nothing behind.
func (d *Dataset) ExportKZero(ctx context.Context, name string, overwrite bool) error {
	v, err := d.acquire()
	if err != nil {
		return err
	}
	defer v.release()
	if v.records.Len() == 0 {
		return fmt.Errorf("%s: there are no games, and kZero cannot read an empty set", d.path)
	}
	if err := v.checkNotOwn(name); err != nil {
		return err
	}
	layout, err := v.layout(ctx)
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
	err = d.readAll(ctx, v, func(id string, _ games.Header, r *rows) bool {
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
func (v *view) checkNotOwn(name string) error {
	_, bin, _ := kzero.Files(name)
	target, missing := os.Stat(bin)
	for _, shard := range v.records.Shards() {
		if own, err := os.Stat(shard.Path); missing == nil && err == nil && os.SameFile(own, target) {
			return fmt.Errorf("%s is the store being exported; give the kZero set another name", bin)
		}
	}
	return nil
}

// layout returns the oldest layout that holds all of the games, so that a set
// which was imported comes out as it went in.
func (v *view) layout(ctx context.Context) (kzero.Layout, error) {
	layout, absent, first := kzero.Layout{Spec: v.Spec}, int64(-1), ""
	r := newScalarRows()
	err := v.hop(ctx, func(e entry) error {
		if err := r.readSpan(v, span{e.start, e.start + 1}); err != nil {
			return err
		}
		absent &= e.Absent
		noFinal := float32(e.Positions) == r.scalars[0].GameLength
		if e.start == 0 {
			layout.NoFinalPositions, first = noFinal, string(r.id(0))
		}
		if noFinal != layout.NoFinalPositions {
			return fmt.Errorf("%s: only one of the games %q and %q has a final position, and a kZero set has one in every game or in none; "+
				"keep games from older kZero files in a store of their own", v.path, first, r.id(0))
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
