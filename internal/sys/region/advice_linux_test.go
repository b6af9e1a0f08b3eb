package region

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/sys/vfs"
)

func TestGroupLimit(t *testing.T) {
	limit := func(files map[string]string) int64 {
		root := fstest.MapFS{}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
		return groupLimit(root, 1000)
	}
	require.EqualValues(t, 1000, limit(nil))
	require.EqualValues(t, 1000, limit(map[string]string{"proc/self/cgroup": "0::/", "sys/fs/cgroup/memory.max": "max"}))
	require.EqualValues(t, 300, limit(map[string]string{
		"proc/self/cgroup": "0::/job/step", "sys/fs/cgroup/job/memory.max": "300", "sys/fs/cgroup/job/step/memory.max": "max",
	}))
	require.EqualValues(t, 200, limit(map[string]string{
		"proc/self/cgroup": "3:cpu:/a\n2:memory:/b", "sys/fs/cgroup/memory/memory.limit_in_bytes": "200",
	}))
}

func TestAdviceFollowsAllThatIsMapped(t *testing.T) {
	defer func(old func() int64) { roomy = old }(roomy)
	before := mapped.Load()
	roomy = func() int64 { return before + 15000 }
	path := filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.WriteFile(path, make([]byte, 10000), 0o666))
	open := func() *Region {
		f, err := vfs.OS.Open(path)
		require.NoError(t, err)
		return New(f, 10000)
	}

	r := open()
	require.False(t, r.Expect(1))
	require.False(t, r.huge.Load(), "one read is not worth a huge page")
	require.False(t, r.Expect(busyReads))
	require.True(t, r.huge.Load())

	other := open()
	require.True(t, r.Expect(1))
	require.False(t, r.huge.Load())
	r.Fetch(9999, 5000) // past the end
	other.Unref()
	require.False(t, r.Expect(1))
	r.Unref()
	require.Equal(t, before, mapped.Load())
}
