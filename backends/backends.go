// Package backends opens a path or URL as the right backend.
//
// BinFile is always linked. The others register themselves when they are
// imported, so a program links only the engines that it uses:
//
//	import _ "github.com/larderdb/larder/backends/bolt"
//
// Package backends/all imports every one. Opening a store whose backend is not
// linked gives an error that names the import to add.
package backends

import (
	"context"
	"fmt"

	_ "github.com/larderdb/larder/backends/binfile" // the default backend
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/kv"
)

// ReadOptions say how to open a reader. The zero value is the default.
type ReadOptions struct {
	// Backend is "binfile", "csv", "singa-text", "bolt", "badger" or "lmdb". If it
	// is empty, the store's content tells. SINGA's text form must be named.
	Backend string
	kv.ReadOptions
}

// WriteOptions say how to open a writer. The zero value is the default.
type WriteOptions struct {
	// Backend is as in [ReadOptions]. If it is empty, a new store's extension
	// tells: .csv, .bolt, .badger or .lmdb, and otherwise BinFile.
	Backend string
	kv.WriteOptions
}

// OpenReader opens the store at path. It also implements [kv.Lender] and
// [kv.Describer]. A folder of several shards is a dataset, for package reader.
func OpenReader(ctx context.Context, path string, opts ReadOptions) (kv.Reader, error) {
	list, _, err := shards.List(ctx, path, opts.Backend)
	switch {
	case err != nil:
		return nil, err
	case len(list) != 1:
		return nil, fmt.Errorf("%s: a folder of %d stores is not one store", path, len(list))
	}
	return shards.Open(ctx, list[0], opts.ReadOptions)
}

// OpenWriter opens or makes the store at path. It also implements [kv.Describer].
func OpenWriter(ctx context.Context, path string, mode kv.Mode, opts WriteOptions) (kv.Writer, error) {
	return shards.OpenWriter(ctx, path, mode, shards.WriteOptions{Backend: opts.Backend, WriteOptions: opts.WriteOptions})
}
