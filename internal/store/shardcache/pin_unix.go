//go:build unix

package shardcache

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

func tryLock(f *os.File, exclusive bool) error {
	how := unix.LOCK_SH
	if exclusive {
		how = unix.LOCK_EX
	}
	err := unix.Flock(int(f.Fd()), how|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return kv.ErrLocked
	}
	return err
}

func (p pinFile) Close() error {
	vfs.Unlock(p.file)
	return p.file.Close()
}

func (p pinFile) remove() {
	_ = os.Remove(p.file.Name())
	_ = p.Close()
}
