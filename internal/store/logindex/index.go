// Package logindex is the sidecar index of a log store: record offsets by
// number, and by the hash of their key. It is a cache, and its layout is no
// promise.
//
// The file is pages of 1020 bytes, each followed by a CRC-32 that starts from
// the index's salt plus the page's number (0 for the first page). A page is
// checked when it is first used. All integers are little-endian.
//
//	page 0   the header struct
//	offsets  170 to a page, 6 bytes each: reserved records, then numbered ones
//	slots    102 to a page, 10 bytes each: a 4-byte hash, then offset+1, or 0 if empty
//
// The slots are a hash table with linear probing that never wraps and is sorted
// by (hash, offset), so two tables merge in one pass. An empty slot ends it.
package logindex

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"sync/atomic"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/prefetch"
	"github.com/larderdb/larder/internal/sys/region"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// Suffix ends the name of a store's index.
const Suffix = ".index"

// HeadSize is how many of the data file's first bytes an index remembers.
const HeadSize = 192

const (
	pageSize       = 1024
	pageBody       = pageSize - 4
	offsetSize     = 6
	slotSize       = 10
	offsetsPerPage = pageBody / offsetSize
	slotsPerPage   = pageBody / slotSize
)

var magic = [8]byte{'L', 'R', 'D', 'R', 'I', 'D', 'X', '1'}

// Sniff reports whether head starts an index.
func Sniff(head []byte) bool { return len(head) >= len(magic) && [8]byte(head) == magic }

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

type header struct {
	Magic          [8]byte
	Salt           uint32
	Reserved, Keys int64
	Bound          store.KeyBound
	Cover
}

func (h *header) firstSlotPage() int {
	return 1 + (int(h.Reserved+h.Records)+offsetsPerPage-1)/offsetsPerPage
}

// homes is the number of slots that hashes are spread over.
func (h *header) homes() int { return int(h.Keys + h.Keys/4) }

// Index is an open index. It is safe for concurrent use. Its methods may fault
// if the file is cut while it is open: see [Index.Region].
type Index struct {
	header
	// Region holds the file. A reference to it is one to the Index.
	Region *region.Region

	pages   int
	checked []atomic.Uint32                  // a bit per page, if mapped
	cache   []atomic.Pointer[[pageSize]byte] // pages read so far, if not
}

// Open opens the index of the store at path. It reads only the header.
func Open(fsys vfs.FS, path string) (*Index, error) {
	f, err := fsys.Open(path + Suffix)
	if err != nil {
		return nil, err
	}
	x := new(Index)
	if err := x.readHeader(f); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	x.Region = region.New(f, int64(x.pages)*pageSize)
	if x.Region.Data != nil {
		x.checked = make([]atomic.Uint32, x.pages/32+1)
	} else {
		x.cache = make([]atomic.Pointer[[pageSize]byte], x.pages)
	}
	return x, nil
}

func (x *Index) readHeader(f vfs.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	var page [pageSize]byte
	if n, _ := f.ReadAt(page[:], 0); n < pageSize || !pageHolds(&page, 0) {
		return ErrBad
	}
	if _, err := binary.Decode(page[:], binary.LittleEndian, &x.header); err != nil || x.Magic != magic {
		return ErrBad
	}
	for _, n := range []int64{x.Reserved, x.Records, x.Keys} {
		if n < 0 || n > info.Size() || n > x.End {
			return ErrBad
		}
	}
	if x.pages = int(info.Size() / pageSize); x.pages < x.firstSlotPage()+x.homes()/slotsPerPage {
		return ErrBad
	}
	return nil
}

func pageHolds(page *[pageSize]byte, seed uint32) bool {
	return crc32.Update(seed, crc32.IEEETable, page[:pageBody]) == binary.LittleEndian.Uint32(page[pageBody:])
}

// page returns page n, or nil if it is damaged.
func (x *Index) page(n int) *[pageSize]byte {
	if w := uint(n) / 32; w < uint(len(x.checked)) && x.checked[w].Load()&(1<<(uint(n)%32)) != 0 {
		return (*[pageSize]byte)(x.Region.Data[n*pageSize:])
	}
	return x.load(n)
}

