package selfplay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
)

// ErrNotGames means that a dataset holds something other than self-play games.
var ErrNotGames = errors.New("the dataset does not hold self-play games")

// Dataset reads the games of a store, or of a folder of shards. It is a snapshot
// until [Dataset.Refresh] moves it on.
type Dataset struct {
	path     string
	live     *reader.Dataset
	timeline timeline

	refreshing sync.Mutex // held while a view is made

	mu      sync.Mutex
	current *view // nil after Close
}

// view is one snapshot. Record numbers hold within it, and its shards stay
// readable while it has users, even if they are pruned.
type view struct {
	games.Description
	path    string
	serial  int  // counts a Dataset's views
	settled bool // this view or an earlier one had games, so the Description is final
	records *reader.Dataset
	checked map[string]bool // the ids of the shards that are known to hold this game
	users   atomic.Int64
	runs    []run // guarded by the timeline, and nil until it has found them
}

// Open opens the games at path. An empty folder is no error, so a trainer may
// start before its workers; in an object store a folder exists from a worker's
// first Flush. The context governs only the opening.
func Open(ctx context.Context, path string, options ...reader.Option) (*Dataset, error) {
	live, err := reader.OpenContext(ctx, path, options...)
	if errors.Is(err, reader.ErrNoSchema) {
		return nil, fmt.Errorf("%w: %w", ErrNotGames, err)
	} else if err != nil {
		return nil, err
	}
	d := &Dataset{path: path, live: live}
	if d.current, err = d.pin(ctx, &view{}); err != nil {
		return nil, errors.Join(err, live.Close())
	}
	return d, nil
}

// pin returns the view that follows last, with one user.
func (d *Dataset) pin(ctx context.Context, last *view) (*view, error) {
	records, err := d.live.Pin(ctx, nil)
	if err != nil {
		return nil, err
	}
	v := &view{path: d.path, serial: last.serial + 1, settled: last.settled || records.Len() > 0, records: records}
	v.users.Store(1)
	var known games.Description
	if last.settled {
		known = last.Description
	}
	if v.Description, err = describe(d.path, records, known); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", d.path, err), records.Close())
	}
	if err := v.checkShards(last); err != nil {
		return nil, errors.Join(err, records.Close())
	}
	return v, nil
}

// gameMetadata returns the entries that say which game records hold. A shard with
// no records has a say only if none has any, since a worker with a mistaken Spec
// leaves such a shard. In an object store only one shard is asked.
func gameMetadata(path string, records *reader.Dataset) (map[string]string, error) {
	for i, shard := range slices.Backward(records.Shards()) {
		if shard.Records == 0 {
			continue
		}
		if metadata, err := records.ShardMetadata(i); err != nil || games.Is(metadata) || inObjectStore(path) {
			return metadata, err
		}
	}
	return records.Metadata(), nil
}

// checkShards returns an error if a shard that last did not have holds another
// game. It passes over an object store, where asking would fetch every shard.
func (v *view) checkShards(last *view) error {
	if inObjectStore(v.path) {
		return nil
	}
	v.checked = map[string]bool{}
	want := v.Metadata()
	for i, shard := range v.records.Shards() {
		if shard.Records == 0 {
			continue
		}
		if v.checked[shard.ID] = true; last.checked[shard.ID] {
			continue
		}
		metadata, err := v.records.ShardMetadata(i)
		if err != nil {
			return err
		}
		if err := games.Agree(metadata, want); err != nil {
			return fmt.Errorf("%s: another shard has a different game: %w", shard.Path, err)
		}
	}
	return nil
}

func inObjectStore(path string) bool {
	_, ok := store.LookupFolder(vfs.Scheme(path))
	return ok
}

// describe returns the game that records hold. A known game stays as it is,
// so that Samplers can keep their buffers.
func describe(path string, records *reader.Dataset, known games.Description) (d games.Description, err error) {
	var metadata map[string]string
	if known.Name == "" {
		metadata, err = gameMetadata(path, records)
	}
	switch {
	case err != nil || known.Name != "":
		d = known
	case games.Is(metadata):
		d, err = games.Describe(metadata)
	case records.Len() > 0:
		err = ErrNotGames
	}
	if err == nil && records.Len() > 0 && !d.Schema().Equal(records.Schema()) {
		err = fmt.Errorf("%w: its metadata describes %v, but its fields are %v", ErrNotGames, d.Spec, records.Schema())
	}
	return d, err
}

// acquire returns the current view, which the caller must release.
func (d *Dataset) acquire() (*view, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.current == nil {
		return nil, fmt.Errorf("%s: %w", d.path, kv.ErrClosed)
	}
	d.current.users.Add(1)
	return d.current, nil
}

func (v *view) release() {
	if v.users.Add(-1) == 0 {
		_ = v.records.Close() // nothing was written, so nothing is lost
	}
}

// Spec describes the game. It is zero until a folder has its first shard, and final
// once Len has been above zero.
func (d *Dataset) Spec() Spec {
	v, err := d.acquire()
	if err != nil {
		return Spec{}
	}
	defer v.release()
	spec := v.Spec
	spec.PlaneShape, spec.PolicyShape = slices.Clone(spec.PlaneShape), slices.Clone(spec.PolicyShape)
	return spec
}

// Len returns the number of positions, final ones included.
func (d *Dataset) Len() int {
	v, err := d.acquire()
	if err != nil {
		return 0
	}
	defer v.release()
	return v.records.Len()
}

// Refresh takes in the games that were stored since the last one, and lets go of
// shards that were pruned. Samplers follow from their next batch on.
func (d *Dataset) Refresh(ctx context.Context) error {
	if err := d.live.Refresh(ctx); err != nil {
		return err
	}
	return d.follow(ctx)
}

// Wait refreshes until at least n more positions have been stored, or ctx ends.
func (d *Dataset) Wait(ctx context.Context, n int) error {
	if err := d.live.Wait(ctx, n); err != nil {
		// What came before the end counts as seen, so the view must have it too.
		if ctx.Err() != nil {
			err = errors.Join(err, d.follow(context.WithoutCancel(ctx)))
		}
		return err
	}
	return d.follow(ctx)
}

// follow makes the live dataset's snapshot the current view.
func (d *Dataset) follow(ctx context.Context) error {
	d.refreshing.Lock()
	defer d.refreshing.Unlock()
	last, err := d.acquire()
	if err != nil {
		return err
	}
	defer last.release()
	if last.Name != "" && slices.Equal(d.live.Snapshot(), last.records.Snapshot()) {
		return nil
	}
	next, err := d.pin(ctx, last)
	if err == nil {
		d.replace(next)
	}
	return err
}

func (d *Dataset) replace(next *view) {
	d.mu.Lock()
	last := d.current
	d.current = next
	d.mu.Unlock()
	if last != nil {
		last.release()
	}
}

// Close releases the dataset. It is safe to call twice, and on the nil that a
// failed Open returns.
func (d *Dataset) Close() error {
	if d == nil {
		return nil
	}
	d.refreshing.Lock()
	defer d.refreshing.Unlock()
	d.replace(nil)
	return d.live.Close()
}
