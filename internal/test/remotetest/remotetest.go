// Package remotetest points tests at an S3 server on loopback, a mock or a real
// one, through a gate that counts requests and can make them fail.
package remotetest

import (
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Isolate gives the test, and the processes it starts, an empty cache and no
// AWS or Hadoop settings but fixed ones, so that no request leaves loopback.
func Isolate(t testing.TB) {
	t.Helper()
	require.NoError(t, isolate(t.Setenv, t.TempDir(), "http://"+ClosedPort(t)))
}

func isolate(setenv func(name, value string), dir, endpoint string) error {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "HADOOP_") || strings.HasPrefix(name, "LARDER_S3_") {
			setenv(name, "") // to have it restored
			if err := os.Unsetenv(name); err != nil {
				return err
			}
		}
	}
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED":   "true",
		"AWS_CONFIG_FILE":             filepath.Join(dir, "none"),
		"AWS_SHARED_CREDENTIALS_FILE": filepath.Join(dir, "none"),
		"AWS_ACCESS_KEY_ID":           "test",
		"AWS_SECRET_ACCESS_KEY":       "test",
		"AWS_ENDPOINT_URL":            endpoint,
		"HADOOP_CONF_DIR":             dir,
		"LARDER_CACHE_DIR":            filepath.Join(dir, "cache"),
		"LARDER_CACHE_SIZE":           "",
		"LARDER_REMOTE_TIMEOUT":       "",
	} {
		setenv(name, value)
	}
	return os.WriteFile(filepath.Join(dir, "core-site.xml"), []byte("<configuration/>"), 0o666)
}

// RunOnMock runs a package's tests isolated, with a Mock as their endpoint. It is
// for examples, which cannot make one of their own.
func RunOnMock(m *testing.M) error {
	dir, err := os.MkdirTemp("", "larder-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	server := httptest.NewServer(http.HandlerFunc(newMock().serve))
	defer server.Close()
	if err := isolate(func(name, value string) { _ = os.Setenv(name, value) }, dir, server.URL); err != nil {
		return err
	}
	m.Run()
	return nil
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return l
}

// ClosedPort returns a loopback address that refuses connections. It is the near
// end of a connection that lasts as long as the test, so no server can take it.
func ClosedPort(t testing.TB) string {
	t.Helper()
	conn, err := net.Dial("tcp", SilentPort(t))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn.LocalAddr().String()
}

// SilentPort returns a loopback address that takes connections and never answers.
func SilentPort(t testing.TB) string {
	t.Helper()
	l := listen(t)
	t.Cleanup(func() { _ = l.Close() })
	return l.Addr().String()
}

// CacheBytes returns the size of the files in the test's shard cache.
func CacheBytes() (total int64) {
	_ = filepath.WalkDir(filepath.Join(os.Getenv("LARDER_CACHE_DIR"), "shards"), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}
