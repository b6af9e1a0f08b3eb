//go:build unix

package shards

import (
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/larderdb/larder/internal/sys/vfs"
)

// statIn describes an entry of an open directory, or what it links to. It takes half
// the time of os.Stat, since the kernel need not walk the directory's path.
func statIn(dir *os.File, name string) (File, error) {
	var stat unix.Stat_t
	err := error(unix.EINTR)
	for err == unix.EINTR { //nolint:errorlint // a system call's error is bare
		err = unix.Fstatat(int(dir.Fd()), name, &stat, 0)
	}
	if err != nil {
		return File{}, &fs.PathError{Op: "stat", Path: filepath.Join(dir.Name(), name), Err: err}
	}
	stamp := vfs.Stamp{Inode: stat.Ino, Size: stat.Size, Modified: stat.Mtim.Nano()}
	return File{Name: name, IsDir: stat.Mode&unix.S_IFMT == unix.S_IFDIR, Stamp: stamp}, nil
}
