package logstore

import (
	"github.com/larderdb/larder/internal/sys/prefetch"
	"github.com/larderdb/larder/internal/sys/region"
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

// chooseReadAhead reports whether the rows should be fetched from the disk one by one.
// Otherwise they are in memory, or it has told the kernel to read in bulk.
func (c *cursor) chooseReadAhead(rows []row, datasetBytes int64) (scattered bool) {
	cold := c.disk.Cold(len(rows))
	if rows[0].data.Data == nil {
		return cold // the kernel reads in bulk only for a mapping, or for reads in order
	}
	if !region.Fits(datasetBytes) {
		if !cold {
			return false
		}
		clustered := false
		for i := range rows {
			clustered = rows[i].data.Clustered(rows[i].off)
		}
		if !clustered {
			return true
		}
	}
	for _, h := range c.held {
		h.bulk(len(rows))
	}
	return false
}

// bulk has the kernel read in bulk for n more records.
func (v *view) bulk(n int) {
	v.data.Bulk(n)
	if v.base != nil {
		v.base.Region.Bulk(n)
	}
}

// likelySize returns the bytes that a record is likely to have.
func (v *view) likelySize(s span) int64 {
	if s.size == 0 {
		s.size = v.meanSize
	}
	return min(s.size, v.end-s.off)
}

// fetch has the disk start reading a record.
func (v *view) fetch(s span) { v.data.Fetch(s.off, v.likelySize(s)) }

// likelyBytes returns the bytes that a record is likely to have, or none if the file is not mapped.
func (v *view) likelyBytes(s span) []byte {
	if v.data.Data == nil {
		return nil
	}
	return v.data.Data[s.off : s.off+v.likelySize(s)]
}

func (v *view) prefetch(s span) {
	record := v.likelyBytes(s)
	prefetch.Bytes(record[:min(len(record), maxPrefetch)])
}

// prefetchFor prefetches what should be under way when row i is read.
func prefetchFor(i int, rows []row) {
	if i == 0 {
		touch(rows)
		for _, r := range rows[:min(lookAhead, len(rows))] {
			r.prefetch(r.span)
		}
	}
	if next := i + lookAhead; next < len(rows) {
		if next%touchGroup == 0 {
			touch(rows[next:])
		}
		rows[next].prefetch(rows[next].span)
	}
}

func touch(rows []row) {
	for i := range rows[:min(touchGroup, len(rows))] {
		prefetch.Ends(rows[i].likelyBytes(rows[i].span))
	}
}
