package reader

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// Refresh moves the Dataset on to the records and shards that have been written
// since, and drops those that have been pruned or deleted. In a folder this changes
// the records' numbers; epochs under way and pinned datasets keep theirs. It costs
// one listing, and a look at each shard that is new or has changed. After an error
// the Dataset is as it was.
//
// Only log backends can grow under a reader. To see new records in a bbolt, Badger
// or LMDB store, open it again.
func (d *Dataset) Refresh(ctx context.Context) error {
	if d.pinned {
		return fmt.Errorf("%s: a pinned dataset cannot be refreshed: %w", d.source.path, errors.ErrUnsupported)
	}
	s := d.source
	if err := s.takeTurn(ctx); err != nil {
		return err
	}
	defer s.endTurn()
	if err := d.check(); err != nil {
		return err
	}
	if err := s.advance(ctx); err != nil {
		return err
	}
	s.latest.Ref()
	d.current.Set(s.latest)
	return nil
}

// Wait looks again after a pause that doubles from the first to the longest.
const (
	firstLocalPause, longestLocalPause   = 2 * time.Millisecond, 100 * time.Millisecond
	firstRemotePause, longestRemotePause = 100 * time.Millisecond, 2 * time.Second
)

// Wait refreshes the Dataset until [Dataset.Produced] has risen by n. So records that
// are removed meanwhile do not count against that, nor those that are merged for it.
func (d *Dataset) Wait(ctx context.Context, n int) error {
	start := d.Produced()
	pause, longest := firstLocalPause, longestLocalPause
	if vfs.Scheme(d.source.path) != "" {
		pause, longest = firstRemotePause, longestRemotePause
	}
	for ; ; pause = min(2*pause, longest) {
		began := time.Now()
		if err := d.Refresh(ctx); err != nil {
			return err
		}
		v := d.current.Load()
		if v.produced-start >= n {
			return nil
		}
		if v.single {
			if e := v.parts[0].entry; !store.IsLog(e.Backend) || shards.IsObjectStore(e.Path) {
				return fmt.Errorf("%s: this %s store cannot grow while it is read: %w", e.Path, e.Backend, errors.ErrUnsupported)
			}
		}
		// A large folder is listed less often, so that waiting takes little of a core.
		select {
		case <-time.After(max(pause, 4*time.Since(began))):
		case <-ctx.Done():
			return ctx.Err()
		case <-d.source.ctx.Done():
			return d.source.errClosed()
		}
	}
}
