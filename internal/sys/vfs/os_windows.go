package vfs

import (
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// Files are not mapped on Windows, where a mapping would stop a writer from
// cutting a torn tail.

// SyncDir does nothing: Windows cannot sync a directory, and NTFS journals it.
func (osFS) SyncDir(string) error { return nil }

// openToRead lets others remove or rename the file while it is open, which os.Open
// does not. A file that is opened in a root is shared in that way.
func openToRead(name string) (*os.File, error) {
	f, err := os.OpenInRoot(filepath.Dir(name), filepath.Base(name))
	if err != nil {
		return os.Open(name) // a link may lead out of the root, and this error has the whole name
	}
	return f, nil
}

func tryLock(f *os.File, mode lockMode) error {
	flags := uint32(windows.LOCKFILE_FAIL_IMMEDIATELY)
	if mode == exclusive {
		flags |= windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	err := windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, new(windows.Overlapped))
	return lockError(err, windows.ERROR_LOCK_VIOLATION)
}

// Unlock drops the lock on a file.
func Unlock(f *os.File) {
	_ = windows.UnlockFileEx(windows.Handle(f.Fd()), 0, 1, 0, new(windows.Overlapped))
}

func (l fileLock) Close() error {
	ours := l.isOurs()
	err := l.file.Close()
	if ours {
		_ = os.Remove(l.file.Name()) // fails if the next writer has it open
	}
	return err
}

// guard adds nothing: Windows locks are mandatory and would shut readers out.
func guard(f *os.File) (WriteFile, error) { return f, nil }

// inode returns 0, since a listing on Windows does not hold a file's number.
func inode(fs.FileInfo) uint64 { return 0 }
