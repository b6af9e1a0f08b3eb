// Package csvfile keeps a store as text that a person can read: RFC 4180 CSV with
// a header and one record a line. Importing the package registers the backends
// "csv" and "singa-text".
//
// Any key and value comes back exactly. Plain text stands as it is, and other
// cells carry a prefix that says how to read them; none starts as a formula does.
// The file still opens after an editor adds a byte order mark or CRLF line ends.
// In all else it behaves as a BinFile does: write order, atomic batches, a sidecar
// index, live readers and crash recovery. docs/format.md gives the layout.
//
// SINGA's text form, a value on each line, has functions of its own.
package csvfile

import (
	"context"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logstore"
	"github.com/larderdb/larder/kv"
)

var backend = logstore.Backend(&logstore.Format{
	Backend: store.CSV, Preamble: []byte(store.CSVHeader + "\n"), Framing: rows{}, Sniff: sniffHeader, Lines: true,
}, "")

func init() {
	store.Register(backend)
	store.Register(singaText)
}

// OpenReader opens the CSV store at path.
func OpenReader(path string, opts kv.ReadOptions) (kv.Reader, error) {
	return backend.OpenReader(context.Background(), path, opts)
}

// OpenWriter opens or makes the CSV store at path.
func OpenWriter(path string, mode kv.Mode, opts kv.WriteOptions) (kv.Writer, error) {
	return backend.OpenWriter(context.Background(), path, mode, opts)
}
