package bolt

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"syscall"
	"unsafe"

	"github.com/larderdb/larder/internal/store/treestore"
	"github.com/larderdb/larder/internal/store/treestore/btree"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
	"go.etcd.io/bbolt"
)

// snapshot reads one bucket. bbolt holds the shared lock and the mapping.
type snapshot struct {
	btree.Tree
	db       *bbolt.DB
	file     *os.File
	bucket   string
	buckets  btree.Tree // the tree of the buckets' names
	layout   layout
	freelist uint64
	pages    int // the file is meant to have
	sequence uint64
}

func read(path, bucket string, damage func(*kv.CorruptError)) (treestore.Snapshot, error) {
	return openSnapshot(path, bucket, damage)
}

func openSnapshot(path, bucket string, damage func(*kv.CorruptError)) (*snapshot, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if info.IsDir() {
		return nil, fmt.Errorf("%s: is a directory, and a bbolt database is a file", path)
	} else if info.Size() == 0 {
		return nil, treestore.Damage(path, 0, "the file is empty")
	}
	db, file, err := openDB(path, bbolt.Options{ReadOnly: true})
	if _, system := errors.AsType[syscall.Errno](err); system || errors.Is(err, kv.ErrLocked) {
		return nil, err
	} else if err != nil {
		return nil, treestore.Damage(path, 0, "not a bbolt database, or its start is lost: %v", err)
	}
	s := &snapshot{db: db, file: file}
	err = s.mapFile(path, damage != nil)
	if err == nil {
		err = treestore.Tolerate(damage, s.checkMetas())
	}
	if err == nil {
		err = treestore.Tolerate(damage, s.selectBucket(bucket))
	}
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// mapFile takes in the pages that are in use, or for a salvage the whole file.
func (s *snapshot) mapFile(path string, whole bool) error {
	file, err := os.Stat(path)
	if err != nil {
		return err
	}
	return s.db.View(func(tx *bbolt.Tx) error {
		info := s.db.Info()
		if info.PageSize < 512 || tx.Size() < 2*int64(info.PageSize) {
			return treestore.Damage(path, 0, "the meta page is not valid")
		}
		size := file.Size()
		if !whole {
			size = min(size, tx.Size())
		}
		// The mapping stays put while the file is open read-only.
		data := unsafe.Slice(*(**byte)(unsafe.Pointer(&info.Data)), size)
		s.layout = layout{data: data, pageSize: info.PageSize}
		s.pages = int(tx.Size() / int64(info.PageSize))
		s.Tree = btree.Tree{Layout: &s.layout, Path: path, Data: data, PageSize: info.PageSize, Root: btree.Empty, Nested: "nested bucket"}
		s.buckets = s.Tree
		s.buckets.Root = s.layout.offset(uint64(tx.Cursor().Bucket().Root()))
		return nil
	})
}

// checkMetas insists on both meta pages. Given one, bbolt would silently go back
// to the commit before last.
func (s *snapshot) checkMetas() error {
	var newest uint64
	for number := range 2 {
		page := s.Data[number*s.PageSize:]
		if !validMeta(page, number) {
			return treestore.Damage(s.Path, int64(number*s.PageSize), "a meta page is not valid, so the last commit may be lost")
		}
		if id := native.Uint64(page[metaTxID:]); id >= newest {
			newest, s.freelist = id, native.Uint64(page[metaFreelist:])
		}
	}
	if len(s.Data) < s.pages*s.PageSize {
		return treestore.Damage(s.Path, int64(len(s.Data)), "the file is cut short: it should have %d bytes", s.pages*s.PageSize)
	}
	return nil
}

func (s *snapshot) selectBucket(name string) error {
	buckets := map[string]btree.Entry{}
	err := s.buckets.Check(btree.Visitor{Entry: func(e btree.Entry, ref int) error {
		if !e.Nested || e.End-e.Start < bucketSize {
			return treestore.Damage(s.Path, int64(ref), "a bucket's entry is not valid")
		}
		buckets[string(e.Key)] = e
		return nil
	}})
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(buckets))
	switch _, ours := buckets[defaultBucket]; {
	case name != "":
	case len(names) == 0:
		s.bucket = defaultBucket
		// Only a new database has none, unless another program deleted them.
		if root, _ := s.layout.Page(s.buckets.Root); !bytes.Equal(s.Data[root.Start+headerSize:][:entrySize], make([]byte, entrySize)) {
			return treestore.Damage(s.Path, int64(root.Start), "the list of buckets has lost its entries")
		}
		return nil
	case ours:
		name = defaultBucket
	case len(names) == 1:
		name = names[0]
	default:
		return fmt.Errorf("%s: the database has the buckets %.100q: choose one with --bucket (ReadOptions.Bucket)", s.Path, names)
	}
	e, ok := buckets[name]
	if !ok {
		return fmt.Errorf("%s: there is no bucket %q among %.100q: choose one with --bucket (ReadOptions.Bucket)", s.Path, name, names)
	}
	s.bucket, s.sequence = name, native.Uint64(s.Data[e.Start+8:])
	if root := native.Uint64(s.Data[e.Start:]); root != 0 {
		s.Root = s.layout.offset(root)
	} else {
		s.layout.inline = btree.Page{Start: e.Start + bucketSize, End: e.End}
		s.Root = s.layout.inline.Start
	}
	return nil
}

func (s *snapshot) Witness() treestore.Witness {
	if s.sequence&^entriesMask != checkedTag {
		return treestore.Witness{}
	}
	return treestore.Witness{Checked: true, Entries: int(s.sequence & entriesMask)}
}

func (s *snapshot) Stale() error { return nil }
func (s *snapshot) Close() error {
	vfs.Unlock(s.file) // bbolt does so only for a writer
	return s.db.Close()
}

// checkWritable checks what only a writer relies on: that each branch knows its
// children by their first keys, and that the free pages are free.
func (s *snapshot) checkWritable() error {
	ledger := s.NewLedger(s.pages)
	var expected []byte
	visitor := btree.Visitor{
		Page: func(p btree.Page, least []byte) error {
			if expected != nil && !bytes.Equal(expected, least) {
				return treestore.Damage(s.Path, int64(p.Start), "the page's first key is not the one in its parent")
			}
			if expected = least; p.Start == s.layout.inline.Start {
				return nil
			}
			return ledger.Claim(p.Start, p.End)
		},
		Entry: func(e btree.Entry, ref int) error {
			if expected != nil && !bytes.Equal(expected, e.Key) {
				return treestore.Damage(s.Path, int64(ref), "the page's first key is not the one in its parent")
			}
			expected = nil
			return nil
		},
	}
	if err := errors.Join(s.buckets.Check(visitor), s.Check(visitor)); err != nil || s.freelist == noFreelist {
		return err
	}
	list, flags, ok := s.layout.header(s.layout.offset(s.freelist))
	invalid := treestore.Damage(s.Path, int64(s.layout.offset(s.freelist)), "the list of free pages is not valid")
	if !ok || flags != freelistPage {
		return invalid
	}
	ids, count := s.Data[list.Start+headerSize:list.End], uint64(list.Count)
	if count == 0xffff { // the real count comes first
		ids, count = ids[8:], native.Uint64(ids)
	}
	if count > uint64(len(ids)/8) {
		return invalid
	}
	err := ledger.Claim(list.Start, list.End)
	for i := uint64(0); err == nil && i < count; i++ {
		err = ledger.ClaimPage(native.Uint64(ids[8*i:]))
	}
	return err
}