func (x *Index) load(n int) *[pageSize]byte {
	if n >= x.pages {
		return nil
	}
	if x.checked != nil {
		page := (*[pageSize]byte)(x.Region.Data[n*pageSize:])
		if !pageHolds(page, x.Salt+uint32(n)) {
			return nil
		}
		x.checked[n/32].Or(1 << (n % 32))
		return page
	}
	page := x.cache[n].Load()
	if page == nil {
		page = new([pageSize]byte)
		if got, _ := x.Region.ReadAt(page[:], int64(n)*pageSize); got < pageSize || !pageHolds(page, x.Salt+uint32(n)) {
			return nil
		}
		x.cache[n].Store(page)
	}
	return page
}

// wiped reports whether a page that was checked has since been cut. The rest of a
// file's last memory page then reads as zeros, and does not fault.
func wiped(page *[pageSize]byte) bool { return [4]byte(page[pageBody:]) == [4]byte{} }

// uint48 reads six bytes. The page's checksum makes the two after them readable.
func uint48(b []byte) int64 { return int64(binary.LittleEndian.Uint64(b) & (1<<48 - 1)) }

func (x *Index) offset(entry uint) (int64, error) {
	page := x.page(1 + int(entry/offsetsPerPage))
	if page == nil {
		return 0, ErrBad
	}
	off := uint48(page[entry%offsetsPerPage*offsetSize:])
	if off >= x.End || off == 0 && wiped(page) {
		return 0, ErrBad
	}
	return off, nil
}

// Span returns the offset of record i, and an estimate of its size, which is 0
// if none is at hand.
func (x *Index) Span(i int) (off, size int64, err error) {
	entry := uint(x.Reserved) + uint(i)
	page := x.page(1 + int(entry/offsetsPerPage))
	if page == nil {
		return 0, 0, ErrBad
	}
	at := entry % offsetsPerPage * offsetSize
	if off = uint48(page[at:]); off >= x.End || off == 0 && wiped(page) {
		return 0, 0, ErrBad
	}
	if at+offsetSize < pageBody {
		size = max(uint48(page[at+offsetSize:])-off, 0)
	}
	return off, size, nil
}

// PrefetchSpan starts loading what Span(i) will read.
func (x *Index) PrefetchSpan(i int) {
	entry := uint(x.Reserved) + uint(i)
	x.prefetch((1+entry/offsetsPerPage)*pageSize+entry%offsetsPerPage*offsetSize, 2*offsetSize)
}

// PrefetchMatches starts loading what AppendMatches will read for hash.
func (x *Index) PrefetchMatches(hash uint32) {
	i := uint(home(hash, x.homes()))
	x.prefetch((uint(x.firstSlotPage())+i/slotsPerPage)*pageSize+i%slotsPerPage*slotSize, 8*slotSize)
}

func (x *Index) prefetch(at, n uint) {
	if data := x.Region.Data; at+n <= uint(len(data)) {
		prefetch.Bytes(data[at : at+n])
	}
}

// ReservedOffsets returns the offsets of the reserved records.
func (x *Index) ReservedOffsets() (offsets []int64, err error) {
	offsets = make([]int64, x.Reserved)
	for i := range offsets {
		if offsets[i], err = x.offset(uint(i)); err != nil {
			return nil, err
		}
	}
	return offsets, nil
}

func slotAt(page *[pageSize]byte, at uint) slot {
	return slot{hash: binary.LittleEndian.Uint32(page[at:]), next: uint48(page[at+4:])}
}

func (x *Index) slot(i uint) (slot, error) {
	page := x.page(x.firstSlotPage() + int(i/slotsPerPage))
	if page == nil {
		return slot{}, ErrBad
	}
	s := slotAt(page, i%slotsPerPage*slotSize)
	if s.next > x.End || s.next == 0 && wiped(page) {
		return slot{}, ErrBad
	}
	return s, nil
}

// AppendMatches appends, in rising order, the offsets of the records whose keys
// have this hash.
func (x *Index) AppendMatches(dst []int64, hash uint32) ([]int64, error) {
	if x.Keys == 0 {
		return dst, nil
	}
	i := uint(home(hash, x.homes()))
	for n, at := x.firstSlotPage()+int(i/slotsPerPage), i%slotsPerPage*slotSize; ; n, at = n+1, 0 {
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
