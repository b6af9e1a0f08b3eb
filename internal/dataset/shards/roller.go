package shards

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// DefaultSize is the size at which a shard is closed, unless another is asked for.
const DefaultSize = 256 << 20

// frameEstimate is about what a store adds to each key and value.
const frameEstimate = 24

// roller writes one name's shards of a folder, and seals each before it begins the next.
// On a file system a shard grows in place. In an object store it is a Draft, which each
// Flush seals and publishes.
type roller struct {
	ctx     context.Context
	folder  *Folder
	name    string
	limit   int64
	backend store.Backend
	opts    kv.WriteOptions
	lock    io.Closer

	mu       sync.Mutex   // guards the fields below; unexported methods need it held
	current  store.Writer // in an object store, nil from a seal until the next write
	serial   int          // of the newest shard
	size     int64        // of current, about
	reserved []kv.Record  // which every shard repeats, so that it stands by itself
	previous ledger.Previous
	earlier  earlier
	failed   error
	closed   bool

	// In an object store, Len and Info cover the sealed shards too.
	sealedRecords int
	sealedBytes   int64
	unsealed      bool // whether the name has no shard yet
}

// path returns where the newest shard grows on a file system.
func (r *roller) path() string {
	return vfs.Join(r.folder.Path, writerStem(r.name, r.serial)+store.Extension(r.backend.Name))
}

// begin starts the next shard.
func (r *roller) begin() (err error) {
	r.serial++
	var next store.Writer
	if r.folder.objects {
		next, err = r.folder.NewDraft(r.ctx, writerStem(r.name, r.serial), r.backend.Name, r.opts)
	} else {
		next, err = r.backend.OpenWriter(r.ctx, r.path(), kv.Create, r.opts)
	}
	if err != nil {
		return err
	}
	r.current = next
	r.size = 0
	return r.describe()
}

// describe gives a shard that has no reserved records its first.
func (r *roller) describe() error {
	records := r.reserved
	// An object's name says how many records it has, but a file's does not.
	if r.previous.ID != "" && len(records) > 0 && !r.folder.objects {
		records = append(slices.Clone(records), r.previous.Record())
	}
	r.count(records)
	return r.current.WriteBatch(records)
}

func (r *roller) count(records []kv.Record) {
	for _, record := range records {
		r.size += int64(len(record.Key) + len(record.Value) + frameEstimate)
	}
}

// remember notes what later shards need to know of some records.
func (r *roller) remember(records []kv.Record) {
	for _, record := range records {
		if seal.IsReserved(record.Key) {
			if key := string(record.Key); key == ledger.PreviousKey || key == ledger.LineageKey {
				continue // it speaks of one shard only
			}
			r.reserved = append(r.reserved, kv.Record{Key: bytes.Clone(record.Key), Value: bytes.Clone(record.Value)})
		}
		if r.folder.objects && len(record.Key) > 0 {
			r.earlier.exact.add(record.Key)
		}
	}
}

// seal closes the current shard for good.
func (r *roller) seal() (err error) {
	shard := r.current
	var e Entry
	if draft, ok := shard.(*Draft); ok {
		r.current = nil
		e, err = draft.Publish(r.ctx)
	} else {
		_, name := vfs.Split(r.path())
		e = r.folder.entry(File{Name: name})
		err = shard.Close()
	}
	if err != nil {
		return err
	}
	r.previous = ledger.Previous{ID: shard.Info().ID, Records: shard.Len()}
	r.sealedRecords += e.Records
	r.sealedBytes += e.Size
	r.unsealed = false
	r.earlier.close()
	if !r.folder.objects {
		r.earlier.add(ownShard{Entry: e})
	}
	return nil
}

// fail ends the writer for good, if err is not nil.
func (r *roller) fail(err error) error {
	if r.failed = err; err != nil && r.folder.objects {
		r.failed = fmt.Errorf("%s: the writer has failed, and what was not flushed may be lost: %w", r.folder.Path, err)
	}
	return r.failed
}

