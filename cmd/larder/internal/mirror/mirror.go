// Package mirror copies the shards of a remote dataset into a local folder,
// which then opens as any other folder of shards.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store/netio"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// Options are the settings of [Sync]. The zero value mirrors once, silently.
// The functions are called one at a time.
type Options struct {
	// Every, if positive, is the pause between passes, which then go on until the
	// context ends.
	Every time.Duration
	// Copied is told of each shard that was added or has grown, and by how much.
	Copied func(name string, bytes int64)
	// Failed is told, with Every, of shards that were passed over, and why a pass
	// after the first did not finish. The next one tries again, except for a closed
	// shard that is damaged. An error that repeats is told once.
	Failed func(error)
}

// Result counts what [Sync] copied.
type Result struct {
	// Shards is how many files were added or grew, and Bytes by how much in all.
	Shards int
	Bytes  int64
}

const parallelCopies = 4

type mirror struct {
	url, folder string
	opts        Options

	// seen outlasts a pass, so a shard that is pruned from the folder is not fetched again.
	seen     map[string]*progress
	reported string // the last pass's error

	outputs localOutputs

	mu      sync.Mutex // guards the fields below
	arrived []arrival
	counted map[string]bool
	result  Result
}

// Sync copies to folder the shards at url that it lacks, and what those that are
// still being written have gained. A new shard appears whole or not at all.
// A shard leaves the folder only for one that an edit at url has made from it.
//
// With Options.Every, it waits for a dataset that is not there yet, and returns
// no error when ctx ends.
func Sync(ctx context.Context, url, folder string, opts Options) (Result, error) {
	if vfs.Scheme(url) == "" {
		return Result{}, fmt.Errorf("%s: the source must be an s3:// or hdfs:// URL", url)
	}
	if vfs.Scheme(folder) != "" || folder == "" {
		return Result{}, fmt.Errorf("%q: the destination must be a local folder", folder)
	}
	source, err := shards.OpenFolder(ctx, url)
	if err != nil {
		return Result{}, err
	}
	source.Incremental = true
	listing, err := source.List(ctx)
	if err != nil && (opts.Every <= 0 || !errors.Is(err, fs.ErrNotExist)) {
		return Result{}, err
	} else if err != nil && opts.Failed != nil {
		opts.Failed(err)
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return Result{}, err
	}
	lock, err := vfs.OS.Lock(filepath.Join(folder, ".sync"))
	if errors.Is(err, kv.ErrLocked) {
		return Result{}, fmt.Errorf("%s: another sync is writing to this folder: %w", folder, kv.ErrLocked)
	} else if err != nil {
		return Result{}, err
	}
	defer lock.Close()
	// What a killed sync left is of no use, and its shard may have gone since.
	work := filepath.Join(folder, workDir)
	if err := errors.Join(os.RemoveAll(work), os.Mkdir(work, 0o777)); err != nil {
		return Result{}, err
	}
	defer os.RemoveAll(work)

	m := &mirror{url: url, folder: folder, opts: opts, seen: map[string]*progress{}, counted: map[string]bool{}}
	defer m.forget(nil)
	skipped, err := m.pass(ctx, listing.Shards)
	if opts.Every <= 0 || err != nil && ctx.Err() == nil {
		return m.result, errors.Join(skipped, err)
	}
	m.report(ctx, skipped)
	for absent := len(listing.Shards) == 0; netio.Sleep(ctx, opts.Every) == nil; {
		listing, err := source.List(ctx)
		if absent = absent && errors.Is(err, fs.ErrNotExist); err == nil {
			err = errors.Join(m.pass(ctx, listing.Shards))
		}
		if !absent {
			m.report(ctx, err)
		}
	}
	return m.result, nil
}

// report tells of a pass's error, unless the pass before had the same.
func (m *mirror) report(ctx context.Context, err error) {
	last := m.reported
	if m.reported = fmt.Sprint(err); err != nil && m.reported != last && ctx.Err() == nil && m.opts.Failed != nil {
		m.opts.Failed(err)
	}
}

// workDir holds shards while they arrive. Listings skip it for its dot.
const workDir = ".sync-incoming"

// forget drops what is known of the shards that are not in list.
func (m *mirror) forget(list []shards.Entry) {
	kept := make(map[string]*progress, len(list))
	for _, shard := range list {
		if p := m.seen[shard.Path]; p != nil {
			kept[shard.Path] = p
			delete(m.seen, shard.Path)
		}
	}
	for _, p := range m.seen {
		p.close()
	}
	m.seen = kept
}

// pass mirrors the listed shards. Copies that exist are completed before new ones
// appear, since a writer's next shard tells readers that its last is closed.
func (m *mirror) pass(ctx context.Context, list []shards.Entry) (skipped, err error) {
	m.forget(list)
	var old, fresh []shards.Entry
	for _, shard := range list {
		if m.seen[shard.Path] == nil {
			m.seen[shard.Path] = new(progress)
		} else if m.seen[shard.Path].final {
			continue
		}
		if _, err := os.Lstat(filepath.Join(m.folder, shard.Name)); err == nil {
			old = append(old, shard)
		} else {
			fresh = append(fresh, shard)
		}
	}
	if skipped, err = m.copyAll(ctx, old); err != nil || len(fresh) == 0 {
		return skipped, err
	}
	if err := m.outputs.refresh(ctx, m.folder); err != nil {
		return skipped, err
	}
	skippedToo, err := m.copyAll(ctx, fresh)
	return errors.Join(skipped, skippedToo, m.swapIn(ctx)), err
}

// copyAll goes on past shards that are damaged or in the way, and stops at any
// other failure.
func (m *mirror) copyAll(ctx context.Context, list []shards.Entry) (skipped, err error) {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCopies)
	for _, shard := range list {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error {
			n, err := m.copy(groupCtx, shard)
			m.mu.Lock()
			defer m.mu.Unlock()
			switch {
			case err == nil:
				m.count(shard.Name, n)
			case errors.Is(err, kv.ErrCorrupt), errors.Is(err, kv.ErrExists), errors.Is(err, kv.ErrLocked), errors.Is(err, fs.ErrInvalid):
				skipped = errors.Join(skipped, err)
			case !isGone(err, shard.Path): // pruned since the listing
				return err
			}
			return nil
		})
	}
	err = cmp.Or(group.Wait(), ctx.Err())
	return skipped, err
}

func isGone(err error, url string) bool {
	var failure *fs.PathError
	return errors.Is(err, fs.ErrNotExist) && errors.As(err, &failure) && failure.Path == url
}

func (m *mirror) count(name string, bytes int64) {
	if bytes == 0 {
		return
	}
	m.counted[name] = true
	m.result = Result{Shards: len(m.counted), Bytes: m.result.Bytes + bytes}
	if m.opts.Copied != nil {
		m.opts.Copied(name, bytes)
	}
}
