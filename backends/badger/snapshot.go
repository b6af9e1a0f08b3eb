package badger

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/larderdb/larder/internal/store/treestore"
	"github.com/larderdb/larder/kv"
)

// blockCacheSize is for the unpacked blocks of a database that another program compressed.
const blockCacheSize = 64 << 20

type snapshot struct {
	dir    *directory
	lock   io.Closer
	shadow string
	db     *badgerdb.DB
	txn    *badgerdb.Txn
	// tables stay open for Keys to check, since by then their names may be another store's.
	tables []tableFile
	// salvaging is set if the tables that Badger sees were checked and mended.
	salvaging bool
	// keys holds each key after its size in 2 bytes. A reference is an offset here.
	keys []byte
	// wedged is set after a fault in a value log, which leaves Badger holding a
	// lock that its Close would wait on for ever.
	wedged atomic.Bool
}

func read(path, _ string, damage func(*kv.CorruptError)) (treestore.Snapshot, error) {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s: is a file, and a Badger database is a directory", path)
	}
	lock, err := lockDir(path, false)
	if err != nil {
		return nil, err
	}
	s := &snapshot{lock: lock, salvaging: damage != nil}
	defer func() {
		if s.txn == nil { // also after a panic
			_ = s.Close()
		}
	}()
	if err := s.open(path, damage); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *snapshot) open(path string, damage func(*kv.CorruptError)) (err error) {
	if s.dir, err = inspect(path, damage); err != nil {
		return err
	}
	if !s.salvaging {
		if err := s.openTables(); err != nil {
			return err
		}
	}
	opts := settings(path).WithReadOnly(true)
	if s.salvaging || len(s.dir.mems)+len(s.dir.strays)+len(s.dir.stubs) > 0 {
		if s.shadow, err = os.MkdirTemp("", "larder-badger-*"); err != nil {
			return err
		}
		if runtime.GOOS != "windows" {
			defer os.RemoveAll(s.shadow) // Badger has the files open, and a kill leaves nothing behind
		}
		shadow := shadow{from: s.dir, path: s.shadow, memTableSize: 1 << 20}
		if err := shadow.fill(damage); err != nil {
			return err
		}
		// The threshold is for writes, but has to fit the memtable.
		opts = opts.WithDir(s.shadow).WithValueDir(s.shadow).WithMemTableSize(shadow.memTableSize).WithValueThreshold(1)
	}
	for _, listed := range s.dir.tables {
		opts.MaxLevels = max(opts.MaxLevels, int(listed.Level)+1)
		if listed.Compression != options.None {
			opts.BlockCacheSize = blockCacheSize
		}
	}
	db, err := badgerdb.Open(opts)
	if err != nil {
		return s.blame(err)
	}
	s.db, s.txn = db, db.NewTransaction(false)
	return nil
}

// openTables opens the tables in the manifest, and checks their ends.
func (s *snapshot) openTables() error {
	for _, id := range slices.Sorted(maps.Keys(s.dir.tables)) {
		f, err := os.Open(table.NewFilename(id, s.dir.path))
		if err != nil {
			return err
		}
		t := tableFile{file: f, compression: s.dir.tables[id].Compression}
		s.tables = append(s.tables, t)
		if err := t.check(false); err != nil {
			return err
		}
	}
	return nil
}

// blame takes an error of Badger's for damage, unless it came from the system.
// Badger keeps only the text of the errors that it wraps.
func (s *snapshot) blame(err error) error {
	text, _, _ := strings.Cut(err.Error(), "\n")
	for _, errno := range []syscall.Errno{syscall.EACCES, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM} {
		if strings.Contains(err.Error(), errno.Error()) {
			return fmt.Errorf("%s: %w", s.dir.path, errno)
		}
	}
	return treestore.Damage(s.dir.path, -1, "%.300s", text)
}

func (s *snapshot) Get(key []byte) (value []byte, found bool, err error) {
	item, err := s.txn.Get(key)
	if errors.Is(err, badgerdb.ErrKeyNotFound) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, s.blame(err)
	}
	value, err = s.value(item)
	return value, err == nil, err
}

// value returns the item's own buffer or part of a mapped value log, which stays
// mapped in a read-only database.
func (s *snapshot) value(item *badgerdb.Item) (value []byte, err error) {
	returned := false
	defer func() {
		if !returned {
			s.wedged.Store(true)
		}
	}()
	err = item.Value(func(lent []byte) error {
		value = lent[:len(lent):len(lent)]
		return nil
	})
	returned = true
	// Badger gives a value that it cannot read as an empty one.
	if err != nil || len(value) == 0 && item.ValueSize() > 0 {
		damage := treestore.Damage(s.dir.path, -1, "the value in the value log is lost, or its checksum does not match")
		damage.Key = string(item.Key())
		return nil, damage
	}
	return value, nil
}

func (s *snapshot) each(from []byte, fn func(item *badgerdb.Item) bool) {
	it := s.txn.NewIterator(badgerdb.IteratorOptions{})
	defer it.Close()
	for it.Seek(from); it.Valid() && fn(it.Item()); {
		it.Next()
	}
}

func (s *snapshot) Range(from []byte, fn func(key, value []byte) bool) (err error) {
	s.each(from, func(item *badgerdb.Item) bool {
		var value []byte
		value, err = s.value(item)
		return err == nil && fn(item.Key(), value)
	})
	return err
}

func (s *snapshot) Keys(fn func(key []byte, ref uint64)) error {
	for _, t := range s.tables {
		if err := t.check(true); err != nil {
			return err
		}
	}
	s.keys = s.keys[:0]
	s.each(nil, func(item *badgerdb.Item) bool {
		ref := len(s.keys)
		s.keys = append(binary.LittleEndian.AppendUint16(s.keys, uint16(len(item.Key()))), item.Key()...)
		fn(item.Key(), uint64(ref))
		return true
	})
	return nil
}

func (s *snapshot) At(ref uint64) (key, value []byte, err error) {
	size := binary.LittleEndian.Uint16(s.keys[ref:])
	key = s.keys[ref+2:][:size:size]
	value, found, err := s.Get(key)
	if !found && err == nil {
		err = treestore.Damage(s.dir.path, -1, "the record is listed but cannot be found")
	}
	return key, value, err
}

// Salvage has only to list the keys: the shadow holds all that is intact.
func (s *snapshot) Salvage(func(key, value []byte) bool) (refs []uint64) {
	_ = s.Keys(func(_ []byte, ref uint64) { refs = append(refs, ref) }) // it cannot fail while salvaging
	return refs
}

func (s *snapshot) Witness() treestore.Witness { return s.dir.witness }
func (s *snapshot) Stale() error               { return nil }

func (s *snapshot) Close() error {
	defer s.lock.Close()
	for _, t := range s.tables {
		t.close()
	}
	if s.db != nil && !s.wedged.Load() {
		s.txn.Discard()
		_ = s.db.Close() // it wrote nothing, and misses a shadow that is gone
	}
	if s.shadow != "" && runtime.GOOS == "windows" {
		return os.RemoveAll(s.shadow)
	}
	return nil
}
