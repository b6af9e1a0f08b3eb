package bolt

import (
	"encoding/binary"
	"hash/fnv"

	"github.com/larderdb/larder/internal/store/treestore/btree"
)

// Version 2 of bbolt's file format, in the machine's byte order.
const (
	// A page starts with its number (8 bytes), flags (2), count of entries (2)
	// and count of further pages (4).
	headerSize = 16
	// A branch entry is the key's distance (4), its size (4) and a page number
	// (8). A leaf entry is flags, distance, key size and value size (4 each).
	entrySize = 16
	// A bucket's value is its root's page number (8) and its sequence (8). If the
	// root is 0, its one leaf follows inline.
	bucketSize = 16

	branchPage   = 0x01
	leafPage     = 0x02
	metaPage     = 0x04
	freelistPage = 0x10
	bucketEntry  = 0x01

	// Offsets in a meta page.
	metaFreelist = headerSize + 32
	metaTxID     = headerSize + 48
	metaChecksum = headerSize + 56
	noFreelist   = ^uint64(0)
)

var native = binary.NativeEndian

// layout is a btree.Layout.
type layout struct {
	data     []byte
	pageSize int
	// inline is where the bucket's leaf is, if it has no page of its own.
	inline btree.Page
}

// offset returns where a page starts, or the end of the file if it has no such page.
func (l *layout) offset(page uint64) int {
	if page > uint64(len(l.data)/l.pageSize) {
		return len(l.data)
	}
	return int(page) * l.pageSize
}

// header decodes the header of any kind of page.
func (l *layout) header(offset int) (p btree.Page, flags uint16, ok bool) {
	if offset > len(l.data)-headerSize {
		return p, 0, false
	}
	h := l.data[offset:][:headerSize]
	end := uint64(offset) + (1+uint64(native.Uint32(h[12:])))*uint64(l.pageSize)
	ok = native.Uint64(h)*uint64(l.pageSize) == uint64(offset) && native.Uint64(h) <= uint64(offset)
	if offset == l.inline.Start && offset != 0 {
		end, ok = uint64(l.inline.End), native.Uint64(h) == 0 && native.Uint32(h[12:]) == 0 && native.Uint16(h[8:]) == leafPage
	}
	flags = native.Uint16(h[8:])
	p = btree.Page{Start: offset, End: int(end), Count: int(native.Uint16(h[10:])), Leaf: flags == leafPage}
	return p, flags, ok && end <= uint64(len(l.data))
}

func (l *layout) Page(offset int) (btree.Page, bool) {
	p, flags, ok := l.header(offset)
	return p, ok && (p.Leaf || flags == branchPage) && offset+headerSize+p.Count*entrySize <= p.End
}

func (l *layout) Child(p btree.Page, i int) (key []byte, offset int, ok bool) {
	at := p.Start + headerSize + i*entrySize
	e := l.data[at:][:entrySize]
	start := uint64(at) + uint64(native.Uint32(e))
	end := start + uint64(native.Uint32(e[4:]))
	if end > uint64(p.End) {
		return nil, 0, false
	}
	return l.data[start:end], l.offset(native.Uint64(e[8:])), true
}

func (l *layout) Ref(p btree.Page, i int) (int, bool) {
	ref := p.Start + headerSize + i*entrySize
	_, _, end := l.extent(ref)
	return ref, end <= uint64(p.End)
}

// extent returns where a leaf entry's key starts, its value starts and that ends.
func (l *layout) extent(ref int) (start, split, end uint64) {
	e := l.data[ref:][:entrySize]
	start = uint64(ref) + uint64(native.Uint32(e[4:]))
	split = start + uint64(native.Uint32(e[8:]))
	return start, split, split + uint64(native.Uint32(e[12:]))
}

func (l *layout) Entry(ref int) (btree.Entry, bool) {
	start, split, end := l.extent(ref)
	flags := native.Uint32(l.data[ref:])
	if end > uint64(len(l.data)) || start == split || flags > bucketEntry {
		return btree.Entry{}, false
	}
	return btree.Entry{Key: l.data[start:split:split], Start: int(split), End: int(end), Nested: flags == bucketEntry}, true
}

// validMeta reports whether meta page 0 or 1 is intact.
func validMeta(page []byte, number int) bool {
	sum := fnv.New64a()
	_, _ = sum.Write(page[headerSize:metaChecksum])
	return sum.Sum64() == native.Uint64(page[metaChecksum:]) &&
		native.Uint64(page) == uint64(number) && native.Uint16(page[8:]) == metaPage
}
