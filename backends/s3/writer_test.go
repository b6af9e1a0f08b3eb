package s3

import (
	"bytes"
	"context"
	"io/fs"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/netio"
	rt "github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/kv"
)

const url = "s3://bucket/data"

var schema = kv.Record{Key: []byte(kv.ReservedPrefix + "schema"), Value: []byte("fields")}

func TestMain(m *testing.M) {
	if err := rt.RunOnMock(m); err != nil {
		log.Fatal(err)
	}
}

func list(ctx context.Context, url string) ([]store.Shard, error) {
	list, _, err := shards.List(ctx, url, "")
	return list, err
}

func openWriter(ctx context.Context, url string, mode kv.Mode, opts kv.WriteOptions, sharding store.Sharding) (store.Writer, error) {
	return shards.OpenWriter(ctx, url, mode, shards.WriteOptions{WriteOptions: opts, Sharding: &sharding})
}

func TestEachFlushSealsOneShard(t *testing.T) {
	mock := rt.NewMock(t)
	w := rt.Writer(t, url, "w")
	require.NoError(t, w.WriteBatch([]kv.Record{schema}))
	for i := range 7 {
		rt.Flush(t, w, 20*i, 20*i+20)
		require.NoError(t, w.Flush())
	}
	require.Equal(t, 140, w.Len())
	require.NoError(t, w.Close())
	require.NoError(t, w.Close())
	require.ErrorIs(t, w.Flush(), kv.ErrClosed)
	require.Equal(t, map[string]int{"LIST": 2, "HEAD": 1, "PUT": 14}, mock.Take().Requests)

	readers := rt.Readers(t, url)
	require.Len(t, readers, 7)
	require.Equal(t, map[string]int{"LIST": 5 + 1}, mock.Take().Requests, "five pages and the ledger, and no shard opened")
	for _, r := range readers {
		value, err := r.Get(schema.Key)
		require.NoError(t, err)
		require.Equal(t, schema.Value, value)
	}
	rt.Expect(t, url, 140)
}

func TestShardsRollBetweenBatches(t *testing.T) {
	rt.NewMock(t)
	w, err := openWriter(t.Context(), url, kv.Create, kv.WriteOptions{}, store.Sharding{Size: 2500})
	require.NoError(t, err)
	for i := 0; i < 10; i += 2 {
		require.NoError(t, w.WriteBatch([]kv.Record{rt.Record(i), rt.Record(i + 1)}))
	}
	require.NoError(t, w.Close())
	var lengths []int
	for _, r := range rt.Readers(t, url) {
		lengths = append(lengths, r.Len())
	}
	require.Equal(t, []int{4, 4, 2}, lengths)
}

func TestAppendTakesUpAName(t *testing.T) {
	rt.NewMock(t)
	w := rt.Writer(t, url, "w")
	require.NoError(t, w.WriteBatch([]kv.Record{schema}))
	rt.Flush(t, w, 0, 3)
	rt.Flush(t, w, 3, 5)
	require.ErrorIs(t, w.WriteBatch([]kv.Record{rt.Record(5), rt.Record(0)}), kv.ErrKeyExists)
	require.ErrorIs(t, w.WriteBatch([]kv.Record{rt.Record(5), rt.Record(5)}), kv.ErrKeyExists)
	require.NoError(t, w.Close())

	w = rt.Writer(t, url, "w")
	reserved, err := w.Reserved()
	require.NoError(t, err)
	require.Equal(t, []kv.Record{schema}, reserved)
	require.ErrorIs(t, w.WriteBatch([]kv.Record{rt.Record(1)}), kv.ErrKeyExists)
	require.ErrorIs(t, w.WriteBatch([]kv.Record{schema}), kv.ErrKeyExists)
	rt.Flush(t, w, 5, 6)
	rt.Expect(t, url, 6)
}

