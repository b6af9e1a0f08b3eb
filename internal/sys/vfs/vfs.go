// Package vfs is the one interface through which log stores reach files, so
// that a remote file system, a crash or an I/O error is just another
// implementation.
//
// Names are local paths, or whole URLs for a registered scheme. Errors are
// [*fs.PathError] where possible, and match [fs.ErrNotExist] for a missing name.
package vfs

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
)

// FS is a file system in which files are only appended to, or cut.
type FS interface {
	// Open opens a file for reading. The File sees later appends.
	Open(name string) (File, error)
	// Create makes an empty file, in place of any that has the name.
	Create(name string) (WriteFile, error)
	// Append opens an existing file for writing at its end.
	Append(name string) (WriteFile, error)
	// Truncate cuts a file that is not open for writing, and makes that durable.
	Truncate(name string, size int64) error
	// Stat describes a file or directory.
	Stat(name string) (fs.FileInfo, error)
	// List returns a directory's entries, sorted by name.
	List(dir string) ([]fs.DirEntry, error)
	// Mkdir makes one directory. The error matches fs.ErrExist if it is there.
	Mkdir(dir string) error
	// Rename atomically moves a file, in place of any that has the new name.
	Rename(from, to string) error
	// Remove deletes a file.
	Remove(name string) error
	// SyncDir makes a directory's entries durable.
	SyncDir(dir string) error
	// Lock claims the right to write the store with this name, which need not
	// exist yet. It fails at once with kv.ErrLocked if another holds it. The claim
	// ends with Close or with the process. Once Lock returns, whatever an earlier
	// writer left at name is final and readable.
	Lock(name string) (io.Closer, error)
}

// File is a file open for reading. It is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.Closer
	// Stat describes the file as it is now.
	Stat() (fs.FileInfo, error)
}

// Mapper is a [File] that can be mapped into memory.
type Mapper interface {
	// Map maps the first n bytes, which may reach past the end of the file. The
	// mapping outlives the File. Touching a page past the end faults.
	Map(n int) (data []byte, unmap func() error, err error)
}

// Networked is a [File] that may be on a network file system.
type Networked interface {
	// OnNetwork reports whether other hosts can change or remove the file.
	OnNetwork() bool
}

// WriteFile is a file open for appending.
type WriteFile interface {
	io.WriteCloser
	// Sync makes what was written durable.
	Sync() error
}

// Chunked is a [WriteFile] that a crash can cut back to the start of a chunk, synced
// bytes included, if it comes while that chunk is being added to.
type Chunked interface {
	// ChunkSize returns the number of bytes in a chunk.
	ChunkSize() int
}

// Movable is a [WriteFile] that may be renamed while it is open, which is safer than
// to close it and append to it under its new name.
type Movable interface {
	// Movable only marks the type.
	Movable()
}

// ExclusiveRenamer is an [FS] on which only one of several renames to a name succeeds.
type ExclusiveRenamer interface {
	// RenameExclusive is Rename, but its error matches fs.ErrExist if the name is taken.
	RenameExclusive(from, to string) error
}

// ReadOnly is an [FS] that readers must not write to, not even to save an index.
type ReadOnly interface {
	// ReadOnly reports whether that is so in dir.
	ReadOnly(dir string) bool
}

var schemes sync.Map // string → func(context.Context, string) (FS, error)

// Register makes [Resolve] call open for URLs with the scheme, such as "hdfs".
func Register(scheme string, open func(ctx context.Context, url string) (FS, error)) {
	schemes.Store(scheme, open)
}

// Resolve returns the file system that holds name.
func Resolve(ctx context.Context, name string) (FS, error) {
	scheme := Scheme(name)
	if scheme == "" {
		return OS, nil
	}
	if open, ok := schemes.Load(scheme); ok {
		return open.(func(context.Context, string) (FS, error))(ctx, name)
	}
	if scheme == "s3" || scheme == "hdfs" {
		return nil, fmt.Errorf(`%s: the %s backend is not linked: import _ "github.com/larderdb/larder/backends/%[2]s"`, name, scheme)
	}
	return nil, fmt.Errorf("%s: unknown scheme %q: a store is a local path, or an s3:// or hdfs:// URL", name, scheme)
}

// Scheme returns a URL's scheme, and "" for a local path.
func Scheme(name string) string {
	scheme, _, ok := strings.Cut(name, "://")
	if !ok || len(scheme) < 2 || strings.ContainsAny(scheme, `/\.`) {
		return ""
	}
	return scheme
}

// Join returns the name of an entry in dir.
func Join(dir, entry string) string {
	if Scheme(dir) == "" {
		return filepath.Join(dir, entry)
	}
	return strings.TrimSuffix(dir, "/") + "/" + entry
}

// Split returns the directory that holds name, and name's entry in it. The top
// of a URL, scheme://host, is its own directory.
func Split(name string) (dir, entry string) {
	scheme := Scheme(name)
	if scheme == "" {
		name = filepath.Clean(name)
		return filepath.Dir(name), filepath.Base(name)
	}
	name = strings.TrimSuffix(name, "/")
	i := strings.LastIndexByte(name, '/')
	if i < len(scheme)+len("://") {
		return name, ""
	}
	return name[:i], name[i+1:]
}
