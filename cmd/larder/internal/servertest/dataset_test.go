package servertest

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/cmd/larder/internal/mirror"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	rt "github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/selfplay"
	"github.com/larderdb/larder/writer"
)

const shardCount = 16

// writeDataset writes the measured dataset, and bounds the cache at four of its shards.
func writeDataset(t *testing.T, url string) (records int, cacheSize int64) {
	perShard := 2000
	if testing.Short() {
		perShard = 400
	}
	cacheSize = 4500 * int64(perShard)
	t.Setenv("LARDER_CACHE_SIZE", fmt.Sprint(cacheSize))
	w, err := writer.Open(url, kv.Create, writer.Shards("w", int64(perShard)*1060))
	require.NoError(t, err)
	for i := range shardCount * perShard {
		require.NoError(t, w.Put(key("w", i), sample(i)))
		if (i+1)%perShard == 0 {
			require.NoError(t, w.Flush())
		}
	}
	require.NoError(t, w.Close())
	return shardCount * perShard, cacheSize
}

// openCold opens a dataset as a machine would that has never seen it.
func openCold(t *testing.T, url string) *reader.Dataset {
	t.Setenv("LARDER_CACHE_DIR", t.TempDir())
	ds, err := reader.Open(url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = ds.Close() })
	return ds
}

// readEpoch returns the records read, and the most that the cache held.
func readEpoch(t *testing.T, ds *reader.Dataset, opts reader.BatchOptions) (records int, peak int64) {
	opts.Size, opts.Shuffle = 256, true
	for batch, err := range ds.Batches(t.Context(), opts) {
		require.NoError(t, err)
		records, peak = records+batch.Len(), max(peak, rt.CacheBytes())
	}
	return records, peak
}

// TestS3Traffic gives, with -v, the figures in docs/remote.md.
func TestS3Traffic(t *testing.T) {
	url, gate := onGatedS3(t)
	took := func(what string) rt.Traffic {
		traffic := gate.Take()
		t.Logf("%-32s %v, %d bytes fetched, %d in the cache", what, traffic.Requests, traffic.Bytes, rt.CacheBytes())
		return traffic
	}
	total, cacheSize := writeDataset(t, url)
	require.Equal(t, 2*shardCount, took("write").Requests["PUT"])

	ds := openCold(t, url)
	size := ds.Info().Bytes
	t.Logf("%d records, %d bytes", ds.Len(), size)
	require.Less(t, took("open and info").Bytes, int64(60_000))
	require.NoError(t, ds.Refresh(t.Context()))
	require.Equal(t, map[string]int{"LIST": 2}, took("refresh").Requests)
	_, err := ds.At(5000)
	require.NoError(t, err)
	require.Less(t, took("by number").Bytes, int64(60_000))
	for _, i := range []int{total * 62 / 64, total * 61 / 64} {
		_, err = ds.Get(key("w", i))
		require.NoError(t, err)
		require.Less(t, took("by key, in the last shard").Bytes, int64(1_000_000))
	}
	require.Zero(t, rt.CacheBytes())

	ds = openCold(t, url)
	gate.Take()
	for epoch := range 2 {
		records, peak := readEpoch(t, ds, reader.BatchOptions{ByShard: true, Epoch: epoch})
		require.Equal(t, total, records)
		require.LessOrEqual(t, peak, cacheSize)
		require.LessOrEqual(t, took(fmt.Sprint("by shard, peak ", peak)).Requests["GET"], shardCount)
	}
	fetched := map[string]int64{}
	for rank := range 2 {
		ds = openCold(t, url)
		gate.Take()
		_, peak := readEpoch(t, ds, reader.BatchOptions{ByShard: true, Rank: rank, Ranks: 2})
		traffic := took(fmt.Sprint("one of two ranks, peak ", peak))
		require.Equal(t, shardCount/2, traffic.Requests["GET"])
		maps.Copy(fetched, traffic.Objects)
	}
	require.Len(t, fetched, shardCount)

	t.Setenv("LARDER_CACHE_SIZE", "1GB")
	ds = openCold(t, url)
	gate.Take()
	readEpoch(t, ds, reader.BatchOptions{})
	require.Less(t, took("global shuffle, all fits").Bytes, size+1_000_000)
	readEpoch(t, ds, reader.BatchOptions{Epoch: 1})
	require.Empty(t, took("and again").Requests)

	_, err = mirror.Sync(t.Context(), url, t.TempDir(), mirror.Options{})
	require.NoError(t, err)
	require.Equal(t, size, took("sync").Bytes)
}

