package logstore

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

// table says where the records of a file are: those that an index covers, and
// in memory those after it. A copy keeps its view while the original grows.
type table struct {
	base     *logindex.Index // or nil
	inBase   int             // numbered records that base covers
	offsets  []int64         // of the numbered records after those
	keys     *logindex.Keys  // of all records after base
	reserved []int64         // of all reserved records
	end      int64           // of the last whole batch
	bound    store.KeyBound

	marked  tally // what the last mark counts
	markEnd int64 // where it ends

	damage       *kv.CorruptError // the first, if a scan met any
	lost         bool             // damage hides a record, and so its key
	lostReserved bool
}

func newTable(start int64) table { return table{keys: new(logindex.Keys), end: start} }

func (t *table) len() int { return t.inBase + len(t.offsets) }

func (t *table) tally() tally { return tally{t.len(), len(t.reserved)} }

// indexed returns how many bytes the index covers.
func (t *table) indexed() int64 {
	if t.base == nil {
		return 0
	}
	return t.base.End
}

func (t *table) unrefIndex() {
	if t.base != nil {
		t.base.Region.Unref()
	}
}

// add files the record at off. hash is ignored if it has no key.
func (t *table) add(off int64, key []byte, hash uint32) {
	if len(key) > 0 {
		t.keys.Add(hash, off)
	}
	if seal.IsReserved(key) {
		t.reserved = append(t.reserved, off)
	} else {
		t.offsets = append(t.offsets, off)
		t.bound.Raise(key)
	}
}

// span returns the offset of record i, and an estimate of its size, or 0.
func (t *table) span(i int) (off, size int64, err error) {
	if i < t.inBase {
		return t.base.Span(i)
	}
	rest := t.offsets[i-t.inBase:]
	if len(rest) == 1 {
		return rest[0], t.end - rest[0], nil
	}
	return rest[0], rest[1] - rest[0], nil
}

// appendMatches appends the offsets of the records whose keys have this hash.
func (t *table) appendMatches(dst []int64, hash uint32) (_ []int64, err error) {
	if t.base != nil {
		if dst, err = t.base.AppendMatches(dst, hash); err != nil || t.base.End == t.end {
			return dst, err
		}
	}
	return t.keys.AppendMatches(dst, hash, t.end), nil
}

// extend adds the whole batches between t.end and size. After an error the
// table must not be extended again.
func (t *table) extend(d *identity, r io.ReaderAt, size int64) error {
	if t.end >= size {
		return nil
	}
	s := &scan{table: t, identity: d, earlier: window{r: r, size: size, chunk: 256}}
	end, _, err := newWalker(d, r, size).walk(t.end, s, false)
	if err == nil && len(s.gaps) > 0 {
		err = t.damage // no mark came to number the records after it
	}
	t.end = end
	return err
}

// scan is the visitor that fills a table.
type scan struct {
	*table
	*identity
	gaps    []scannedGap // since the last mark
	hidden  tally        // reserved records lost so far
	earlier window
	other   Frame
	matches []int64
}

type scannedGap struct {
	gap
	before int // entries of offsets that come before it
}

func (s *scan) frame(off int64, f *Frame) error {
	switch {
	case f.Blank:
	case seal.IsOwn(f.Key):
		if m, ok := parseMark(f); ok {
			return s.mark(off, m, off+int64(f.Size))
		}
	case len(f.Key) == 0:
		s.add(off, nil, 0)
	default:
		hash := logindex.Hash(f.Key)
		if !s.checked && !seal.IsReserved(f.Key) && s.repeats(f.Key, hash, off) {
			s.add(off, nil, 0)
		} else {
			s.add(off, f.Key, hash)
		}
	}
	return nil
}

// repeats reports whether a foreign file had this key before. Only the first is
// filed, as a long run of one key would make the hash table quadratic.
func (s *scan) repeats(key []byte, hash uint32, off int64) bool {
	s.matches = s.keys.AppendMatches(s.matches[:0], hash, off)
	return slices.ContainsFunc(s.matches, func(at int64) bool {
		return s.earlier.frame(s.framing, &s.other, at) == nil && bytes.Equal(s.other.Key, key)
	})
}

func (s *scan) gap(g gap) error {
	if s.damage == nil {
		s.damage = s.damaged(g.off, g.key, g.cause.Error())
	}
	s.gaps = append(s.gaps, scannedGap{g, len(s.offsets)})
	return nil
}

// mark compares the count so far with a mark's. Records that damage hides keep
// their numbers, and point at the damage so that reading them reports it.
func (s *scan) mark(off int64, m mark, end int64) error {
	missing, missingReserved := m.records-s.len(), m.reserved-len(s.reserved)-s.hidden.reserved
	if missing < 0 || missingReserved < 0 || int64(missing) > off || len(s.gaps) == 0 && missing+missingReserved > 0 {
		return s.damaged(off, nil, miscount(m.tally, s.tally()))
	}
	s.hidden.reserved += missingReserved
	s.lost = s.lost || missing+missingReserved > 0
	s.lostReserved = s.lostReserved || missingReserved > 0
	if missing == len(s.gaps) && !slices.ContainsFunc(s.gaps, func(g scannedGap) bool { return !g.single }) {
		s.fillEachGap()
	} else if missing > 0 {
		// Nothing tells how the loss is spread, so what lies between the gaps has no sure number.
		first, last := s.gaps[0], s.gaps[len(s.gaps)-1]
		s.offsets = slices.Replace(s.offsets, first.before, last.before,
			slices.Repeat([]int64{first.off}, last.before-first.before+missing)...)
	}
	s.gaps, s.marked, s.markEnd = s.gaps[:0], m.tally, end
	return nil
}

// fillEachGap gives each gap one record number.
func (s *scan) fillEachGap() {
	if len(s.gaps) == 0 {
		return
	}
	for _, g := range s.gaps {
		s.offsets = append(s.offsets, g.off)
	}
	slices.Sort(s.offsets[s.gaps[0].before:])
}

func miscount(want, got tally) string {
	return fmt.Sprintf("%d records were written before this place, but %d are there",
		want.records+want.reserved, got.records+got.reserved)
}
