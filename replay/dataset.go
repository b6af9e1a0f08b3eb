package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/dataset/timeline"
	"github.com/larderdb/larder/internal/sys/refs"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
)

// Dataset reads the episodes of a store, or of a folder of shards. It is a snapshot
// until [Dataset.Refresh] moves it on.
type Dataset struct {
	path string
	live *reader.Dataset

	moving  sync.Mutex // held to set or close current
	current refs.Current[view, *view]
	// refreshes counts the moves, also those that found nothing new.
	refreshes atomic.Int64
}

// view is one snapshot. Record numbers hold within it, and its shards stay readable
// while it has references, even if they are pruned.
type view struct {
	refs.Count
	*timeline.Timeline
	produced int
	settled  bool            // this view or an earlier one had steps
	checked  map[string]bool // the ids of the shards that are known to be of its Kind
}

// Open opens the episodes at path. An empty folder is no error, so a trainer may start
// before its actors; in an object store a folder exists from an actor's first Flush.
// The context governs only the opening.
func Open(ctx context.Context, path string, options ...reader.Option) (*Dataset, error) {
	live, err := reader.OpenContext(ctx, path, options...)
	if err != nil {
		return nil, err
	}
	d := &Dataset{path: path, live: live}
	first, err := d.newView(ctx, &view{}, nil)
	if err != nil {
		return nil, errors.Join(err, live.Close())
	}
	d.current.Set(first)
	return d, nil
}

// newView returns the view that follows last: that of a snapshot, or of all that the
// live dataset has if it is nil.
func (d *Dataset) newView(ctx context.Context, last *view, snapshot reader.Snapshot) (*view, error) {
	records, err := d.live.Pin(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	v := &view{produced: max(last.produced, records.Produced()), settled: last.settled || records.Len() > 0}
	if last.settled {
		v.Timeline = last.Next(records)
	} else {
		v.Timeline, err = timeline.New(d.path, records)
	}
	if err == nil {
		err = v.checkShards(last)
	}
	if err != nil {
		return nil, errors.Join(err, records.Close())
	}
	v.Init(func() { _ = records.Close() }) // nothing was written, so nothing is lost
	return v, nil
}

// checkShards returns an error if a shard that last did not have holds episodes of
// another layout, or another game. It passes over an object store.
func (v *view) checkShards(last *view) error {
	if v.Kind == episodes.Plain || shards.IsObjectStore(v.Path) {
		return nil
	}
	v.checked = map[string]bool{}
	for i, shard := range v.Records.Shards() {
		if shard.Records == 0 {
			continue
		}
		v.checked[shard.ID] = true
		if last.checked[shard.ID] {
			continue
		}
		metadata, err := v.Records.ShardMetadata(i)
		if err != nil {
			return err
		}
		if v.Kind == episodes.Games {
			err = sameGame(metadata, v.Metadata)
		} else if metadata[episodes.StepsKey] != "" {
			err = episodes.CheckVersion(metadata)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", shard.Path, err)
		}
	}
	return nil
}

// ref returns the current view, which the caller must Unref.
func (d *Dataset) ref() (*view, error) {
	if v := d.current.Ref(); v != nil {
		return v, nil
	}
	return nil, fmt.Errorf("%s: %w", d.path, kv.ErrClosed)
}

// Len returns the number of steps.
func (d *Dataset) Len() int { return d.current.Load().Records.Len() }

// Produced returns the number of steps that were ever appended, with those that have
// since been pruned or deleted. It never falls.
func (d *Dataset) Produced() int { return d.current.Load().produced }

// Schema returns the steps' fields. It is nil if nothing has been written yet.
func (d *Dataset) Schema() format.Schema { return d.current.Load().Schema() }

// Metadata returns a copy of the metadata of the first snapshot that had steps.
func (d *Dataset) Metadata() map[string]string { return maps.Clone(d.current.Load().Metadata) }

// Records returns the present snapshot as an ordinary dataset, which the caller must
// close. It has a record for each step, and never changes.
func (d *Dataset) Records(ctx context.Context) (*reader.Dataset, error) {
	v, err := d.ref()
	if err != nil {
		return nil, err
	}
	defer v.Unref()
	return v.Records.Pin(ctx, nil)
}

// Refresh takes in the episodes that were stored since the last one, and lets go of
// shards that were pruned. Samplers follow from their next batch on.
func (d *Dataset) Refresh(ctx context.Context) error {
	if err := d.live.Refresh(ctx); err != nil {
		return err
	}
	return d.MoveTo(ctx, nil)
}

// Wait refreshes until at least n more steps have been stored, or ctx ends.
func (d *Dataset) Wait(ctx context.Context, n int) error {
	if err := d.live.Wait(ctx, n); err != nil {
		// What came before the end counts as seen, so the view must have it too.
		if ctx.Err() != nil {
			err = errors.Join(err, d.MoveTo(context.WithoutCancel(ctx), nil))
		}
		return err
	}
	return d.MoveTo(ctx, nil)
}

// MoveTo is Refresh that takes just the records of a snapshot, such as that of another
// rank's [Dataset.Records], so that all ranks sample one window. If some are gone, the
// error matches [reader.ErrSnapshot]. With nil it takes all that it has seen so far.
func (d *Dataset) MoveTo(ctx context.Context, snapshot reader.Snapshot) error {
	d.moving.Lock()
	defer d.moving.Unlock()
	last, err := d.ref()
	if err != nil {
		return err
	}
	defer last.Unref()
	wanted := snapshot
	if wanted == nil {
		wanted = d.live.Snapshot()
	}
	if !last.settled || !slices.Equal(wanted, last.Records.Snapshot()) || snapshot == nil && d.live.Produced() > last.produced {
		next, err := d.newView(ctx, last, snapshot)
		if err != nil {
			return err
		}
		d.current.Set(next)
	}
	d.refreshes.Add(1)
	return nil
}

// Close releases the dataset. It is safe to call twice, and on the nil that a failed
// Open returns.
func (d *Dataset) Close() error {
	if d == nil {
		return nil
	}
	d.moving.Lock()
	defer d.moving.Unlock()
	d.current.Close()
	return d.live.Close()
}
