package servertest

import (
	"io/fs"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/cmd/larder/internal/mirror"
	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/shards"
	rt "github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// stage writes one shard for each key, and returns them.
func stage(t *testing.T, url string, keys ...string) (stores []string) {
	w, err := writer.Open(url, kv.Append, writer.Shards("task", 1))
	require.NoError(t, err)
	for _, key := range keys {
		require.NoError(t, w.Put(key, format.Sample{"x": tensor.New(make([]byte, 20_000))}))
		require.NoError(t, w.Flush())
	}
	require.NoError(t, w.Close())
	list, _, err := shards.List(t.Context(), url, "")
	require.NoError(t, err)
	for _, s := range list {
		stores = append(stores, s.Path)
	}
	return stores
}

func keysAt(t *testing.T, url string) (keys []string) {
	d, err := reader.Open(url)
	require.NoError(t, err)
	defer d.Close()
	for record, err := range d.Scan("") {
		require.NoError(t, err)
		keys = append(keys, record.Key)
	}
	return keys
}

func TestAdoptFromAStage(t *testing.T) {
	onBoth(t, func(t *testing.T, _, url string) {
		hidden := url + "/.stage"
		_, err := edit.Adopt(t.Context(), url, stage(t, hidden, "y", "z"))
		require.NoError(t, err)
		_, err = edit.Adopt(t.Context(), url, stage(t, hidden, "a"))
		require.NoError(t, err)
		require.Equal(t, []string{"y", "z", "a"}, keysAt(t, url))
		_, err = edit.Adopt(t.Context(), url, stage(t, hidden, "b", "c")[:1], edit.Replace())
		require.NoError(t, err)

		// A task that is still at work does not keep the stage alive.
		rt.Flush(t, rt.Writer(t, hidden, "late"), 0, 1)
		folder, err := shards.OpenFolder(t.Context(), hidden)
		require.NoError(t, err)
		require.NoError(t, folder.Destroy(t.Context()))
		_, err = folder.List(t.Context())
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.Equal(t, []string{"b"}, keysAt(t, url))
	})
}

func TestAdoptThatFailsChangesNothing(t *testing.T) {
	url, gate := onGatedS3(t)
	stage(t, url, "old")
	stores := stage(t, url+"/.stage", "a", "b", "c")
	var copies atomic.Int32
	gate.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("X-Amz-Copy-Source") != "" && copies.Add(1) > 4 {
			rt.Refuse(w, http.StatusForbidden, "AccessDenied")
		} else {
			next.ServeHTTP(w, r)
		}
	})
	_, err := edit.Adopt(t.Context(), url, stores, edit.Replace())
	require.ErrorContains(t, err, "AccessDenied")
	require.Equal(t, []string{"old"}, keysAt(t, url))
}

func TestHDFSMirrorFollowsEdits(t *testing.T) {
	url, folder := onHDFS(t), t.TempDir()
	stage(t, url, "a", "b")
	w, err := writer.Open(url+"/train.bin", kv.Create)
	require.NoError(t, err)
	for _, key := range []string{"c", "d"} {
		require.NoError(t, w.Put(key, format.Sample{"x": tensor.New(make([]byte, 20_000))}))
	}
	require.NoError(t, w.Close())
	follows := func(_ edit.Result, err error) {
		t.Helper()
		require.NoError(t, err)
		for range 2 {
			_, err = mirror.Sync(t.Context(), url, folder, mirror.Options{})
			require.NoError(t, err)
			require.Equal(t, keysAt(t, url), keysAt(t, folder))
		}
	}
	follows(edit.Result{}, nil)
	follows(edit.Delete(t.Context(), url, edit.Keys("c"))) // which keeps the name train.bin
	follows(edit.Compact(t.Context(), url))
}
