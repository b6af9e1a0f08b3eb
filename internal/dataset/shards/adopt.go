package shards

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// Copier is the Driver of an object store that can copy an object where it lies.
type Copier interface {
	// Copy gives a shard of that size, and its index, a second name that is free.
	Copy(ctx context.Context, from, to string, size int64) error
}

// MakeForAdoption makes the folder ready for BinFiles, or says why it cannot be.
func (f *Folder) MakeForAdoption(ctx context.Context) error {
	if !f.objects {
		return f.prepare(ctx, store.BinFile)
	}
	if err := f.checkNotObject(ctx); err != nil {
		return err
	}
	// A prefix with no shards is a dataset only if it has a ledger.
	l, err := f.Ledger(ctx)
	if err != nil || l.Number > 0 {
		return err
	}
	if err := f.WriteLedger(ctx, l.Renew()); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Adopt brings a closed BinFile on the same storage into the folder, under a name that
// starts with stem. A file moves. An object is copied, and stays until RemoveAdopted.
func (f *Folder) Adopt(ctx context.Context, from store.Shard, stem string) (Entry, error) {
	name, bring := stem+store.Extension(store.BinFile), f.driver.Publish
	if copier, ok := f.driver.(Copier); ok {
		name = objectName(stem, from.Records, from.ID)
		bring = func(ctx context.Context, source, path string) error { return copier.Copy(ctx, source, path, from.Size) }
	}
	e := f.entry(File{Name: name})
	e.Size = from.Size
	return e, bring(ctx, from.Path, e.Path)
}

// RemoveAdopted removes what Adopt has left at the stores' old paths.
func (f *Folder) RemoveAdopted(ctx context.Context, paths []string) error {
	if !f.objects {
		return nil
	}
	return f.driver.Remove(ctx, paths...)
}

// Destroy removes the folder's files, whoever holds them, and then the folder.
func (f *Folder) Destroy(ctx context.Context) error {
	files, err := f.readDir(ctx, f.Path, "")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var paths []string
	for _, file := range files {
		path := vfs.Join(f.Path, file.Name)
		if file.Name == "." {
			continue // the key that stands for the folder
		}
		// On HDFS a lock is a directory, with a token in it.
		if !f.objects && strings.HasSuffix(file.Name, vfs.LockSuffix) {
			tokens, _ := f.readDir(ctx, path, "")
			for _, token := range tokens {
				paths = append(paths, vfs.Join(path, token.Name))
			}
		}
		paths = append(paths, path)
	}
	if err := f.driver.Remove(ctx, paths...); err != nil {
		return fmt.Errorf("emptying %s: %w", f.Path, err)
	}
	if f.objects {
		return nil
	}
	return f.driver.Remove(ctx, f.Path)
}
