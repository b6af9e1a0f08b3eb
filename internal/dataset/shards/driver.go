package shards

import (
	"context"
	"io"
	"iter"
	"strings"
	"sync"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// Driver is the storage beneath a [Folder]. It knows nothing of writers or edits. Its
// arguments are whole paths or URLs, and a missing one gives fs.ErrNotExist.
type Driver interface {
	// List yields a directory's files in the order of their names, a page at a time.
	List(ctx context.Context, dir string, names Range) iter.Seq2[Page, error]
	// Stat describes one file.
	Stat(ctx context.Context, path string) (File, error)
	// ReadFile returns a file's content, or its first limit bytes.
	ReadFile(ctx context.Context, path string, limit int64) ([]byte, error)
	// CreateFile makes a durable file, and its directory, in one step. The error
	// matches fs.ErrExist if the name is taken.
	CreateFile(ctx context.Context, path string, content []byte) error
	// Remove durably deletes files or stores of one directory, with their indexes. It
	// passes over those that are missing.
	Remove(ctx context.Context, paths ...string) error

	// Open opens a shard.
	Open(ctx context.Context, s store.Shard, opts kv.ReadOptions) (store.Reader, error)
	// Lock is [vfs.FS.Lock]. Where files never change, it does nothing.
	Lock(ctx context.Context, path string) (io.Closer, error)
	// Stage returns a directory in which to build a store for dir, until it is released.
	Stage(ctx context.Context, dir string) (stage string, release io.Closer, err error)
	// Publish moves a closed store and its index from the stage to a free name, in one
	// durable step.
	Publish(ctx context.Context, draft, path string) error
}

// Range chooses the names that start with Prefix and sort after After.
type Range struct{ Prefix, After string }

// Has reports whether a name is in the range.
func (r Range) Has(name string) bool { return strings.HasPrefix(name, r.Prefix) && name > r.After }

// Page is some files of a listing. More is set unless they are the last.
type Page struct {
	Files []File
	More  bool
}

// File is an entry of a directory. Of a hidden file or a sidecar, a listing need give
// only the name.
type File struct {
	Name  string
	IsDir bool
	Stamp vfs.Stamp
	// Err says why the file cannot be described, as when it is a link to nothing. It
	// matches fs.ErrNotExist if the file was removed during the listing.
	Err error
}

// NoLock is what [Driver.Lock] and [Driver.Stage] return if there is nothing to release.
var NoLock io.Closer = io.NopCloser(nil)

var objectStores sync.Map // scheme → Driver

// RegisterObjectStore makes d serve URLs with the scheme, such as "s3". An object store
// has no directories and no locks, and its files never change.
func RegisterObjectStore(scheme string, d Driver) { objectStores.Store(scheme, d) }

// IsObjectStore reports whether a path is a URL of an object store.
func IsObjectStore(path string) bool {
	_, ok := objectStores.Load(vfs.Scheme(path))
	return ok
}

func driverFor(path string) Driver {
	if d, ok := objectStores.Load(vfs.Scheme(path)); ok {
		return d.(Driver)
	}
	return fileDriver{}
}
