package logstore

import (
	"bytes"

	"github.com/larderdb/larder/internal/store/logindex"
)

// Lend implements kv.Lender.
func (r *Reader) Lend(numbers []int, fn func(i int, key, value []byte) error) error {
	done := 0
	return r.with(func(v *view, c *cursor) (err error) {
		far := v.expect(len(numbers))
		for done < len(numbers) {
			chunk := numbers[done:min(done+lendChunk, len(numbers))]
			spans := c.spans[:len(chunk)]
			for _, n := range chunk {
				if uint(n) < uint(v.inBase) {
					v.base.PrefetchSpan(n)
				}
			}
			for i, n := range chunk {
				if spans[i], err = v.locate(n); err != nil {
					return err
				}
			}
			// The kernel's own read-ahead serves records that come in order.
			if far && chunk[len(chunk)-1]-chunk[0] != len(chunk)-1 {
				v.fetch(c, spans)
			}
			for i, s := range spans {
				v.prefetchFor(i, spans)
				if err := v.read(c, s, v.verify); err != nil {
					return err
				}
				if err := fn(done, c.Key, c.Value); err != nil {
					return err
				}
				done++
			}
		}
		return nil
	})
}

// LendKeys implements kv.Lender.
func (r *Reader) LendKeys(keys [][]byte, fn func(i int, value []byte) error) error {
	done := 0
	return r.with(func(v *view, c *cursor) (err error) {
		far := v.expect(len(keys))
		for done < len(keys) {
			chunk := keys[done:min(done+lendChunk, len(keys))]
			spans := c.spans[:len(chunk)]
			for i, key := range chunk {
				if c.hashes[i] = logindex.Hash(key); v.base != nil {
					v.base.PrefetchMatches(c.hashes[i])
				}
			}
			for i := range chunk {
				if c.matches, err = v.appendMatches(c.matches[:0], c.hashes[i]); err != nil {
					return err
				}
				if spans[i] = noSpan; len(c.matches) > 0 {
					spans[i] = span{off: c.matches[0]}
				}
			}
			if far {
				v.fetch(c, spans)
			}
			for i, key := range chunk {
				v.prefetchFor(i, spans)
				// The first match is nearly always the record. If not, get looks again.
				if spans[i] == noSpan || v.read(c, spans[i], v.verify) != nil || !bytes.Equal(c.Key, key) {
					if err := v.get(c, key, c.hashes[i]); err != nil {
						return err
					}
				}
				if err := fn(done, c.Value); err != nil {
					return err
				}
				done++
			}
		}
		return nil
	})
}

// noSpan stands for a key that has no match. It is harmless to prefetch.
var noSpan = span{size: 1}