func TestAppendFetchesOnlyShardsThatMayHaveTheKey(t *testing.T) {
	mock := rt.NewMock(t)
	w := rt.Writer(t, url, "w")
	for i := range 4 {
		rt.Flush(t, w, 100*i, 100*i+100)
	}
	require.NoError(t, w.Close())
	w = rt.Writer(t, url, "w")
	require.NoError(t, driver{}.Remove(t.Context(), "s3://bucket/"+mock.Keys()[0]))
	require.NoError(t, w.WriteBatch([]kv.Record{rt.Record(400)}))
	require.Zero(t, rt.CacheBytes())
	require.ErrorIs(t, w.WriteBatch([]kv.Record{rt.Record(399)}), kv.ErrKeyExists)
	require.InDelta(t, 110_000, rt.CacheBytes(), 10_000, "one shard")
	require.ErrorIs(t, w.WriteBatch([]kv.Record{rt.Record(100)}), kv.ErrKeyExists)
	require.NoError(t, w.WriteBatch([]kv.Record{rt.Record(0)}), "its shard was pruned")

	// Shards in the cache tell their bounds too.
	w = rt.Writer(t, url, "w")
	require.NoError(t, w.WriteBatch([]kv.Record{rt.Record(400)}))
}

func TestCreateRefusesADataset(t *testing.T) {
	rt.NewMock(t)
	create := func(sharding *store.Sharding) error {
		w, err := shards.OpenWriter(t.Context(), url, kv.Create, shards.WriteOptions{Sharding: sharding})
		if err != nil {
			return err
		}
		return w.Close()
	}
	require.NoError(t, create(nil))
	require.ErrorIs(t, create(nil), kv.ErrExists)
	require.NoError(t, create(&store.Sharding{Name: "w"}), "a writer of shards makes only its own")
	require.ErrorIs(t, create(&store.Sharding{Name: "w"}), kv.ErrExists)
}

func TestWriterHidesNoObject(t *testing.T) {
	mock := rt.NewMock(t)
	mock.Put("data", []byte("a store that was uploaded whole"))
	_, err := openWriter(t.Context(), url, kv.Append, kv.WriteOptions{}, store.Sharding{})
	require.ErrorContains(t, err, url+": it is one object")
}

func TestWritersThatShareANameKeepTheirShards(t *testing.T) {
	rt.NewMock(t)
	a, b := rt.Writer(t, url, "w"), rt.Writer(t, url, "w")
	rt.Flush(t, a, 0, 1)
	rt.Flush(t, b, 0, 1)
	require.Len(t, rt.Readers(t, url), 2)
}

func TestEmptyDatasetExists(t *testing.T) {
	rt.NewMock(t)
	_, err := list(t.Context(), url)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.NoError(t, rt.Writer(t, url, "").Close())
	rt.Expect(t, url, 0)
}

