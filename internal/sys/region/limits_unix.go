//go:build unix

package region

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func systemLimits() limits {
	l := usualLimits
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &limit) == nil {
		l.bytes = int64(min(uint64(limit.Cur), uint64(l.bytes))) //nolint:unconvert // it is signed on FreeBSD
	}
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil {
		l.files = int64(min(limit.Cur, 1<<20)) // it may be "unlimited"
	}
	text, _ := os.ReadFile("/proc/sys/vm/max_map_count") // only Linux has it
	if n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
		l.mappings = n
	}
	return l
}
