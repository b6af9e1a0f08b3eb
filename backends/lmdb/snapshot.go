//go:build lmdb && cgo

package lmdb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/larderdb/larder/internal/store/treestore"
	"github.com/larderdb/larder/internal/store/treestore/btree"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// maxUnwritten is the most bytes that a file may lack at its end. LMDB does not
// write pages that it frees in the commit that took them.
const maxUnwritten = 1 << 30

// snapshot reads the unnamed database through a mapping of its own, which a
// growing environment never moves.
type snapshot struct {
	btree.Tree
	layout        layout
	newest, older meta
	unmap         func() error
	pin           *pin // nil if the lock file cannot be written
	stale         error
}

func read(path, _ string, damage func(*kv.CorruptError)) (treestore.Snapshot, error) {
	return openSnapshot(path, damage)
}

var errReplaced = errors.New("the store was replaced while it was being opened")

func openSnapshot(path string, damage func(*kv.CorruptError)) (*snapshot, error) {
	place, err := locate(path)
	if err != nil {
		return nil, err
	}
	for attempt := 0; ; attempt++ {
		s := &snapshot{Tree: btree.Tree{Path: place.data, Nested: "named database"}}
		if err = s.open(place, damage); err == nil {
			return s, nil
		}
		_ = s.Close()
		if !errors.Is(err, errReplaced) || attempt > 2 {
			return nil, err
		}
	}
}

func (s *snapshot) open(place location, damage func(*kv.CorruptError)) error {
	file, err := vfs.OS.Open(place.data)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: not an LMDB database: %w", place.path, err)
	} else if err != nil {
		return err
	}
	defer file.Close()
	// LMDB would crash on some of what readMetas refuses.
	info, err := s.readMetas(file)
	if err == nil && place.lockable() {
		if err = s.enter(place, info); err == nil {
			info, err = s.readMetas(file)
		}
	}
	if failed := treestore.Tolerate(damage, err); failed != nil || info.Size() == 0 {
		return err
	}
	s.PageSize = os.Getpagesize()
	size := int(info.Size())
	if s.newest.valid() {
		s.PageSize = int(s.newest.Free.PageSize)
	}
	if damage == nil {
		size = min(size, int(s.newest.LastPage+1)*s.PageSize)
	}
	if s.Data, s.unmap, err = file.(vfs.Mapper).Map(size); err != nil {
		return err
	}
	s.layout = layout{s.Data, s.PageSize}
	s.Layout, s.Root = &s.layout, s.layout.root(s.newest.Main.Root)
	if s.pin == nil && !place.lockable() && s.newest.valid() && s.older.valid() {
		s.stale = fmt.Errorf("%s: %w: a reader that cannot write %s cannot keep its snapshot; open it again", place.path, kv.ErrLocked, place.lock)
	}
	return nil
}

// enter makes the reader known to writers.
func (s *snapshot) enter(place location, file fs.FileInfo) error {
	env, err := acquire(place)
	if err != nil {
		return err
	}
	if err = errReplaced; os.SameFile(env.file, file) {
		s.pin, err = env.pin()
	}
	if err != nil {
		env.release()
		return fmt.Errorf("%s: %w", place.path, err)
	}
	return nil
}

