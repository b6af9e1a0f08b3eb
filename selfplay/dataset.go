package selfplay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/replay"
)

// ErrNotGames means that a dataset holds something other than self-play games.
var ErrNotGames = errors.New("the dataset does not hold self-play games")

// Dataset reads the games of a store, or of a folder of shards. It is a snapshot
// until [Dataset.Refresh] moves it on.
type Dataset struct {
	path  string
	steps *replay.Dataset
	// settled is nil until the dataset has had games.
	settled atomic.Pointer[layout]
	closed  atomic.Bool
}

// layout is what a position holds.
type layout struct {
	games.Description
	own format.Schema
}

// Open opens the games at path. An empty folder is no error, so a trainer may
// start before its workers; in an object store a folder exists from a worker's
// first Flush. The context governs only the opening.
func Open(ctx context.Context, path string, options ...reader.Option) (*Dataset, error) {
	steps, err := replay.Open(ctx, path, options...)
	if errors.Is(err, reader.ErrNoSchema) {
		return nil, fmt.Errorf("%w: %w", ErrNotGames, err)
	} else if err != nil {
		return nil, err
	}
	d := &Dataset{path: path, steps: steps}
	if _, err := d.layout(); err != nil {
		return nil, errors.Join(err, steps.Close())
	}
	return d, nil
}

// layout returns the game that the dataset holds, which is zero if no shard says.
func (d *Dataset) layout() (*layout, error) {
	if l := d.settled.Load(); l != nil {
		return l, nil
	}
	// This is asked first: once there are games, a refresh changes none of what follows.
	hasGames := d.steps.Len() > 0
	var (
		l   layout
		err error
	)
	if metadata := d.steps.Metadata(); games.Is(metadata) {
		l.Description, err = games.Describe(metadata)
	} else if hasGames {
		err = ErrNotGames
	}
	if err == nil && hasGames {
		schema, ok := append(d.steps.Schema(), episodes.Games.HeaderField()), false
		if l.own, ok = l.OwnFields(schema); ok {
			d.settled.Store(&l)
		} else {
			err = fmt.Errorf("%w: its metadata describes %v, but its fields are %v", ErrNotGames, l.Spec, schema)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.path, err)
	}
	return &l, nil
}

// Replay returns the same games as episodes. Refreshing or closing either does both.
func (d *Dataset) Replay() *replay.Dataset { return d.steps }

// Spec describes the game. It is zero until a folder has its first shard, and final
// once Len has been above zero.
func (d *Dataset) Spec() Spec {
	l, err := d.layout()
	if err != nil || d.closed.Load() {
		return Spec{}
	}
	spec := l.Spec
	spec.PlaneShape, spec.PolicyShape = slices.Clone(spec.PlaneShape), slices.Clone(spec.PolicyShape)
	return spec
}

// Len returns the number of positions, final ones included.
func (d *Dataset) Len() int {
	if d.closed.Load() {
		return 0
	}
	return d.steps.Len()
}

// Produced returns the number of positions that were ever appended. It never falls.
func (d *Dataset) Produced() int { return d.steps.Produced() }

// Refresh takes in the games that were stored since the last one, and lets go of
// shards that were pruned. Samplers follow from their next batch on.
func (d *Dataset) Refresh(ctx context.Context) error { return d.checked(d.steps.Refresh(ctx)) }

// Wait refreshes until at least n more positions have been stored, or ctx ends.
func (d *Dataset) Wait(ctx context.Context, n int) error { return d.checked(d.steps.Wait(ctx, n)) }

// checked returns the error of a refresh, or else one if it has found other things than games.
func (d *Dataset) checked(err error) error {
	if err == nil {
		_, err = d.layout()
	}
	return err
}

// Close releases the dataset. It is safe to call twice, and on the nil that a
// failed Open returns.
func (d *Dataset) Close() error {
	if d == nil {
		return nil
	}
	d.closed.Store(true)
	return d.steps.Close()
}
