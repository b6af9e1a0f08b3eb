// Package treestore makes a Larder backend of an ordered key-value engine.
// Buffering, write-once keys, hidden keys, checksums, numbering and atomic
// creation are here, once. A [Driver] supplies only the engine.
package treestore

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// Driver is an engine.
type Driver struct {
	// Info holds the backend's name, its limits and LiveReaders.
	Info kv.Info
	// MaxBatchRecords is the most records in one transaction, or 0 for any number.
	// A transaction also takes Info.MaxBatchSize bytes, not counting hidden keys,
	// checksums and the tally.
	MaxBatchRecords int
	// EnginePrefix, if set, starts the keys that the engine keeps for itself.
	EnginePrefix string
	// DataFile, if set, names the file in a store's directory that also stands for it.
	DataFile string
	// Buckets is set if the engine takes kv.ReadOptions.Bucket.
	Buckets bool
	// Lifts is set if the engine honours Txn.Lift, because it fills pages only
	// when it appends at the very end.
	Lifts bool
	// Create makes an empty database at a path where nothing is.
	Create func(path string) (Engine, error)
	// Write opens a database for writing. Its keys have passed an audit.
	Write func(path string) (Engine, error)
	// Read opens a database for reading, and changes none of its data. If damage
	// is not nil, Read reports there what it can get past, and goes on.
	Read func(path, bucket string, damage func(*kv.CorruptError)) (Snapshot, error)
}

// Engine is a database open for writing. One goroutine uses it at a time.
type Engine interface {
	// Has reports whether a committed record has the key.
	Has(key []byte) (bool, error)
	// Commit writes the transaction atomically and durably. It keeps no slices.
	Commit(txn *Txn) error
	// Close releases the database.
	Close() error
}

// Txn is records to commit, in key order. Only the tally replaces a record.
type Txn struct {
	// Data holds the keys and values.
	Data []byte
	// Spans says where each record is in Data.
	Spans []Span
	// Lift, if set, is a key from which on all records are to be deleted first.
	// Spans has them again.
	Lift []byte
	// Entries is how many keys a checked store has after the commit, and 0 for a
	// plain store. The engine keeps it for [Witness].
	Entries int
}

// Span is a key at [Start, Split) and its value at [Split, End).
type Span struct{ Start, Split, End uint64 }

// Key returns the key at s.
func (t *Txn) Key(s Span) []byte { return t.Data[s.Start:s.Split:s.Split] }

// Value returns the value at s.
func (t *Txn) Value(s Span) []byte { return t.Data[s.Split:s.End:s.End] }

// Snapshot is an unchanging view of a database, safe for concurrent use. The
// slices that it returns are lent until Close, and those that it passes to a
// function until that returns. Damage may make a method panic or fault, but
// never loop or end the process.
type Snapshot interface {
	// Get returns the value of a key that is not empty.
	Get(key []byte) (value []byte, found bool, err error)
	// Range calls fn in key order, starting at from, until fn returns false.
	Range(from []byte, fn func(key, value []byte) bool) error
	// Keys calls fn for every key in order, with a reference for At. It checks
	// all that leads to the keys, and is not called beside At.
	Keys(fn func(key []byte, ref uint64)) error
	// At returns the record behind a reference.
	At(ref uint64) (key, value []byte, err error)
	// Salvage stands in for Keys in a damaged database. It returns references to
	// the records that can be reached, and to any others that intact accepts, in
	// key order and one for each key.
	Salvage(intact func(key, value []byte) bool) []uint64
	// Witness returns what is known of the records from outside them.
	Witness() Witness
	// Stale returns an error if what was just read may have been overwritten.
	Stale() error
	// Close releases the view.
	Close() error
}

// Witness is kept apart from the records. It shows up damage that hides the
// header, or that leads to an older state of the store with a valid tally.
type Witness struct {
	// Checked is set if the store is known to be a checked one.
	Checked bool
	// Entries is a number of keys that the database has at least.
	Entries int
	// EverEntries is a number of keys that it once had. Checked stores never shrink.
	EverEntries int
}

// Register makes the driver a backend.
func (d *Driver) Register() {
	store.Register(store.Backend{
		Name: d.Info.Backend,
		OpenReader: func(_ context.Context, path string, opts kv.ReadOptions) (store.Reader, error) {
			return d.OpenReader(path, opts)
		},
		OpenWriter: func(_ context.Context, path string, mode kv.Mode, opts kv.WriteOptions) (store.Writer, error) {
			return d.OpenWriter(path, mode, opts)
		},
		Walk: d.walk,
	})
}

func (d *Driver) infoAt(path string) kv.Info {
	info := d.Info
	info.Path, info.KeyOrder = path, true
	return info
}

// Damage returns the error for damage in a file, at an offset or -1.
func Damage(path string, offset int64, format string, args ...any) *kv.CorruptError {
	return &kv.CorruptError{Path: path, Offset: offset, Cause: fmt.Sprintf(format, args...)}
}

// guard runs fn, and turns a panic or a fault on a mapped file into damage.
// While *lending is set the caller's own code is running, and its panics go on.
func guard(path string, lending *bool, fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		cause := recover()
		switch _, fault := cause.(interface{ Addr() uintptr }); {
		case cause == nil:
		case fault:
			err = Damage(path, -1, "a page cannot be read: the file was cut short, or the disk failed")
		case lending != nil && *lending:
			panic(cause)
		default:
			err = Damage(path, -1, "the engine cannot read it: %.200v", cause)
		}
	}()
	return fn()
}

// withKey names the key in an error about damage that lacks one.
func withKey(err error, key []byte) error {
	if damage, ok := errors.AsType[*kv.CorruptError](err); ok && damage.Key == "" {
		named := *damage
		named.Key = string(shown(key))
		return &named
	}
	return err
}

// Tolerate passes err to the damage function of [Driver].Read and returns nil,
// if there is one and err is damage. Otherwise it returns err.
func Tolerate(damage func(*kv.CorruptError), err error) error {
	if found, ok := errors.AsType[*kv.CorruptError](err); ok && damage != nil {
		damage(found)
		return nil
	}
	return err
}
