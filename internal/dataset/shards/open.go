package shards

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// WriteOptions say how to open a writer.
type WriteOptions struct {
	// Backend names the backend. If it is empty, the content of an existing store
	// tells, or else the extension.
	Backend string
	kv.WriteOptions
	// Sharding, if set, makes the path a folder to which the writer adds shards.
	Sharding *store.Sharding
	// Dataset makes appending to an empty directory add a shard. Without it the
	// directory stands for one store, its shard.dat.
	Dataset bool
}

// OpenWriter opens a writer on one store, or on its own shards of a folder.
// Appending to a folder of shards adds a shard even without Sharding.
func OpenWriter(ctx context.Context, name string, mode kv.Mode, opts WriteOptions) (store.Writer, error) {
	if err := store.CheckWrite(name, mode, opts.WriteOptions); err != nil {
		return nil, err
	}
	// An interrupted program must not go on to make or replace a store.
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	sharding := cmp.Or(opts.Sharding, new(store.Sharding))
	if err := checkSharding(name, *sharding); err != nil {
		return nil, err
	}
	f, err := OpenFolder(ctx, name)
	if err != nil {
		return nil, err
	}
	if opts.Sharding != nil || f.objects && (mode == kv.Append || opts.Overwrite) {
		return f.openRoller(ctx, mode, opts, *sharding)
	}
	l, err := f.List(ctx)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, store.ErrNotStore) {
		return nil, err
	}
	list, folder := l.Shards, err == nil && !l.Single
	backend := cmp.Or(opts.Backend, store.ByExtension(name))
	switch {
	case len(list) == 0 && (f.objects || l.Ledger.Number > 0),
		len(list) == 0 && folder && opts.Dataset && mode == kv.Append && store.IsLog(backend):
		// A folder of shards that has none yet, or none left.
		return f.openRoller(ctx, mode, opts, *sharding)
	case len(list) == 0 && !folder && opts.Backend == "" && store.NamedLikeAFile(name):
		return nil, fmt.Errorf("%s: a store is not a %s file, which a package under format/ writes; name the store .bin, or name its backend", name, path.Ext(name))
	case len(list) == 0, folder && !f.objects && isShardDat(list) && backend == store.BinFile:
		// A new store, or a directory that stands for one, as in SINGA.
	case mode == kv.Create && !opts.Overwrite:
		return nil, fmt.Errorf("%s: %w", name, kv.ErrExists)
	case folder:
		return f.openRoller(ctx, mode, opts, *sharding)
	case list[0].Size == 0, backend == store.SingaText:
		// The content cannot tell the backend.
	case opts.Backend == "" && (mode == kv.Append || backend == store.BinFile):
		// Nothing asks for another backend than the store has.
		backend = list[0].Backend
	case backend != list[0].Backend && (mode == kv.Append || list[0].Size < 0):
		return nil, fmt.Errorf("%s: it is a %s store, not %s", name, list[0].Backend, backend)
	}
	b, err := lookup(name, backend)
	if err != nil {
		return nil, err
	}
	if err := checkLocal(name, backend); err != nil {
		return nil, err
	}
	if len(list) == 0 {
		return b.OpenWriter(ctx, name, mode, opts.WriteOptions)
	}
	return openUnclaimed(ctx, b, name, list[0].Path, mode, opts.WriteOptions)
}

// openUnclaimed opens a writer on the store at path, which name stands for, unless an edit
// of the folder around it is retiring it.
func openUnclaimed(ctx context.Context, b store.Backend, name, path string, mode kv.Mode, opts kv.WriteOptions) (store.Writer, error) {
	dir, entry := vfs.Split(path)
	parent, err := OpenFolder(ctx, dir)
	if err != nil {
		return nil, err
	}
	checkClaim := func() error {
		l, err := parent.Ledger(ctx)
		if errors.Is(err, fs.ErrPermission) {
			return nil
		} else if err == nil && l.Claims(entry) {
			err = fmt.Errorf("%s: an edit of its folder is replacing it, or died doing so and the next will finish: %w", path, kv.ErrLocked)
		}
		return err
	}
	// Overwriting takes effect at once, so it must ask first.
	if opts.Overwrite {
		if err := checkClaim(); err != nil {
			return nil, err
		}
	}
	w, err := b.OpenWriter(ctx, name, mode, opts)
	if err != nil {
		return nil, err
	}
	// An edit looks for the lock after it has made its claim, so one of the two sees the other.
	if err := checkClaim(); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// checkLocal refuses a URL for a backend whose engine opens its own files.
func checkLocal(name, backend string) error {
	if vfs.Scheme(name) != "" && !store.IsLog(backend) {
		return fmt.Errorf("%s: a %s store must be on a local disk", name, backend)
	}
	return nil
}

func isShardDat(list []Entry) bool { return len(list) == 1 && list[0].Name == store.ShardDat }
