// Package bolt keeps a store in one bbolt file. Importing it registers the
// backend "bolt".
//
// Records are numbered in key order. Writes collect in memory, and are committed
// by Flush, by Close, or when they fill the buffer. Any number of readers can
// have the file open, or one writer: the other kind gets [kv.ErrLocked] at once.
//
// Readers and writers are safe for concurrent use. Readers are also a
// [kv.Lender], whose slices point into the mapped file.
package bolt

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"time"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/treestore"
	"github.com/larderdb/larder/kv"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// defaultBucket is the bucket that a new store keeps its records in.
const defaultBucket = "larder"

// A checked store keeps its witness in the bucket's sequence number: checkedTag
// in the top bits, and the number of keys in entriesMask.
const (
	checkedTag  uint64 = 0x4c52 << 48
	entriesMask uint64 = 1<<48 - 1
)

var driver = treestore.Driver{
	Info: kv.Info{Backend: store.Bolt, MaxKeySize: bbolt.MaxKeySize, MaxValueSize: maxValueSize},

	Buckets: true,
	Create:  create,
	Write:   write,
	Read:    read,
}

// maxValueSize keeps a leaf, which bbolt does not split below five records,
// within the 32-bit offsets of its entries.
const maxValueSize = 500 << 20

func init() { driver.Register() }

// OpenReader opens a snapshot of the store at path. In a database that another
// program made it reads opts.Bucket, or else the only bucket.
func OpenReader(path string, opts kv.ReadOptions) (kv.Reader, error) {
	return driver.OpenReader(path, opts)
}

// OpenWriter opens or makes the store at path.
func OpenWriter(path string, mode kv.Mode, opts kv.WriteOptions) (kv.Writer, error) {
	return driver.OpenWriter(path, mode, opts)
}

// openDB also returns the file that the database has open.
func openDB(path string, opts bbolt.Options) (_ *bbolt.DB, file *os.File, _ error) {
	opts.OpenFile = func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		file, err = os.OpenFile(name, flag, mode)
		return file, err
	}
	opts.Timeout = time.Nanosecond // zero would wait for the lock for ever
	opts.NoStatistics = true
	db, err := bbolt.Open(path, 0o666, &opts)
	if errors.Is(err, bolterrors.ErrTimeout) {
		if !opts.ReadOnly {
			return nil, nil, fmt.Errorf("%s: %w, or a reader has it open", path, kv.ErrLocked)
		}
		return nil, nil, fmt.Errorf("%s: %w", path, kv.ErrLocked)
	}
	return db, file, err
}

type engine struct {
	db     *bbolt.DB
	bucket []byte
	// search serves Has between commits. Its transaction would block one.
	search *bbolt.Cursor
	file   *os.File
	// committed is set if the last commit succeeded.
	committed bool
}

func create(path string) (treestore.Engine, error) { return openEngine(path, defaultBucket) }

func write(path string) (treestore.Engine, error) {
	s, err := openSnapshot(path, "", nil)
	if err != nil {
		return nil, err
	}
	err = func() error {
		defer s.Close()
		return s.checkWritable()
	}()
	if err != nil {
		return nil, err
	}
	return openEngine(path, s.bucket)
}

func openEngine(path, bucket string) (treestore.Engine, error) {
	e := &engine{bucket: []byte(bucket)}
	var err error
	if e.db, e.file, err = openDB(path, bbolt.Options{InitialMmapSize: initialMapSize()}); err != nil {
		return nil, err
	}
	return e, nil
}

// initialMapSize spares a growing file most remappings, at each of which bbolt
// copies the whole transaction. Windows would make the file that large.
func initialMapSize() int {
	if runtime.GOOS == "windows" || strconv.IntSize < 64 {
		return 0
	}
	return 1 << 30
}

func (e *engine) Has(key []byte) (bool, error) {
	if e.search == nil {
		tx, err := e.db.Begin(false)
		if err != nil {
			return false, err
		}
		bucket := tx.Bucket(e.bucket)
		if bucket == nil {
			return false, tx.Rollback()
		}
		e.search = bucket.Cursor()
	}
	found, _ := e.search.Seek(key)
	return bytes.Equal(found, key), nil
}

func (e *engine) endSearch() {
	if e.search != nil {
		_ = e.search.Bucket().Tx().Rollback() // it fails only if already closed
		e.search = nil
	}
}

func (e *engine) Commit(txn *treestore.Txn) error {
	e.endSearch()
	err := e.db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists(e.bucket)
		if err != nil {
			return err
		}
		if appends(bucket, txn) {
			bucket.FillPercent = 1
		}
		for _, span := range txn.Spans {
			if err := bucket.Put(txn.Key(span), txn.Value(span)); err != nil {
				return err
			}
		}
		if txn.Entries == 0 {
			return nil
		}
		return bucket.SetSequence(checkedTag | uint64(txn.Entries))
	})
	e.committed = err == nil
	return err
}

// appends reports whether most of txn goes into one gap between keys. Such
// pages will get no more records, and so are best left full.
func appends(bucket *bbolt.Bucket, txn *treestore.Txn) bool {
	n := len(txn.Spans)
	next, _ := bucket.Cursor().Seek(txn.Key(txn.Spans[n/2]))
	return next == nil || bytes.Compare(next, txn.Key(txn.Spans[n*3/4])) > 0
}

func (e *engine) Close() error {
	e.endSearch()
	if e.committed {
		// bbolt grows the file 16 MiB ahead. If the system refuses to cut a mapped
		// file, that space just stays.
		_ = e.db.View(func(tx *bbolt.Tx) error { return e.file.Truncate(tx.Size()) })
	}
	return e.db.Close()
}
