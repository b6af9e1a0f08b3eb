package shardcache_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	_ "github.com/larderdb/larder/backends/s3"
	"github.com/larderdb/larder/internal/store"
	rt "github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/kv"
)

const (
	url      = "s3://bucket/data"
	perShard = 100
	limit    = 360_000 // room for three shards
)

func setUp(t *testing.T, shards int) (*rt.Mock, []store.Reader) {
	mock := rt.NewMock(t)
	t.Setenv("LARDER_CACHE_SIZE", fmt.Sprint(limit))
	w := rt.Writer(t, url, "w")
	for i := range shards {
		rt.Flush(t, w, i*perShard, (i+1)*perShard)
	}
	readers := rt.Readers(t, url)
	mock.Take()
	return mock, readers
}

func prefetch(t *testing.T, r store.Reader) func() {
	release, err := r.(store.Prefetcher).Prefetch(t.Context())
	require.NoError(t, err)
	return release
}

func readAll(t *testing.T, r store.Reader, shard int) error {
	numbers := make([]int, perShard)
	for i := range numbers {
		numbers[i] = i * 7 % perShard
	}
	return r.Lend(numbers, func(i int, key, value []byte) error {
		assert.Equal(t, rt.Record(shard*perShard+numbers[i]), kv.Record{Key: key, Value: value})
		return nil
	})
}

func copies(t *testing.T) []string {
	names, err := filepath.Glob(filepath.Join(os.Getenv("LARDER_CACHE_DIR"), "shards", "*.bin"))
	require.NoError(t, err)
	return names
}

func TestEvictionKeepsTheBoundAndFreesTheDisk(t *testing.T) {
	mock, readers := setUp(t, 8)
	for i, r := range readers {
		require.NoError(t, readAll(t, r, i))
		require.LessOrEqual(t, rt.CacheBytes(), int64(limit))
	}
	require.Equal(t, map[string]int{"GET": 8}, mock.Take().Requests)
	require.NoError(t, readAll(t, readers[7], 7))
	require.Empty(t, mock.Take().Requests)
	maps, _ := os.ReadFile("/proc/self/maps") // where there is one
	for line := range strings.Lines(string(maps)) {
		require.False(t, strings.Contains(line, os.Getenv("LARDER_CACHE_DIR")) && strings.Contains(line, "(deleted)"), line)
	}
}

func TestManyLookupsFetchTheShard(t *testing.T) {
	mock, readers := setUp(t, 1)
	for i := range perShard {
		value, err := readers[0].Get(rt.Record(i).Key)
		require.NoError(t, err)
		require.Equal(t, rt.Record(i).Value, value)
		if i == 0 {
			require.Empty(t, copies(t))
		}
	}
	require.Len(t, copies(t), 1)
	require.Less(t, mock.Take().Requests["GET"], 10)
	_, err := readers[0].Get([]byte("absent"))
	require.ErrorIs(t, err, kv.ErrNotFound)
	require.ErrorContains(t, err, url)
}

func TestPrefetchedShardsStayUntilReleased(t *testing.T) {
	mock, readers := setUp(t, 6)
	var releases []func()
	for _, r := range readers[:5] {
		releases = append(releases, prefetch(t, r))
	}
	require.NoError(t, readAll(t, readers[5], 5), "with no room, it is read in place")
	require.Len(t, copies(t), 5)
	mock.Take()
	for i, release := range releases {
		require.NoError(t, readAll(t, readers[i], i))
		release()
		release()
	}
	require.Empty(t, mock.Take().Requests)
	require.LessOrEqual(t, rt.CacheBytes(), int64(limit))
}

func TestShardLargerThanTheCacheIsReadInPlace(t *testing.T) {
	mock := rt.NewMock(t)
	rt.Flush(t, rt.Writer(t, url, "w"), 0, 3000)
	t.Setenv("LARDER_CACHE_SIZE", "50kB")
	defer prefetch(t, rt.Readers(t, url)[0])()
	rt.Expect(t, url, 3000)
	require.Zero(t, rt.CacheBytes())
	require.Less(t, mock.Take().Requests["GET"], 30, "a scan reads ahead")
}

