// Package simfs is a file system in memory, for tests, that can fail or crash at
// any operation and knows what a real disk might hold afterwards.
//
// Only Sync makes a file's bytes durable, and only SyncDir a directory's entries.
// A power cut keeps, drops, zeroes or garbles each other block, and keeps or drops
// each other entry, in any order. A rename is atomic, and appending never harms
// bytes that were synced before.
package simfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// Fault is what goes wrong at an operation.
type Fault int

// The faults.
const (
	// Halt fails the operation and all later ones, as the end of the process would.
	Halt Fault = iota + 1
	// Error fails the one operation with EIO.
	Error
	// Full fails every operation from this one on that needs space.
	Full
)

// ErrHalted is the error of every operation after a Halt.
var ErrHalted = errors.New("simulated crash")

// FS is one simulated disk. It implements vfs.FS.
type FS struct {
	// Root is the URL of its top directory.
	Root string
	// DropSync and DropSyncDir make those calls do nothing.
	DropSync, DropSyncDir bool
	// KeepOnFailedSync spares a file's bytes when its Sync fails.
	KeepOnFailedSync bool
	// Chunks makes the files vfs.Chunked and vfs.Movable, as they are on HDFS.
	Chunks bool

	mu      sync.Mutex
	rng     *rand.Rand
	names   map[string]*node // as programs see them
	durable map[string]*node // as the disk has them
	pending []change
	locks   map[string]bool
	ops     int
	faultAt int
	fault   Fault
	clock   int64
}

var (
	disks    sync.Map // root → *FS
	lastDisk atomic.Int64
)

func init() {
	vfs.Register("sim", func(_ context.Context, url string) (vfs.FS, error) {
		host, _, _ := strings.Cut(strings.TrimPrefix(url, "sim://"), "/")
		if disk, ok := disks.Load("sim://" + host); ok {
			return disk.(*FS), nil
		}
		return nil, fmt.Errorf("%s: no such simulated disk", url)
	})
}

// New returns an empty disk, which vfs.Resolve finds until it is discarded.
func New(seed uint64) *FS {
	s := &FS{Root: fmt.Sprintf("sim://disk%d", lastDisk.Add(1)), rng: rand.New(rand.NewPCG(seed, 0)), locks: map[string]bool{}}
	s.names = map[string]*node{"": {dir: true}}
	s.durable = maps.Clone(s.names)
	disks.Store(s.Root, s)
	return s
}

// Discard forgets the disk.
func (s *FS) Discard() { disks.Delete(s.Root) }

// Inject arranges a fault at the n-th operation from now, counting from 1.
func (s *FS) Inject(fault Fault, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ops, s.fault, s.faultAt = 0, fault, n
}

// Reached reports whether the injected fault's operation has come.
func (s *FS) Reached() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fault != 0 && s.ops >= s.faultAt
}

