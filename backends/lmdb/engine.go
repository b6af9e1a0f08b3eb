//go:build lmdb && cgo

package lmdb

/*
#include <lmdb.h>
#include <stdint.h>

typedef struct { uint64_t start, split, end; } span; // treestore.Span

static int put_all(MDB_txn *txn, char *data, span *spans, size_t n, char *lift, size_t lift_size) {
	MDB_dbi dbi;
	MDB_cursor *cursor; // freed with the transaction
	MDB_val key, value, last;
	int rc;
	if ((rc = mdb_dbi_open(txn, NULL, 0, &dbi)) || (rc = mdb_cursor_open(txn, dbi, &cursor)))
		return rc;
	while (lift_size > 0) {
		key = (MDB_val){lift_size, lift};
		if ((rc = mdb_cursor_get(cursor, &key, &value, MDB_SET_RANGE)) == MDB_NOTFOUND)
			break;
		if (rc || (rc = mdb_cursor_del(cursor, 0)))
			return rc;
	}

	// The records from number `beyond` on come after every key, and are appended.
	size_t beyond = 0;
	if ((rc = mdb_cursor_get(cursor, &last, &value, MDB_LAST)) && rc != MDB_NOTFOUND)
		return rc;
	for (; rc == 0 && beyond < n; beyond++) {
		key = (MDB_val){spans[beyond].split - spans[beyond].start, data + spans[beyond].start};
		if (mdb_cmp(txn, dbi, &key, &last) > 0)
			break;
	}
	for (size_t i = 0; i < n; i++) {
		key = (MDB_val){spans[i].split - spans[i].start, data + spans[i].start};
		value = (MDB_val){spans[i].end - spans[i].split, data + spans[i].split};
		if ((rc = mdb_cursor_put(cursor, &key, &value, i >= beyond ? MDB_APPEND : 0)))
			return rc;
	}
	return 0;
}

static int find(MDB_txn *txn, char *bytes, size_t size) {
	MDB_dbi dbi;
	MDB_val key = {size, bytes}, value;
	int rc = mdb_dbi_open(txn, NULL, 0, &dbi);
	return rc ? rc : mdb_get(txn, dbi, &key, &value);
}

// commit is one call because a write transaction must stay on one thread.
static int commit(MDB_env *env, char *data, span *spans, size_t n, char *lift, size_t lift_size) {
	MDB_txn *txn;
	mdb_reader_check(env, NULL); // a killed reader would pin its pages for ever
	int rc = mdb_txn_begin(env, NULL, 0, &txn);
	if (rc)
		return rc;
	if ((rc = put_all(txn, data, spans, n, lift, lift_size))) {
		mdb_txn_abort(txn);
		return rc;
	}
	return mdb_txn_commit(txn);
}
*/
import "C"

import (
	"os"
	"unsafe"

	"github.com/larderdb/larder/internal/store/treestore"
)

type engine struct {
	env *env
	// search serves Has between commits.
	search *pin
}

func create(path string) (treestore.Engine, error) {
	if err := os.Mkdir(path, 0o777); err != nil {
		return nil, err
	}
	e, err := openEngine(path)
	if err != nil {
		return nil, err
	}
	if err := e.env.run(func() C.int { return C.mdb_env_sync(e.env.c, 1) }); err != nil {
		e.env.release()
		return nil, err
	}
	return e, nil
}

func write(path string) (treestore.Engine, error) {
	s, err := openSnapshot(path, nil)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if err := s.checkWritable(); err != nil {
		return nil, err
	}
	return openEngine(path)
}

func openEngine(path string) (*engine, error) {
	place, err := locate(path)
	if err != nil {
		return nil, err
	}
	env, err := acquire(place)
	if err != nil {
		return nil, err
	}
	return &engine{env: env}, nil
}

func (e *engine) Has(key []byte) (found bool, err error) {
	if e.search == nil {
		if e.search, err = e.env.pin(); err != nil {
			return false, err
		}
	}
	err = e.env.run(func() C.int {
		rc := C.find(e.search.txn, chars(key), C.size_t(len(key)))
		if found = rc == 0; rc == C.MDB_NOTFOUND {
			return 0
		}
		return rc
	})
	return found, err
}

func (e *engine) endSearch() {
	if e.search != nil {
		e.search.close()
		e.search = nil
	}
}

func (e *engine) Commit(txn *treestore.Txn) error {
	e.endSearch()
	return e.env.run(func() C.int {
		spans := (*C.span)(unsafe.Pointer(unsafe.SliceData(txn.Spans)))
		return C.commit(e.env.c, chars(txn.Data), spans, C.size_t(len(txn.Spans)), chars(txn.Lift), C.size_t(len(txn.Lift)))
	})
}

func chars(b []byte) *C.char { return (*C.char)(unsafe.Pointer(unsafe.SliceData(b))) }

func (e *engine) Close() error {
	e.endSearch()
	e.env.release()
	return nil
}
