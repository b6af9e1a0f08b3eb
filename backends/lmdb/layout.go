//go:build lmdb && cgo

package lmdb

import (
	"encoding/binary"

	"github.com/larderdb/larder/internal/store/treestore/btree"
)

// Version 1 of LMDB's file format, for 64 bits and in the machine's byte order.
const (
	// A page starts with its number (8 bytes), padding (2), flags (2), and the
	// bounds of its free space (2 each). The offsets of its nodes (2 each) follow.
	// An overflow page has its length in pages (4) in place of the bounds.
	headerSize = 16
	// A leaf's node is the value's size (4), flags (2) and the key's size (2), then
	// the key, then the value or its overflow page's number. A branch's node has a
	// page number (6) in place of the first two.
	nodeSize = 8

	branchPage   = 0x01
	leafPage     = 0x02
	overflowPage = 0x04

	overflowNode = 0x01
	databaseNode = 0x02

	magic  = 0xBEEFC0DE
	noPage = ^uint64(0)
)

var native = binary.NativeEndian

// layout is a btree.Layout.
type layout struct {
	data     []byte
	pageSize int
}

// offset returns where a page starts, or the end of the file if it has no such page.
func (l *layout) offset(page uint64) int {
	if page > uint64(len(l.data)/l.pageSize) {
		return len(l.data)
	}
	return int(page) * l.pageSize
}

func (l *layout) root(page uint64) int {
	if page == noPage {
		return btree.Empty
	}
	return l.offset(page)
}

// header returns the flags of the page at an offset, or 0 if it is not one.
func (l *layout) header(offset int) uint16 {
	if offset > len(l.data)-l.pageSize {
		return 0
	}
	if number := native.Uint64(l.data[offset:]); number > uint64(offset) || int(number)*l.pageSize != offset {
		return 0
	}
	return native.Uint16(l.data[offset+10:])
}

func (l *layout) Page(offset int) (btree.Page, bool) {
	flags := l.header(offset)
	if flags != leafPage && flags != branchPage {
		return btree.Page{}, false
	}
	lower, upper := int(native.Uint16(l.data[offset+12:])), int(native.Uint16(l.data[offset+14:]))
	p := btree.Page{Start: offset, End: offset + l.pageSize, Count: (lower - headerSize) / 2, Leaf: flags == leafPage}
	return p, headerSize <= lower && lower <= upper && upper <= l.pageSize && (lower|upper)&1 == 0
}

// node returns the offset of a page's node, and where its key ends.
func (l *layout) node(p btree.Page, i int) (at, keyEnd int, ok bool) {
	page := l.data[p.Start:p.End]
	pointer := native.Uint16(page[headerSize+2*i:])
	if pointer < native.Uint16(page[14:]) || int(pointer) > len(page)-nodeSize {
		return 0, 0, false
	}
	at = p.Start + int(pointer)
	keyEnd = at + nodeSize + int(native.Uint16(page[pointer+6:]))
	return at, keyEnd, keyEnd <= p.End
}

func (l *layout) Child(p btree.Page, i int) (key []byte, offset int, ok bool) {
	at, keyEnd, ok := l.node(p, i)
	if !ok {
		return nil, 0, false
	}
	page := uint64(native.Uint32(l.data[at:])) | uint64(native.Uint16(l.data[at+4:]))<<32
	return l.data[at+nodeSize : keyEnd], l.offset(page), true
}

func (l *layout) Ref(p btree.Page, i int) (int, bool) {
	at, _, ok := l.node(p, i)
	return at, ok
}

func (l *layout) Entry(ref int) (btree.Entry, bool) {
	node := l.data[ref:][:nodeSize]
	size, flags := int(native.Uint32(node)), native.Uint16(node[4:])
	keyEnd := ref + nodeSize + int(native.Uint16(node[6:]))
	start, limit := keyEnd, min((ref|(l.pageSize-1))+1, len(l.data))
	if flags == overflowNode && keyEnd+8 <= limit {
		start, limit = l.offset(native.Uint64(l.data[keyEnd:]))+headerSize, len(l.data)
	} else if flags&^databaseNode != 0 {
		return btree.Entry{}, false
	}
	if start+size > limit || keyEnd == ref+nodeSize {
		return btree.Entry{}, false
	}
	return btree.Entry{Key: l.data[ref+nodeSize : keyEnd : keyEnd], Start: start, End: start + size, Nested: flags == databaseNode}, true
}

// meta is one of the two meta pages. Commit number n is written to page n%2.
type meta struct {
	Number           uint64
	_, Flags         uint16
	_                uint32
	Magic, Version   uint32
	Address, MapSize uint64
	Free, Main       database
	LastPage, Commit uint64
}

// database is the root of a tree. That of the free pages also holds the page size.
type database struct {
	PageSize                    uint32
	Flags, Depth                uint16
	Branches, Leaves, Overflows uint64
	Entries, Root               uint64
}

func (m *meta) valid() bool {
	const metaPage = 0x08
	size := m.Free.PageSize
	return m.Magic == magic && m.Version == 1 && m.Flags == metaPage &&
		512 <= size && size <= 1<<15 && size&(size-1) == 0 && m.LastPage > 0 && m.LastPage < 1<<40
}
