package region

import (
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"
)

// availableMemory returns the bytes that the page cache can have: what programs have
// not taken, of the machine's memory and of each control group's.
func availableMemory() int64 { return availableUnder(os.DirFS("/")) }

func availableUnder(root fs.FS) int64 {
	available := int64(math.MaxInt64)
	if kB, ok := readNumber(root, "proc/meminfo", "MemAvailable:"); ok {
		available = kB << 10
	}
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // without it there are none
	for line := range strings.Lines(string(groups)) {
		// A line is ID:CONTROLLERS:PATH, with no controllers in version 2.
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(parts) < 3 || parts[1] != "" && parts[1] != "memory" {
			continue
		}
		for dir := path.Join("/", parts[2]); ; dir = path.Dir(dir) {
			available = min(available, availableInGroup(root, path.Join("sys/fs/cgroup", parts[1], dir)))
			if dir == "/" {
				break
			}
		}
	}
	return available
}

// availableInGroup knows the names of both versions of control groups.
func availableInGroup(root fs.FS, dir string) int64 {
	const noLimit = 1 << 62 // version 1 writes a number above this, and version 2 "max"
	limit := int64(noLimit)
	for _, name := range []string{"memory.max", "memory.high", "memory.limit_in_bytes"} {
		if n, ok := readNumber(root, path.Join(dir, name), ""); ok {
			limit = min(limit, n)
		}
	}
	if limit == noLimit {
		return limit
	}
	stat := path.Join(dir, "memory.stat")
	for _, labels := range [][2]string{{"total_rss ", "total_shmem "}, {"anon ", "shmem "}} {
		if private, ok := readNumber(root, stat, labels[0]); ok {
			shared, _ := readNumber(root, stat, labels[1])
			return max(limit-private-shared, 0)
		}
	}
	return limit
}

// readNumber returns the number on the first line of a file that starts with label.
func readNumber(root fs.FS, name, label string) (int64, bool) {
	text, _ := fs.ReadFile(root, name) // a missing file has no such line
	for line := range strings.Lines(string(text)) {
		if rest, ok := strings.CutPrefix(line, label); ok {
			word, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			n, err := strconv.ParseInt(word, 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}
