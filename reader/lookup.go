package reader

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

// Get returns the sample that has a key, or [kv.ErrNotFound]. If several shards
// have the key, the first of them answers.
func (d *Dataset) Get(key string) (Sample, error) {
	v, err := d.acquire()
	if err != nil {
		return nil, err
	}
	defer v.Unref()
	g := getters.Get().(*getter)
	defer getters.Put(g)
	g.keys[0] = append(g.keys[0][:0], key...)
	err = v.find(g.keys[0], func(h *handle) error {
		g.handle = h
		return h.store.LendKeys(g.keys[:], g.onValue)
	})
	sample := g.sample
	g.sample, g.handle = nil, nil
	return sample, err
}

// getter is what a Get shares with a store. It is reused, so that Get allocates
// only the sample.
type getter struct {
	keys    [1][]byte
	handle  *handle
	sample  Sample
	onValue func(int, []byte) error
}

var getters = sync.Pool{New: func() any {
	g := new(getter)
	g.onValue = func(_ int, payload []byte) (err error) {
		g.sample, err = g.handle.decode(g.keys[0], payload)
		return err
	}
	return g
}}

// Number returns the number of the first record that has a key, or [kv.ErrNotFound].
// Unlike [Dataset.Get], it finds no record that is newer than a pin.
func (d *Dataset) Number(key string) (number int, err error) {
	v, err := d.acquire()
	if err != nil {
		return 0, err
	}
	defer v.Unref()
	k := []byte(key)
	err = v.tryParts(k, func(i int) error {
		p := &v.parts[i]
		return v.read(v.source.ctx, p.place, func(h *handle, offset int) error {
			numberer, ok := h.store.(store.KeyNumberer)
			if !ok {
				return fmt.Errorf("%s: this store cannot tell the number of a key: %w", h.path(), errors.ErrUnsupported)
			}
			n, err := numberer.Number(k)
			if err == nil && (n < offset || n >= offset+p.records) {
				return kv.ErrNotFound
			}
			number = v.starts[i] + n - offset
			return err
		})
	})
	if err != nil {
		return 0, err
	}
	return number, nil
}

// Lookup fills b with the records that have those keys, in that order. It is
// faster than calling [Dataset.Get] for each. A missing key gives
// [kv.ErrNotFound]. After an error b is empty.
func (d *Dataset) Lookup(b *Batch, keys []string) error {
	return d.fill(b, len(keys), func(v *version, g *gatherer) error { return g.lookup(v, keys) })
}

func (g *gatherer) lookup(v *version, keys []string) error {
	g.keys, g.stage = g.keys[:0], g.stage[:0]
	for _, key := range keys {
		g.stage = append(g.stage, key...)
	}
	rest := g.stage
	for _, key := range keys {
		if !isUserKey(rest[:len(key)]) {
			return store.KeyError(v.source.path, []byte(key), kv.ErrNotFound)
		}
		g.keys = append(g.keys, rest[:len(key)])
		rest = rest[len(key):]
	}

	end := len(keys)
	lend := func(h *handle) error {
		g.asked = h
		g.first = g.batch.Len()
		return h.store.LendKeys(g.keys[g.first:end], g.onValue)
	}
	if len(v.parts) == 1 && v.len() > 0 {
		return v.byKey(0, lend)
	}
	for i, key := range g.keys {
		end = i + 1
		if err := v.find(key, lend); err != nil {
			return err
		}
	}
	return nil
}

func (g *gatherer) addValue(i int, payload []byte) error {
	return g.add(g.asked, g.keys[g.first+i], payload)
}

// find calls try on each store that may have a key, until it gives other than kv.ErrNotFound.
func (v *version) find(key []byte, try func(*handle) error) error {
	return v.tryParts(key, func(i int) error {
		err := v.byKey(i, func(h *handle) error {
			// Asking first saves making an error in each shard that lacks the key.
			if h.log != nil && i < len(v.parts)-1 {
				if has, err := h.log.Has(key); !has {
					return cmp.Or(err, kv.ErrNotFound)
				}
			}
			return try(h)
		})
		if _, pruned := err.(*removedError); pruned { //nolint:errorlint // follow returns it bare
			return kv.ErrNotFound
		}
		return err
	})
}

// tryParts calls try on each part that may have a key, in order, until it gives other
// than kv.ErrNotFound.
func (v *version) tryParts(key []byte, try func(part int) error) error {
	if isUserKey(key) {
		for i := range v.partsFor(key) {
			if v.parts[i].records == 0 {
				continue
			}
			if err := try(i); !errors.Is(err, kv.ErrNotFound) {
				return err
			}
		}
	}
	return store.KeyError(v.source.path, key, kv.ErrNotFound)
}

func isUserKey(key []byte) bool { return len(key) > 0 && !seal.IsReserved(key) }

// byKey calls try with part i's store, whose codebook can decode all that it finds.
func (v *version) byKey(i int, try func(*handle) error) error {
	return v.read(v.source.ctx, place{shard: v.parts[i].shard}, func(h *handle, _ int) error {
		h.shard.mu.RLock()
		defer h.shard.mu.RUnlock()
		if book := h.codebook.Load(); book != nil && !v.fits(book) {
			return v.mismatch(h.path(), book)
		}
		return try(h)
	})
}
