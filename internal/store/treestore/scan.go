package treestore

import (
	"bytes"
	"iter"

	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

// A scan copies records out in chunks, so that the caller's loop body runs with
// no cursor open. A chunk ends at either limit.
const (
	chunkRecords = 256
	chunkBytes   = 1 << 20
)

func (r *reader) Scan(prefix []byte) iter.Seq2[kv.Record, error] {
	prefix = bytes.Clone(prefix)
	return func(yield func(kv.Record, error) bool) {
		s := scanner{reader: r, prefix: prefix}
		for !s.done {
			s.chunk = s.chunk[:0]
			err := r.use(nil, s.next)
			for _, record := range s.chunk {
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

type scanner struct {
	*reader
	prefix []byte
	chunk  []kv.Record
	last   []byte // the last key passed
	found  tally
	done   bool
}

// next fills the chunk. The records in it are good even if it fails.
func (s *scanner) next() error {
	v := s.view
	if seal.IsReserved(s.prefix) {
		for _, r := range v.reserved {
			if bytes.HasPrefix(r.Key, s.prefix) {
				s.chunk = append(s.chunk, clone(r.Key, r.Value))
			}
		}
		s.done = true
		return nil
	}
	from := s.prefix
	if s.last != nil {
		from = append(bytes.Clone(s.last), 0)
	}
	var failed error
	size, full := 0, false
	err := v.Range(from, func(key, value []byte) bool {
		if !bytes.HasPrefix(key, s.prefix) {
			return false
		}
		failed = s.take(key, value)
		size += len(value)
		full = size >= chunkBytes || len(s.chunk) >= chunkRecords
		return failed == nil && !full
	})
	if stale := v.Stale(); stale != nil {
		s.chunk = nil
		return stale
	}
	switch {
	case failed != nil:
		return failed
	case err != nil || full:
		return err
	}
	s.done = true
	if len(s.prefix) == 0 {
		return v.compare(s.found)
	}
	_, err = s.numbering() // damage can hide keys with the prefix
	return err
}

func (s *scanner) take(key, value []byte) error {
	if bytes.Compare(s.last, key) >= 0 {
		return s.view.damage(key, "the key is out of order")
	}
	s.last = append(s.last[:0], key...)
	s.found.add(key)
	if k := kindOf(key); k == keyed || k == keyless && len(s.prefix) == 0 {
		payload, err := s.view.payload(key, value)
		if err != nil {
			return err
		}
		s.chunk = append(s.chunk, clone(shown(key), payload))
	}
	return nil
}
