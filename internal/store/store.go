// Package store is the registry of backends, and what the layers above a
// backend may ask of it beyond the public contract in package kv.
package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// ErrGone fails a writer whose store is no longer at its path.
var ErrGone = errors.New("the store was removed or replaced while it was being written")

// Reader is what every backend's reader provides. Log backends also implement
// kv.Refresher.
type Reader interface {
	kv.Reader
	kv.Lender
	kv.Describer
}

// FileState is what a reader saw of its file when it last opened or refreshed it.
type FileState struct {
	vfs.Stamp
	// Clean is set if the file ends as a writer that closed it leaves it: with a mark,
	// or in a plain store with a whole batch. Otherwise a writer is at work, or has
	// crashed, or the file is cut short.
	Clean bool
}

// FileStater is a Reader of one file that is only appended to.
type FileStater interface {
	// FileState costs no I/O, and works after Close too.
	FileState() FileState
}

// Grower is a Writer that works faster if it knows how many records will come.
type Grower interface {
	// Grow makes room for that many more. It is only a hint.
	Grow(records int)
}

// Prefetcher is a Reader whose data is far away.
type Prefetcher interface {
	// Prefetch brings the whole store close, because much of it will be read. It
	// stays close until release is called.
	Prefetch(ctx context.Context) (release func(), err error)
}

// Cacher is a vfs.FS whose stores are better read from a local copy.
type Cacher interface {
	// Cache takes over r, and returns a reader that does its bulk work on a copy.
	Cache(r Reader, opts kv.ReadOptions) (Reader, error)
}

// Writer is what every backend's writer provides.
type Writer interface {
	kv.Writer
	kv.Describer
	// Has reports whether writing key would give kv.ErrKeyExists.
	Has(key []byte) (bool, error)
	// Reserved returns the reserved records that the store holds.
	Reserved() ([]kv.Record, error)
	// Len returns the number of records in the store, flushed or not.
	Len() int
}

// Piece is one step of a walk through a store that may be damaged. Its slices
// are valid until the visitor returns.
type Piece struct {
	// Record is an intact record, reserved or not, if Damage is nil.
	kv.Record
	// More is set if the record's batch goes on. Only log backends know.
	More bool
	// Damage says what could not be read here.
	Damage *kv.CorruptError
	// Torn is set with Damage if this is only a write that a crash, or a live
	// writer, has left unfinished at the end of the store.
	Torn bool
	// Retract is set with Damage if that many records, the last that were visited, have
	// turned out to be possibly another store's. They must not be used.
	Retract int
	// Was may be set with Damage. It reports whether what is left of the damaged bytes
	// proves that they held this very record.
	Was func(kv.Record) bool
}

// Backend is one kind of store.
type Backend struct {
	// Name is one of the names in Known.
	Name string
	// OpenReader opens an existing store.
	OpenReader func(ctx context.Context, path string, opts kv.ReadOptions) (Reader, error)
	// OpenWriter opens or makes a store.
	OpenWriter func(ctx context.Context, path string, mode kv.Mode, opts kv.WriteOptions) (Writer, error)
	// Walk visits all that is intact, in record order, and each damaged place. It
	// works on stores that OpenReader refuses, and changes no data. It returns the
	// store's Info.
	Walk func(ctx context.Context, path string, opts kv.ReadOptions, visit func(Piece) error) (kv.Info, error)
}

// CheckBatch returns an error unless the records are within the store's limits
// and keep clear of the backend's own keys.
func CheckBatch(info *kv.Info, records []kv.Record) error {
	total := int64(0)
	for _, r := range records {
		var err error
		total += int64(len(r.Key)) + int64(len(r.Value))
		switch {
		case len(r.Key) > info.MaxKeySize:
			err = &kv.LimitError{What: "key size", Size: int64(len(r.Key)), Limit: int64(info.MaxKeySize)}
		case len(r.Value) > info.MaxValueSize:
			err = &kv.LimitError{What: "value size", Size: int64(len(r.Value)), Limit: int64(info.MaxValueSize)}
		case seal.IsOwn(r.Key):
			err = fmt.Errorf("keys that start with %q belong to the backend", seal.OwnPrefix)
		}
		if err != nil {
			return KeyError(info.Path, r.Key, err)
		}
	}
	// A record within the limits always fits alone.
	if limit := int64(info.MaxBatchSize); limit > 0 && total > limit && len(records) > 1 {
		return fmt.Errorf("%s: %w", info.Path, &kv.LimitError{What: "batch size", Size: total, Limit: limit})
	}
	return nil
}

// KeyError returns err with the store's path and the key that it is about.
func KeyError(path string, key []byte, err error) error {
	return fmt.Errorf("%s: key %.200q: %w", path, string(key), err)
}

// AdviseIfEmpty adds the way out to an error that refuses w's store for what it
// says of itself, if the store is a local one with no records. A first run with
// mistaken settings leaves such a store.
func AdviseIfEmpty(w Writer, err error) error {
	if path := w.Info().Path; w.Len() == 0 && vfs.Scheme(path) == "" {
		return fmt.Errorf("%w; %s has no records, so remove it to start afresh", err, path)
	}
	return err
}

// RangeError returns the error for record number i in a store of n records.
func RangeError(path string, i, n int) error {
	return fmt.Errorf("%s: %w: there is no number %d among %d records", path, kv.ErrNotFound, i, n)
}

// CheckWrite returns an error unless mode and opts are valid together.
func CheckWrite(path string, mode kv.Mode, opts kv.WriteOptions) error {
	switch {
	case path == "":
		return errors.New("cannot write a store with an empty path")
	case mode != kv.Create && mode != kv.Append:
		return fmt.Errorf("%s: unknown mode %v", path, mode)
	case mode == kv.Append && opts.Overwrite:
		return fmt.Errorf("%s: cannot both append and overwrite", path)
	case opts.BufferSize < 0:
		return fmt.Errorf("%s: buffer size %d is negative", path, opts.BufferSize)
	}
	return nil
}
