package servertest

import (
	"crypto/rand"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	_ "github.com/larderdb/larder/backends/hdfs"
	_ "github.com/larderdb/larder/backends/s3"
	rt "github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/internal/test/testenv"
)

// All tests of the real servers are in this one package, and none is parallel,
// because some restart a server.

// onS3 returns the URL of a new prefix.
func onS3(t *testing.T) string {
	endpoint := testenv.Env(t, "LARDER_TEST_S3_ENDPOINT")
	rt.Isolate(t)
	t.Setenv("AWS_ENDPOINT_URL", endpoint)
	t.Setenv("AWS_ACCESS_KEY_ID", testenv.Env(t, "LARDER_TEST_S3_ACCESS_KEY"))
	t.Setenv("AWS_SECRET_ACCESS_KEY", testenv.Env(t, "LARDER_TEST_S3_SECRET_KEY"))
	return "s3://" + testenv.Env(t, "LARDER_TEST_S3_BUCKET") + "/" + rand.Text()
}

// onGatedS3 is onS3 through a gate.
func onGatedS3(t *testing.T) (string, *rt.Gate) {
	prefix := onS3(t)
	server, err := url.Parse(testenv.Env(t, "LARDER_TEST_S3_ENDPOINT"))
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.Transport = &http.Transport{DisableCompression: true}
	return prefix, rt.NewGate(t, proxy)
}

// onHDFS returns the URL of a path that does not exist yet.
func onHDFS(t *testing.T) string {
	address := testenv.Env(t, "LARDER_TEST_HDFS")
	rt.Isolate(t)
	return "hdfs://" + address + "/" + rand.Text()
}

func onBoth(t *testing.T, test func(t *testing.T, server, url string)) {
	t.Run("s3", func(t *testing.T) { test(t, "s3", onS3(t)) })
	t.Run("hdfs", func(t *testing.T) { test(t, "hdfs", onHDFS(t)) })
}

func restart(t *testing.T, server string) {
	out, err := exec.Command(filepath.Join(testenv.Root(), ".ci", "servers"), "restart", server).CombinedOutput()
	require.NoError(t, err, "%s", out)
}
