package shardcache

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"

	"github.com/larderdb/larder/kv"
)

func tryLock(f *os.File, exclusive bool) error {
	flags := uint32(windows.LOCKFILE_FAIL_IMMEDIATELY)
	if exclusive {
		flags |= windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	err := windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, new(windows.Overlapped))
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return kv.ErrLocked
	}
	return err
}

func (p pinFile) Close() error { return p.file.Close() }

func (p pinFile) remove() {
	_ = p.Close()
	_ = os.Remove(p.file.Name()) // fails if another has it open by now
}
