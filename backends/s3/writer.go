package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

// writer builds each shard as a local BinFile, and uploads it when it is sealed.
type writer struct {
	folder object
	ctx    context.Context
	opts   kv.WriteOptions
	limit  int64
	spool  string // the local folder of the open shard
	lock   io.Closer

	mu       sync.Mutex
	last     shardName    // of the last shard of this writer's name
	open     store.Writer // nil until something is written after a seal
	reserved []kv.Record
	sealed   int             // records in sealed shards
	bytes    int64           // and their size
	keys     keySet          // of the records written, and of earlier shards once read
	unread   []earlierShard  // earlier shards whose keys are not in keys yet
	bound    *store.KeyBound // of their keys, once needed
	failed   error
	closed   bool
}

func openWriter(ctx context.Context, url string, mode kv.Mode, opts kv.WriteOptions, sharding store.Sharding) (store.Writer, error) {
	if opts.Overwrite {
		return nil, fmt.Errorf("%s: a prefix of shards cannot be overwritten in one step: remove it first", url)
	}
	folder, err := resolve(ctx, url)
	if err != nil {
		return nil, err
	}
	name := cmp.Or(sharding.Name, seal.NewID()[:12])
	w := &writer{folder: folder, ctx: context.WithoutCancel(ctx), limit: cmp.Or(sharding.Size, shards.DefaultSize),
		opts: kv.WriteOptions{Checked: true, BufferSize: opts.BufferSize}, last: shardName{writer: name}, keys: keySet{}}
	if err := w.findEarlier(ctx, mode); err != nil {
		return nil, err
	}
	if w.spool, w.lock, err = newSpool(folder.settings.CacheDir); err != nil {
		return nil, fmt.Errorf("%s: cannot build shards in %s, which LARDER_CACHE_DIR can move: %w", url, folder.settings.CacheDir, err)
	}
	return w, nil
}

func (w *writer) Has(key []byte) (bool, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failed != nil {
		return false, w.failed
	}
	return w.has(key)
}

func (w *writer) Write(key, value []byte) error {
	return w.WriteBatch([]kv.Record{{Key: key, Value: value}})
}

func (w *writer) WriteBatch(records []kv.Record) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failed != nil || len(records) == 0 {
		return w.failed
	}
	info := shardInfo(w.folder.url(), "", 0)
	if err := store.CheckBatch(&info, records); err != nil {
		return err
	}
	if err := w.checkKeys(records); err != nil {
		return err
	}
	if err := w.begin(); err != nil {
		return w.fail(err)
	}
	if err := w.open.WriteBatch(records); err != nil {
		return w.fail(err)
	}
	for _, r := range records {
		w.remember(r)
	}
	if w.open.Len() > 0 && w.open.Info().Bytes >= w.limit {
		return w.fail(w.seal())
	}
	return nil
}

func (w *writer) checkKeys(records []kv.Record) error {
	inBatch := keySet{}
	for _, r := range records {
		has, err := w.has(r.Key)
		if err != nil {
			return err
		}
		if len(records) > 1 && len(r.Key) > 0 && !has {
			hash := hashKey(r.Key)
			_, has = inBatch[hash]
			inBatch[hash] = struct{}{}
		}
		if has {
			return store.KeyError(w.folder.url(), r.Key, kv.ErrKeyExists)
		}
	}
	return nil
}

func (w *writer) file() string { return filepath.Join(w.spool, "shard.bin") }

// begin opens a shard, unless one is open.
func (w *writer) begin() error {
	if w.open != nil {
		return nil
	}
	binfile, err := store.Lookup(store.BinFile)
	if err != nil {
		return err
	}
	if w.open, err = binfile.OpenWriter(w.ctx, w.file(), kv.Create, w.opts); err != nil {
		return err
	}
	return w.open.WriteBatch(w.reserved)
}

// seal uploads the open shard. Its index goes first, so a listed shard has one.
func (w *writer) seal() error {
	shard := w.open
	w.open = nil
	if err := shard.Close(); err != nil {
		return err
	}
	info := shard.Info()
	name := shardName{writer: w.last.writer, serial: w.last.serial + 1, records: shard.Len(), id: info.ID}
	target := w.folder.at(w.folder.dir() + name.String())
	if info.Bytes > maxUnindexed {
		if err := target.at(target.key+logindex.Suffix).upload(w.ctx, w.file()+logindex.Suffix); err != nil {
			return err
		}
	}
	if err := target.upload(w.ctx, w.file()); err != nil {
		return err
	}
	w.last, w.sealed, w.bytes = name, w.sealed+name.records, w.bytes+info.Bytes
	return os.Remove(w.file())
}

// fail ends the writer for good, if err is not nil.
func (w *writer) fail(err error) error {
	if err != nil {
		w.failed = fmt.Errorf("%s: the writer has failed, and what was not flushed may be lost: %w", w.folder.url(), err)
	}
	return w.failed
}

func (w *writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failed != nil || w.open == nil {
		return w.failed
	}
	return w.fail(w.seal())
}

func (w *writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil
	}
	err := w.failed
	// Even with no records, a new dataset must be there afterwards.
	if err == nil && w.last.serial == 0 {
		err = w.fail(w.begin())
	}
	if err == nil && w.open != nil {
		err = w.fail(w.seal())
	} else if w.open != nil {
		_ = w.open.Close()
	}
	w.closed, w.failed, w.open, w.keys = true, fmt.Errorf("%s: %w", w.folder.url(), kv.ErrClosed), nil, nil
	return errors.Join(err, os.RemoveAll(w.spool), w.lock.Close())
}

func (w *writer) Reserved() ([]kv.Record, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.reserved), w.failed
}

func (w *writer) Len() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open == nil {
		return w.sealed
	}
	return w.sealed + w.open.Len()
}

func (w *writer) Info() kv.Info {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open == nil {
		return shardInfo(w.folder.url(), w.last.id, w.bytes)
	}
	open := w.open.Info()
	return shardInfo(w.folder.url(), open.ID, w.bytes+open.Bytes)
}
