package kv

// WriteOptions are the settings that every backend's writer takes. The zero
// value is the default.
type WriteOptions struct {
	// Overwrite lets [Create] replace a store. A crash leaves the old store or
	// the new one, never a mix.
	Overwrite bool
	// Checked makes a new store a checked one, and refuses to append to a plain
	// store that has records. A checked store stays checked without it.
	Checked bool
	// BufferSize is how many bytes collect in memory before they are passed on
	// to the file or the engine. Zero means the backend's default.
	BufferSize int
}

// ReadOptions are the settings that every backend's reader takes. The zero
// value is the default.
type ReadOptions struct {
	// SkipChecksums returns a checked store's values without checking them.
	SkipChecksums bool
	// Bucket names the bucket to read in a bbolt database that another program
	// made. Other backends refuse it.
	Bucket string
	// SkipSavingIndex keeps a reader of a BinFile or CSV store from creating any
	// file. Otherwise one that finds no index saves one beside the store.
	SkipSavingIndex bool
}
