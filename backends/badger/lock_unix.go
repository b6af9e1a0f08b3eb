//go:build unix

package badger

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
	"golang.org/x/sys/unix"
)

// lockDir takes the lock that Badger takes, so other programs respect it too.
func lockDir(path string, write bool) (io.Closer, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	how, or := unix.LOCK_SH, ""
	if write {
		how, or = unix.LOCK_EX, ", or a reader has it open"
	}
	if err = unix.Flock(int(dir.Fd()), how|unix.LOCK_NB); err == nil {
		return dirLock{dir}, nil
	}
	_ = dir.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fmt.Errorf("%s: %w%s", path, kv.ErrLocked, or)
	}
	return nil, fmt.Errorf("%s: cannot lock it: %w", path, err)
}

type dirLock struct{ dir *os.File }

func (l dirLock) Close() error {
	vfs.Unlock(l.dir)
	return l.dir.Close()
}
