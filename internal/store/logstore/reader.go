package logstore

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"sort"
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
	fp, err := f.takeFingerprint(t.end)
	if err != nil {
		t.unrefIndex()
		return nil, errors.Join(err, handle.Close())
	}
	if t.base == nil && !opts.SkipSavingIndex {
		f.offerIndex(&t)
	}
	r := &Reader{fsys: fsys, format: format, path: path, opts: opts, stat: f.stat}
	r.view.Set(newView(f.identity, t, region.New(handle, t.end), fp, !opts.SkipChecksums))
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
	return store.FileState{Stamp: vfs.StampOf(r.stat), Clean: cleanEnd > 0 && r.stat.Size() == cleanEnd}
}

// Get implements kv.Reader.
func (r *Reader) Get(key []byte) (value []byte, err error) {
	hash := logindex.Hash(key)
	if x := r.view.Load().base; x != nil {
		x.PrefetchMatches(hash) // it cannot fault, so it need not wait for a hold on the view
	}
	err = r.with(func(v *view, c *cursor) error {
		c.rows[0] = v.keyRow(hash)
		if c.chooseReadAhead(c.rows[:1], 0) {
			if err := c.locateKeys(v, c.rows[:1], true); err != nil {
				return err
			}
		}
		if err := v.get(c, key, hash); err != nil {
			return err
		}
		value = clone(c.Value)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return value, nil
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

// Number implements store.KeyNumberer.
func (r *Reader) Number(key []byte) (number int, err error) {
	err = r.with(func(v *view, c *cursor) (err error) {
		if seal.IsReserved(key) {
			return store.KeyError(v.path, key, kv.ErrNotFound)
		}
		if err := v.get(c, key, logindex.Hash(key)); err != nil {
			return err
		}
		// Offsets rise with numbers.
		number = sort.Search(v.len(), func(i int) bool {
			off, _, spanErr := v.span(i)
			err = cmp.Or(err, spanErr)
			return off >= c.found
		})
		if err != nil {
			return err
		}
		if s, err := v.locate(number); err != nil || s.off != c.found {
			return v.damaged(c.found, key, "damage around the record hides its number")
		}
		return nil
	})
	return number, err
}

// KeyBound implements store.KeyFinder.
func (r *Reader) KeyBound() store.KeyBound { return r.view.Load().bound }

// KeyHashes implements store.KeyHasher.
func (r *Reader) KeyHashes(dst []uint32) (hashes []uint32, err error) {
	err = r.with(func(v *view, _ *cursor) (err error) {
		if v.lost {
			return v.damage
		}
		hashes, err = logindex.AppendHashes(dst, v.base, v.keys, v.end)
		return err
	})
	return hashes, err
}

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
	err = r.Lend([]int{i}, func(_ int, key, value []byte) error {
		record = cloneRecord(key, value)
		return nil
	})
	if err != nil {
		return kv.Record{}, err
	}
	return record, nil
}

func (v *view) locate(i int) (s span, err error) {
	if uint(i) >= uint(v.len()) {
		return s, store.RangeError(v.path, i, v.len())
	}
	s.off, s.size, err = v.span(i)
	return s, err
}

// Close implements kv.Reader. Reads under way finish first on their own view.
func (r *Reader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.view.Close()
	return nil
}
