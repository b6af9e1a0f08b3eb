package logstore

import (
	"time"

	"github.com/larderdb/larder/internal/sys/prefetch"
)

// A shuffled read waits on memory, not on the processor. So the offsets of many
// records are loaded first. Then the pages of a group of records are touched
// together, so that their TLB misses overlap, and each record is prefetched a few
// turns before it is read.
const (
	lendChunk   = 256  // records located at a time
	touchGroup  = 32   // records whose pages are touched together
	lookAhead   = 2    // records between a prefetch and its use
	maxPrefetch = 2048 // bytes of a record; the processor streams the rest
)

// expect prepares the mappings for n more records, and reports whether those may
// have to come from the disk.
func (v *view) expect(n int) bool {
	if v.base != nil {
		v.base.Region.Expect(n)
	}
	return v.data.Expect(n)
}

// guess returns the bytes that a record is likely to have. The file must be mapped.
func (v *view) guess(s span) []byte {
	if s.size == 0 {
		s.size = v.meanSize
	}
	return v.data.Data[s.off:min(s.off+s.size, v.end)]
}

func (v *view) prefetch(s span) {
	if v.data.Data != nil {
		record := v.guess(s)
		prefetch.Bytes(record[:min(len(record), maxPrefetch)])
	}
}

// prefetchFor prefetches what should be under way when record i of spans is read.
func (v *view) prefetchFor(i int, spans []span) {
	if v.data.Data == nil {
		return
	}
	next := i + lookAhead
	if i == 0 {
		v.touch(spans)
		for _, s := range spans[:min(lookAhead, len(spans))] {
			v.prefetch(s)
		}
	}
	if next < len(spans) {
		if next%touchGroup == 0 {
			v.touch(spans[next:])
		}
		v.prefetch(spans[next])
	}
}

func (v *view) touch(spans []span) {
	for _, s := range spans[:min(touchGroup, len(spans))] {
		prefetch.Ends(v.guess(s))
	}
}

// diskWait is longer than a few records in memory take to reach, and shorter than
// one on a disk.
const diskWait = 40 * time.Microsecond

// fetch has the disk read all the records at once, if the first few had to come from it.
func (v *view) fetch(c *cursor, spans []span) {
	const probes = 4
	if len(spans) <= probes || v.end == 0 {
		return
	}
	start := time.Now()
	for _, s := range spans[:probes] {
		c.probed += v.data.Data[s.off]
	}
	if time.Since(start) > diskWait {
		for _, s := range spans[probes:] {
			v.data.Fetch(s.off, int64(len(v.guess(s))))
		}
	}
}
