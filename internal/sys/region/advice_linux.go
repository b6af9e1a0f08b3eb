package region

import (
	"os"

	"golang.org/x/sys/unix"
)

// blocksRead returns a count that rises whenever the process reads from a disk.
func blocksRead() int64 {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage)
	return int64(usage.Inblock + usage.Majflt) //nolint:unconvert // they have 32 bits on some processors
}

func adviseMapping(data []byte, advice int32) {
	pattern, pages := unix.MADV_NORMAL, unix.MADV_HUGEPAGE
	if advice == adviceScattered {
		pattern, pages = unix.MADV_RANDOM, unix.MADV_NOHUGEPAGE
	}
	_ = unix.Madvise(data, pattern)
	_ = unix.Madvise(data, pages)
}

func (r *Region) fetch(from, to int64) {
	if f, ok := r.file.(interface{ Fd() uintptr }); ok {
		_ = unix.Fadvise(int(f.Fd()), from, to-from, unix.FADV_WILLNEED)
	} else if to = min(to, int64(len(r.Data))); r.unmap != nil && from < to {
		_ = unix.Madvise(r.Data[from&^int64(os.Getpagesize()-1):to], unix.MADV_WILLNEED)
	}
}
