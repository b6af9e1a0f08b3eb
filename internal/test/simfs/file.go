package simfs

import (
	"io"
	"io/fs"
	"path"
	"time"
)

// node is a file or a directory.
type node struct {
	dir     bool
	data    []byte
	synced  int // bytes of data that are durable
	modTime int64
}

func (s *FS) touch(n *node) {
	s.clock++
	n.modTime = s.clock
}

type stat struct {
	name string
	node
}

func (n *node) stat(key string) fs.FileInfo { return stat{path.Base(key), *n} }

func (s stat) Name() string       { return s.name }
func (s stat) Size() int64        { return int64(len(s.data)) }
func (s stat) ModTime() time.Time { return time.Unix(0, s.modTime) }
func (s stat) IsDir() bool        { return s.dir }
func (s stat) Sys() any           { return nil }

func (s stat) Mode() fs.FileMode {
	if s.dir {
		return fs.ModeDir | 0o777
	}
	return 0o666
}

type file struct {
	fs   *FS
	name string
	node *node
}

func (f *file) ReadAt(p []byte, off int64) (n int, err error) {
	err = f.fs.do("read", f.name, false, func(string) error {
		if n = copy(p, f.node.data[min(int(off), len(f.node.data)):]); n < len(p) {
			return io.EOF
		}
		return nil
	}, nil)
	return n, err
}

func (f *file) Stat() (info fs.FileInfo, err error) {
	err = f.fs.do("stat", f.name, false, func(key string) error {
		info = f.node.stat(key)
		return nil
	}, nil)
	return info, err
}

// Write leaves some of p in the file if it fails.
func (f *file) Write(p []byte) (n int, err error) {
	write := func(size int) {
		f.node.data, n = append(f.node.data, p[:size]...), size
		f.fs.touch(f.node)
	}
	err = f.fs.do("write", f.name, true, func(string) error {
		write(len(p))
		return nil
	}, func() { write(f.fs.rng.IntN(len(p) + 1)) })
	return n, err
}

// Sync loses unsynced blocks for good if it fails, and a second call then
// succeeds, as on Linux.
func (f *file) Sync() error {
	return f.fs.do("sync", f.name, true, func(string) error {
		if !f.fs.DropSync {
			f.node.synced = len(f.node.data)
		}
		return nil
	}, func() {
		if f.fs.fault != Halt && !f.fs.KeepOnFailedSync {
			f.fs.mangle(f.node)
		}
	})
}

func (f *file) Close() error {
	return f.fs.do("close", f.name, false, func(string) error { return nil }, nil)
}

const chunkSize = 512

type chunkedFile struct{ *file }

func (chunkedFile) ChunkSize() int { return chunkSize }

func (chunkedFile) Movable() {}
