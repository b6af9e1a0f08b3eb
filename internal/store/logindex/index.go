// Package logindex is the sidecar index of a log store: record offsets by
// number, and by the hash of their key. It is a cache, and its layout, which
// docs/format.md gives, is no promise.
//
// The file is checksummed pages, and a page is checked when it is first used. They
// make up one or more segments, each for a run of the store's records:
//
//	header   a page: the first of the first segment, and the last of any other
//	offsets  all reserved records so far, then the segment's numbered ones
//	slots    a hash table of the segment's keys
//
// A store that grows appends a segment, so that saving costs what is new. A segment
// may take the place of the last few, whose pages then lie unused.
//
// The slots have linear probing that never wraps, and are sorted by (hash, offset),
// so that tables merge in one pass. An empty slot ends them.
package logindex

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync/atomic"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/region"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// Suffix ends the name of a store's index.
const Suffix = ".index"

// HeadSize is how many of the data file's first bytes an index remembers.
const HeadSize = 192

const (
	pageSize       = 1024
	pageBody       = pageSize - 4 // a CRC-32 follows
	offsetSize     = 6
	slotSize       = 10 // a hash, and an offset
	offsetsPerPage = pageBody / offsetSize
	slotsPerPage   = pageBody / slotSize
)

var (
	firstMagic = [8]byte{'L', 'R', 'D', 'R', 'I', 'D', 'X', '1'}
	laterMagic = [8]byte{'L', 'R', 'D', 'R', 'S', 'E', 'G', '1'}
)

// Sniff reports whether head starts an index.
func Sniff(head []byte) bool { return len(head) >= len(firstMagic) && [8]byte(head) == firstMagic }

// ErrBad means that the index is damaged and must be rebuilt.
var ErrBad = errors.New("the index is damaged")

// Cover names the data that an index covers.
type Cover struct {
	// End is the number of bytes covered, and Records the numbered records in them.
	End, Records int64
	// ModTime is a plain file's time in nanoseconds. It is 0 for a checked store,
	// which Head and TailSum tell from any other.
	ModTime int64
	// TailSum is the CRC-32 of the last HeadSize bytes covered, or of all if fewer.
	TailSum uint32
	// Checked is set for a checked store.
	Checked bool
	// Head is the first bytes covered, padded with zeros.
	Head [HeadSize]byte
}

// header is a segment's header as it is stored. Keys counts the segment's own, and
// the rest describes the store up to the segment's end.
type header struct {
	Magic          [8]byte
	Salt           uint32
	Reserved, Keys int64
	Bound          store.KeyBound
	Cover
	// Start is a later segment's first page, and Previous the page of the header before.
	Start, Previous int64
}

// segment says where the parts of a segment are.
type segment struct {
	first, records int // its numbered records
	entry          int // of its first record, counting offsets from the start of the file
	slotPage       int // its first page of slots
	homes          int // slots that hashes are spread over
	keys           int
	start, head    int // its first page of offsets, and its header's page
}

// segment returns the segment that h describes, given its page and its first record.
func (h *header) segment(page, first int) segment {
	s := segment{first: first, records: int(h.Records) - first, keys: int(h.Keys), start: max(int(h.Start), 1), head: page}
	s.entry = s.start*offsetsPerPage + int(h.Reserved)
	s.slotPage = (s.entry + s.records + offsetsPerPage - 1) / offsetsPerPage
	s.homes = s.keys + s.keys/4
	return s
}

// leastEnd returns the page after the slots, unless they overflow.
func (s *segment) leastEnd() int {
	if s.keys == 0 {
		return s.slotPage
	}
	return s.slotPage + s.homes/slotsPerPage + 1
}

// Index is an open index. It is safe for concurrent use. Its methods may fault
// if the file is cut while it is open: see [Index.Region].
type Index struct {
	// Region holds the file. A reference to it is one to the Index.
	Region   *region.Region
	segments []segment
	checked  []atomic.Uint32              // a bit for each page, if Region has Data
	cache    []atomic.Pointer[cachedPage] // if not

	header // of the last segment
	pages  int
	stamp  vfs.Stamp
}

// maxCopied is the size up to which one read of the whole file is cheaper than a mapping.
const maxCopied = 16 * pageSize

// Open opens the index of the store at path. Of a large one it reads only the headers.
func Open(fsys vfs.FS, path string) (*Index, error) {
	f, err := fsys.Open(path + Suffix)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	x := &Index{pages: int(info.Size() / pageSize), stamp: vfs.StampOf(info)}
	size := int64(x.pages) * pageSize
	if size <= maxCopied {
		data := make([]byte, size)
		n, _ := f.ReadAt(data, 0) // a page that is missing does not check out
		_ = f.Close()             // it was only read
		x.Region = region.FromBytes(data)
		clear(data[n:])
		err = x.readHeaders(x.Region)
	} else {
		// Touching the mapping would have the kernel read all around a header.
		err = x.readHeaders(f)
		x.Region = region.New(f, size)
	}
	if err != nil {
		x.Region.Unref()
		return nil, err
	}
	if x.Region.Data != nil {
		x.checked = make([]atomic.Uint32, x.pages/32+1)
	} else {
		x.cache = make([]atomic.Pointer[cachedPage], min(x.pages, maxCachedPages))
	}
	return x, nil
}

// readHeaders finds the segments.
func (x *Index) readHeaders(r io.ReaderAt) error {
	first, ok := x.readHeader(r, 0, firstMagic)
	if !ok || first.Start != 0 {
		return ErrBad
	}
	x.header = first
	x.segments = []segment{first.segment(0, 0)}
	firstEnd := x.segments[0].leastEnd()
	if x.pages < firstEnd {
		return ErrBad
	}

	// The last header ends the file, unless a writer is adding a segment or died doing so.
	page := x.pages - 1
	for ; page > firstEnd; page-- {
		if last, ok := x.readHeader(r, page, laterMagic); ok {
			x.header = last
			break
		}
	}

	// Each header leads to the one before, which says where its records start.
	for h := x.header; h.Magic == laterMagic; {
		before := first
		if h.Previous != 0 {
			before, ok = x.readHeader(r, int(h.Previous), laterMagic)
		}
		s := h.segment(page, int(before.Records))
		if !ok || h.Previous >= h.Start || s.records < 0 || s.leastEnd() > page {
			return ErrBad
		}
		x.segments = append(x.segments, s)
		h, page = before, int(h.Previous)
	}
	slices.Reverse(x.segments[1:])
	return nil
}

// readHeader returns the header on page n, if that is one and its numbers are in bounds.
func (x *Index) readHeader(r io.ReaderAt, n int, magic [8]byte) (h header, ok bool) {
	var page [pageSize]byte
	if got, _ := r.ReadAt(page[:], int64(n)*pageSize); got < pageSize || [8]byte(page[:]) != magic || !x.intact(&page, n) {
		return h, false
	}
	if _, err := binary.Decode(page[:], binary.LittleEndian, &h); err != nil {
		return h, false
	}
	for _, count := range []int64{h.Reserved, h.Records, h.Keys, h.Start, h.Previous} {
		if count < 0 || count > x.stamp.Size {
			return h, false
		}
	}
	return h, max(h.Reserved, h.Records, h.Keys) <= h.End
}

// Overwritten reports whether another file has been copied over a mapped index.
func (x *Index) Overwritten() bool {
	data := x.Region.Data
	return len(data) > maxCopied && binary.LittleEndian.Uint32(data[len(firstMagic):]) != x.Salt
}

// Segments returns how many segments the index has.
func (x *Index) Segments() int { return len(x.segments) }
