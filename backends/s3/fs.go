package s3

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/store/netio"
	"github.com/larderdb/larder/internal/store/shardcache"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

const (
	// Small reads are rounded to pages, and the latest pages are kept, since one
	// lookup comes back to the same few places.
	pageSize     = 8 << 10
	maxPagedRead = 8 * pageSize
	keptPages    = 2048
	// A shard of at most maxUnindexed bytes has no index: it is as quickly read whole.
	maxUnindexed = 2 * pageSize
)

// inPlace is the context key under which the cache's own reader hands its object
// to openFS.
type inPlace struct{}

// objectFS is a read-only vfs.FS on one object and its index, over range
// requests. It takes the object to be immutable.
type objectFS struct {
	object
	ctx    context.Context
	cached bool // whether readers get the shard cache

	mu   sync.Mutex
	data *objectFile
}

func openFS(ctx context.Context, url string) (vfs.FS, error) {
	if o, ok := ctx.Value(inPlace{}).(object); ok {
		return &objectFS{object: o, ctx: ctx}, nil
	}
	o, err := resolve(ctx, url)
	if err != nil {
		return nil, err
	}
	// Readers outlive the context that opened them.
	return &objectFS{object: o, ctx: context.WithoutCancel(ctx), cached: true}, nil
}

func (s *objectFS) open(url string) (*objectFile, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	suffix, ok := strings.CutPrefix(url, s.url())
	if !ok || s.key == "" || suffix != "" && suffix != logindex.Suffix {
		return nil, &fs.PathError{Op: "open", Path: url, Err: fs.ErrNotExist}
	}
	var err error
	if s.data == nil {
		if s.data, err = openObject(s.ctx, s.object); err != nil {
			return nil, err
		}
	}
	switch {
	case suffix == "":
		return s.data, nil
	case s.data.state.size <= maxUnindexed:
		return nil, &fs.PathError{Op: "open", Path: url, Err: fs.ErrNotExist}
	}
	return openObject(s.ctx, s.at(s.key+suffix))
}

func (s *objectFS) Open(url string) (vfs.File, error) {
	f, err := s.open(url)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (s *objectFS) Stat(url string) (fs.FileInfo, error) {
	f, err := s.open(url)
	if err != nil {
		return nil, err
	}
	return f.Stat()
}

// Cache puts the shard cache in front of far, which it takes over.
func (s *objectFS) Cache(far store.Reader, opts kv.ReadOptions) (store.Reader, error) {
	if !s.cached {
		return far, nil
	}
	return shardcache.NewReader(shardcache.Source{
		Info: far.Info(), Records: far.Len(), Tag: s.data.state.etag, Far: far, Copy: s.copier(s.data.state),
	}, opts, s.settings), nil
}

func refuse(op, url string) error {
	return &fs.PathError{Op: op, Path: url, Err: errors.New("an S3 object cannot be changed in place; a dataset there is a prefix of shards")}
}

func (*objectFS) Create(url string) (vfs.WriteFile, error) { return nil, refuse("create", url) }
func (*objectFS) Append(url string) (vfs.WriteFile, error) { return nil, refuse("append", url) }
func (*objectFS) Truncate(url string, _ int64) error       { return refuse("truncate", url) }
func (*objectFS) List(url string) ([]fs.DirEntry, error)   { return nil, refuse("list", url) }
func (*objectFS) Mkdir(url string) error                   { return refuse("mkdir", url) }
func (*objectFS) Rename(url, _ string) error               { return refuse("rename", url) }
func (*objectFS) Remove(url string) error                  { return refuse("remove", url) }
func (*objectFS) SyncDir(url string) error                 { return refuse("sync", url) }
func (*objectFS) Lock(url string) (io.Closer, error)       { return nil, refuse("write", url) }
func (*objectFS) ReadOnly(string) bool                     { return true }

// objectFile is a vfs.File and its fs.FileInfo.
type objectFile struct {
	object
	ctx   context.Context
	state objectState
	ahead netio.ReadAhead
}

// openObject learns the object's size from a request for its first pages.
func openObject(ctx context.Context, o object) (*objectFile, error) {
	f := &objectFile{object: o, ctx: ctx}
	var head bytes.Buffer
	if err := o.get(ctx, &head, 0, maxUnindexed, &f.state); err != nil {
		return nil, err
	}
	pages.put(f, 0, head.Bytes())
	return f, nil
}

func (f *objectFile) ReadAt(p []byte, off int64) (int, error) {
	return f.ahead.ReadAt(p, off, f.readPages)
}

func (f *objectFile) readPages(p []byte, off int64) (n int, err error) {
	end := min(off+int64(len(p)), f.state.size)
	for at := off; at < end; at = off + int64(n) {
		start := at - at%pageSize
		data := pages.get(f, start)
		if data == nil {
			stop := min((end+pageSize-1)/pageSize*pageSize, f.state.size)
			buf := bytes.NewBuffer(make([]byte, 0, stop-start+bytes.MinRead))
			if err := f.copier(f.state)(f.ctx, buf, start, stop); err != nil {
				return n, err
			}
			if data = buf.Bytes(); len(data) <= maxPagedRead {
				pages.put(f, start, data)
			}
		}
		n += copy(p[n:], data[at-start:])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *objectFile) Close() error               { return nil }
func (f *objectFile) Stat() (fs.FileInfo, error) { return f, nil }
func (f *objectFile) Name() string               { return path.Base(f.key) }
func (f *objectFile) Size() int64                { return f.state.size }
func (f *objectFile) Mode() fs.FileMode          { return 0o444 }
func (f *objectFile) ModTime() time.Time         { return time.Time{} }
func (f *objectFile) IsDir() bool                { return false }
func (f *objectFile) Sys() any                   { return nil }
