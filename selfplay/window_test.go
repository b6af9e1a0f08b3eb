package selfplay

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/internal/dataset/timeline"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// byAge returns all record numbers from oldest to newest, by reading every record.
func byAge(t testing.TB, d *Dataset) (order []int) {
	var times []int64
	for record, err := range recordsOf(t, d).Scan("") {
		require.NoError(t, err)
		if header, err := episodes.ParseHeader(record.Sample[games.HeaderField]); err == nil {
			times = append(times, slices.Repeat([]int64{header.Time}, header.Steps)...)
		}
		order = append(order, len(order))
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(times[a], times[b]) })
	return order
}

func windowRecords(t testing.TB, d *Dataset, limit int) (records []int) {
	state, err := newSampler(t, d, SamplerOptions{Size: 1, Window: limit}).State(t.Context())
	require.NoError(t, err)
	for _, r := range state.Window {
		for i := range r.Steps {
			records = append(records, r.Record+i)
		}
	}
	return records
}

// checkWindows compares windows of many sizes, and the order of games, with the definition.
func checkWindows(t testing.TB, d *Dataset) {
	order := byAge(t, d)
	for n := 1; n < len(order)+9; n += 1 + n/5 {
		require.Equal(t, slices.Sorted(slices.Values(order[max(len(order)-n, 0):])), windowRecords(t, d, n), "window of %d", n)
	}
	var ids []string
	for _, record := range order {
		if id, ply, _ := episodes.ParseKey(keyOf(t, d, record)); ply == 0 {
			ids = append(ids, id)
		}
	}
	require.Equal(t, ids, gameIDs(t, d))
}

// Writers with skewed clocks that tie, step back and restart, seen by a reader
// that refreshes, and then merged into one store with some games left out.
func TestWindowIsTheNewestPositions(t *testing.T) {
	for seed := range uint64(6) {
		random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		d := open(t, dir)
		writers, now := make([]*Writer, 3), 1000
		for game := range 120 {
			i := random.IntN(len(writers))
			if writers[i] != nil && random.IntN(15) == 0 {
				require.NoError(t, writers[i].Close())
				writers[i], now = nil, now-random.IntN(40)
			}
			if writers[i] == nil && i == 0 {
				writers[i] = openWriter(t, filepath.Join(dir, "single.bin"))
			} else if writers[i] == nil {
				writers[i] = openWriter(t, dir, writer.Shards(fmt.Sprint("w", i), 12_000))
			}
			now += random.IntN(3)
			addAt(t, writers[i], toyGame(fmt.Sprint("g", game), 1+random.IntN(1+int(seed)*2)), now+5*i)
			if game%40 == 39 {
				for _, w := range writers {
					if w != nil {
						require.NoError(t, w.Flush())
					}
				}
				require.NoError(t, d.Refresh(t.Context()))
				checkWindows(t, d)
			}
		}
		checkWindows(t, open(t, dir))
		merged := filepath.Join(t.TempDir(), "merged.bin")
		copyRecords(t, dir, merged, "g17/", "g5")
		checkWindows(t, open(t, merged))
	}
}

func TestOneWriterIsOneRun(t *testing.T) {
	d := open(t, toyFolder(t, 0, slices.Repeat([]int{3}, 100)...))
	runs, err := timeline.OfKind("", recordsOf(t, d), episodes.Games).Finder().Runs(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []timeline.Run{
		{Span: timeline.Span{End: 200}, Oldest: 1001, Newest: 1099}, {Span: timeline.Span{Start: 200, End: 400}, Oldest: 1000, Newest: 1098},
	}, runs)
}

func TestPruneKeepsTheNewestUnderALiveReader(t *testing.T) {
	dir := toyFolder(t, 4000, slices.Repeat([]int{9}, 40)...)
	idle := openWriter(t, dir, writer.Shards("idle", 0))
	addAt(t, idle, toyGame("ancient", 9), 1)
	require.NoError(t, idle.Flush())

	d := open(t, dir)
	const keep = 95
	keys := func() (keys []string) {
		for _, record := range windowRecords(t, d, keep) {
			keys = append(keys, keyOf(t, d, record))
		}
		return keys
	}
	before, count := keys(), len(recordsOf(t, d).Shards())
	sampler := newSampler(t, d, SamplerOptions{Size: 500})
	removed, err := Prune(t.Context(), dir, keep)
	require.NoError(t, err)
	require.NotEmpty(t, removed)
	for _, path := range removed {
		assert.NoFileExists(t, path)
	}
	assert.Len(t, allGames(t, d), 41, "the snapshot still has every shard")
	next(t, sampler)

	require.NoError(t, d.Refresh(t.Context()))
	assert.Len(t, recordsOf(t, d).Shards(), count-len(removed))
	assert.Equal(t, before, keys())
	assert.Equal(t, "ancient", gameIDs(t, d)[0], "an open shard stays, however old")
	window := windowRecords(t, d, keep)
	for _, shard := range recordsOf(t, d).Shards() {
		needed := slices.ContainsFunc(window, func(r int) bool { return r >= shard.Start && r < shard.Start+shard.Records })
		assert.True(t, needed || filepath.Base(shard.Path) == "idle-000001.bin", shard.Path)
	}
	assert.Less(t, slices.Max(next(t, sampler).Records), d.Len())

	removed, err = Prune(t.Context(), dir, keep)
	require.NoError(t, err)
	assert.Empty(t, removed)
	_, err = Prune(t.Context(), dir, -1)
	assert.Error(t, err)
	_, err = Prune(t.Context(), recordsOf(t, d).Shards()[0].Path, 0)
	assert.ErrorContains(t, err, "only a folder")
}

func TestPruneOtherDatasetsByModificationTime(t *testing.T) {
	dir := t.TempDir()
	for name, age := range map[string]int{"a.bin": 2, "b.bin": 4, "c.bin": 1, "d.bin": 3} {
		path := filepath.Join(dir, name)
		w, err := writer.Open(path, kv.Create)
		require.NoError(t, err)
		for range 10 {
			require.NoError(t, w.PutTensor("", tensor.Scalar(int8(1))))
		}
		require.NoError(t, w.Close())
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Duration(age)*time.Hour)))
	}
	for _, c := range []struct {
		keep int
		gone string
	}{{21, "b.bin"}, {20, "d.bin"}} {
		removed, err := Prune(t.Context(), dir, c.keep)
		require.NoError(t, err)
		assert.Equal(t, []string{filepath.Join(dir, c.gone)}, removed)
	}
	d, err := reader.Open(dir)
	require.NoError(t, err)
	defer d.Close()
	assert.Equal(t, 20, d.Len())
}
