package shards

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// fileDriver is the Driver of every vfs.FS: the local disk, and HDFS.
type fileDriver struct{}

func (fileDriver) List(ctx context.Context, dir string, names Range) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		files, err := listFiles(ctx, dir, names)
		yield(Page{Files: files}, err)
	}
}

func listFiles(ctx context.Context, dir string, names Range) ([]File, error) {
	fsys, err := vfs.Resolve(ctx, dir)
	if err != nil {
		return nil, err
	}
	if fsys == vfs.OS {
		return listLocal(dir, names)
	}
	entries, err := fsys.List(dir)
	if err != nil {
		return nil, err
	}
	files := make([]File, 0, len(entries))
	for _, entry := range entries {
		if !names.Has(entry.Name()) {
			continue
		}
		file := File{Name: entry.Name()}
		if info, err := entry.Info(); err == nil {
			file = describeFile(entry.Name(), info)
		} else {
			file.Err = err
		}
		files = append(files, file)
	}
	return files, nil
}

func describeFile(name string, info fs.FileInfo) File {
	return File{Name: name, IsDir: info.IsDir(), Stamp: vfs.StampOf(info)}
}

func (fileDriver) Stat(ctx context.Context, path string) (File, error) {
	fsys, err := vfs.Resolve(ctx, path)
	if err != nil {
		return File{}, err
	}
	info, err := fsys.Stat(path)
	if err != nil {
		return File{}, err
	}
	_, name := vfs.Split(path)
	return describeFile(name, info), nil
}

func (fileDriver) ReadFile(ctx context.Context, path string, limit int64) ([]byte, error) {
	fsys, err := vfs.Resolve(ctx, path)
	if err != nil {
		return nil, err
	}
	f, err := fsys.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	content := make([]byte, min(info.Size(), limit))
	_, err = io.ReadFull(io.NewSectionReader(f, 0, limit), content)
	return content, err
}

func (d fileDriver) CreateFile(ctx context.Context, path string, content []byte) error {
	fsys, err := vfs.Resolve(ctx, path)
	if err != nil {
		return err
	}
	dir, _ := vfs.Split(path)
	if err := makeFolder(fsys, dir); err != nil {
		return err
	}
	draft := path + ".tmp-" + rand.Text()
	w, err := fsys.Create(draft)
	if err != nil {
		return err
	}
	if _, err = w.Write(content); err == nil {
		err = w.Sync()
	}
	if err = errors.Join(err, w.Close()); err == nil {
		err = d.Publish(ctx, draft, path)
	}
	if err != nil {
		_ = fsys.Remove(draft)
	}
	return err
}

// makeFolder makes dir and its parents, and makes their names durable.
func makeFolder(fsys vfs.FS, dir string) error {
	parent, _ := vfs.Split(dir)
	if stat, err := fsys.Stat(dir); err == nil {
		if !stat.IsDir() {
			return fmt.Errorf("%s: it is a file, not a folder of shards", dir)
		}
		// Whoever made it may have died before syncing. Its parent may be closed to us.
		if err := fsys.SyncDir(parent); !errors.Is(err, fs.ErrPermission) {
			return err
		}
		return nil
	} else if !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeFolder(fsys, parent); err != nil {
		return err
	}
	if err := fsys.Mkdir(dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return fsys.SyncDir(parent)
}

func (fileDriver) Remove(ctx context.Context, paths ...string) error {
	if len(paths) == 0 {
		return nil
	}
	fsys, err := vfs.Resolve(ctx, paths[0])
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err := ctx.Err(); err != nil {
			return err
		}
		// The index goes first, so that no crash leaves it behind. There may be none.
		_ = fsys.Remove(path + logindex.Suffix)
		if err := removeStore(fsys, path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	dir, _ := vfs.Split(paths[0])
	return fsys.SyncDir(dir)
}

func removeStore(fsys vfs.FS, path string) error {
	if fsys != vfs.OS {
		return fsys.Remove(path)
	}
	if info, err := os.Lstat(path); err != nil || !info.IsDir() {
		return fsys.Remove(path)
	}
	// A directory goes out of sight first, so that no reader finds half of it.
	dir, _ := vfs.Split(path)
	hidden := vfs.Join(dir, draftPrefix+rand.Text())
	if err := os.Rename(path, hidden); err != nil {
		return err
	}
	return os.RemoveAll(hidden)
}

func (fileDriver) Open(ctx context.Context, s store.Shard, opts kv.ReadOptions) (store.Reader, error) {
	b, err := lookup(s.Path, s.Backend)
	if err != nil {
		return nil, err
	}
	return b.OpenReader(ctx, s.Path, opts)
}

func (fileDriver) Lock(ctx context.Context, path string) (io.Closer, error) {
	fsys, err := vfs.Resolve(ctx, path)
	if err != nil {
		return nil, err
	}
	return fsys.Lock(path)
}

func (fileDriver) Stage(_ context.Context, dir string) (string, io.Closer, error) {
	return dir, NoLock, nil
}

func (fileDriver) Publish(ctx context.Context, draft, path string) error {
	fsys, err := vfs.Resolve(ctx, path)
	if err != nil {
		return err
	}
	// Where a rename cannot settle a race for the name, its lock does.
	if _, exclusive := fsys.(vfs.ExclusiveRenamer); !exclusive {
		lock, err := fsys.Lock(path)
		if errors.Is(err, kv.ErrLocked) {
			return &fs.PathError{Op: "publish", Path: path, Err: fs.ErrExist}
		} else if err != nil {
			return err
		}
		defer lock.Close()
	}
	if err := vfs.Publish(fsys, draft, path, vfs.PublishOptions{}); err != nil {
		return err
	}
	_ = fsys.Rename(draft+logindex.Suffix, path+logindex.Suffix) // there may be none
	return nil
}
