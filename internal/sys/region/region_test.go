//go:build unix

package region

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/sys/vfs"
)

// open returns a region over n bytes of a short file.
func open(t *testing.T, n int64) *Region {
	path := filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.WriteFile(path, []byte("data"), 0o666))
	f, err := vfs.OS.Open(path)
	require.NoError(t, err)
	r := New(f, n)
	t.Cleanup(r.Unref)
	return r
}

func TestAdvice(t *testing.T) {
	defer SetRoom(15_000)()
	r := open(t, 10_000)
	require.True(t, Fits(0))
	require.False(t, Fits(20_000), "a dataset counts before it is mapped")
	r.Bulk(1)
	require.Equal(t, adviceNone, r.advice.Load(), "one read is not worth a huge page")
	r.Bulk(busyReads)
	require.Equal(t, adviceBulk, r.advice.Load())

	open(t, 10_000)
	require.False(t, Fits(0))
	r.Fetch(9999, 5000) // past the end
	require.True(t, r.Scattered())
}

func TestReadsAreClusteredOnlyInWhatMemoryHolds(t *testing.T) {
	defer SetRoom(4 << 30)()
	const size = 14 << 30
	r, random := open(t, size), rand.New(rand.NewPCG(1, 2))
	// share returns how many of 1,000 reads count as clustered, once the history is full of their kind.
	share := func(next func() int64) (n int) {
		for i := range recentReads + 1000 {
			if r.Clustered(next()) && i >= recentReads {
				n++
			}
		}
		return n
	}
	anywhere := func() int64 { return random.Int64N(size) }
	newest := func() int64 { return size - 1 - random.Int64N(1<<30) }
	at := int64(0)
	require.Zero(t, share(anywhere))
	require.Equal(t, 1000, share(newest))
	require.Equal(t, 1000, share(func() int64 { at += 1 << 20; return at }))
	SetRoom(512 << 20)
	require.Zero(t, share(newest))
}

func TestPastItsBudgetARegionReadsThroughADescriptor(t *testing.T) {
	defer func(old func() limits) { processLimits = old }(processLimits)
	processLimits = func() limits { return limits{mappings: 100, bytes: 40_000, files: 2} }
	require.NotNil(t, open(t, 6000).Data)
	r := open(t, 6000)
	require.Nil(t, r.Data)
	got := make([]byte, 4)
	_, err := r.ReadAt(got, 0)
	require.NoError(t, err)
	require.Equal(t, "data", string(got))
	require.False(t, Crowded())
	open(t, 6000)
	require.True(t, Crowded())
}

type nfsFile struct {
	vfs.File
	vfs.Mapper
}

func (nfsFile) OnNetwork() bool { return true }

func TestAFileOnANetworkIsNotMapped(t *testing.T) {
	f, err := vfs.OS.Open("region.go")
	require.NoError(t, err)
	r := New(nfsFile{f, f.(vfs.Mapper)}, 100)
	defer r.Unref()
	require.Nil(t, r.Data)
}
