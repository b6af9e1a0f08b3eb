package logstore

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// Backend returns the backend for a format. If inDir is not empty, a path that
// is a directory means the file of that name inside it.
func Backend(format *Format, inDir string) store.Backend {
	return store.Backend{
		Name: format.Backend,
		OpenReader: func(ctx context.Context, path string, opts kv.ReadOptions) (store.Reader, error) {
			fsys, path, err := resolve(ctx, path, inDir)
			if err != nil {
				return nil, err
			}
			r, err := OpenReader(fsys, format, path, opts)
			if err != nil {
				return nil, err
			}
			if c, ok := fsys.(store.Cacher); ok {
				return c.Cache(r, opts)
			}
			return r, nil
		},
		OpenWriter: func(ctx context.Context, path string, mode kv.Mode, opts kv.WriteOptions) (store.Writer, error) {
			fsys, path, err := resolve(ctx, path, inDir)
			if err != nil {
				return nil, err
			}
			w, err := OpenWriter(fsys, format, path, mode, opts)
			if err != nil {
				return nil, err
			}
			return w, nil
		},
		Walk: func(ctx context.Context, path string, opts kv.ReadOptions, visit func(store.Piece) error) (kv.Info, error) {
			if err := refuseBucket(format, path, opts); err != nil {
				return kv.Info{}, err
			}
			fsys, path, err := resolve(ctx, path, inDir)
			if err != nil {
				return kv.Info{}, err
			}
			return Walk(ctx, fsys, format, path, visit)
		},
	}
}

// resolve returns the file that path means. It follows a symbolic link, so that
// all of a store's names share one lock and one index.
func resolve(ctx context.Context, path, inDir string) (vfs.FS, string, error) {
	fsys, err := vfs.Resolve(ctx, path)
	if err != nil {
		return nil, "", err
	}
	stat, err := fsys.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fsys, path, nil
	case err != nil:
		return nil, "", err
	case stat.IsDir() && inDir != "":
		path = vfs.Join(path, inDir)
	case !stat.Mode().IsRegular():
		return nil, "", &fs.PathError{Op: "open", Path: path, Err: errors.New("not a regular file")}
	}
	if fsys == vfs.OS && vfs.IsSymlink(path) {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			path = target
		}
	}
	return fsys, path, nil
}
