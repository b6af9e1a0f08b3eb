package treestore

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/refs"
	"github.com/larderdb/larder/kv"
)

type reader struct {
	current refs.Current[view, *view]
	view    *view // the only one that current ever has
	info    kv.Info
	// numbering returns the snapshot's reference to each record, after an audit.
	numbering func() ([]uint64, error)
}

// OpenReader opens a snapshot of the store at path.
func (d *Driver) OpenReader(path string, opts kv.ReadOptions) (store.Reader, error) {
	v, err := d.openView(path, opts, nil)
	if err != nil {
		return nil, err
	}
	r := &reader{view: v, info: d.infoAt(path)}
	v.Init(func() { _ = v.Close() }) // it was only read
	r.current.Set(v)
	r.numbering = sync.OnceValues(r.number)
	err = r.use(nil, func() error {
		if err := v.load(); err != nil || v.checked {
			return err
		}
		_, err := r.numbering() // a plain store has no other count
		return err
	})
	if err != nil {
		r.current.Close()
		return nil, err
	}
	r.info.ID, r.info.Bytes = v.id, DiskSize(path)
	return r, nil
}

func (r *reader) number() (places []uint64, err error) {
	places = make([]uint64, 0, min(r.view.tally.records, 1<<24))
	err = guard(r.info.Path, nil, func() error {
		return r.view.audit(func(key []byte, ref uint64) {
			if kindOf(key).numbered() {
				places = append(places, ref)
			}
		})
	})
	return places, err
}

// use runs fn under guard, and keeps the snapshot open meanwhile.
func (r *reader) use(lending *bool, fn func() error) error {
	if r.current.Ref() == nil {
		return fmt.Errorf("%s: %w", r.info.Path, kv.ErrClosed)
	}
	defer r.view.Unref()
	return guard(r.info.Path, lending, func() error {
		err := fn()
		if stale := r.view.Stale(); stale != nil {
			return stale
		}
		if lending != nil && *lending {
			return err // the caller's own
		}
		return r.view.explain(err)
	})
}

func (r *reader) Close() error {
	r.current.Close()
	return nil
}

func (r *reader) Len() int      { return r.view.tally.records }
func (r *reader) Info() kv.Info { return r.info }

func (r *reader) Get(key []byte) (value []byte, err error) {
	err = r.use(nil, func() error {
		lent, err := r.get(key)
		value = bytes.Clone(lent)
		return err
	})
	if err != nil {
		return nil, err
	}
	return value, nil
}

func (r *reader) get(key []byte) ([]byte, error) {
	switch {
	case seal.IsReserved(key):
		if i, ok := slices.BinarySearchFunc(r.view.reserved, key, compareKey); ok {
			return r.view.reserved[i].Value, nil
		}
	case len(key) > 0 && len(key) <= r.info.MaxKeySize:
		value, found, err := r.view.Get(key)
		if found {
			return r.view.payload(key, value)
		}
		if err == nil {
			_, err = r.numbering() // damage can hide a key
		}
		if err != nil {
			return nil, withKey(err, key)
		}
	}
	return nil, store.KeyError(r.info.Path, key, kv.ErrNotFound)
}

func compareKey(r kv.Record, key []byte) int { return bytes.Compare(r.Key, key) }

func (r *reader) At(i int) (record kv.Record, err error) {
	err = r.use(nil, func() error {
		key, value, err := r.at(i)
		record = clone(key, value)
		return err
	})
	if err != nil {
		return kv.Record{}, err
	}
	return record, nil
}

func (r *reader) at(i int) (key, value []byte, err error) {
	if i < 0 || i >= r.Len() {
		return nil, nil, store.RangeError(r.info.Path, i, r.Len())
	}
	places, err := r.numbering()
	if err != nil {
		return nil, nil, err
	}
	if key, value, err = r.view.At(places[i]); err != nil {
		return nil, nil, withKey(err, key)
	}
	value, err = r.view.payload(key, value)
	return shown(key), value, err
}

// Number implements store.KeyNumberer.
func (r *reader) Number(key []byte) (number int, err error) {
	err = r.use(nil, func() error {
		places, err := r.numbering()
		if err != nil {
			return err
		}
		var found bool
		number, found = slices.BinarySearchFunc(places, key, func(place uint64, key []byte) int {
			other, _, atErr := r.view.At(place)
			err = cmp.Or(err, atErr)
			return bytes.Compare(other, key)
		})
		if err == nil && (!found || seal.IsReserved(key)) {
			return store.KeyError(r.info.Path, key, kv.ErrNotFound)
		}
		return err
	})
	return number, err
}

func (r *reader) Lend(numbers []int, fn func(i int, key, value []byte) error) error {
	var lending bool
	return r.use(&lending, func() error {
		for i, number := range numbers {
			key, value, err := r.at(number)
			if err != nil {
				return err
			}
			lending = true
			if err := fn(i, key, value); err != nil {
				return err
			}
			lending = false
		}
		return nil
	})
}

func (r *reader) LendKeys(keys [][]byte, fn func(i int, value []byte) error) error {
	var lending bool
	return r.use(&lending, func() error {
		for i, key := range keys {
			value, err := r.get(key)
			if err != nil {
				return err
			}
			lending = true
			if err := fn(i, value); err != nil {
				return err
			}
			lending = false
		}
		return nil
	})
}
