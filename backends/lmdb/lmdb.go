//go:build lmdb && cgo

package lmdb

import (
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/treestore"
	"github.com/larderdb/larder/kv"
)

var driver = treestore.Driver{
	Info: kv.Info{Backend: store.LMDB, LiveReaders: true, MaxKeySize: 511, MaxValueSize: kv.MaxValueSize},

	DataFile: dataName,
	Lifts:    true,
	Create:   create,
	Write:    write,
	Read:     read,
}

func init() { driver.Register() }

// OpenReader opens a snapshot of the store at path: a directory that holds
// data.mdb, or a database in a single file.
func OpenReader(path string, opts kv.ReadOptions) (kv.Reader, error) {
	return driver.OpenReader(path, opts)
}

// OpenWriter opens or makes the store at path.
func OpenWriter(path string, mode kv.Mode, opts kv.WriteOptions) (kv.Writer, error) {
	return driver.OpenWriter(path, mode, opts)
}
