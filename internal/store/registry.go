package store

import (
	"errors"
	"fmt"
	"sync"
)

// The backends' names.
const (
	BinFile   = "binfile"
	CSV       = "csv"
	SingaText = "singa-text"
	Bolt      = "bolt"
	Badger    = "badger"
	LMDB      = "lmdb"
)

// Known lists every backend, linked or not.
var Known = []string{BinFile, CSV, SingaText, Bolt, Badger, LMDB}

var backends sync.Map // name → Backend

// Register adds a backend. Backends call it from init.
func Register(b Backend) { backends.Store(b.Name, b) }

func linked(name string) bool {
	_, ok := backends.Load(name)
	return ok
}

// Lookup returns the named backend. If it is not linked, the error says what to add.
func Lookup(name string) (Backend, error) {
	if b, ok := backends.Load(name); ok {
		return b.(Backend), nil
	}
	const add = `the %s backend is not linked: import _ "github.com/larderdb/larder/backends/%s"`
	switch name {
	case CSV, SingaText:
		return Backend{}, fmt.Errorf(add, name, "csvfile")
	case BinFile, Bolt, Badger:
		return Backend{}, fmt.Errorf(add, name, name)
	case LMDB:
		if linked(CSV) && linked(Bolt) && linked(Badger) { // as backends/all does, so only the tag is missing
			return Backend{}, errors.New("this program was built without LMDB; build it with -tags lmdb, which needs cgo and liblmdb")
		}
		return Backend{}, fmt.Errorf(add+" and build with -tags lmdb, which needs cgo and liblmdb", name, name)
	}
	return Backend{}, fmt.Errorf("unknown backend %q: the backends are %q", name, Known)
}

// Shard is one store of a dataset, as a listing shows it.
type Shard struct {
	// Path opens the store.
	Path string
	// Backend is its backend's name.
	Backend string
	// Size is its size in bytes, or -1 if the listing does not tell.
	Size int64
	// Modified is when it was written, in Unix nanoseconds, or 0 if the listing does not tell.
	Modified int64
	// Closed is set if the shard will not grow after this listing.
	Closed bool
	// ID and Records are set if the shard never changes and the listing alone
	// tells them, so that it need not be opened until it is read.
	ID      string
	Records int
}

// Sharding says how a writer spreads its records over the shards of a folder.
type Sharding struct {
	// Name is the writer's name, which starts the names of its shards. Empty
	// means a random one.
	Name string
	// Size is the size in bytes at which a shard is closed. Zero means the default.
	Size int64
}

// IsLog reports whether a backend keeps its records in write order, in one file.
func IsLog(backend string) bool { return backend != Bolt && backend != Badger && backend != LMDB }