func TestNewCacheIsPrivate(t *testing.T) {
	_, readers := setUp(t, 1)
	prefetch(t, readers[0])()
	info, err := os.Stat(os.Getenv("LARDER_CACHE_DIR"))
	require.NoError(t, err)
	require.True(t, info.Mode().Perm() == 0o700 || runtime.GOOS == "windows", info.Mode())
}

func TestReadersShareOneFetch(t *testing.T) {
	mock, _ := setUp(t, 1)
	var group errgroup.Group
	for range 6 {
		r := rt.Readers(t, url)[0]
		group.Go(func() error {
			release, err := r.(store.Prefetcher).Prefetch(t.Context())
			if err != nil {
				return err
			}
			defer release()
			return readAll(t, r, 0)
		})
	}
	require.NoError(t, group.Wait())
	require.Equal(t, 1, mock.Take().Requests["GET"])
}

func TestConcurrentReadsUnderEviction(t *testing.T) {
	_, readers := setUp(t, 6)
	var group errgroup.Group
	for worker := range 4 {
		group.Go(func() error {
			for turn := range 15 {
				shard := (worker + turn*(worker+1)) % len(readers)
				if err := readAll(t, readers[shard], shard); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	require.LessOrEqual(t, rt.CacheBytes(), int64(limit))
}

func TestAnotherProcessPinsUntilItDies(t *testing.T) {
	if os.Getenv("LARDER_TEST_PIN") != "" {
		defer prefetch(t, rt.Readers(t, url)[0])()
		fmt.Println("pinned")
		_, _ = io.ReadAll(os.Stdin)
		return
	}
	_, readers := setUp(t, 6)
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "LARDER_TEST_PIN=1")
	_, err := child.StdinPipe()
	require.NoError(t, err)
	out, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	line, _ := bufio.NewReader(out).ReadString('\n')
	require.Equal(t, "pinned\n", line)
	pinned := copies(t)[0]
	churn := func() {
		for _, r := range readers[1:] {
			prefetch(t, r)()
		}
	}
	churn()
	require.FileExists(t, pinned)
	require.NoError(t, child.Process.Kill())
	require.Error(t, child.Wait())
	churn()
	require.NoFileExists(t, pinned)
}

func TestDamagedCopyIsFetchedAgain(t *testing.T) {
	_, readers := setUp(t, 1)
	prefetch(t, readers[0])()
	require.NoError(t, os.Truncate(copies(t)[0], 5000))
	require.NoError(t, readAll(t, readers[0], 0))

	f, err := os.OpenFile(copies(t)[0], os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = f.WriteAt([]byte("damage"), 50_000)
	require.NoError(t, err)
	require.NoError(t, f.Close())
	require.ErrorIs(t, readAll(t, readers[0], 0), kv.ErrCorrupt)
	require.NoError(t, readAll(t, readers[0], 0))
}

func TestEvictionRemovesOnlyItsOwnFiles(t *testing.T) {
	setUp(t, 5)
	dir := filepath.Join(os.Getenv("LARDER_CACHE_DIR"), "shards")
	mine, halfFetched := filepath.Join(dir, "train.bin"), filepath.Join(dir, strings.Repeat("a", 32)+".bin.tmp")
	require.NoError(t, os.MkdirAll(dir, 0o777))
	require.NoError(t, os.WriteFile(mine, []byte("data"), 0o666))
	require.NoError(t, os.WriteFile(halfFetched, []byte("data"), 0o666))
	rt.Expect(t, url, 5*perShard)
	require.FileExists(t, mine)
	require.NoFileExists(t, halfFetched)
}

func TestUnusableCacheFolder(t *testing.T) {
	setUp(t, 1)
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o666))
	t.Setenv("LARDER_CACHE_DIR", file)
	r := rt.Readers(t, url)[0]
	_, err := r.At(0)
	require.NoError(t, err, "a lookup needs no cache")
	require.ErrorContains(t, readAll(t, r, 0), "LARDER_CACHE_DIR")
}

func TestUseAfterClose(t *testing.T) {
	_, readers := setUp(t, 1)
	r := readers[0]
	defer prefetch(t, r)()
	require.NoError(t, r.Lend([]int{3}, func(_ int, _, value []byte) error {
		require.NoError(t, r.Close())
		require.Equal(t, rt.Record(3).Value, value)
		return nil
	}))
	require.ErrorIs(t, readAll(t, r, 0), kv.ErrClosed)
	require.NoError(t, r.Close())
}
