// Package reader reads datasets: single samples by key or number, and shuffled
// batches of contiguous tensors.
//
// A dataset is one store, or a folder of stores (shards) with one schema. Its
// records are numbered from 0, shard after shard. A [Dataset] shows them as they
// were when it was opened, until [Dataset.Refresh] moves it on.
//
// A Dataset is safe for concurrent use. The samples that it returns belong to the
// caller. A [Batch] is reused: what it holds is valid until it is filled again,
// which in [Dataset.Batches] is when the loop goes on. [Batch.Clone] keeps one.
//
// BinFile is always linked. Link another backend by importing its package, or
// package backends/all.
package reader

import (
	"context"
	"errors"
	"fmt"

	_ "github.com/larderdb/larder/backends/binfile" // always linked
	"github.com/larderdb/larder/internal/sys/refs"
	"github.com/larderdb/larder/kv"
)

// Errors to test for with [errors.Is], beside those of package kv.
var (
	// ErrNoSchema means that a store holds plain keys and values, not samples.
	// Package backends reads such a store.
	ErrNoSchema = errors.New("the store has no schema, so it is not a dataset")
	// ErrSchemaMismatch means that a shard's schema is not the dataset's.
	ErrSchemaMismatch = errors.New("the shards' schemas differ")
	// ErrSnapshot means that the dataset does not hold a snapshot's records. A read
	// gives it too if it needs a shard that is not open, and whose records have been
	// pruned or deleted since the last Refresh.
	ErrSnapshot = errors.New("the snapshot's records are not in the dataset")
)

// An Option changes a setting of [Open].
type Option func(*config)

type config struct {
	kv.ReadOptions
	backend string
}

// Backend names the backend, such as "bolt". Without it, content tells.
func Backend(name string) Option {
	return func(c *config) { c.backend = name }
}

// SkipChecksums reads records without checking them. Damage may then come back
// as wrong values.
func SkipChecksums() Option {
	return func(c *config) { c.SkipChecksums = true }
}

// Dataset reads a store or a folder of shards. After Close, the methods that
// read records return [kv.ErrClosed].
type Dataset struct {
	source  *source
	pinned  bool
	current refs.Current[version, *version] // set only during the source's turn
}

// Open opens the dataset at a path or URL. An empty folder is a dataset with no
// records yet.
//
// A local shard that is open stays readable if it is pruned. Open opens all of a
// folder's, unless there are over 1,024: then each is opened when it is first read, and
// the least used are closed when the process runs short of mappings or descriptors.
func Open(path string, options ...Option) (*Dataset, error) {
	return OpenContext(context.Background(), path, options...)
}

// OpenContext is [Open] with a context, which governs only the opening.
func OpenContext(ctx context.Context, path string, options ...Option) (*Dataset, error) {
	var c config
	for _, option := range options {
		if option == nil {
			return nil, fmt.Errorf("%s: an option is nil", path)
		}
		option(&c)
	}
	s, err := newSource(ctx, path, c)
	if err != nil {
		return nil, err
	}
	d := &Dataset{source: s}
	if err := d.Refresh(ctx); err != nil {
		_ = s.close()
		return nil, err
	}
	return d, nil
}

// Close releases the stores, and so ends the epochs and pinned datasets that came
// from this one. Closing a pinned dataset releases only its hold on its shards.
// It is safe to call twice, and on the nil that a failed Open returns.
func (d *Dataset) Close() error {
	switch {
	case d == nil:
		return nil
	case d.pinned:
		d.current.Close()
		return nil
	}
	return d.source.close()
}

// check returns an error if the Dataset is closed.
func (d *Dataset) check() error {
	if d.current.Closed() || d.source.closed.Load() {
		return d.source.errClosed()
	}
	return nil
}

// acquire returns the current version with a reference.
func (d *Dataset) acquire() (*version, error) {
	if !d.source.closed.Load() {
		if v := d.current.Ref(); v != nil {
			return v, nil
		}
	}
	return nil, d.source.errClosed()
}
