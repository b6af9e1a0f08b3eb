package region

import (
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// memoryLimit returns the bytes that the process may use, or 0 if that is unknown.
func memoryLimit() int64 {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return 0
	}
	return groupLimit(os.DirFS("/"), int64(info.Totalram)*int64(info.Unit))
}

// groupLimit lowers limit to that of each control group, of either version, that
// the process is in.
func groupLimit(root fs.FS, limit int64) int64 {
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // without it there are none
	for line := range strings.Lines(string(groups)) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(parts) < 3 || parts[1] != "" && parts[1] != "memory" {
			continue
		}
		for dir := path.Join("/", parts[2]); ; dir = path.Dir(dir) {
			for _, name := range []string{"memory.max", "memory.high", "memory.limit_in_bytes"} {
				text, _ := fs.ReadFile(root, path.Join("sys/fs/cgroup", parts[1], dir, name))
				if n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
					limit = min(limit, n)
				}
			}
			if dir == "/" {
				break
			}
		}
	}
	return limit
}

// Advice changes only speed, so a kernel that refuses it is no error.

func adviseHuge(data []byte, huge bool) {
	advice := unix.MADV_NOHUGEPAGE
	if huge {
		advice = unix.MADV_HUGEPAGE
	}
	_ = unix.Madvise(data, advice)
}

func adviseNeeded(data []byte, from, to int64) {
	if from < to {
		_ = unix.Madvise(data[from&^int64(os.Getpagesize()-1):to], unix.MADV_WILLNEED)
	}
}
