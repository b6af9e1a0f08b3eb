package logindex

import (
	"encoding/binary"

	"github.com/larderdb/larder/internal/sys/crc"
)

// pageSum returns the checksum of page n. The salt ties a page to its file.
func pageSum(page *[pageSize]byte, n int, salt uint32) uint32 {
	seed := salt + uint32(n)
	if n == 0 {
		seed = 0 // the salt is on this page
	}
	return crc.Update(seed, page[:pageBody])
}

func (x *Index) intact(page *[pageSize]byte, n int) bool {
	return pageSum(page, n, x.Salt) == binary.LittleEndian.Uint32(page[pageBody:])
}

// wasChecked reports whether page n of Region.Data has been found intact.
func (x *Index) wasChecked(n int) bool {
	w := uint(n) / 32
	return w < uint(len(x.checked)) && x.checked[w].Load()&(1<<(uint(n)%32)) != 0
}

// page returns page n, or nil if it is damaged.
func (x *Index) page(n int) *[pageSize]byte {
	if x.wasChecked(n) {
		return (*[pageSize]byte)(x.Region.Data[n*pageSize:])
	}
	return x.load(n)
}

// maxCachedPages bounds the memory of an index that is not mapped, to 64 MiB.
const maxCachedPages = 1 << 16

type cachedPage struct {
	number int
	bytes  *[pageSize]byte
}

func (x *Index) load(n int) *[pageSize]byte {
	if n >= x.pages {
		return nil
	}
	if x.checked != nil {
		page := (*[pageSize]byte)(x.Region.Data[n*pageSize:])
		if !x.intact(page, n) {
			return nil
		}
		x.checked[n/32].Or(1 << (n % 32))
		return page
	}
	place := &x.cache[n%len(x.cache)]
	if cached := place.Load(); cached != nil && cached.number == n {
		return cached.bytes
	}
	page := new([pageSize]byte)
	if got, _ := x.Region.ReadAt(page[:], int64(n)*pageSize); got < pageSize || !x.intact(page, n) {
		return nil
	}
	place.Store(&cachedPage{n, page})
	return page
}

// wiped reports whether a page that was checked has since been cut. The rest of a
// file's last memory page then reads as zeros, and does not fault.
func wiped(page *[pageSize]byte) bool { return [4]byte(page[pageBody:]) == [4]byte{} }

// uint48 reads six bytes. The page's checksum makes the two after them readable.
func uint48(b []byte) int64 { return int64(binary.LittleEndian.Uint64(b) & (1<<48 - 1)) }

func putUint48(b []byte, v int64) {
	binary.LittleEndian.PutUint32(b, uint32(v))
	binary.LittleEndian.PutUint16(b[4:], uint16(v>>32))
}

func slotAt(page *[pageSize]byte, at uint) slot {
	return slot{hash: binary.LittleEndian.Uint32(page[at:]), next: uint48(page[at+4:])}
}

// streamPages is how many pages a pageStream reads at a time.
const streamPages = 128

// pageStream reads pages in order, and keeps none.
type pageStream struct {
	x        *Index
	number   int // of the next page
	buf, all []byte
}

// next returns the next page, or nil if it is damaged.
func (p *pageStream) next() *[pageSize]byte {
	if len(p.buf) < pageSize {
		size := min(streamPages, p.x.pages-p.number) * pageSize
		if p.all == nil {
			p.all = make([]byte, size)
		}
		off := int64(p.number) * pageSize
		if p.x.Region.Scattered() {
			p.x.Region.Fetch(off, int64(size))
		}
		n, _ := p.x.Region.ReadAt(p.all[:size], off)
		if p.buf = p.all[:n]; n < pageSize {
			return nil
		}
	}
	page := (*[pageSize]byte)(p.buf)
	if !p.x.intact(page, p.number) {
		return nil
	}
	p.buf, p.number = p.buf[pageSize:], p.number+1
	return page
}
