package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"sync"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/refs"
	"github.com/larderdb/larder/internal/sys/region"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// Reader reads a log store. It implements store.Reader and kv.Refresher.
type Reader struct {
	fsys   vfs.FS
	format *Format
	path   string
	opts   kv.ReadOptions
	view   refs.Current[view, *view]

	mu      sync.Mutex  // for changing view, and the fields below
	stat    fs.FileInfo // the file when it was last looked at
	tainted bool        // a failed Refresh left view's key table unfit to grow
}

func refuseBucket(format *Format, path string, opts kv.ReadOptions) error {
	if opts.Bucket != "" {
		return fmt.Errorf("%s: the %s backend has no buckets", path, format.Backend)
	}
	return nil
}

// OpenReader opens the store at path.
func OpenReader(fsys vfs.FS, format *Format, path string, opts kv.ReadOptions) (*Reader, error) {
	if err := refuseBucket(format, path, opts); err != nil {
		return nil, err
	}
	f, handle, t, err := openTable(fsys, format, path)
	if err != nil {
		return nil, err
	}
	if t.base == nil && !opts.SkipSavingIndex {
		f.offerIndex(&t)
	}
	r := &Reader{fsys: fsys, format: format, path: path, opts: opts, stat: f.stat}
	r.view.Set(newView(f.identity, t, region.New(handle, t.end), !opts.SkipChecksums))
	return r, nil
}

// openTable opens a data file and finds its records.
func openTable(fsys vfs.FS, format *Format, path string) (f *file, handle vfs.File, t table, err error) {
	x := openIndex(fsys, path)
	if f, handle, err = openFile(fsys, format, path); err == nil {
		t, err = f.load(x)
	} else if x != nil {
		x.Region.Unref()
	}
	if err != nil && handle != nil {
		_ = handle.Close()
	}
	return f, handle, t, err
}

func (r *Reader) errClosed() error { return fmt.Errorf("%s: %w", r.path, kv.ErrClosed) }

// with calls fn on the current view. If the index proves damaged, it rebuilds
// the view and calls fn again.
func (r *Reader) with(fn func(v *view, c *cursor) error) error {
	for v := r.view.Ref(); v != nil; v = r.view.Ref() {
		err := v.run(fn)
		if err == nil || v.base == nil || !errors.Is(err, logindex.ErrBad) {
			return err
		}
		if err := r.rebuild(v); err != nil {
			return err
		}
	}
	return r.errClosed()
}

// Len implements kv.Reader.
func (r *Reader) Len() int { return r.view.Load().len() }

// Info implements kv.Describer.
func (r *Reader) Info() kv.Info {
	v := r.view.Load()
	return v.info(r.format, v.end)
}

// FileState implements store.FileStater.
func (r *Reader) FileState() store.FileState {
	r.mu.Lock()
	defer r.mu.Unlock()
	v := r.view.Load()
	cleanEnd := v.end
	if v.checked {
		cleanEnd = v.markEnd
	}
	return store.FileState{Stamp: vfs.StampOf(r.stat), Clean: r.stat.Size() == cleanEnd}
}

// Get implements kv.Reader.
func (r *Reader) Get(key []byte) (value []byte, err error) {
	hash := logindex.Hash(key)
	if x := r.view.Load().base; x != nil {
		x.PrefetchMatches(hash) // it cannot fault, so it need not wait for a hold on the view
	}
	err = r.with(func(v *view, c *cursor) error {
		v.expect(1)
		if err := v.get(c, key, hash); err != nil {
			return err
		}
		value = clone(c.Value)
		return nil
	})
	return value, err
}

func (v *view) get(c *cursor, key []byte, hash uint32) error {
	found, err := v.find(c, key, hash)
	if err == nil && !found {
		err = store.KeyError(v.path, key, kv.ErrNotFound)
	}
	return err
}

// Has implements store.KeyFinder.
func (r *Reader) Has(key []byte) (found bool, err error) {
	hash := logindex.Hash(key)
	err = r.with(func(v *view, c *cursor) (err error) {
		found, err = v.find(c, key, hash)
		return err
	})
	return found, err
}

// KeyBound implements store.KeyFinder.
func (r *Reader) KeyBound() store.KeyBound { return r.view.Load().bound }

// clone is bytes.Clone without spare capacity, and is never nil.
func clone(b []byte) []byte {
	c := make([]byte, len(b))
	copy(c, b)
	return c
}

func cloneRecord(key, value []byte) kv.Record {
	if len(key) == 0 {
		return kv.Record{Value: clone(value)}
	}
	return kv.Record{Key: clone(key), Value: clone(value)}
}

// At implements kv.Reader.
func (r *Reader) At(i int) (record kv.Record, err error) {
	err = r.with(func(v *view, c *cursor) error {
		s, err := v.locate(i)
		if err == nil {
			err = v.read(c, s, v.verify)
		}
		if err == nil {
			record = cloneRecord(c.Key, c.Value)
		}
		return err
	})
	return record, err
}

func (v *view) locate(i int) (s span, err error) {
	if uint(i) >= uint(v.len()) {
		return s, store.RangeError(v.path, i, v.len())
	}
	s.off, s.size, err = v.span(i)
	return s, err
}

// scanStep bounds the records, and about the bytes, that Scan copies at a time.
const scanStep, scanStepBytes = 256, 256 << 10

// Scan implements kv.Reader. It holds no view while the caller runs.
func (r *Reader) Scan(prefix []byte) iter.Seq2[kv.Record, error] {
	prefix = clone(prefix)
	reserved := seal.IsReserved(prefix)
	return func(yield func(kv.Record, error) bool) {
		start := r.view.Load()
		next, n := 0, start.len()
		if reserved {
			n = len(start.reserved)
		}
		var found []kv.Record
		step := func(v *view, c *cursor) (err error) {
			if reserved && v.lostReserved {
				return v.damage
			}
			for size := 0; next < n && len(found) < scanStep && size < scanStepBytes; next++ {
				var s span
				if reserved {
					s.off = v.reserved[next]
				} else if s, err = v.locate(next); err != nil {
					return err
				}
				// Records that do not match are checked too: damage may have changed the key.
				if err := v.read(c, s, v.verify || reserved); err != nil {
					return err
				}
				if bytes.HasPrefix(c.Key, prefix) {
					found, size = append(found, cloneRecord(c.Key, c.Value)), size+c.Size
				}
			}
			return nil
		}
		for more := true; more; found, more = found[:0], next < n {
			err := r.with(step)
			for _, record := range found {
				if r.view.Closed() {
					err = r.errClosed()
					break
				}
				if !yield(record, nil) {
					return
				}
			}
			if err != nil {
				yield(kv.Record{}, err)
				return
			}
		}
	}
}

// Close implements kv.Reader. Reads under way finish first on their own view.
func (r *Reader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.view.Close()
	return nil
}
