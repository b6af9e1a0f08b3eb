package servertest

import (
	"bytes"
	"io/fs"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/dataset/shards"
	rt "github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/kv"
)

func TestS3KnowsItsOwnBytes(t *testing.T) {
	url, gate := onGatedS3(t)
	var lost sync.Map
	gate.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, again := lost.LoadOrStore(r.Method+r.URL.String(), nil); !again && r.Header.Get("If-None-Match") != "" {
			rt.LoseAnswer(r, next)
		}
		next.ServeHTTP(w, r)
	})
	w := rt.Writer(t, url, "w")
	rt.Flush(t, w, 0, 30)
	require.Equal(t, map[string]int{"LIST": 2, "PUT": 4, "HEAD": 1 + 2}, gate.Take().Requests)
	rt.Expect(t, url, 30)

	large := bytes.Repeat(rt.Record(0).Value, 20_000)
	require.NoError(t, w.Write(nil, large))
	require.NoError(t, w.Close())
	require.Equal(t, 3, gate.Take().Requests["POST"], "one upload in parts, completed twice")
	readers := rt.Readers(t, url)
	require.Len(t, readers, 2)
	record, err := readers[1].At(0)
	require.NoError(t, err)
	require.True(t, bytes.Equal(large, record.Value))
}

func TestS3ListsPastOnePage(t *testing.T) {
	url, gate := onGatedS3(t)
	const n = 510 // with their indexes, more than a page's thousand keys
	w := rt.Writer(t, url, "w")
	for range n {
		require.NoError(t, w.Write(nil, make([]byte, 20_000)))
		require.NoError(t, w.Flush())
	}
	gate.Take()
	list, _, err := shards.List(t.Context(), url, "")
	require.NoError(t, err)
	require.Len(t, list, n)
	require.Equal(t, map[string]int{"LIST": 2 + 1}, gate.Take().Requests)

	one, folder, err := shards.List(t.Context(), list[7].Path, "")
	require.NoError(t, err)
	require.False(t, folder)
	require.Len(t, one, 1)
	require.InDelta(t, time.Now().UnixNano(), list[7].Modified, float64(time.Hour))
	require.InDelta(t, list[7].Modified, one[0].Modified, float64(time.Second))
	one[0].Modified = list[7].Modified
	require.Equal(t, list[7], one[0])
}

func TestS3Refusals(t *testing.T) {
	url := onS3(t)
	fails := func(url, want string) {
		t.Helper()
		_, _, err := shards.List(t.Context(), url, "")
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, url)
		_, err = shards.OpenWriter(t.Context(), url, kv.Append, shards.WriteOptions{})
		require.ErrorContains(t, err, want)
	}
	_, _, err := shards.List(t.Context(), url, "")
	require.ErrorIs(t, err, fs.ErrNotExist)
	fails("s3://no-such-bucket/data", `the bucket "no-such-bucket" does not exist`)
	t.Setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
	fails(url, "refused the credentials")
	t.Setenv("AWS_ACCESS_KEY_ID", "mistyped")
	fails(url, "refused the credentials")
}