func TestHDFSCacheUse(t *testing.T) {
	url := onHDFS(t)
	total, cacheSize := writeDataset(t, url)
	ds := openCold(t, url)
	_, err := ds.Get(key("w", total-1))
	require.NoError(t, err)
	require.Zero(t, rt.CacheBytes())
	records, peak := readEpoch(t, ds, reader.BatchOptions{ByShard: true})
	t.Logf("%d shards, peak %d bytes in the cache", len(ds.Shards()), peak)
	require.Equal(t, total, records)
	require.Positive(t, peak)
	require.LessOrEqual(t, peak, cacheSize)
}

func TestWalk(t *testing.T) {
	onBoth(t, func(t *testing.T, _, url string) {
		w := rt.Writer(t, url, "w")
		rt.Flush(t, w, 0, 1500)
		list, _, err := shards.List(t.Context(), url, "")
		require.NoError(t, err)
		n := 0
		_, err = shards.Walk(t.Context(), list[0], kv.ReadOptions{}, func(piece store.Piece) error {
			require.Equal(t, store.Piece{Record: rt.Record(n)}, piece)
			n++
			return nil
		})
		require.NoError(t, err)
		require.Equal(t, 1500, n)
	})
}

func TestReplayWindowFromAfar(t *testing.T) {
	onBoth(t, func(t *testing.T, _, url string) {
		ctx := t.Context()
		spec := selfplay.Spec{Name: "count", PlaneShape: []int{1, 1, 1}, InputScalars: 1, PolicyShape: []int{1}}
		var workers [2]*selfplay.Writer
		for i := range workers {
			w, err := selfplay.OpenWriter(ctx, url, kv.Append, spec, writer.Shards(fmt.Sprint("w", i), 5000))
			require.NoError(t, err)
			require.NoError(t, w.Flush())
			workers[i] = w
		}
		games, err := selfplay.Open(ctx, url)
		require.NoError(t, err)
		defer games.Close()
		const perRound = 2 * 10 * 2 // workers, games and positions
		sampler, err := games.NewSampler(selfplay.SamplerOptions{Size: 200, Window: 2 * perRound})
		require.NoError(t, err)
		sampled := func() []float32 {
			batch, err := sampler.Next(ctx)
			require.NoError(t, err)
			return slices.Compact(slices.Sorted(slices.Values(batch.InputScalars)))
		}
		for round := float32(0); round < 5; round++ {
			board := selfplay.Board{Planes: []bool{true}, InputScalars: []float32{round}}
			for _, w := range workers {
				for range 10 {
					_, err := w.Append(selfplay.Game{Final: board, Outcome: selfplay.Drawn,
						Positions: []selfplay.Position{{Board: board, Moves: []uint32{0}, Policy: []float32{1}}}})
					require.NoError(t, err)
				}
				require.NoError(t, w.Flush())
			}
			require.NoError(t, games.Wait(ctx, perRound))
			require.Equal(t, slices.Compact([]float32{max(round-1, 0), round}), sampled())
		}
		for _, w := range workers {
			require.NoError(t, w.Close())
		}
		removed, err := selfplay.Prune(ctx, url, 2*perRound)
		require.NoError(t, err)
		require.NotEmpty(t, removed)
		require.NoError(t, games.Refresh(ctx))
		require.Less(t, games.Len(), 5*perRound)
		require.Equal(t, []float32{3, 4}, sampled())
	})
}

func TestAnEmptyShardDoesNotDecideTheGame(t *testing.T) {
	url, ctx := onS3(t), t.Context()
	spec := selfplay.Spec{Name: "count", PlaneShape: []int{1}, PolicyShape: []int{1}}
	mistaken := spec
	mistaken.PolicyShape = []int{9}
	w, err := selfplay.OpenWriter(ctx, url, kv.Append, mistaken, writer.Shards("z", 0))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	early, err := selfplay.Open(ctx, url)
	require.NoError(t, err)
	defer early.Close()

	w, err = selfplay.OpenWriter(ctx, url, kv.Append, spec, writer.Shards("a", 0))
	require.NoError(t, err)
	board := selfplay.Board{Planes: []bool{true}}
	_, err = w.Append(selfplay.Game{Final: board, Outcome: selfplay.Drawn,
		Positions: []selfplay.Position{{Board: board, Moves: []uint32{0}, Policy: []float32{1}}}})
	require.NoError(t, err)
	require.NoError(t, w.Close())
	require.NoError(t, early.Refresh(ctx))
	require.Equal(t, spec, early.Spec())
}
