package vfs

import (
	"errors"
	"io/fs"
	"os"
)

// OS is the local file system.
var OS FS = osFS{}

type osFS struct{}

type osFile struct{ *os.File }

func (osFS) Open(name string) (File, error) {
	f, err := openToRead(name)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func (osFS) Create(name string) (WriteFile, error) {
	// Removing first leaves the old file to whoever has it mapped, and never
	// writes through a link.
	if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (osFS) Append(name string) (WriteFile, error) {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	return guard(f)
}

func (osFS) Truncate(name string, size int64) error {
	f, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	w, err := guard(f)
	if err != nil {
		return err
	}
	return errors.Join(f.Truncate(size), w.Sync(), w.Close())
}

func (osFS) Stat(name string) (fs.FileInfo, error)  { return os.Stat(name) }
func (osFS) List(dir string) ([]fs.DirEntry, error) { return os.ReadDir(dir) }
func (osFS) Mkdir(dir string) error                 { return os.Mkdir(dir, 0o777) }
func (osFS) Rename(from, to string) error           { return os.Rename(from, to) }
func (osFS) Remove(name string) error               { return os.Remove(name) }

// ReadOnly goes by the mode bits, which the superuser could otherwise ignore.
func (osFS) ReadOnly(dir string) bool {
	info, err := os.Stat(dir)
	return err != nil || info.Mode().Perm()&0o222 == 0
}

// IsSymlink reports whether a local name is a symbolic link.
func IsSymlink(name string) bool {
	info, err := os.Lstat(name)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}