// once returns a fault that strikes the first request for each URL that matches.
func once(match func(*http.Request) bool, fault rt.Fault) rt.Fault {
	var struck sync.Map
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, again := struck.LoadOrStore(r.Method+r.URL.String(), nil); !again && match(r) {
			fault(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

func always(*http.Request) bool { return true }

func loseAnswer(_ http.ResponseWriter, r *http.Request, next http.Handler) { rt.LoseAnswer(r, next) }

func refusal(status int, code string) rt.Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { rt.Refuse(w, status, code) }
}

func TestPassingErrorsAreRetried(t *testing.T) {
	for name, fault := range map[string]rt.Fault{
		"slow down":   refusal(http.StatusServiceUnavailable, "SlowDown"),
		"internal":    refusal(http.StatusInternalServerError, "InternalError"),
		"conflict":    refusal(http.StatusConflict, "ConditionalRequestConflict"),
		"lost answer": loseAnswer,
	} {
		t.Run(name, func(t *testing.T) {
			mock := rt.NewMock(t)
			mock.SetFault(once(always, fault))
			rt.Flush(t, rt.Writer(t, url, "w"), 0, 30)
			require.Len(t, mock.Keys(), 2)
			rt.Expect(t, url, 30)
		})
	}
}

func TestBusyServerIsNoWrongAddress(t *testing.T) {
	mock := rt.NewMock(t)
	firstContact = 0
	t.Cleanup(func() { firstContact = netio.FirstContact })
	mock.SetFault(once(always, refusal(http.StatusServiceUnavailable, "SlowDown")))
	require.NoError(t, rt.Writer(t, url, "w").Close())

	t.Setenv("LARDER_REMOTE_TIMEOUT", "1h")
	t.Setenv("AWS_ENDPOINT_URL", "http://"+rt.ClosedPort(t))
	_, err := list(t.Context(), url)
	require.ErrorContains(t, err, "no answer from the server")
}

func TestUploadLeavesAnotherObjectAlone(t *testing.T) {
	mock := rt.NewMock(t)
	mock.Put("taken", []byte("theirs"))
	o, err := resolve(t.Context(), "s3://bucket/taken")
	require.NoError(t, err)
	for _, size := range []int{6, partSize + 1} {
		path := filepath.Join(t.TempDir(), "ours")
		require.NoError(t, os.WriteFile(path, make([]byte, size), 0o666))
		require.ErrorIs(t, o.upload(t.Context(), path), kv.ErrExists)
		require.Equal(t, "theirs", string(mock.Object("taken")))
	}
	require.Zero(t, mock.OpenUploads())
}

func TestLargeShardGoesUpInParts(t *testing.T) {
	mock := rt.NewMock(t)
	mock.SetFault(once(func(r *http.Request) bool { return r.URL.Query().Has("uploadId") }, loseAnswer))
	w, value := rt.Writer(t, url, "w"), bytes.Repeat([]byte("0123456"), partSize/6)
	require.NoError(t, w.Write(nil, value))
	require.NoError(t, w.Close())
	require.Equal(t, map[string]int{"LIST": 2, "PUT": 1 + 2*2, "POST": 1 + 2, "DELETE": 1, "HEAD": 2}, mock.Take().Requests)
	record, err := rt.Readers(t, url)[0].At(0)
	require.NoError(t, err)
	require.True(t, bytes.Equal(value, record.Value))
}

func TestInterruptedUploadIsNoShard(t *testing.T) {
	mock := rt.NewMock(t)
	w := rt.Writer(t, url, "w")
	rt.Flush(t, w, 0, 2)
	mock.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Get("partNumber") == "2" {
			rt.Refuse(w, http.StatusForbidden, "AccessDenied")
		} else {
			next.ServeHTTP(w, r)
		}
	})
	require.NoError(t, w.Write(nil, make([]byte, partSize)))
	require.ErrorIs(t, w.Flush(), fs.ErrPermission)
	require.ErrorIs(t, w.Write(nil, nil), fs.ErrPermission, "the writer has failed for good")
	require.ErrorIs(t, w.Close(), fs.ErrPermission)
	require.Zero(t, mock.OpenUploads())
	rt.Expect(t, url, 2)
}

func TestSpoolsAreRemoved(t *testing.T) {
	rt.NewMock(t)
	uploads := filepath.Join(os.Getenv("LARDER_CACHE_DIR"), "uploads")
	require.NoError(t, os.MkdirAll(filepath.Join(uploads, "spool-of-a-killed-writer"), 0o777))
	live := rt.Writer(t, url, "a")
	require.NoError(t, live.WriteBatch([]kv.Record{rt.Record(0)}))
	require.NoError(t, rt.Writer(t, url, "b").Close())
	require.NoError(t, live.Close())
	rt.Expect(t, url, 1)
	left, err := os.ReadDir(uploads)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestNamesStayText(t *testing.T) {
	mock := rt.NewMock(t)
	const odd = "s3://bucket/a b/%41+?x=1&y#z/é"
	rt.Flush(t, rt.Writer(t, odd, "w"), 0, 1)
	require.True(t, strings.HasPrefix(mock.Keys()[0], "a b/%41+?x=1&y#z/é/w-000001-1-"), mock.Keys())
	rt.Expect(t, odd+"/", 1)

	mock.Take()
	for _, bad := range []string{"s3://", "s3:///data", "s3://../data", "s3://localhost:9000/data", "s3://bucket/../other", "s3://bucket/a//b"} {
		_, err := list(t.Context(), bad)
		require.ErrorContains(t, err, bad)
	}
	require.Empty(t, mock.Take().Requests)
}
