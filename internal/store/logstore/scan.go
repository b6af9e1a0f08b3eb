package logstore

import (
	"bytes"
	"iter"

	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

// scanStep bounds the records, and about the bytes, that Scan copies at a time.
const scanStep, scanStepBytes = 256, 256 << 10

// scanner is one run of Scan.
type scanner struct {
	prefix    []byte
	reserved  bool
	next, end int
	found     []kv.Record // copied, and not yet yielded
}

// Scan implements kv.Reader. It holds no view while the caller runs.
func (r *Reader) Scan(prefix []byte) iter.Seq2[kv.Record, error] {
	prefix = clone(prefix)
	return func(yield func(kv.Record, error) bool) {
		start := r.view.Load()
		s := scanner{prefix: prefix, reserved: seal.IsReserved(prefix), end: start.len()}
		if s.reserved {
			s.end = len(start.reserved)
		}
		for more := true; more; more = s.next < s.end {
			s.found = s.found[:0]
			err := r.with(s.step)
			for _, record := range s.found {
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

// step adds some records to s.found. Those before a damaged one stay there.
func (s *scanner) step(v *view, c *cursor) error {
	if s.reserved && v.lostReserved {
		return v.damage
	}
	if !s.reserved && v.data.Scattered() {
		v.bulk(scanStep)
	}
	// The records are taken back if the check of the file fails, or faults.
	found := s.found
	next, err := s.read(v, c, &found)
	if changed := v.checkFile(c); changed != nil {
		return changed
	}
	s.found, s.next = found, next
	return err
}

// read appends to found the next records that match, and returns where it stopped.
func (s *scanner) read(v *view, c *cursor, found *[]kv.Record) (next int, err error) {
	size := 0
	for next = s.next; next < s.end && len(*found) < scanStep && size < scanStepBytes; next++ {
		var at span
		if s.reserved {
			at.off = v.reserved[next]
		} else if at, err = v.locate(next); err != nil {
			return next, err
		}
		// Records that do not match are checked too: damage may have changed the key.
		if err := v.read(c, at, v.verify || s.reserved); err != nil {
			return next, err
		}
		if bytes.HasPrefix(c.Key, s.prefix) {
			*found = append(*found, cloneRecord(c.Key, c.Value))
			size += c.Size
		}
	}
	return next, nil
}
