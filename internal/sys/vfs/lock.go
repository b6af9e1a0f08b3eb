package vfs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/larderdb/larder/kv"
)

// LockSuffix ends the name of the file that holds a local store's writer lock.
const LockSuffix = ".lock"

// lockMode says whether others may hold a lock too. A writer's is exclusive, and
// [Locked] takes a shared one for a moment.
type lockMode int

const (
	exclusive lockMode = iota
	shared
)

func (osFS) Lock(name string) (io.Closer, error) {
	for {
		f, err := os.OpenFile(name+LockSuffix, os.O_RDWR|os.O_CREATE, 0o666)
		if err != nil {
			return nil, fmt.Errorf("%s: cannot write there: %w", name, errors.Unwrap(err))
		}
		if err := lockPastProbes(f); err != nil {
			_ = f.Close()
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		// The last holder removes the file, so the one locked may be an orphan.
		held, err := f.Stat()
		if err != nil {
			return nil, errors.Join(err, f.Close())
		}
		if l := (fileLock{f, held}); l.named() != nil {
			return l, nil
		}
		_ = f.Close()
	}
}

// probeWait bounds the wait for shared locks, which another program might keep.
const probeWait = time.Second

// lockPastProbes locks f for a writer. It waits only for calls of [Locked].
func lockPastProbes(f *os.File) error {
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		err := tryLock(f, exclusive)
		if !errors.Is(err, kv.ErrLocked) || time.Since(start) > probeWait || isHeld(f) {
			return err
		}
	}
}

// isHeld reports whether a writer holds a lock on f.
func isHeld(f *os.File) bool {
	err := tryLock(f, shared)
	if err == nil {
		Unlock(f)
	}
	return errors.Is(err, kv.ErrLocked)
}

// Locked reports whether a writer holds the local store with this name. A lock file
// that a crash left does not count. It makes no file, and turns no writer away.
func Locked(name string) bool {
	f, err := os.Open(name + LockSuffix)
	if err != nil {
		return false
	}
	defer f.Close()
	return isHeld(f)
}

type fileLock struct {
	file *os.File
	info os.FileInfo
}

// named describes the lock's file, or returns nil if it no longer has its name.
func (l fileLock) named() os.FileInfo {
	if info, err := os.Stat(l.file.Name()); err == nil && os.SameFile(l.info, info) {
		return info
	}
	return nil
}

// isOurs reports whether the lock's name may be removed. Larder writes nothing in the
// file. Another program's file of that name serves as a lock too, but must stay.
func (l fileLock) isOurs() bool {
	info := l.named()
	return info != nil && info.Size() == 0
}

// lockError turns the system's "would block" into kv.ErrLocked.
func lockError(err, busy error) error {
	if errors.Is(err, busy) {
		return kv.ErrLocked
	}
	return err
}