// do runs one operation, unless it is to fail. If it is the first to fail,
// partly runs instead.
func (s *FS) do(op, name string, needsSpace bool, run func(key string) error, partly func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ops++
	var err error
	switch {
	case s.fault == Halt && s.ops >= s.faultAt:
		err = ErrHalted
	case s.fault == Error && s.ops == s.faultAt:
		err = syscall.EIO
	case s.fault == Full && s.ops >= s.faultAt && needsSpace:
		err = syscall.ENOSPC
	default:
		err, partly = run(s.key(name)), nil
	}
	if partly != nil && s.ops == s.faultAt {
		partly()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return err
}

func (s *FS) key(name string) string {
	return strings.TrimSuffix(strings.TrimPrefix(name, s.Root), "/")
}

func parent(key string) string { return key[:max(strings.LastIndexByte(key, '/'), 0)] }

func (s *FS) find(key string) (*node, error) {
	if n := s.names[key]; n != nil {
		return n, nil
	}
	return nil, fs.ErrNotExist
}

func (s *FS) enter(c change) error {
	if dir := s.names[parent(c.to)]; c.to != "" && (dir == nil || !dir.dir) {
		return fs.ErrNotExist
	}
	c.apply(s.names)
	s.pending = append(s.pending, c)
	return nil
}

func (s *FS) open(op, name string) (*file, error) {
	f := &file{fs: s, name: name}
	return f, s.do(op, name, false, func(key string) (err error) {
		f.node, err = s.find(key)
		return err
	}, nil)
}

// Open implements vfs.FS.
func (s *FS) Open(name string) (vfs.File, error) {
	f, err := s.open("open", name)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Append implements vfs.FS.
func (s *FS) Append(name string) (vfs.WriteFile, error) {
	f, err := s.open("append", name)
	if err != nil {
		return nil, err
	}
	return s.forWriting(f), nil
}

func (s *FS) forWriting(f *file) vfs.WriteFile {
	if s.Chunks {
		return chunkedFile{f}
	}
	return f
}

// Create implements vfs.FS.
func (s *FS) Create(name string) (vfs.WriteFile, error) {
	f := &file{fs: s, name: name, node: new(node)}
	if err := s.do("create", name, true, func(key string) error { return s.enter(change{to: key, node: f.node}) }, nil); err != nil {
		return nil, err
	}
	return s.forWriting(f), nil
}

// Truncate implements vfs.FS.
func (s *FS) Truncate(name string, size int64) error {
	cut := func(key string) error {
		n, err := s.find(key)
		if err == nil {
			n.data, n.synced = n.data[:size:size], int(size)
			s.touch(n)
		}
		return err
	}
	return s.do("truncate", name, false, cut, func() {
		if s.rng.IntN(2) == 0 {
			_ = cut(s.key(name))
		}
	})
}

// Stat implements vfs.FS.
func (s *FS) Stat(name string) (info fs.FileInfo, err error) {
	err = s.do("stat", name, false, func(key string) error {
		n, err := s.find(key)
		if err == nil {
			info = n.stat(key)
		}
		return err
	}, nil)
	return info, err
}

// List implements vfs.FS.
func (s *FS) List(dir string) (entries []fs.DirEntry, err error) {
	err = s.do("list", dir, false, func(dir string) error {
		for _, key := range slices.Sorted(maps.Keys(s.names)) {
			if key != "" && parent(key) == dir {
				entries = append(entries, fs.FileInfoToDirEntry(s.names[key].stat(key)))
			}
		}
		_, err := s.find(dir)
		return err
	}, nil)
	return entries, err
}

// Mkdir implements vfs.FS.
func (s *FS) Mkdir(dir string) error {
	return s.do("mkdir", dir, true, func(key string) error {
		if s.names[key] != nil {
			return fs.ErrExist
		}
		return s.enter(change{to: key, node: &node{dir: true}})
	}, nil)
}

// Rename implements vfs.FS.
func (s *FS) Rename(from, to string) error { return s.move("rename", from, s.key(to)) }

// Remove implements vfs.FS.
func (s *FS) Remove(name string) error { return s.move("remove", name, "") }

func (s *FS) move(op, name, to string) error {
	return s.do(op, name, false, func(key string) error {
		n, err := s.find(key)
		if err != nil {
			return err
		}
		return s.enter(change{from: key, to: to, node: n})
	}, nil)
}

// SyncDir implements vfs.FS.
func (s *FS) SyncDir(dir string) error {
	return s.do("syncdir", dir, false, func(dir string) error {
		s.pending = slices.DeleteFunc(s.pending, func(c change) bool {
			done := c.dir() == dir && !s.DropSyncDir
			if done {
				c.apply(s.durable)
			}
			return done
		})
		return nil
	}, nil)
}

// Lock implements vfs.FS.
func (s *FS) Lock(name string) (io.Closer, error) {
	var release unlock
	err := s.do("lock", name, false, func(key string) error {
		if s.locks[key] {
			return kv.ErrLocked
		}
		locks := s.locks
		locks[key] = true
		release = func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(locks, key)
		}
		return nil
	}, nil)
	if err != nil {
		return nil, err
	}
	return release, nil
}

type unlock func()

func (u unlock) Close() error {
	u()
	return nil
}
