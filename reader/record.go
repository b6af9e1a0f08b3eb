package reader

import (
	"cmp"
	"iter"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// Sample is one record's tensors, by field name.
type Sample = format.Sample

// Record is a sample and its key. An empty Key means that it has none.
type Record = format.Record

// At returns record i, or [kv.ErrNotFound] if i is not in [0, Len).
func (d *Dataset) At(i int) (r Record, err error) {
	err = d.lend(i, func(h *handle, key, payload []byte) (err error) {
		r.Key = string(key)
		r.Sample, err = h.decode(key, payload)
		return err
	})
	return r, err
}

// Key returns the key of record i without decoding its sample.
func (d *Dataset) Key(i int) (key string, err error) {
	err = d.lend(i, func(_ *handle, k, _ []byte) error {
		key = string(k)
		return nil
	})
	return key, err
}

func (d *Dataset) lend(number int, use func(h *handle, key, payload []byte) error) error {
	v, err := d.acquire()
	if err != nil {
		return err
	}
	defer v.Unref()
	if number < 0 || number >= v.len() {
		return store.RangeError(d.source.path, number, v.len())
	}
	return v.lend(number, use)
}

func (v *version) lend(number int, use func(h *handle, key, payload []byte) error) error {
	i := v.locate(number)
	return v.read(v.source.ctx, v.parts[i].place, func(h *handle, offset int) error {
		return h.store.Lend([]int{offset + number - v.starts[i]}, func(_ int, key, payload []byte) error { return use(h, key, payload) })
	})
}

// Scan yields, in order, the records whose keys start with prefix: all records if
// it is empty. It ends after the first error.
func (d *Dataset) Scan(prefix string) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		v, err := d.acquire()
		if err != nil {
			yield(Record{}, err)
			return
		}
		defer v.Unref()
		s := scanner{dataset: d, version: v, prefix: prefix, yield: yield}
		for i := 0; i < len(v.parts) && !s.stopped && !strings.HasPrefix(prefix, kv.ReservedPrefix); i++ {
			if err := s.scanPart(i); err != nil {
				yield(Record{}, err)
				return
			}
		}
	}
}

// scanner is one run of Scan.
type scanner struct {
	dataset *Dataset
	version *version
	prefix  string
	yield   func(Record, error) bool
	stopped bool // by the caller
}

func (s *scanner) scanPart(i int) error {
	v := s.version
	p := &v.parts[i]
	if p.records == 0 {
		return nil
	}
	matches := 0 // so far; a store that is gone midway is not scanned again from its start
	if p.id == p.summary.ID {
		moved := false
		err := v.read(v.source.ctx, p.place, func(h *handle, _ int) error {
			if moved = h.shard != p.shard; moved {
				return nil
			}
			return s.scanStore(h, p.records, &matches)
		})
		if err != nil || !moved {
			return err
		}
	}

	// The part is a run inside a larger store, so it is read by number.
	for number := v.starts[i]; number < v.starts[i+1] && !s.stopped; number++ {
		var r Record
		err := v.lend(number, func(h *handle, key, payload []byte) (err error) {
			if r.Key = string(key); strings.HasPrefix(r.Key, s.prefix) {
				r.Sample, err = h.decode(key, payload)
			}
			return err
		})
		if err = cmp.Or(s.dataset.check(), err); err != nil {
			return err
		}
		if r.Sample != nil && matches > 0 {
			matches--
		} else if r.Sample != nil {
			s.stopped = !s.yield(r, nil)
		}
	}
	return nil
}

// scanStore yields a store's matches, and counts them. Without a prefix it stops after
// that many records.
func (s *scanner) scanStore(h *handle, records int, matches *int) error {
	for r, err := range h.store.Scan([]byte(s.prefix)) {
		if err = cmp.Or(s.dataset.check(), err); err != nil {
			return err
		}
		h.shard.mu.RLock()
		sample, err := h.decode(r.Key, r.Value)
		h.shard.mu.RUnlock()
		if err != nil {
			return err
		}
		*matches++
		s.stopped = !s.yield(Record{Key: string(r.Key), Sample: sample}, nil)
		if s.stopped || *matches == records && s.prefix == "" {
			break
		}
	}
	return nil
}
