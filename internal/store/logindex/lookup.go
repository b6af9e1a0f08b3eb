package logindex

import (
	"sort"

	"github.com/larderdb/larder/internal/sys/prefetch"
)

// offsetPlace returns the page of an entry of the offsets, and its place in that page.
func offsetPlace(entry int) (page int, at uint) {
	return int(uint(entry) / offsetsPerPage), uint(entry) % offsetsPerPage * offsetSize
}

// entryOf returns the entry of record i, and whether the next entry is the next record's.
func (x *Index) entryOf(i int) (entry int, hasNext bool) {
	s := &x.segments[0]
	if i >= s.records {
		s = x.laterSegment(i)
	}
	return s.entry + i - s.first, i+1 < s.first+s.records
}

func (x *Index) laterSegment(record int) *segment {
	return &x.segments[sort.Search(len(x.segments), func(k int) bool { return x.segments[k].first > record })-1]
}

// Span returns the offset of record i, and an estimate of its size, which is 0
// if none is at hand.
func (x *Index) Span(i int) (off, size int64, err error) { return x.span(x.entryOf(i)) }

func (x *Index) span(entry int, hasNext bool) (off, size int64, err error) {
	n, at := offsetPlace(entry)
	page := x.page(n)
	if page == nil {
		return 0, 0, ErrBad
	}
	if off = uint48(page[at:]); off >= x.End || off == 0 && wiped(page) {
		return 0, 0, ErrBad
	}
	if hasNext && at+offsetSize < pageBody {
		size = max(uint48(page[at+offsetSize:])-off, 0)
	}
	return off, size, nil
}

// ReservedOffsets returns the offsets of the reserved records.
func (x *Index) ReservedOffsets() (offsets []int64, err error) {
	offsets = make([]int64, x.Reserved)
	first := x.segments[len(x.segments)-1].entry - len(offsets)
	for i := range offsets {
		if offsets[i], _, err = x.span(first+i, false); err != nil {
			return nil, err
		}
	}
	return offsets, nil
}

// homePlace returns the page of the first slot that hash may be in, and its place in that page.
func (s *segment) homePlace(hash uint32) (page int, at uint) {
	i := uint(home(hash, s.homes))
	return s.slotPage + int(i/slotsPerPage), i % slotsPerPage * slotSize
}

// AppendMatches appends, in rising order, the offsets of the records whose keys
// have this hash.
func (x *Index) AppendMatches(dst []int64, hash uint32) (_ []int64, err error) {
	if len(x.segments) > 1 {
		x.PrefetchMatches(hash)
	}
	for k := range x.segments {
		if s := &x.segments[k]; s.keys > 0 {
			if dst, err = x.appendMatches(dst, s, hash); err != nil {
				break
			}
		}
	}
	return dst, err
}

func (x *Index) appendMatches(dst []int64, in *segment, hash uint32) ([]int64, error) {
	for n, at := in.homePlace(hash); ; n, at = n+1, 0 {
		page := x.page(n)
		if page == nil {
			return dst, ErrBad
		}
		for ; at < pageBody; at += slotSize {
			switch s := slotAt(page, at); {
			case s.next > x.End || s.next == 0 && wiped(page):
				return dst, ErrBad
			case s.next == 0 || s.hash > hash:
				return dst, nil
			case s.hash == hash:
				dst = append(dst, s.next-1)
			}
		}
	}
}

// PrefetchSpan has the processor start loading what Span(i) will read.
func (x *Index) PrefetchSpan(i int) {
	entry, _ := x.entryOf(i)
	page, at := offsetPlace(entry)
	x.prefetch(uint(page)*pageSize+at, 2*offsetSize)
}

// PrefetchMatches has the processor start loading what AppendMatches will read for hash.
func (x *Index) PrefetchMatches(hash uint32) {
	const usualProbes = 8
	for k := range x.segments {
		page, at := x.segments[k].homePlace(hash)
		x.prefetch(uint(page)*pageSize+at, usualProbes*slotSize)
	}
}

func (x *Index) prefetch(at, n uint) {
	if data := x.Region.Data; at+n <= uint(len(data)) {
		prefetch.Bytes(data[at : at+n])
	}
}

// fetchUnit is how much of the offsets is fetched at a time if they will stay in memory.
// A request costs more than its bytes, but a short run must not read all the index.
const fetchUnit = 16 << 10

// FetchSpan has the disk start reading what Span(i) will read. stay says that memory has
// room for the offsets, so that a page that has been read once is still there.
func (x *Index) FetchSpan(i int, stay bool) {
	entry, _ := x.entryOf(i)
	page, _ := offsetPlace(entry)
	switch off := int64(page) * pageSize; {
	case !stay:
		x.Region.Fetch(off, pageSize)
	case !x.wasChecked(page):
		x.Region.Fetch(off&^(fetchUnit-1), fetchUnit)
	}
}

// OffsetBytes returns about the size of the offsets of n records.
func OffsetBytes(n int64) int64 { return n * offsetSize }

// FetchMatches has the disk start reading what AppendMatches will read for hash.
func (x *Index) FetchMatches(hash uint32) {
	for k := range x.segments {
		page, _ := x.segments[k].homePlace(hash)
		x.Region.Fetch(int64(page)*pageSize, pageSize)
	}
}
