package bench

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// diskSize leaves out a file's holes, so that a store that grows ahead is not charged for it.
func diskSize(info fs.FileInfo) int64 {
	return min(info.Size(), 512*info.Sys().(*syscall.Stat_t).Blocks)
}

// evict drops a file from the page cache, and reports whether nearly all of it went.
func evict(path string, size int64) (bool, error) {
	f, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer f.Close()
	if err := errors.Join(f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED)); err != nil || size == 0 {
		return true, err
	}
	var stat unix.Cachestat_t
	if unix.Cachestat(uint(f.Fd()), &unix.CachestatRange{}, &stat, 0) != nil {
		var fs unix.Statfs_t // a kernel that cannot tell is trusted, unless the file is only in memory
		return unix.Fstatfs(int(f.Fd()), &fs) == nil && fs.Type != unix.TMPFS_MAGIC, nil
	}
	return int64(stat.Cache)*int64(os.Getpagesize()) <= size/100, nil
}

// diskTraffic returns the bytes that the process has read from disks, and written.
func diskTraffic() (read, written int64) {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // it cannot fail
	return 512 * usage.Inblock, 512 * usage.Oublock
}
