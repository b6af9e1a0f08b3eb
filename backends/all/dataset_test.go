package all_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	_ "github.com/larderdb/larder/backends/all"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// These tests of package reader are here so that its users need no other engine.

func sample(id int64) writer.Sample {
	image := make([]uint8, 64)
	image[id%64] = uint8(id)
	return writer.Sample{"id": tensor.Scalar(id), "image": tensor.New(image, 8, 8)}
}

// appendRecords appends the records with ids from up to to.
func appendRecords(t *testing.T, path string, from, to int64, key func(int64) string, options ...writer.Option) {
	w, err := writer.Open(path, kv.Append, options...)
	require.NoError(t, err)
	for id := from; id < to; id++ {
		require.NoError(t, w.Put(key(id), sample(id)))
	}
	require.NoError(t, w.Close())
}

func open(t *testing.T, path string) *reader.Dataset {
	ds, err := reader.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = ds.Close() })
	return ds
}

// epoch returns the ids of an epoch, having checked each image.
func epoch(t *testing.T, ds *reader.Dataset, options reader.BatchOptions) (all []int64) {
	for b, err := range ds.Batches(t.Context(), options) {
		require.NoError(t, err)
		ids, err := tensor.Values[int64](b.Field("id"))
		require.NoError(t, err)
		for row, id := range ids {
			require.True(t, sample(id)["image"].Equal(b.Row("image", row)))
		}
		all = append(all, ids...)
	}
	return all
}

func TestADatasetWithoutKeysReadsTheSameOnEveryBackend(t *testing.T) {
	var want []int64
	noKey := func(int64) string { return "" }
	for _, name := range []string{"a.bin", "a.csv", "a.bolt", "a.badger"} {
		path := filepath.Join(t.TempDir(), name)
		appendRecords(t, path, 0, 150, noKey, writer.Level(1), writer.Metadata(map[string]string{"a": "b"}))
		appendRecords(t, path, 150, 300, noKey)
		ds := open(t, path)
		require.Equal(t, map[string]string{"a": "b"}, ds.Metadata())
		got := epoch(t, ds, reader.BatchOptions{Size: 32, Shuffle: true, Seed: 5, Workers: 2})
		if want == nil {
			want = got
		}
		require.Len(t, got, 300)
		require.Equal(t, want, got, name)
	}
}

func TestAStoreInKeyOrder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.bolt")
	key := func(id int64) string { return fmt.Sprintf("%d/%d", id%2, id) }
	appendRecords(t, path, 0, 4, key)
	ds := open(t, path)
	var odd []string
	for r, err := range ds.Scan("1/") {
		require.NoError(t, err)
		odd = append(odd, r.Key)
	}
	require.Equal(t, []string{"1/1", "1/3"}, odd)
	require.ErrorIs(t, ds.Wait(t.Context(), 1), errors.ErrUnsupported)
	saved, _, err := ds.Plan(t.Context(), reader.BatchOptions{Size: 2})
	require.NoError(t, err)
	require.Equal(t, []int64{0, 2, 1, 3}, epoch(t, ds, reader.BatchOptions{Resume: &saved}))
	require.NoError(t, ds.Close())

	// Record 4 comes before records 1 and 3, so their numbers change.
	appendRecords(t, path, 4, 5, key)
	_, _, err = open(t, path).Plan(t.Context(), reader.BatchOptions{Resume: &saved})
	require.ErrorIs(t, err, reader.ErrSnapshot)
}
