package shardcache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"

	"github.com/larderdb/larder/backends/remote"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

// A record read in place takes about as long as fetching readCost bytes. A shard
// is fetched once such reads have cost as much as that would, so neither a few
// lookups nor a cache that is too small can waste more than half the effort.
const (
	readCost = 256 << 10
	minReads = 8
)

// CopyFunc writes the bytes of a remote file between two offsets to w.
type CopyFunc func(ctx context.Context, w io.Writer, from, to int64) error

// Source is a remote shard.
type Source struct {
	// Info and Records describe it as it is now.
	Info    kv.Info
	Records int
	// Tag tells it from other files that have had its path, id and size.
	Tag string
	// Far reads it in place. If it is nil, OpenFar is called when that is first needed.
	Far     store.Reader
	OpenFar func(ctx context.Context) (store.Reader, error)
	// Copy reads its bytes.
	Copy CopyFunc
}

// version is a shard at one length.
type version struct {
	kv.Info
	records int
}

// Reader reads a Source. It is a [store.Reader], a [store.Prefetcher], a
// [store.KeyFinder], a [store.KeyNumberer], a [store.FileStater] and a [kv.Refresher].
type Reader struct {
	src   Source
	opts  kv.ReadOptions
	cache cache
	ctx   context.Context // ends with Close
	stop  context.CancelFunc
	busy  chan struct{} // held while a copy is opened or fetched

	farMu sync.Mutex
	far   store.Reader

	mu      sync.Mutex
	version version
	near    *localCopy
	nearOf  version // older than version if the shard has grown since
	reads   int64   // in place, since the last fetch
}

// NewReader returns a reader of src, which takes over src.Far.
func NewReader(src Source, opts kv.ReadOptions, settings remote.Settings) *Reader {
	r := &Reader{src: src, opts: opts, cache: newCache(settings), busy: make(chan struct{}, 1),
		far: src.Far, version: version{src.Info, src.Records}}
	r.ctx, r.stop = context.WithCancel(context.Background())
	return r
}

func (r *Reader) current() version {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.version
}

// Len returns the number of records.
func (r *Reader) Len() int { return r.current().records }

// Info describes the remote shard.
func (r *Reader) Info() kv.Info { return r.current().Info }

// FileState is that of the remote file. An object has none, and is always whole.
func (r *Reader) FileState() store.FileState {
	if far, ok := r.src.Far.(store.FileStater); ok {
		return far.FileState()
	}
	return store.FileState{Clean: true}
}

// Source returns the shard as the reader now sees it.
func (r *Reader) Source() Source {
	src, v := r.src, r.current()
	src.Info, src.Records = v.Info, v.records
	return src
}

func (r *Reader) errClosed() error { return fmt.Errorf("%s: %w", r.src.Info.Path, kv.ErrClosed) }

func (r *Reader) openFar() (far store.Reader, err error) {
	r.farMu.Lock()
	defer r.farMu.Unlock()
	if r.ctx.Err() != nil {
		return nil, r.errClosed()
	}
	if r.far == nil {
		if far, err = r.src.OpenFar(r.ctx); err != nil {
			return nil, err
		}
		r.far = far
	}
	return r.far, nil
}

// held returns the open copy, held, if it has at least that many records, or,
// given -1, all that the shard has.
func (r *Reader) held(records int) *localCopy {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.near != nil && (r.nearOf.Bytes == r.version.Bytes || records >= 0 && records <= r.nearOf.records) && r.near.hold() {
		return r.near
	}
	return nil
}