func (r *roller) Write(key, value []byte) error {
	return r.WriteBatch([]kv.Record{{Key: key, Value: value}})
}

func (r *roller) WriteBatch(records []kv.Record) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failed != nil || len(records) == 0 {
		return r.failed
	}
	if r.folder.objects {
		return r.writeToDraft(records)
	}
	// A full shard stays open until there is more to write, so that none is left empty.
	if r.size >= r.limit && r.current.Len() > 0 {
		if r.fail(r.seal()) != nil || r.fail(r.begin()) != nil {
			return r.failed
		}
	}
	if err := r.checkKeys(records); err != nil {
		return err
	}
	if err := r.current.WriteBatch(records); err != nil {
		return err
	}
	r.count(records)
	r.remember(records)
	return nil
}

// writeToDraft is WriteBatch for an object store. It refuses bad records itself, since
// the draft's errors would speak of a local file.
func (r *roller) writeToDraft(records []kv.Record) error {
	info := r.info()
	if err := store.CheckBatch(&info, records); err != nil {
		return err
	}
	if err := r.checkKeys(records); err != nil {
		return err
	}
	if len(records) > 1 {
		inBatch := keySet{}
		for _, record := range records {
			if len(record.Key) > 0 && inBatch.has(record.Key) {
				return store.KeyError(r.folder.Path, record.Key, kv.ErrKeyExists)
			}
			inBatch.add(record.Key)
		}
	}
	if r.current == nil && r.fail(r.begin()) != nil || r.fail(r.current.WriteBatch(records)) != nil {
		return r.failed
	}
	r.remember(records)
	if r.current.Len() > 0 && r.current.Info().Bytes >= r.limit {
		return r.fail(r.seal())
	}
	return nil
}

func (r *roller) checkKeys(records []kv.Record) error {
	for _, record := range records {
		if has, err := r.earlier.has(r.ctx, record.Key); err != nil || has {
			return cmp.Or(err, store.KeyError(r.folder.Path, record.Key, kv.ErrKeyExists))
		}
	}
	return nil
}

func (r *roller) Has(key []byte) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failed != nil {
		return false, r.failed
	}
	if !r.folder.objects {
		if has, err := r.current.Has(key); has || err != nil {
			return has, err
		}
	}
	return r.earlier.has(r.ctx, key)
}

func (r *roller) Flush() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.failed != nil || r.current == nil:
		return r.failed
	case r.folder.objects:
		return r.fail(r.seal())
	}
	return r.current.Flush()
}

func (r *roller) Reserved() ([]kv.Record, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.reserved), r.failed
}

// Len and Info describe the shard that is being written, and in an object store all of
// the name's shards together.
func (r *roller) Len() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current == nil {
		return r.sealedRecords
	}
	return r.sealedRecords + r.current.Len()
}

func (r *roller) Info() kv.Info {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.info()
}

func (r *roller) info() kv.Info {
	if !r.folder.objects {
		return r.current.Info()
	}
	info := kv.Info{Backend: store.BinFile, ID: r.previous.ID, LiveReaders: true, MaxKeySize: kv.MaxKeySize, MaxValueSize: kv.MaxValueSize}
	if r.current != nil {
		info = r.current.Info()
	}
	info.Path = r.folder.Path
	info.Bytes += r.sealedBytes
	return info
}

func (r *roller) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil
	}
	if r.failed == nil && r.unsealed && r.current == nil {
		_ = r.fail(r.begin())
	}
	if r.failed == nil && r.current != nil {
		_ = r.fail(r.seal())
	}
	// After a failure a shard may still be open.
	if draft, ok := r.current.(*Draft); ok {
		draft.Discard()
	} else if r.current != nil {
		_ = r.current.Close()
	}
	r.earlier.close()
	r.earlier = earlier{}
	err := errors.Join(r.failed, r.lock.Close())
	r.closed = true
	r.failed = fmt.Errorf("%s: %w", r.folder.Path, kv.ErrClosed)
	return err
}
