package badger

import (
	"errors"
	"fmt"
	"io"
	"os"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/larderdb/larder/internal/store/treestore"
	"github.com/larderdb/larder/internal/sys/vfs"
)

type engine struct {
	db   *badgerdb.DB
	dir  string
	lock io.Closer
	// stored is about how many bytes the database holds.
	stored int64
	// search serves Has between commits.
	search *badgerdb.Txn
}

func create(path string) (treestore.Engine, error) {
	if err := os.Mkdir(path, 0o777); err != nil {
		return nil, err
	}
	// It takes only the header, and a memtable is allocated whole.
	return openEngine(settings(path).WithMemTableSize(1<<20).WithValueThreshold(1<<10), func() error { return nil })
}

func write(path string) (treestore.Engine, error) {
	return openEngine(settings(path), func() error {
		dir, err := inspect(path, nil)
		if err != nil {
			return err
		}
		return dir.prepareRecovery()
	})
}

// openEngine runs prepare once the directory is locked.
func openEngine(opts badgerdb.Options, prepare func() error) (treestore.Engine, error) {
	path := opts.Dir
	lock, err := lockDir(path, true)
	if err != nil {
		return nil, err
	}
	e := &engine{dir: path, lock: lock, stored: treestore.DiskSize(path)}
	if err = checkRoom(path, e.stored, 0); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	} else if err = prepare(); err == nil {
		// DB.Sync misses memtables that wait to be flushed, so each commit syncs.
		if e.db, err = badgerdb.Open(opts.WithSyncWrites(true)); err == nil {
			return e, nil
		}
		err = fmt.Errorf("%s: %w", path, err)
	}
	_ = lock.Close()
	return nil, err
}

func (e *engine) Has(key []byte) (bool, error) {
	if e.search == nil {
		e.search = e.db.NewTransaction(false)
	}
	_, err := e.search.Get(key)
	if errors.Is(err, badgerdb.ErrKeyNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (e *engine) endSearch() {
	if e.search != nil {
		e.search.Discard()
		e.search = nil
	}
}

func (e *engine) Commit(txn *treestore.Txn) error {
	e.endSearch()
	size := int64(len(txn.Data)) + entryOverhead*int64(len(txn.Spans))
	if err := checkRoom(e.dir, e.stored, size); err != nil {
		return err
	}
	e.stored += size
	err := e.db.Update(func(tx *badgerdb.Txn) error {
		for _, span := range txn.Spans {
			if err := tx.Set(txn.Key(span), txn.Value(span)); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		err = vfs.OS.SyncDir(e.dir) // Badger does not, when it starts a new log
	}
	if err == nil && txn.Entries > 0 {
		err = writeWitness(e.dir, txn.Entries)
	}
	return err
}

func (e *engine) Close() error {
	e.endSearch()
	defer e.lock.Close()
	return e.db.Close()
}