// copy returns a copy of the whole shard, held, or nil if the need gets none.
func (r *Reader) copy(ctx context.Context, need need) (*localCopy, error) {
	select {
	case r.busy <- struct{}{}:
		defer func() { <-r.busy }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if near := r.held(-1); near != nil {
		return near, nil
	}
	v := r.current()
	near, err := r.cache.open(ctx, r.src, v, need, r.opts)
	r.mu.Lock()
	defer r.mu.Unlock()
	if need != ifCached {
		r.reads = 0
	}
	if errors.Is(err, errNoRoom) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if r.near != nil {
		r.near.drop()
	}
	r.near, r.nearOf = near, v
	return near, nil
}

// use calls read on the best reader for that many reads among the first records
// (-1 for all of them).
func (r *Reader) use(reads, records int, read func(store.Reader) error) (err error) {
	if r.ctx.Err() != nil {
		return r.errClosed()
	}
	near := r.held(records)
	if near == nil {
		need := ifCached
		r.mu.Lock()
		if r.reads += int64(reads); reads > 0 && r.reads >= max(minReads, r.version.Bytes/readCost) {
			need = ifRoom
		}
		r.mu.Unlock()
		if near, err = r.copy(r.ctx, need); err != nil {
			if r.ctx.Err() != nil {
				return r.errClosed()
			}
			return err
		}
	}
	if near == nil {
		far, err := r.openFar()
		if err != nil {
			return err
		}
		return read(far)
	}
	defer near.release()
	if err = read(near.Reader); err != nil {
		return r.failedNear(near, err)
	}
	return nil
}

// failedNear makes an error of the copy speak of the shard. A damaged copy is
// thrown away, since the damage may be the local disk's.
func (r *Reader) failedNear(near *localCopy, err error) error {
	var damage *kv.CorruptError
	if errors.As(err, &damage) && damage.Path == near.path {
		discard(near.path)
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.near == near {
			r.near = nil
		}
	}
	return rename(err, near.path, r.src.Info.Path)
}

// Get returns the value of key.
func (r *Reader) Get(key []byte) (value []byte, err error) {
	reads := 1
	if seal.IsReserved(key) {
		reads = 0
	}
	err = r.use(reads, -1, func(s store.Reader) (err error) {
		value, err = s.Get(key)
		return err
	})
	return value, err
}

// Has reports whether the shard has the key.
func (r *Reader) Has(key []byte) (bool, error) {
	_, err := r.Get(key)
	if errors.Is(err, kv.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// Number returns the number of the record with the key.
func (r *Reader) Number(key []byte) (number int, err error) {
	err = r.use(1, -1, func(s store.Reader) (err error) {
		numberer, ok := s.(store.KeyNumberer)
		if !ok {
			return errors.ErrUnsupported
		}
		number, err = numberer.Number(key)
		return err
	})
	return number, err
}

// KeyBound bounds the shard's keys. If it cannot be read, no key is above the bound.
func (r *Reader) KeyBound() store.KeyBound {
	bound, err := r.ReadKeyBound()
	if err != nil { // the lookup that follows reports it
		return store.KeyBound(bytes.Repeat([]byte{0xff}, len(bound)))
	}
	return bound
}

// ReadKeyBound is KeyBound, but says why the bound cannot be read.
func (r *Reader) ReadKeyBound() (bound store.KeyBound, err error) {
	err = r.use(0, -1, func(s store.Reader) error {
		finder, ok := s.(store.KeyFinder)
		if !ok {
			return errors.ErrUnsupported
		}
		bound = finder.KeyBound()
		return nil
	})
	return bound, err
}

// At returns record i.
func (r *Reader) At(i int) (record kv.Record, err error) {
	err = r.use(1, max(i+1, -1), func(s store.Reader) (err error) {
		record, err = s.At(i)
		return err
	})
	return record, err
}

// Scan yields the records whose keys start with prefix. Unless they are reserved
// records, it fetches the shard.
func (r *Reader) Scan(prefix []byte) iter.Seq2[kv.Record, error] {
	return func(yield func(kv.Record, error) bool) {
		reads := 1 << 30
		if seal.IsReserved(prefix) {
			reads = 0
		}
		err := r.use(reads, -1, func(s store.Reader) error {
			for record, err := range s.Scan(prefix) {
				if r.ctx.Err() != nil {
					return r.errClosed()
				}
				if err != nil || !yield(record, nil) {
					return err
				}
			}
			return nil
		})
		if err != nil {
			yield(kv.Record{}, err)
		}
	}
}

// Lend calls fn for each of the numbered records.
func (r *Reader) Lend(numbers []int, fn func(i int, key, value []byte) error) error {
	r.mu.Lock()
	copied, grown := r.nearOf.records, r.near != nil && r.nearOf.Bytes != r.version.Bytes
	r.mu.Unlock()
	if !grown || len(numbers) == 0 {
		return r.use(len(numbers), -1, func(s store.Reader) error { return s.Lend(numbers, fn) })
	}
	// Only what was written since the fetch has to be read in place.
	for from := 0; from < len(numbers); {
		to, records := from+1, -1
		if numbers[from] < copied {
			records = copied
		}
		for to < len(numbers) && (numbers[to] < copied) == (numbers[from] < copied) {
			to++
		}
		err := r.use(to-from, records, func(s store.Reader) error {
			return s.Lend(numbers[from:to], func(i int, key, value []byte) error { return fn(from+i, key, value) })
		})
		if err != nil {
			return err
		}
		from = to
	}
	return nil
}

// LendKeys calls fn for the value of each key.
func (r *Reader) LendKeys(keys [][]byte, fn func(i int, value []byte) error) error {
	return r.use(len(keys), -1, func(s store.Reader) error { return s.LendKeys(keys, fn) })
}

// Prefetch brings the shard into the cache and keeps it there until release. A
// shard that is larger than the whole cache stays where it is.
func (r *Reader) Prefetch(ctx context.Context) (release func(), err error) {
	if r.ctx.Err() != nil {
		return nil, r.errClosed()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	near, err := r.copy(ctx, always)
	if err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() {
		if near != nil {
			near.release()
			near.drop()
			r.cache.trim()
		}
	}), nil
}

// Refresh moves on to what has been added to the shard, if it is one that grows.
func (r *Reader) Refresh(ctx context.Context) error {
	if r.ctx.Err() != nil {
		return r.errClosed()
	}
	far, ok := r.src.Far.(kv.Refresher)
	if !ok {
		return nil
	}
	r.farMu.Lock()
	defer r.farMu.Unlock()
	if err := far.Refresh(ctx); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.version = version{r.src.Far.Info(), r.src.Far.Len()}
	return nil
}

// Close releases the reader. Its copy stays in the cache.
func (r *Reader) Close() error {
	r.stop()
	r.mu.Lock()
	if r.near != nil {
		r.near.drop() // one that is in use expires
	}
	r.mu.Unlock()
	r.farMu.Lock()
	far := r.far
	r.farMu.Unlock()
	if far != nil {
		return far.Close()
	}
	return nil
}
