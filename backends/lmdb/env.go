//go:build lmdb && cgo

package lmdb

/*
#cgo LDFLAGS: -llmdb
#include <lmdb.h>
#include <stdlib.h>
*/
import "C"

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"unsafe"

	"github.com/larderdb/larder/internal/sys/vfs"
	"golang.org/x/sys/unix"
)

const (
	initialMapSize = 64 << 20
	maxReaders     = 1024
	dataName       = "data.mdb"
)

// location is where a database's files are.
type location struct {
	path, data, lock string
	single           bool // a file, not a directory
}

func locate(path string) (location, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return location{}, err
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return location{}, err
	case info.IsDir():
	case filepath.Base(path) == dataName:
		path = filepath.Dir(path) // so that it shares the directory's lock file
	default:
		return location{path: path, data: path, lock: path + "-lock", single: true}, nil
	}
	return location{path: path, data: filepath.Join(path, dataName), lock: filepath.Join(path, "lock.mdb")}, nil
}

// lockable reports whether a reader may enter itself in the lock file.
func (l location) lockable() bool {
	dir := filepath.Dir(l.lock)
	if vfs.OS.(vfs.ReadOnly).ReadOnly(dir) {
		return false
	}
	err := unix.Access(l.lock, unix.W_OK)
	if errors.Is(err, fs.ErrNotExist) {
		err = unix.Access(dir, unix.W_OK)
	}
	return err == nil
}

// env is an LMDB environment. A process has one for each database, because
// closing a second would drop the first one's file locks.
type env struct {
	file  fs.FileInfo
	users int // guarded by envs

	// mu is held for every call, so that the map moves only between calls. Read
	// transactions stay open across a move, but keep no pointer into the map.
	mu      sync.Mutex
	c       *C.MDB_env
	mapSize C.size_t
	broken  error
}

var envs struct {
	sync.Mutex
	open []*env
}

// acquire returns the database's environment. The caller releases it.
func acquire(l location) (*env, error) {
	envs.Lock()
	defer envs.Unlock()
	file, err := os.Stat(l.data)
	if err == nil {
		for _, e := range envs.open {
			if os.SameFile(e.file, file) {
				e.users++
				return e, nil
			}
		}
	}
	// A reader opens it for writing if it may, since a writer may join it later.
	flags := C.uint(C.MDB_NOTLS)
	if err == nil && unix.Access(l.data, unix.W_OK) != nil {
		flags |= C.MDB_RDONLY
	}
	if l.single {
		flags |= C.MDB_NOSUBDIR
	}
	e := &env{users: 1, mapSize: initialMapSize}
	if rc := C.mdb_env_create(&e.c); rc != 0 {
		return nil, status(rc)
	}
	if err := e.open(l, flags); err != nil {
		C.mdb_env_close(e.c)
		return nil, fmt.Errorf("%s: %w", l.path, err)
	}
	envs.open = append(envs.open, e)
	return e, nil
}

func (e *env) open(l location, flags C.uint) (err error) {
	path := C.CString(l.path)
	defer C.free(unsafe.Pointer(path))
	// These cannot fail before the open. The size that the file asks for is often
	// a terabyte, and LMDB raises ours to what is in use.
	C.mdb_env_set_mapsize(e.c, e.mapSize)
	C.mdb_env_set_maxreaders(e.c, maxReaders)
	if rc := C.mdb_env_open(e.c, path, flags, 0o666); rc != 0 {
		return status(rc)
	}
	var info C.MDB_envinfo
	C.mdb_env_info(e.c, &info)
	e.mapSize = info.me_mapsize
	e.file, err = os.Stat(l.data)
	return err
}

func (e *env) release() {
	envs.Lock()
	defer envs.Unlock()
	if e.users--; e.users == 0 {
		envs.open = slices.DeleteFunc(envs.open, func(other *env) bool { return other == e })
		C.mdb_env_close(e.c)
	}
}

// run makes a call, and repeats it on a map of twice the size while the map is
// full or another process has grown the database past it.
func (e *env) run(call func() C.int) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	for e.broken == nil {
		rc := call()
		if rc != C.MDB_MAP_FULL && rc != C.MDB_MAP_RESIZED {
			return status(rc)
		}
		e.mapSize *= 2
		if rc := C.mdb_env_set_mapsize(e.c, e.mapSize); rc != 0 {
			e.broken = fmt.Errorf("cannot grow the map to %d bytes: %w", e.mapSize, status(rc))
		}
	}
	return e.broken
}

// pin is a read transaction. While it is open, no writer reuses the pages of
// its snapshot or of any later one.
type pin struct {
	env *env
	txn *C.MDB_txn
}

func (e *env) pin() (*pin, error) {
	var txn *C.MDB_txn
	err := e.run(func() C.int {
		rc := C.mdb_txn_begin(e.c, nil, C.MDB_RDONLY, &txn)
		if rc == C.MDB_READERS_FULL {
			C.mdb_reader_check(e.c, nil)
			rc = C.mdb_txn_begin(e.c, nil, C.MDB_RDONLY, &txn)
		}
		return rc
	})
	if err != nil {
		return nil, err
	}
	return &pin{e, txn}, nil
}

func (p *pin) close() {
	p.env.mu.Lock()
	defer p.env.mu.Unlock()
	C.mdb_txn_abort(p.txn)
}

func status(rc C.int) error {
	switch {
	case rc == 0:
		return nil
	case rc > 0:
		return syscall.Errno(rc)
	}
	return errors.New(C.GoString(C.mdb_strerror(rc)))
}
