package mnist

import (
	"context"
	"crypto/md5"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/idx"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/arraytest"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/kv"
)

// serve starts a server with a tiny dataset under /good, and mirrors that fail
// under other names. The source has those named.
func serve(t *testing.T, mirrors ...string) source {
	s, files := source{digest: fileMD5, packedSums: true}, map[string][]byte{}
	for i, name := range fileNames {
		values := []tensor.Tensor{tensor.New([]uint8{0, 51, 255, 1}, 2, 1, 2), tensor.New([]uint8{9, 3})}[i%2]
		files[name+".gz"] = arraytest.Encode(t, idx.Write, arraytest.One("", values), format.Options{Level: 1})
		s.sums[i] = fmt.Sprintf("%x", md5.Sum(files[name+".gz"]))
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data := files[path.Base(r.URL.Path)]
		switch path.Dir(r.URL.Path) {
		case "/good":
			w.Header().Set("Content-Encoding", "gzip")
		case "/page":
			data = []byte("<html>Sign in</html>")
		case "/wrong":
			data = []byte("\x00\x00\x08\x00\x01")
		case "/cut":
			w.Header().Set("Content-Length", "1000")
		case "/vast":
			w.Header().Set("Content-Length", "99999999999")
		case "/silent":
			<-r.Context().Done()
		default:
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = w.Write(data)
	}))
	t.Cleanup(server.Close)
	for _, mirror := range mirrors {
		s.mirrors = append(s.mirrors, server.URL+"/"+mirror)
	}
	return s
}

func TestDownloadAndLoad(t *testing.T) {
	dir, seen := filepath.Join(t.TempDir(), "new"), map[string]bool{}
	opts := DownloadOptions{Progress: func(file string, done, total int64) { seen[file] = done == total }}
	require.NoError(t, serve(t, "refusing", "page", "wrong", "cut", "good").download(t.Context(), dir, opts))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 4)
	for _, entry := range entries {
		require.True(t, seen[entry.Name()])
	}
	train, _, err := Load(dir)
	require.NoError(t, err)
	images, labels, err := train.Float32()
	require.NoError(t, err)
	require.True(t, images.Equal(tensor.New([]float32{0, 0.2, 1, float32(1) / 255}, 2, 1, 2, 1)))
	require.True(t, labels.Equal(tensor.New([]uint32{9, 3})))

	// What is there is checked, and neither fetched again nor replaced.
	require.NoError(t, serve(t, "refusing").download(t.Context(), dir, DownloadOptions{}))
	mine := filepath.Join(dir, fileNames[1]+".gz")
	require.NoError(t, os.WriteFile(mine, []byte("\x00\x00\x08\x01\x00\x00\x00\x01\x07"), 0o600))
	require.ErrorContains(t, serve(t, "good").download(t.Context(), dir, DownloadOptions{}), "remove the file")
	_, _, err = Load(dir)
	require.ErrorContains(t, err, "has 1 labels")
}

func TestFailuresLeaveNothing(t *testing.T) {
	dir := t.TempDir()
	err := serve(t, "refusing", "page", "wrong", "cut", "vast").download(t.Context(), dir, DownloadOptions{})
	for _, words := range []string{"403 Forbidden", "HTML", "checksum", "truncated"} {
		require.ErrorContains(t, err, words)
	}
	require.ErrorIs(t, err, kv.ErrTooLarge)
	require.ErrorContains(t, serve(t, "silent").download(t.Context(), dir, DownloadOptions{StallTimeout: time.Millisecond}), "nothing arrived")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.ErrorIs(t, serve(t, "cut", "good").download(ctx, dir, DownloadOptions{Progress: func(string, int64, int64) { cancel() }}), context.Canceled)

	base := strings.Replace(serve(t, "refusing").mirrors[0], "//", "//user:hunter2@", 1)
	require.ErrorContains(t, Download(t.Context(), "cifar", dir, DownloadOptions{BaseURL: base}), "unknown dataset")
	require.NotContains(t, Download(t.Context(), Digits, dir, DownloadOptions{BaseURL: base}).Error(), "hunter2")
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, entries)
	_, _, err = Load(dir)
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestFashionMNIST(t *testing.T) {
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(testenv.FashionMNIST(t, fileNames[0]+".gz")))))
	defer server.Close()
	dir := t.TempDir()
	require.NoError(t, Download(t.Context(), Fashion, dir, DownloadOptions{BaseURL: server.URL}))
	train, test, err := Load(dir)
	require.NoError(t, err)
	require.Equal(t, "uint8[60000 28 28] uint8[10000]", fmt.Sprint(train.Images, test.Labels))
	require.ErrorContains(t, Download(t.Context(), Digits, dir, DownloadOptions{BaseURL: server.URL}), "checksum")
}
