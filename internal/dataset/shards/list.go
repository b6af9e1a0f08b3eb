// Package shards finds the stores of a dataset, which is one store or a folder
// of them, and writes to a folder one shard after another.
package shards

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// List returns the store at name, or the shards in the folder there, sorted by
// name. An empty backend means that each store's content tells.
func List(ctx context.Context, name, backend string) (list []store.Shard, folder bool, err error) {
	if name == "" {
		return nil, false, fmt.Errorf("the path is empty: %w", fs.ErrNotExist)
	}
	if remote, ok := store.LookupFolder(vfs.Scheme(name)); ok {
		list, err = remote.List(ctx, name)
		return list, len(list) != 1 || list[0].Path != name, err
	}
	fsys, err := vfs.Resolve(ctx, name)
	if err != nil {
		return nil, false, err
	}
	stat, err := fsys.Stat(name)
	if err != nil {
		return nil, false, err
	}
	one := store.Shard{Path: name, Backend: backend, Size: -1}
	if !stat.IsDir() {
		one.Size = stat.Size()
	}
	if backend == "" || stat.IsDir() {
		detected, err := store.Detect(ctx, name)
		if stat.IsDir() && errors.Is(err, store.ErrNotStore) {
			list, err = listFolder(ctx, fsys, name)
			return list, true, err
		}
		if err != nil {
			return nil, false, err
		}
		if backend == "" {
			one.Backend = detected
		}
	}
	return []store.Shard{one}, false, nil
}

// listFolder opens no file that its name speaks for, so that following a folder
// of thousands of shards costs one listing. Such a file is a shard even if it is
// damaged past recognition, and opening it reports that.
func listFolder(ctx context.Context, fsys vfs.FS, dir string) ([]store.Shard, error) {
	entries, err := fsys.List(dir)
	if err != nil {
		return nil, err
	}
	newest := make(map[string]int)
	for _, e := range entries {
		if writer, n, ok := parseName(e.Name()); ok {
			newest[writer] = max(newest[writer], n)
		}
	}
	var list []store.Shard
	for _, e := range entries {
		if isSidecar(e.Name()) {
			continue
		}
		s := store.Shard{Path: vfs.Join(dir, e.Name()), Backend: store.ByExtension(e.Name()), Size: -1}
		writer, n, numbered := parseName(e.Name())
		s.Closed = numbered && n < newest[writer]
		if named := numbered || e.Name() == store.ShardDat || path.Ext(e.Name()) == ".bin"; !named || e.IsDir() {
			if info, err := e.Info(); err != nil || !e.IsDir() && info.Size() == 0 {
				continue
			}
			s.Backend, err = store.Detect(ctx, s.Path)
			if errors.Is(err, store.ErrNotStore) || errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err != nil {
				return nil, err
			}
		}
		list = append(list, s)
	}
	return list, nil
}

// isSidecar reports whether an entry is hidden, or belongs to another.
func isSidecar(entry string) bool {
	ext := path.Ext(entry)
	return entry[0] == '.' || ext == logindex.Suffix || ext == vfs.LockSuffix ||
		strings.HasPrefix(ext, ".tmp") || strings.HasPrefix(ext, ".torn-")
}

func shardName(writer string, n int, backend string) string {
	return fmt.Sprintf("%s-%06d%s", writer, n, store.Extension(backend))
}

// parseName is the inverse of shardName.
func parseName(entry string) (writer string, n int, ok bool) {
	stem, ok := strings.CutSuffix(entry, store.Extension(store.ByExtension(entry)))
	i := strings.LastIndexByte(stem, '-')
	if !ok || i < 1 || len(stem)-i-1 < 6 {
		return "", 0, false
	}
	number, err := strconv.ParseUint(stem[i+1:], 10, 31)
	return stem[:i], int(number), err == nil
}

// SameWriter reports whether two paths name shards of one writer.
func SameWriter(a, b string) bool {
	first, _, ok := parseName(a)
	second, _, also := parseName(b)
	return ok && also && first == second
}

// Open opens one shard of a listing.
func Open(ctx context.Context, s store.Shard, opts kv.ReadOptions) (store.Reader, error) {
	if remote, ok := store.LookupFolder(vfs.Scheme(s.Path)); ok {
		return remote.OpenReader(ctx, s, opts)
	}
	b, err := lookup(s.Path, s.Backend)
	if err != nil {
		return nil, err
	}
	return b.OpenReader(ctx, s.Path, opts)
}

// Walk visits one shard of a listing as store.Backend.Walk does.
func Walk(ctx context.Context, s store.Shard, opts kv.ReadOptions, visit func(store.Piece) error) (kv.Info, error) {
	b, err := lookup(s.Path, s.Backend)
	if err != nil {
		return kv.Info{}, err
	}
	return b.Walk(ctx, s.Path, opts, visit)
}

func lookup(name, backend string) (store.Backend, error) {
	b, err := store.Lookup(backend)
	if err != nil {
		return b, fmt.Errorf("%s: %w", name, err)
	}
	return b, nil
}
