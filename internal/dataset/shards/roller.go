package shards

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// DefaultSize is the size at which a shard is closed, unless another is asked for.
const DefaultSize = 256 << 20

// frameEstimate is about what a store adds to each key and value.
const frameEstimate = 24

// roller writes one name's shards of a folder. A shard is closed before the next
// appears, which is how readers know that it is.
type roller struct {
	ctx     context.Context
	folder  string
	name    string
	limit   int64
	backend store.Backend
	opts    kv.WriteOptions
	lock    io.Closer

	mu      sync.Mutex
	current store.Writer // after a failure or Close, closed
	number  int
	size    int64
	earlier earlier
	failed  error
	closed  bool
}

func openRoller(ctx context.Context, folder string, mode kv.Mode, opts WriteOptions, s store.Sharding) (store.Writer, error) {
	if opts.Overwrite {
		return nil, fmt.Errorf("%s: a folder of shards cannot be overwritten in one step: remove it first", folder)
	}
	r := &roller{
		ctx: context.WithoutCancel(ctx), folder: folder, name: cmp.Or(s.Name, seal.NewID()[:12]),
		limit: cmp.Or(s.Size, DefaultSize), opts: opts.WriteOptions,
	}
	fsys, err := vfs.Resolve(ctx, folder)
	if err != nil {
		return nil, err
	}
	if r.backend, err = lookup(folder, cmp.Or(opts.Backend, store.BinFile)); err != nil {
		return nil, err
	}
	if r.backend.Name == store.SingaText {
		return nil, fmt.Errorf("%s: SINGA's text form cannot be sharded", folder)
	}
	if err := cmp.Or(checkLocal(folder, r.backend.Name), makeFolder(fsys, folder)); err != nil {
		return nil, err
	}
	if _, err := store.Detect(ctx, folder); !errors.Is(err, store.ErrNotStore) {
		return nil, cmp.Or(err, fmt.Errorf("%s: it is one store, not a folder of shards", folder))
	}
	if r.lock, err = fsys.Lock(vfs.Join(folder, r.name)); err != nil {
		return nil, err
	}
	if err := r.resume(fsys, mode); err != nil {
		if r.current != nil {
			_ = r.current.Close()
		}
		r.earlier.close()
		return nil, errors.Join(err, r.lock.Close())
	}
	return r, nil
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

// resume goes on with the name's newest shard, or starts its first.
func (r *roller) resume(fsys vfs.FS, mode kv.Mode) error {
	entries, err := fsys.List(r.folder)
	if err != nil {
		return err
	}
	numbers := make(map[string]int)
	var own []store.Shard
	for _, e := range entries {
		if writer, n, ok := parseName(e.Name()); ok && writer == r.name {
			s := store.Shard{Path: vfs.Join(r.folder, e.Name()), Backend: store.ByExtension(e.Name())}
			own, numbers[s.Path], r.number = append(own, s), n, max(r.number, n)
		}
	}
	if len(own) > 0 && mode == kv.Create {
		return fmt.Errorf("%s: %w", own[0].Path, kv.ErrExists)
	}
	slices.SortFunc(own, func(a, b store.Shard) int { return numbers[a.Path] - numbers[b.Path] })
	if len(own) > 0 && own[len(own)-1].Path == r.path() {
		// Only a prune can hold the shard now, and it is about to remove it.
		if r.current, err = r.backend.OpenWriter(r.ctx, r.path(), kv.Append, r.opts); err == nil {
			own = own[:len(own)-1]
		} else if !errors.Is(err, kv.ErrLocked) {
			return err
		}
	}
	for _, s := range own {
		r.earlier.add(s)
	}
	if r.current == nil {
		if err := r.startNext(); err != nil {
			return err
		}
	}
	r.size = r.current.Info().Bytes
	reserved, err := r.current.Reserved()
	if err != nil || len(reserved) > 0 || len(own) == 0 {
		return err
	}
	// The shard is new, or a crash came between making it and describing it.
	if reserved, err = readReserved(r.ctx, own[len(own)-1]); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return r.describe(reserved)
}

func readReserved(ctx context.Context, s store.Shard) (records []kv.Record, err error) {
	r, err := Open(ctx, s, kv.ReadOptions{})
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for record, err := range r.Scan([]byte(kv.ReservedPrefix)) {
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

func (r *roller) path() string {
	return vfs.Join(r.folder, shardName(r.name, r.number, r.backend.Name))
}

func (r *roller) startNext() error {
	r.number++
	next, err := r.backend.OpenWriter(r.ctx, r.path(), kv.Create, r.opts)
	if err == nil {
		r.current, r.size = next, 0
	}
	return err
}

// describe repeats the reserved records, so that each shard stands by itself.
func (r *roller) describe(reserved []kv.Record) error {
	r.count(reserved)
	return r.current.WriteBatch(reserved)
}

func (r *roller) count(records []kv.Record) {
	for _, record := range records {
		r.size += int64(len(record.Key) + len(record.Value) + frameEstimate)
	}
}

func (r *roller) roll() error {
	reserved, err := r.current.Reserved()
	if err != nil {
		return err
	}
	if err := r.current.Close(); err != nil {
		return err
	}
	r.earlier.close()
	r.earlier.add(store.Shard{Path: r.path(), Backend: r.backend.Name})
	if err := r.startNext(); err != nil {
		return err
	}
	return r.describe(reserved)
}

func (r *roller) Write(key, value []byte) error {
	return r.WriteBatch([]kv.Record{{Key: key, Value: value}})
}

func (r *roller) WriteBatch(records []kv.Record) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failed == nil && r.size >= r.limit && len(records) > 0 && r.current.Len() > 0 {
		r.failed = r.roll()
	}
	if r.failed != nil {
		return r.failed
	}
	for _, record := range records {
		if has, err := r.earlier.has(r.ctx, record.Key); err != nil || has {
			return cmp.Or(err, store.KeyError(r.folder, bytes.Clone(record.Key), kv.ErrKeyExists))
		}
	}
	err := r.current.WriteBatch(records)
	if err == nil {
		r.count(records)
	}
	return err
}

func (r *roller) Has(key []byte) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failed != nil {
		return false, r.failed
	}
	if has, err := r.current.Has(key); has || err != nil {
		return has, err
	}
	return r.earlier.has(r.ctx, key)
}

func (r *roller) Flush() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failed != nil {
		return r.failed
	}
	return r.current.Flush()
}

func (r *roller) Reserved() ([]kv.Record, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current.Reserved()
}

// Len and Info describe the shard that is being written.
func (r *roller) Len() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current.Len()
}

func (r *roller) Info() kv.Info {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current.Info()
}

func (r *roller) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil
	}
	r.earlier.close()
	err := errors.Join(r.failed, r.current.Close(), r.lock.Close())
	r.closed, r.failed = true, fmt.Errorf("%s: %w", r.folder, kv.ErrClosed)
	return err
}
