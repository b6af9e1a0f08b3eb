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
	if remote, ok := store.LookupFolder(vfs.Scheme(name)); ok {
		if opts.Backend != "" && opts.Backend != store.BinFile {
			return nil, fmt.Errorf("%s: remote shards are BinFiles, not %s", name, opts.Backend)
		}
		if opts.Sharding == nil && mode == kv.Create && !opts.Overwrite {
			if list, err := remote.List(ctx, name); len(list) > 0 {
				return nil, fmt.Errorf("%s: %w", name, kv.ErrExists)
			} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
		return remote.OpenWriter(ctx, name, mode, opts.WriteOptions, *sharding)
	}
	if opts.Sharding != nil {
		return openRoller(ctx, name, mode, opts, *sharding)
	}
	list, folder, err := List(ctx, name, "")
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, store.ErrNotStore) {
		return nil, err
	}
	backend := cmp.Or(opts.Backend, store.ByExtension(name))
	switch {
	case len(list) == 0 && !folder && opts.Backend == "" && store.NamedLikeAFile(name):
		return nil, fmt.Errorf("%s: a store is not a %s file, which a package under format/ writes; name the store .bin, or name its backend", name, path.Ext(name))
	case len(list) == 0 || folder && isShardDat(list) && backend == store.BinFile:
	case mode == kv.Create && !opts.Overwrite:
		return nil, fmt.Errorf("%s: %w", name, kv.ErrExists)
	case folder:
		return openRoller(ctx, name, mode, opts, *sharding)
	case list[0].Size == 0 || backend == store.SingaText:
	case opts.Backend == "" && (mode == kv.Append || backend == store.BinFile):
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
	return b.OpenWriter(ctx, name, mode, opts.WriteOptions)
}

// checkLocal refuses a URL for a backend whose engine opens its own files.
func checkLocal(name, backend string) error {
	if vfs.Scheme(name) != "" && !store.IsLog(backend) {
		return fmt.Errorf("%s: a %s store must be on a local disk", name, backend)
	}
	return nil
}

func isShardDat(list []store.Shard) bool {
	_, entry := vfs.Split(list[0].Path)
	return len(list) == 1 && entry == store.ShardDat
}

// maxWriterName leaves room for a shard's sidecars within 255 bytes.
const maxWriterName = 128

func checkSharding(folder string, s store.Sharding) error {
	if s.Size < 0 {
		return fmt.Errorf("%s: shard size %d is negative", folder, s.Size)
	}
	for i, c := range []byte(s.Name) {
		alphanumeric := c|0x20 >= 'a' && c|0x20 <= 'z' || c >= '0' && c <= '9'
		if i >= maxWriterName || !alphanumeric && (i == 0 || c != '-' && c != '_' && c != '.') {
			return fmt.Errorf("%s: writer name %.200q must be at most %d letters, digits, '-', '_' and '.', and start with a letter or digit",
				folder, s.Name, maxWriterName)
		}
	}
	return nil
}
