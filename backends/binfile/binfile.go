// Package binfile is Larder's default backend: one file of records in Apache
// SINGA's BinFile format, only ever appended to.
//
// The file is the whole store. A sidecar, NAME.index, gives constant-time access
// by number and by key; it is a cache, and is rebuilt if it is missing, stale or
// damaged. A path that is a directory means shard.dat inside it.
//
// One writer and any number of readers, in any processes, may have a store open
// at once. Readers see whole batches only, never block the writer, and implement
// [kv.Lender] and [kv.Refresher]. [kv.Append] recovers from a crash by moving an
// unfinished write to a side file, NAME.torn-*. docs/format.md gives the layout.
package binfile

import (
	"context"
	"fmt"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logstore"
	"github.com/larderdb/larder/kv"
)

// WriteOptions are the settings of a BinFile writer. The zero value is the default.
type WriteOptions struct {
	kv.WriteOptions
	// LengthSize is the bytes in each length of a new file: 8, as SINGA writes and
	// the default, or 4, as SINGA documents. A file with records keeps its own.
	LengthSize int
}

func backend(lengths framing) store.Backend {
	return logstore.Backend(&logstore.Format{Backend: store.BinFile, Framing: lengths, Sniff: sniff}, store.ShardDat)
}

func init() { store.Register(backend(wide)) }

// OpenReader opens the BinFile at path.
func OpenReader(path string, opts kv.ReadOptions) (kv.Reader, error) {
	return backend(wide).OpenReader(context.Background(), path, opts)
}

// OpenWriter opens or makes the BinFile at path.
func OpenWriter(path string, mode kv.Mode, opts WriteOptions) (kv.Writer, error) {
	lengths := wide
	switch opts.LengthSize {
	case 0, 8:
	case 4:
		lengths = narrow
	default:
		return nil, fmt.Errorf("%s: length size %d is neither 4 nor 8", path, opts.LengthSize)
	}
	return backend(lengths).OpenWriter(context.Background(), path, mode, opts.WriteOptions)
}
