package logstore

import (
	"bytes"
	"slices"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

// maxKeptHashes is the size past which making a new set is cheaper than clearing the old.
const maxKeptHashes = 4096

// checkKeys fills w.hashes, and refuses a key that the store or the batch has already.
func (w *Writer) checkKeys(records []kv.Record) error {
	w.hashes = w.hashes[:0]
	if len(w.seen) > maxKeptHashes || w.seen == nil {
		w.seen = make(map[uint32]struct{})
	} else if len(w.seen) > 0 {
		clear(w.seen)
	}
	distinct := true // as keys that rise are
	for i := 1; i < len(records) && distinct; i++ {
		distinct = bytes.Compare(records[i-1].Key, records[i].Key) < 0
	}
	for i, r := range records {
		if len(r.Key) == 0 {
			w.hashes = append(w.hashes, 0)
			continue
		}
		hash := logindex.Hash(r.Key)
		w.hashes = append(w.hashes, hash)
		has, err := w.has(r.Key, hash)
		if err != nil {
			return err
		}
		if !distinct && !has {
			before := len(w.seen)
			if w.seen[hash] = struct{}{}; len(w.seen) == before {
				has = slices.ContainsFunc(records[:i], func(e kv.Record) bool { return bytes.Equal(e.Key, r.Key) })
			}
		}
		if has {
			return store.KeyError(w.path, r.Key, kv.ErrKeyExists)
		}
	}
	return nil
}

// Has implements store.Writer.
func (w *Writer) Has(key []byte) (bool, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failed != nil || len(key) == 0 {
		return false, w.failed
	}
	return w.has(key, logindex.Hash(key))
}

func (w *Writer) has(key []byte, hash uint32) (bool, error) {
	if w.bound.Below(key) && !seal.IsReserved(key) {
		return false, nil
	}
	if w.base == nil {
		w.matches = w.keys.AppendMatches(w.matches[:0], hash, w.end)
	} else if w.guard(func() (err error) {
		w.matches, err = w.appendMatches(w.matches[:0], hash)
		return err
	}) != nil {
		if err := w.rescan(); err != nil {
			return false, err
		}
		return w.has(key, hash)
	}
	for _, off := range w.matches {
		if err := w.read(off); err != nil || bytes.Equal(w.probe.Key, key) {
			return err == nil, err
		}
	}
	return false, nil
}