// readMetas reads both meta pages as they were at one moment, and checks them.
// They have no checksum, but must follow each other.
func (s *snapshot) readMetas(file vfs.File) (fs.FileInfo, error) {
	if err := refuseLaterFormat(file, s.Path); err != nil {
		return nil, err
	}
	var metas [2]meta
	for settled := false; !settled; {
		before := metas
		if err := readMeta(file, 0, &metas[0]); err != nil {
			return nil, err
		}
		second := int64(os.Getpagesize())
		if metas[0].valid() {
			second = int64(metas[0].Free.PageSize)
		}
		if err := readMeta(file, second, &metas[1]); err != nil {
			return nil, err
		}
		settled = before == metas
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	n := uint64(0)
	if !metas[0].valid() || metas[1].valid() && metas[1].Commit > metas[0].Commit {
		n = 1
	}
	newest, older := metas[n], metas[1-n]
	s.newest, s.older = newest, older
	const integerKeys, treeFlags = 0x08, 0x7e
	unused := newest.Commit == 0 && newest.Main.Entries == 0 && newest.Main == older.Main
	switch size := int64(newest.LastPage+1) * int64(newest.Free.PageSize); {
	case !newest.valid():
		return info, treestore.Damage(s.Path, 0, "not a 64-bit LMDB 0.9 database, or its start is lost")
	case !older.valid() || older.Free.PageSize != newest.Free.PageSize || newest.Free.Flags&treeFlags != integerKeys ||
		!unused && (newest.Commit != older.Commit+1 || newest.Commit%2 != n):
		return info, treestore.Damage(s.Path, 0, "a meta page is not valid, so the last commit may be lost")
	case newest.Main.Flags != 0 && (older.Commit == 0 || older.Main.Flags == newest.Main.Flags) && newest.Main.Flags&^treeFlags == 0:
		return info, fmt.Errorf("%s: %w: the database has repeated keys or an order of its own (flags %#x)", s.Path, errors.ErrUnsupported, newest.Main.Flags)
	case newest.Main.Flags != 0 || (newest.Main.Root == noPage) != (newest.Main.Entries == 0):
		return info, treestore.Damage(s.Path, int64(n)*int64(newest.Free.PageSize), "the meta page is not valid")
	case size > info.Size()+maxUnwritten || info.Size() < 2*int64(newest.Free.PageSize):
		return info, treestore.Damage(s.Path, info.Size(), "the file is cut short: it should have %d bytes", size)
	}
	return info, nil
}

// refuseLaterFormat recognises a database of LMDB 1.0, whose page headers are 8 bytes longer.
func refuseLaterFormat(file io.ReaderAt, path string) error {
	var start [8]byte
	_, _ = file.ReadAt(start[:], headerSize+8) // readMeta reports a file that cannot be read
	if version := native.Uint32(start[4:]); native.Uint32(start[:]) == magic && version > 1 {
		return fmt.Errorf("%s: %w: the database has data format %d, as LMDB 1.0 writes, and Larder reads that of LMDB 0.9; "+
			"convert it with mdb_dump and LMDB 0.9's mdb_load", path, errors.ErrUnsupported, version)
	}
	return nil
}

// readMeta leaves zeros where the file has ended.
func readMeta(file io.ReaderAt, offset int64, m *meta) error {
	page := make([]byte, binary.Size(m))
	if _, err := file.ReadAt(page, offset); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	_, err := binary.Decode(page, native, m)
	return err
}

func (s *snapshot) Witness() treestore.Witness {
	const most = 1 << 62
	return treestore.Witness{Entries: int(min(s.newest.Main.Entries, most)), EverEntries: int(min(s.older.Main.Entries, most))}
}

// Stale watches over a reader that writers do not know of. Its pages are safe
// until the second commit after its own, which overwrites its meta page.
func (s *snapshot) Stale() error {
	const commitOffset = 144
	if s.stale != nil && native.Uint64(s.Data[int(s.newest.Commit%2)*s.PageSize+commitOffset:]) > s.newest.Commit {
		return s.stale
	}
	return nil
}

func (s *snapshot) Close() error {
	if s.pin != nil {
		s.pin.close()
		s.pin.env.release()
	}
	if s.unmap == nil {
		return nil
	}
	return s.unmap()
}

// checkWritable checks what only a writer relies on: the overflow pages'
// headers, and that the free pages are free.
func (s *snapshot) checkWritable() error {
	ledger := s.NewLedger(int(s.newest.LastPage + 1))
	claimValue := func(e btree.Entry, ref int) error {
		if e.Start/s.PageSize == ref/s.PageSize || e.Start == e.End {
			return nil
		}
		start := e.Start - headerSize
		end := start + int(native.Uint32(s.Data[start+12:]))*s.PageSize
		if s.layout.header(start) != overflowPage || end < e.End {
			return treestore.Damage(s.Path, int64(start), "the page's header is not valid")
		}
		return ledger.Claim(start, end)
	}
	claimPage := func(p btree.Page, _ []byte) error { return ledger.Claim(p.Start, p.End) }
	if err := s.Check(btree.Visitor{Page: claimPage, Entry: claimValue}); err != nil {
		return err
	}
	// Each key here is a commit's number, and its value a count and then that many
	// page numbers, in falling order.
	free := s.Tree
	free.Root = s.layout.root(s.newest.Free.Root)
	var commit uint64
	return free.Check(btree.Visitor{Unordered: true, Page: claimPage, Entry: func(e btree.Entry, ref int) error {
		list := s.Data[e.Start:e.End]
		invalid := func() error { return treestore.Damage(s.Path, int64(ref), "a list of free pages is not valid") }
		if e.Nested || len(e.Key) != 8 || len(list) < 8 || native.Uint64(list) >= uint64(len(list)/8) || native.Uint64(e.Key) <= commit {
			return invalid()
		}
		commit = native.Uint64(e.Key)
		err := claimValue(e, ref)
		for i, above := uint64(1), noPage; err == nil && i <= native.Uint64(list); i++ {
			page := native.Uint64(list[8*i:])
			if page >= above {
				return invalid()
			}
			above, err = page, ledger.ClaimPage(page)
		}
		return err
	}})
}
