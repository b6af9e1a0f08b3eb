package logindex

import "math/bits"

// slotStream yields the filled slots of one table, in order.
type slotStream struct {
	ready []slot // read, and not yet taken
	// A segment's slots come from pages. Those of a table in memory are all ready.
	pages pageStream
	left  int
	room  []slot
}

func (x *Index) slotsOf(s *segment) slotStream {
	return slotStream{pages: pageStream{x: x, number: s.slotPage}, left: s.keys}
}

// appendBelow appends the next slots whose hash is below limit and whose offset is below end.
func (t *slotStream) appendBelow(dst []slot, limit uint64, end int64) ([]slot, error) {
	for {
		for i, s := range t.ready {
			if s.next != 0 && uint64(s.hash) >= limit {
				t.ready = t.ready[i:]
				return dst, nil
			}
			if s.next != 0 && s.next <= end {
				dst = append(dst, s)
			}
		}
		t.ready = nil
		if t.left <= 0 {
			return dst, nil
		}
		if err := t.readPage(); err != nil {
			return dst, err
		}
	}
}

func (t *slotStream) readPage() error {
	page := t.pages.next()
	if page == nil {
		return ErrBad
	}
	t.room = t.room[:0]
	for at := uint(0); at < pageBody; at += slotSize {
		if s := slotAt(page, at); s.next != 0 {
			t.room = append(t.room, s)
		}
	}
	t.ready = t.room
	t.left -= len(t.room)
	return nil
}

// runBits sets how many slots are merged at a time: about 2^runBits, which the
// processor's cache holds.
const runBits = 12

// mergeSlots passes the n slots of some tables to emit, in order, a run at a time. It
// leaves out offsets from end on. The tables must be in the order of their records.
func mergeSlots(tables []slotStream, n int, end int64, emit func([]slot)) (err error) {
	// A run is the hashes that share their top bits.
	top := max(bits.Len(uint(n))-runBits, 0)
	var run, sorted []slot
	for prefix := range uint64(1) << top {
		run = run[:0]
		for i := range tables {
			if run, err = tables[i].appendBelow(run, (prefix+1)<<(32-top), end); err != nil {
				return err
			}
		}
		if len(tables) > 1 {
			sorted = sortRun(sorted, run, top)
			run, sorted = sorted, run
		}
		emit(run)
	}
	return nil
}

// sortRun returns run in the order of its hashes, in dst's memory. Slots with equal
// hashes keep their order. All of them share their top bits.
func sortRun(dst, run []slot, top int) []slot {
	// Hashes are spread evenly, so a counting sort on their next bits leaves few out of place.
	bucket := func(s slot) uint32 { return s.hash << top >> (32 - runBits) }
	var starts [1<<runBits + 1]int32
	for _, s := range run {
		starts[bucket(s)+1]++
	}
	for b := 1; b < len(starts); b++ {
		starts[b] += starts[b-1]
	}
	dst = append(dst[:0], run...)
	for _, s := range run {
		dst[starts[bucket(s)]] = s
		starts[bucket(s)]++
	}
	for i := 1; i < len(dst); i++ {
		for j := i; j > 0 && dst[j].hash < dst[j-1].hash; j-- {
			dst[j], dst[j-1] = dst[j-1], dst[j]
		}
	}
	return dst
}

// AppendHashes appends the hash of each key that is filed below the offset end, in an
// index, which may be nil, or in keys.
func AppendHashes(dst []uint32, x *Index, keys *Keys, end int64) ([]uint32, error) {
	keys.lockSettled()
	defer keys.mu.RUnlock()
	tables, n := slotTables(x, 0, keys, end)
	err := mergeSlots(tables, n, end, func(run []slot) {
		for _, s := range run {
			dst = append(dst, s.hash)
		}
	})
	return dst, err
}

// slotTables returns the tables of x's segments from one on and of keys, and how many
// slots they have below end. The caller holds keys' lock.
func slotTables(x *Index, from int, keys *Keys, end int64) (tables []slotStream, n int) {
	for k := from; x != nil && k < len(x.segments); k++ {
		tables = append(tables, x.slotsOf(&x.segments[k]))
		n += x.segments[k].keys
	}
	for _, s := range keys.slots {
		if s.next != 0 && s.next <= end {
			n++
		}
	}
	return append(tables, slotStream{ready: keys.slots}), n
}
