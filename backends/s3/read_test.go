package s3

import (
	"context"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/backends/binfile"
	"github.com/larderdb/larder/internal/store"
	rt "github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/kv"
)

func TestLookupReadsLittle(t *testing.T) {
	mock := rt.NewMock(t)
	rt.Flush(t, rt.Writer(t, url, "w"), 0, 5000)
	r := rt.Readers(t, url)[0]
	mock.Take()
	value, err := r.Get(rt.Record(2500).Key)
	require.NoError(t, err)
	require.Equal(t, rt.Record(2500).Value, value)
	traffic := mock.Take()
	require.LessOrEqual(t, traffic.Requests["GET"], 6)
	require.Less(t, traffic.Bytes, int64(100_000))
	require.Zero(t, rt.CacheBytes())

	_, err = r.Get([]byte("absent"))
	require.ErrorIs(t, err, kv.ErrNotFound)
	require.ErrorContains(t, err, url)
}

type cutWriter struct {
	http.ResponseWriter
	left int
}

func (c *cutWriter) Write(p []byte) (int, error) {
	if len(p) > c.left {
		_, _ = c.ResponseWriter.Write(p[:c.left])
		_ = http.NewResponseController(c.ResponseWriter).Flush()
		panic(http.ErrAbortHandler)
	}
	c.left -= len(p)
	return c.ResponseWriter.Write(p)
}

func TestBrokenDownloadGoesOn(t *testing.T) {
	mock := rt.NewMock(t)
	rt.Flush(t, rt.Writer(t, url, "w"), 0, 300)
	mock.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(&cutWriter{w, 100_000}, r)
	})
	rt.Expect(t, url, 300)
	require.Equal(t, 4, mock.Take().Requests["GET"])
}

func TestForeignObjects(t *testing.T) {
	mock := rt.NewMock(t)
	path := filepath.Join(t.TempDir(), "train.bin")
	w, err := binfile.OpenWriter(path, kv.Create, binfile.WriteOptions{})
	require.NoError(t, err)
	rt.Flush(t, w, 0, 50)
	require.NoError(t, w.Close())
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, key := range []string{"data/train.bin", "data/.hidden.bin", "data/deeper/train.bin", "data2/train.bin"} {
		mock.Put(key, data)
	}
	mock.Put("data/README", []byte("text"))
	rt.Expect(t, url, 50)
	rt.Expect(t, url+"/train.bin", 50)

	_, err = list(t.Context(), url+"/README")
	require.ErrorIs(t, err, store.ErrNotStore)
	mock.Put("data/train.csv", []byte(store.CSVHeader+"\n"))
	_, err = list(t.Context(), url+"/train.csv")
	require.ErrorContains(t, err, "it is a csv store")
}

func TestWrongContentIsDamage(t *testing.T) {
	mock := rt.NewMock(t)
	w := rt.Writer(t, url, "w")
	rt.Flush(t, w, 0, 5)
	rt.Flush(t, w, 5, 10)
	keys := mock.Keys()
	flipped := mock.Object(keys[1])
	flipped[len(flipped)/2] ^= 1
	mock.Put(keys[0], mock.Object(keys[1]))
	mock.Put(keys[1], flipped)
	for i, r := range rt.Readers(t, url) {
		_, err := r.At(2)
		require.ErrorIs(t, err, kv.ErrCorrupt)
		require.ErrorContains(t, err, keys[i])
		for _, err = range r.Scan(nil) {
		}
		require.ErrorIs(t, err, kv.ErrCorrupt)
		require.ErrorContains(t, err, keys[i])
	}
}

func TestPrune(t *testing.T) {
	mock := rt.NewMock(t)
	w := rt.Writer(t, url, "w")
	rt.Flush(t, w, 30, 60)
	rt.Flush(t, w, 0, 30)
	stale := rt.Readers(t, url)[0]
	all, err := list(t.Context(), url)
	require.NoError(t, err)
	require.NoError(t, driver{}.Remove(t.Context(), all[0].Path))
	require.Len(t, mock.Keys(), 2)
	rt.Expect(t, url, 30)
	_, err = stale.At(0)
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestClearErrors(t *testing.T) {
	for want, set := range map[string]func(*testing.T, *rt.Mock){
		"connection refused":      func(t *testing.T, _ *rt.Mock) { t.Setenv("AWS_ENDPOINT_URL", "http://"+rt.ClosedPort(t)) },
		"i/o timeout":             func(t *testing.T, _ *rt.Mock) { t.Setenv("AWS_ENDPOINT_URL", "http://"+rt.SilentPort(t)) },
		"found no credentials":    func(t *testing.T, _ *rt.Mock) { t.Setenv("AWS_ACCESS_KEY_ID", "") },
		"refused the credentials": func(_ *testing.T, m *rt.Mock) { m.SetFault(refusal(http.StatusForbidden, "InvalidAccessKeyId")) },
		"set AWS_REGION":          func(_ *testing.T, m *rt.Mock) { m.SetFault(refusal(http.StatusMovedPermanently, "PermanentRedirect")) },
		"keeps failing":           func(_ *testing.T, m *rt.Mock) { m.SetFault(refusal(http.StatusBadGateway, "BadGateway")) },
	} {
		t.Run(strings.ReplaceAll(want, "/", ""), func(t *testing.T) {
			set(t, rt.NewMock(t))
			if want == "connection refused" || want == "i/o timeout" || want == "keeps failing" { // the others are not waited out
				t.Setenv("LARDER_REMOTE_TIMEOUT", "1s")
			}
			_, err := openWriter(t.Context(), url, kv.Append, kv.WriteOptions{}, store.Sharding{})
			require.ErrorContains(t, err, url)
			require.ErrorContains(t, err, want)
		})
	}
}

func TestContextEndsAWait(t *testing.T) {
	mock := rt.NewMock(t)
	ctx, cancel := context.WithCancel(t.Context())
	mock.SetFault(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		cancel()
		<-r.Context().Done()
	})
	_, err := list(ctx, url)
	require.ErrorIs(t, err, context.Canceled)
}
