package writer_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/backends"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/writer"
)

var zstd = writer.Codec("image", "zstd")

// encodings returns how many records a store has in each encoding, and its recipes.
func encodings(t *testing.T, path string) (map[int]int, map[int]catalog.Recipe) {
	t.Helper()
	r, err := backends.OpenReader(t.Context(), path, backends.ReadOptions{})
	require.NoError(t, err)
	defer r.Close()
	counts := map[int]int{}
	for stored, err := range r.Scan(nil) {
		require.NoError(t, err)
		number, err := record.Encoding(stored.Value)
		require.NoError(t, err)
		counts[number]++
	}
	var c catalog.Catalog
	require.NoError(t, c.Load(path, r))
	return counts, c.Recipes
}

func appendRecords(t *testing.T, path string, from, to int, options ...writer.Option) {
	t.Helper()
	w := open(t, path, kv.Append, options...)
	for _, r := range records(from, to) {
		require.NoError(t, w.Put(r.Key, r.Sample))
	}
	require.NoError(t, w.Close())
}

func TestEveryLevelRoundTrips(t *testing.T) {
	var raw int64
	for level := range 10 {
		path := tempPath(t)
		appendRecords(t, path, 0, 300, writer.Level(level))
		requireRecords(t, path, 300)
		if size := read(t, path).Info().Bytes; level == 0 {
			raw = size
		} else {
			require.Less(t, size, raw/2, "level %d", level)
		}
	}
}

func TestAWriterThatFlushesOftenStillTrains(t *testing.T) {
	const step, total = 500, 5000
	path := tempPath(t)
	w := open(t, path, kv.Create, zstd)
	live := read(t, path)
	for i := 0; i < total; i += step {
		require.NoError(t, w.PutBatch(records(i, i+step)))
		require.NoError(t, w.Flush())
		require.NoError(t, live.Refresh(t.Context()))
		got, err := live.At(i + step - 1)
		require.NoError(t, err)
		require.True(t, sample(i + step - 1)["image"].Equal(got.Sample["image"]))
	}
	require.NoError(t, w.Close())
	requireRecords(t, path, total)

	const early = record.TrainSamples / step * step
	counts, recipes := encodings(t, path)
	require.Equal(t, map[int]int{1: early, 2: total - early}, counts)
	require.Zero(t, recipes[1].Samples)
	require.True(t, recipes[2].Final)
}

func TestHeldRecordsAreBoundedInBytes(t *testing.T) {
	path := tempPath(t)
	w := open(t, path, kv.Create, writer.Codec("x", "zstd"))
	for range 4 {
		require.NoError(t, w.Put("", writer.Sample{"x": tensor.New(make([]uint8, record.TrainBytes/3+1))}))
	}
	require.NoError(t, w.Flush())
	counts, recipes := encodings(t, path)
	require.Equal(t, map[int]int{1: 4}, counts)
	require.Equal(t, 3, recipes[1].Samples)
}

func TestHeldRecordsAreBoundedInFields(t *testing.T) {
	wide := writer.Sample{"image": sample(0)["image"]}
	for i := range 1023 {
		wide[key(i)] = tensor.Scalar(true)
	}
	path := tempPath(t)
	w := open(t, path, kv.Create, zstd)
	for range 300 {
		require.NoError(t, w.Put("", wide))
	}
	require.NoError(t, w.Close())
	_, recipes := encodings(t, path)
	require.Equal(t, 256, recipes[1].Samples)
}

func TestAppendGoesOnWithTheLatestEncoding(t *testing.T) {
	path, n := tempPath(t), 0
	step := func(count int, want map[int]int, options ...writer.Option) {
		t.Helper()
		appendRecords(t, path, n, n+count, options...)
		n += count
		counts, _ := encodings(t, path)
		require.Equal(t, want, counts)
	}
	step(10, map[int]int{1: 10}, zstd)
	step(10, map[int]int{1: 20})                                  // too few to learn more from
	step(4200, map[int]int{1: 20, 2: 4200})                       // enough
	step(10, map[int]int{1: 20, 2: 4210}, zstd)                   // the same recipe
	step(10, map[int]int{0: 10, 1: 20, 2: 4210}, writer.Level(0)) // raw, as asked
	step(10, map[int]int{0: 10, 1: 20, 2: 4210, 3: 10}, writer.Codec("image", "delta+zstd"))
	requireRecords(t, path, n)
	require.Equal(t, map[string][]string{"image": {"delta+zstd"}, "label": {"raw"}}, read(t, path).Info().Codecs)
}
