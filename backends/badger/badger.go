// Package badger keeps a store in a Badger directory. Importing it registers the
// backend "badger".
//
// Records are numbered in key order. Writes collect in memory, and are committed
// by Flush, by Close, or when they fill the buffer. A batch is one Badger
// transaction, so its size is limited. Any number of readers can have the
// directory open, or one writer: the other kind gets [kv.ErrLocked] at once.
//
// Readers and writers are safe for concurrent use. Readers are also a [kv.Lender].
package badger

import (
	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/treestore"
	"github.com/larderdb/larder/kv"
)

// A transaction takes 15% of a memtable, or 10,066,329 bytes. That is enough for
// maxBatchSize and, for each record, 12 bytes of Badger's, a hidden key and a checksum.
const (
	memTableSize    = 64 << 20
	maxBatchSize    = 8 << 20
	maxBatchRecords = 40_000
)

var driver = treestore.Driver{
	Info: kv.Info{Backend: store.Badger, MaxKeySize: 65_000, MaxValueSize: 1000 << 20, MaxBatchSize: maxBatchSize},

	MaxBatchRecords: maxBatchRecords,
	EnginePrefix:    "!badger!",
	Create:          create,
	Write:           write,
	Read:            read,
}

func init() { driver.Register() }

// OpenReader opens a snapshot of the store at path. It changes nothing there,
// even if a killed writer has left the store in need of recovery.
func OpenReader(path string, opts kv.ReadOptions) (kv.Reader, error) {
	return driver.OpenReader(path, opts)
}

// OpenWriter opens or makes the store at path.
func OpenWriter(path string, mode kv.Mode, opts kv.WriteOptions) (kv.Writer, error) {
	return driver.OpenWriter(path, mode, opts)
}

// settings returns the options that readers and writers share. Tables are not
// compressed, because a dataset's records already are.
func settings(dir string) badgerdb.Options {
	return badgerdb.DefaultOptions(dir).
		WithLogger(nil).
		WithMetricsEnabled(false).
		WithDetectConflicts(false).
		WithMemTableSize(memTableSize).
		WithNumMemtables(2).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithChecksumVerificationMode(options.OnBlockRead).
		WithVerifyValueChecksum(true).
		WithBypassLockGuard(true) // lockDir takes the same lock, and earlier
}
