package shards

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// Prune removes those of a folder's shards that no writer holds, with their
// indexes, and returns them. It leaves a shard whose Size is given and has changed,
// since a writer may have come and gone. Readers that have one open can still
// read it. What recovery has set aside stays.
func Prune(ctx context.Context, folder string, drop []store.Shard) (removed []store.Shard, err error) {
	remove := removeUnlocked
	if remote, ok := store.LookupFolder(vfs.Scheme(folder)); ok {
		remove = func(ctx context.Context, s store.Shard) error { return remote.Remove(ctx, s.Path) }
	}
	for _, s := range drop {
		if err := ctx.Err(); err != nil {
			return removed, err
		}
		if err := remove(ctx, s); err == nil {
			removed = append(removed, s)
		} else if !errors.Is(err, kv.ErrLocked) && !errors.Is(err, fs.ErrNotExist) {
			return removed, err
		}
	}
	return removed, nil
}

func removeUnlocked(ctx context.Context, s store.Shard) error {
	name := s.Path
	fsys, err := vfs.Resolve(ctx, name)
	if err != nil {
		return err
	}
	lock, err := fsys.Lock(name)
	if err != nil {
		return err
	}
	defer lock.Close()
	switch stat, err := fsys.Stat(name); {
	case err != nil: // Remove will tell, or it is a link to nothing
	case s.Size >= 0 && stat.Size() != s.Size:
		return kv.ErrLocked
	case stat.IsDir() && fsys == vfs.OS:
		// The directory goes out of sight first, so that no reader finds half of it.
		if err := os.Rename(name, name+".tmp"); err != nil {
			return err
		}
		return os.RemoveAll(name + ".tmp")
	}
	if err := fsys.Remove(name); err != nil {
		return err
	}
	_ = fsys.Remove(name + logindex.Suffix) // there may be none
	return nil
}
