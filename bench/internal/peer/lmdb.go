//go:build lmdb && cgo

package peer

/*
#cgo CFLAGS: -O2
#cgo LDFLAGS: -llmdb
#include <lmdb.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static int load(MDB_env *env, char *keys, size_t key_size, char *values, intptr_t *ends, size_t distinct, size_t from, size_t to) {
	MDB_txn *txn;
	MDB_dbi dbi;
	MDB_cursor *cursor;
	int rc = mdb_txn_begin(env, NULL, 0, &txn);
	if (rc)
		return rc;
	if (!(rc = mdb_dbi_open(txn, NULL, 0, &dbi)))
		rc = mdb_cursor_open(txn, dbi, &cursor);
	for (size_t i = from; !rc && i < to; i++) {
		intptr_t *end = ends + i % distinct;
		MDB_val key = {key_size, keys + i * key_size}, value = {end[1] - end[0], values + end[0]};
		rc = mdb_cursor_put(cursor, &key, &value, MDB_APPEND);
	}
	if (!rc)
		return mdb_txn_commit(txn);
	mdb_txn_abort(txn);
	return rc;
}

// copy reads n records: one for each key, or with scan those from the one key on.
static int copy(MDB_cursor *cursor, char *keys, size_t key_size, int scan, size_t n, char *dst, size_t room, size_t *used) {
	for (size_t i = 0; i < n; i++) {
		MDB_val key = {key_size, keys + (scan ? 0 : i) * key_size}, value;
		int rc = !scan ? mdb_get(mdb_cursor_txn(cursor), mdb_cursor_dbi(cursor), &key, &value)
			: mdb_cursor_get(cursor, &key, &value, i ? MDB_NEXT : MDB_SET);
		if (rc)
			return rc;
		if (value.mv_size > room - *used)
			return MDB_BAD_VALSIZE;
		memcpy(dst + *used, value.mv_data, value.mv_size);
		*used += value.mv_size;
	}
	return 0;
}
*/
import "C"

import (
	"cmp"
	"errors"
	"os"
	"unsafe"
)

// LMDB is the C library with its loops in C. It loads with MDB_APPEND, and reads
// in one long transaction.
var LMDB = Peer{Name: "LMDB", Load: loadLMDB, Open: openLMDB(0)}

// RandomLMDB is LMDB with read-ahead off, as its manual advises beyond memory.
var RandomLMDB = Peer{Name: "LMDB, no read-ahead", Load: loadLMDB, Open: openLMDB(C.MDB_NORDAHEAD)}

// mapSize is room for the largest store that is raced.
const mapSize = 1 << 36

func lmdbError(rc C.int) error {
	if rc == 0 {
		return nil
	}
	return errors.New(C.GoString(C.mdb_strerror(rc)))
}

func chars(b []byte) *C.char   { return (*C.char)(unsafe.Pointer(unsafe.SliceData(b))) }
func ints(s []int) *C.intptr_t { return (*C.intptr_t)(unsafe.Pointer(unsafe.SliceData(s))) }

func openEnv(path string, flags C.uint) (env *C.MDB_env, err error) {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	if err := lmdbError(C.mdb_env_create(&env)); err != nil {
		return nil, err
	}
	if err := lmdbError(cmp.Or(C.mdb_env_set_mapsize(env, mapSize), C.mdb_env_open(env, name, flags, 0o666))); err != nil {
		C.mdb_env_close(env)
		return nil, err
	}
	return env, nil
}

func loadLMDB(path string, t *Table, commits []int) error {
	if err := os.Mkdir(path, 0o777); err != nil {
		return err
	}
	env, err := openEnv(path, 0)
	if err != nil {
		return err
	}
	defer C.mdb_env_close(env)
	return eachCommit(commits, func(from, to int) error {
		return lmdbError(C.load(env, chars(t.Keys), C.size_t(t.KeySize), chars(t.Values), ints(t.Ends), C.size_t(len(t.Ends)-1), C.size_t(from), C.size_t(to)))
	})
}

type lmdbReader struct {
	env    *C.MDB_env
	txn    *C.MDB_txn
	cursor *C.MDB_cursor
	table  *Table
}

func openLMDB(flags C.uint) func(string, *Table) (Reader, error) {
	return func(path string, t *Table) (Reader, error) { return readLMDB(path, t, flags) }
}

func readLMDB(path string, t *Table, flags C.uint) (Reader, error) {
	env, err := openEnv(path, C.MDB_RDONLY|C.MDB_NOTLS|flags)
	if err != nil {
		return nil, err
	}
	var (
		txn    *C.MDB_txn
		dbi    C.MDB_dbi
		cursor *C.MDB_cursor
	)
	rc := C.mdb_txn_begin(env, nil, C.MDB_RDONLY, &txn)
	if rc == 0 {
		rc = C.mdb_dbi_open(txn, nil, 0, &dbi)
	}
	if rc == 0 {
		rc = C.mdb_cursor_open(txn, dbi, &cursor)
	}
	r := lmdbReader{env, txn, cursor, t}
	if rc != 0 {
		return nil, errors.Join(lmdbError(rc), r.Close())
	}
	return r, nil
}

func (r lmdbReader) read(dst, keys []byte, scan C.int, n int) ([]byte, error) {
	used := C.size_t(len(dst))
	rc := C.copy(r.cursor, chars(keys), C.size_t(r.table.KeySize), scan, C.size_t(n), chars(dst), C.size_t(cap(dst)), &used)
	return dst[:used], lmdbError(rc)
}

func (r lmdbReader) Gather(dst []byte, numbers []int, keys []byte) ([]byte, error) {
	return r.read(dst, keys, 0, len(numbers))
}

func (r lmdbReader) Scan(dst []byte, first, n int) ([]byte, error) {
	return r.read(dst, r.table.Key(first), 1, n)
}

// Close relies on LMDB taking NULL for a cursor or a transaction.
func (r lmdbReader) Close() error {
	C.mdb_cursor_close(r.cursor)
	C.mdb_txn_abort(r.txn)
	C.mdb_env_close(r.env)
	return nil
}
