package s3

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/format/tensor"
	rt "github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// flushEach has a writer make one shard for each number from up to to.
func flushEach(t *testing.T, name string, from, to int) {
	t.Helper()
	w, err := writer.Open(url, kv.Append, writer.Shards(name, 0))
	require.NoError(t, err)
	for i := from; i < to; i++ {
		require.NoError(t, w.Put(fmt.Sprintf("%04d", i), writer.Sample{"n": tensor.Scalar(int64(i))}))
		require.NoError(t, w.Flush())
	}
	require.NoError(t, w.Close())
}

func openDataset(t *testing.T) *reader.Dataset {
	t.Helper()
	ds, err := reader.Open(url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = ds.Close() })
	return ds
}

func TestRefreshFollowsTheWritersAndNotTheShards(t *testing.T) {
	mock := rt.NewMock(t)
	flushEach(t, "a", 0, 40)
	flushEach(t, "c", 100, 140)
	ds := openDataset(t)
	refresh := func() int {
		t.Helper()
		mock.Take()
		require.NoError(t, ds.Refresh(t.Context()))
		requests := mock.Take().Requests
		require.Len(t, requests, 1)
		require.Equal(t, openDataset(t).Shards(), ds.Shards())
		return requests["LIST"]
	}
	require.Equal(t, 1+2+1, refresh(), "the first page, a leap for each writer, and the ledger")
	flushEach(t, "a", 40, 43)
	flushEach(t, "b", 50, 53)
	require.LessOrEqual(t, refresh(), 1+2+1+2)

	// A lifecycle rule removes the oldest.
	require.NoError(t, driver{}.Remove(t.Context(), ds.Shards()[0].Path))
	refresh()
	require.Equal(t, 86, ds.Produced())
}

func TestReadersAndWritersFollowACompaction(t *testing.T) {
	rt.NewMock(t)
	flushEach(t, "a", 0, 4)
	flushEach(t, "b", 4, 8)
	behind, refreshed := openDataset(t), openDataset(t)
	_, err := behind.At(1)
	require.NoError(t, err)
	_, err = edit.Compact(t.Context(), url)
	require.NoError(t, err)
	require.NoError(t, refreshed.Refresh(t.Context()))
	require.Less(t, len(refreshed.Shards()), 4)
	require.Equal(t, 8, refreshed.Produced())

	pinned, err := refreshed.Pin(t.Context(), behind.Snapshot())
	require.NoError(t, err)
	for _, ds := range []*reader.Dataset{behind, pinned} {
		for _, byShard := range []bool{false, true} {
			batches := 0
			for b, err := range ds.Batches(t.Context(), reader.BatchOptions{Size: 8, ByShard: byShard}) {
				require.NoError(t, err)
				require.True(t, tensor.New([]int64{0, 1, 2, 3, 4, 5, 6, 7}).Equal(b.Field("n")))
				batches++
			}
			require.Equal(t, 1, batches)
		}
	}

	w, err := writer.Open(url, kv.Append, writer.Shards("b", 0))
	require.NoError(t, err)
	defer w.Close()
	require.ErrorIs(t, w.Put("0005", writer.Sample{"n": tensor.Scalar(int64(0))}), kv.ErrKeyExists)
	require.NoError(t, w.Put("0001", writer.Sample{"n": tensor.Scalar(int64(0))}), "that was another writer's")
}

func TestANewWriterNeedNotReadTheLedger(t *testing.T) {
	mock := rt.NewMock(t)
	flushEach(t, "a", 0, 2)
	_, err := edit.Compact(t.Context(), url)
	require.NoError(t, err)
	mock.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet && !r.URL.Query().Has("list-type") {
			rt.Refuse(w, http.StatusForbidden, "AccessDenied")
		} else {
			next.ServeHTTP(w, r)
		}
	})
	flushEach(t, "b", 2, 3)
	mock.SetFault(nil)
	require.Equal(t, 3, openDataset(t).Len())
}
