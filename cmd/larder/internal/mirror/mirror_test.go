package mirror_test

import (
	"context"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/larderdb/larder/backends/s3"
	"github.com/larderdb/larder/cmd/larder/internal/mirror"
	rt "github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/kv"
)

const url = "s3://bucket/data"

func TestOnlyNewShardsAreCopied(t *testing.T) {
	mock, folder := rt.NewMock(t), filepath.Join(t.TempDir(), "new", "mirror")
	w := rt.Writer(t, url, "w")
	for round := range 3 {
		rt.Flush(t, w, 60*round, 60*round+30)
		rt.Flush(t, w, 60*round+30, 60*round+60)
		mock.Take()
		result, err := mirror.Sync(t.Context(), url, folder, mirror.Options{})
		require.NoError(t, err)
		traffic := mock.Take()
		require.Equal(t, mirror.Result{Shards: 2, Bytes: traffic.Bytes}, result)
		require.Equal(t, 2, traffic.Requests["GET"])
		entries, err := os.ReadDir(folder)
		require.NoError(t, err)
		require.Len(t, entries, 4*(round+1), "each shard and its index")
		rt.Expect(t, folder, 60*round+60)
	}
	require.Zero(t, rt.CacheBytes())
}

func TestContinuous(t *testing.T) {
	mock, folder := rt.NewMock(t), t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	copied, failed, done := make(chan string, 10), make(chan error, 10), make(chan mirror.Result)
	go func() {
		result, err := mirror.Sync(ctx, url, folder, mirror.Options{
			Every:  5 * time.Millisecond,
			Copied: func(name string, _ int64) { copied <- name },
			Failed: func(err error) {
				select {
				case failed <- err:
				default:
				}
			},
		})
		assert.NoError(t, err)
		done <- result
	}()
	require.ErrorIs(t, <-failed, fs.ErrNotExist)
	w := rt.Writer(t, url, "w")
	rt.Flush(t, w, 100, 101)
	require.NoError(t, os.Remove(filepath.Join(folder, <-copied)), "as a prune would")
	_, err := mirror.Sync(ctx, url, folder, mirror.Options{})
	require.ErrorIs(t, err, kv.ErrLocked)

	mock.SetFault(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		rt.Refuse(w, http.StatusForbidden, "AccessDenied")
	})
	first := <-failed
	require.ErrorIs(t, first, fs.ErrPermission)
	mock.Take()
	for lists := 0; lists < 6; time.Sleep(time.Millisecond) {
		lists += mock.Take().Requests["LIST"]
	}
	// A pass that the refusals met half way failed at another request than the later ones do.
	if len(failed) > 0 {
		require.NotEqual(t, first.Error(), (<-failed).Error())
	}
	require.Empty(t, failed, "the same error is told once")
	mock.SetFault(nil)
	rt.Flush(t, w, 0, 4)
	<-copied
	cancel()
	require.Equal(t, 2, (<-done).Shards)
	rt.Expect(t, folder, 4)
}

func TestDamagedShardHoldsUpNoOther(t *testing.T) {
	mock, folder := rt.NewMock(t), t.TempDir()
	w := rt.Writer(t, url, "w")
	rt.Flush(t, w, 5, 10)
	rt.Flush(t, w, 0, 5)
	key := mock.Keys()[0]
	data := mock.Object(key)
	data[len(data)/2] ^= 1
	mock.Put(key, data)
	_, err := mirror.Sync(t.Context(), url, folder, mirror.Options{})
	require.ErrorIs(t, err, kv.ErrCorrupt)
	require.ErrorContains(t, err, key)
	rt.Expect(t, folder, 5)

	// A continuous sync tells of it once, and goes on.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var failures []error
	result, err := mirror.Sync(ctx, url, folder, mirror.Options{
		Every:  time.Millisecond,
		Copied: func(string, int64) { cancel() },
		Failed: func(err error) {
			if failures = append(failures, err); len(failures) == 1 {
				mock.Take()
				rt.Flush(t, w, 10, 11)
			}
		},
	})
	require.NoError(t, err)
	require.Equal(t, 1, result.Shards)
	require.Len(t, failures, 1)
	require.ErrorIs(t, failures[0], kv.ErrCorrupt)
	require.Equal(t, 1, mock.Take().Requests["GET"])
}

func TestInterruptedCopyLeavesNothing(t *testing.T) {
	mock, folder := rt.NewMock(t), t.TempDir()
	rt.Flush(t, rt.Writer(t, url, "w"), 0, 5)
	ctx, cancel := context.WithCancel(t.Context())
	mock.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Has("list-type") {
			next.ServeHTTP(w, r)
			return
		}
		cancel()
		<-r.Context().Done()
	})
	_, err := mirror.Sync(ctx, url, folder, mirror.Options{})
	require.ErrorIs(t, err, context.Canceled)
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	require.Empty(t, entries)
}

func TestLocalStoreIsNeverReplaced(t *testing.T) {
	mock, folder := rt.NewMock(t), t.TempDir()
	local := rt.Writer(t, folder, "w")
	rt.Flush(t, local, 0, 2)
	require.NoError(t, local.Close())
	rt.Flush(t, rt.Writer(t, "s3://bucket/other", "w"), 0, 5)
	mock.Put("data/w-000001.bin", mock.Object(mock.Keys()[0]))
	_, err := mirror.Sync(t.Context(), url, folder, mirror.Options{})
	require.ErrorIs(t, err, kv.ErrExists)
	rt.Expect(t, folder, 2)
}

func TestWrongArguments(t *testing.T) {
	rt.NewMock(t)
	folder := filepath.Join(t.TempDir(), "mirror")
	for want, args := range map[string][2]string{
		"source must be":      {t.TempDir(), folder},
		"destination must be": {url, "s3://bucket/copy"},
		"no shard has":        {url, folder},
		"does not exist":      {"s3://other/data", folder},
	} {
		_, err := mirror.Sync(t.Context(), args[0], args[1], mirror.Options{})
		require.ErrorContains(t, err, want)
		require.NoDirExists(t, folder)
	}
}
