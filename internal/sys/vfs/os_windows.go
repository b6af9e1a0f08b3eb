package vfs

import (
	"io/fs"
	"os"

	"golang.org/x/sys/windows"
)

// Files are not mapped on Windows, where a mapping would stop a writer from
// cutting a torn tail.

// SyncDir does nothing: Windows cannot sync a directory, and NTFS journals it.
func (osFS) SyncDir(string) error { return nil }

func tryLock(f *os.File) error {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err := windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, new(windows.Overlapped))
	return lockError(err, windows.ERROR_LOCK_VIOLATION)
}

// Unlock does nothing: no child shares a file here, so closing it is enough.
func Unlock(*os.File) {}

func (l fileLock) Close() error {
	empty := l.isEmpty()
	err := l.file.Close()
	if empty {
		_ = os.Remove(l.file.Name()) // fails if the next writer has it open
	}
	return err
}

// guard adds nothing: Windows locks are mandatory and would shut readers out.
func guard(f *os.File) (WriteFile, error) { return f, nil }

// inode returns 0, since a listing on Windows does not hold a file's number.
func inode(fs.FileInfo) uint64 { return 0 }
