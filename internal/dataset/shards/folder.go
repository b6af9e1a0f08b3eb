// Package shards is the folder that holds a dataset's stores. It lists, names, rolls,
// publishes and removes them, in one way on every kind of storage, over a thin [Driver].
package shards

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"

	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// Folder is the place of a dataset: a folder of shards, or else one store, which can
// only be listed. It is safe for concurrent use.
type Folder struct {
	// Path is a local path or a URL.
	Path string
	// Backend, if it is set, names the backend of a dataset that is one store.
	Backend string
	// Incremental lets a listing of an object store leap over the shards that an earlier
	// one saw. It may then lack Hidden ones, and lag behind other programs' changes.
	Incremental bool

	prefix  string // of its entries' paths
	driver  Driver
	objects bool // whether it is in an object store

	mu sync.Mutex // guards the fields below, and is not held during I/O
	// ledger is the newest that was read, from the file ledgerFile. It is nil until then.
	ledger     *ledger.Ledger
	ledgerFile File
	known      knownObjects
}

// OpenFolder returns the Folder at a path or URL, which need not exist yet.
func OpenFolder(_ context.Context, path string) (*Folder, error) {
	if path == "" {
		return nil, fmt.Errorf("the path is empty: %w", fs.ErrNotExist)
	}
	prefix := strings.TrimSuffix(vfs.Join(path, "x"), "x")
	return &Folder{Path: path, prefix: prefix, driver: driverFor(path), objects: IsObjectStore(path)}, nil
}

// readDir returns the files of a directory whose names start with prefix.
func (f *Folder) readDir(ctx context.Context, dir, prefix string) (files []File, err error) {
	for page, err := range f.driver.List(ctx, dir, Range{Prefix: prefix}) {
		if err != nil {
			return nil, err
		}
		if files == nil {
			files = page.Files
		} else {
			files = append(files, page.Files...)
		}
	}
	return files, nil
}

// Lock keeps writers from a shard. The error matches kv.ErrLocked if one has it open,
// or has changed it since it was listed.
func (f *Folder) Lock(ctx context.Context, e Entry) (io.Closer, error) {
	lock, err := f.driver.Lock(ctx, e.Path)
	if err != nil {
		return nil, err
	}
	if err := f.Unchanged(ctx, e); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// Unchanged returns an error that matches kv.ErrLocked if a shard has changed since it
// was listed, and fs.ErrNotExist if it is gone.
func (f *Folder) Unchanged(ctx context.Context, e Entry) error {
	if f.objects {
		return nil
	}
	now, err := f.driver.Stat(ctx, e.Path)
	if err != nil {
		return err
	}
	// Times are left out: on HDFS, taking the lock of a dead writer sets them.
	if now.Stamp.Inode != e.Stamp.Inode || !now.IsDir && now.Stamp.Size != e.Stamp.Size {
		return fmt.Errorf("%s: it has changed since it was listed: %w", e.Path, kv.ErrLocked)
	}
	return nil
}

// Remove durably deletes shards and their indexes, whoever holds them. It passes over
// those that are gone. What recovery has set aside stays.
func (f *Folder) Remove(ctx context.Context, entries ...Entry) error {
	paths := make([]string, len(entries))
	for i, e := range entries {
		paths[i] = vfs.Join(f.Path, e.Name)
	}
	return f.driver.Remove(ctx, paths...)
}
