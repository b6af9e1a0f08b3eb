package region

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func TestAvailableMemory(t *testing.T) {
	available := func(files map[string]string) int64 {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal:  9 kB\nMemAvailable:    1 kB\n")}}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
		return availableUnder(root)
	}
	require.EqualValues(t, 1024, available(nil))
	require.EqualValues(t, 1024, available(map[string]string{"proc/self/cgroup": "0::/", "sys/fs/cgroup/memory.max": "max"}))
	require.EqualValues(t, 190, available(map[string]string{
		"proc/self/cgroup": "0::/job/step", "sys/fs/cgroup/job/memory.max": "300", "sys/fs/cgroup/job/step/memory.max": "max",
		"sys/fs/cgroup/job/memory.stat": "anon_thp 7\nanon 100\nfile 150\nshmem 10",
	}))
	require.EqualValues(t, 120, available(map[string]string{
		"proc/self/cgroup": "3:cpu:/a\n2:memory:/b", "sys/fs/cgroup/memory/memory.limit_in_bytes": "200",
		"sys/fs/cgroup/memory/memory.stat": "rss 1\nshmem 1\ntotal_rss 80\ntotal_shmem 0",
	}))
}
