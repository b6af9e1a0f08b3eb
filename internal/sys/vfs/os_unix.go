//go:build unix

package vfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func openToRead(name string) (*os.File, error) { return os.Open(name) }

func (f osFile) Map(n int) ([]byte, func() error, error) {
	data, err := unix.Mmap(int(f.Fd()), 0, n, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, nil, &fs.PathError{Op: "mmap", Path: f.Name(), Err: err}
	}
	return data, func() error { return unix.Munmap(data) }, nil
}

func (osFS) SyncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	if err = f.Sync(); errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOTSUP) {
		err = nil // some network file systems have nothing to sync
	}
	return errors.Join(err, f.Close())
}

func tryLock(f *os.File, mode lockMode) error {
	how := unix.LOCK_EX
	if mode == shared {
		how = unix.LOCK_SH
	}
	return lockError(unix.Flock(int(f.Fd()), how|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// Unlock drops the lock on a file that is about to be closed. Closing is not
// enough: a child between fork and exec shares the descriptor, and so the lock.
func Unlock(f *os.File) { _ = unix.Flock(int(f.Fd()), unix.LOCK_UN) }

func unlockAndClose(f *os.File) error {
	Unlock(f)
	return f.Close()
}

func (l fileLock) Close() error {
	if l.isOurs() {
		_ = os.Remove(l.file.Name()) // a file left behind locks nothing
	}
	return unlockAndClose(l.file)
}

// guard locks the data file too. That stops a second writer that came by a hard
// link, or after someone removed the lock file.
func guard(f *os.File) (WriteFile, error) {
	if err := tryLock(f, exclusive); err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("%s: %w", f.Name(), err)
	}
	return guardedFile{f}, nil
}

type guardedFile struct{ *os.File }

func (f guardedFile) Close() error { return unlockAndClose(f.File) }

func inode(info fs.FileInfo) uint64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Ino
	}
	return 0
}
