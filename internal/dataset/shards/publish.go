package shards

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// Publish moves the closed local store or folder of shards at tmp to dest, on the
// same file system. A BinFile that is published to a directory becomes its
// shard.dat. Publish never removes a directory that is not one store.
func Publish(tmp, dest string, overwrite bool) error {
	from, err := os.Stat(tmp)
	if err != nil {
		return err
	}
	if dest, err = publishTarget(tmp, from, filepath.Clean(dest)); err != nil {
		return err
	}
	lock, err := vfs.OS.Lock(dest)
	if err != nil {
		return err
	}
	defer lock.Close()
	switch old, err := os.Stat(dest); {
	case errors.Is(err, fs.ErrNotExist), err == nil && old.IsDir() && os.Remove(dest) == nil:
		// Nothing is there, or only an empty directory was.
	case err != nil:
		return err
	case !overwrite:
		return fmt.Errorf("%s: %w", dest, kv.ErrExists)
	case old.IsDir():
		if _, err := store.Detect(context.Background(), dest); err != nil {
			return fmt.Errorf("%s: it is a folder, not one store: remove it first", dest)
		}
	case !old.Mode().IsRegular():
		return fmt.Errorf("%s: not a regular file", dest)
	}
	return vfs.Publish(vfs.OS, tmp, dest, vfs.PublishOptions{Replace: overwrite, Sidecar: logindex.Suffix})
}

// publishTarget returns the path that dest stands for.
func publishTarget(tmp string, from fs.FileInfo, dest string) (string, error) {
	if vfs.IsSymlink(dest) {
		target, _ := filepath.EvalSymlinks(dest) // a broken link is replaced
		dest = cmp.Or(target, dest)
	}
	if backend, _ := store.Detect(context.Background(), tmp); from.IsDir() || backend != store.BinFile {
		return dest, nil
	}
	list, folder, _ := List(context.Background(), dest, "")
	if folder && (len(list) == 0 || len(list) == 1 && filepath.Base(list[0].Path) == store.ShardDat) {
		return filepath.Join(dest, store.ShardDat), nil
	}
	return dest, nil
}
