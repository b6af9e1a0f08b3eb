package servertest

import (
	"context"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/dataset/shards"
	rt "github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/kv"
)

// relay returns an address that leads to a server, until cut has it hang up on all.
func relay(t *testing.T, server string) (address string, cut func()) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	ctx, cut := context.WithCancel(t.Context())
	pass := func(to, from net.Conn) {
		defer context.AfterFunc(ctx, func() { _ = from.Close() })()
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			far, err := new(net.Dialer).DialContext(ctx, "tcp", server)
			if err != nil {
				_ = near.Close()
				continue
			}
			go pass(far, near)
			go pass(near, far)
		}
	}()
	return l.Addr().String(), cut
}

func TestServerDiesForGood(t *testing.T) {
	onBoth(t, func(t *testing.T, server, url string) {
		address := strings.TrimPrefix(os.Getenv("AWS_ENDPOINT_URL"), "http://")
		if server == "hdfs" {
			address = os.Getenv("LARDER_TEST_HDFS")
		}
		relayed, cut := relay(t, address)
		if server == "hdfs" {
			url = strings.Replace(url, address, relayed, 1)
		} else {
			t.Setenv("AWS_ENDPOINT_URL", "http://"+relayed)
		}
		t.Setenv("LARDER_REMOTE_TIMEOUT", "2m")
		w := rt.Writer(t, url+"/patient", "w")
		rt.Flush(t, w, 0, 10)
		require.NoError(t, w.Close())
		t.Setenv("LARDER_REMOTE_TIMEOUT", "6s")
		w = rt.Writer(t, url, "w")
		rt.Flush(t, w, 0, 10)
		cut()
		time.Sleep(100 * time.Millisecond) // for the relay to hang up

		require.NoError(t, w.WriteBatch([]kv.Record{rt.Record(10)}))
		err := w.Flush()
		require.ErrorContains(t, err, url)
		require.ErrorContains(t, err, "the writer has failed")
		require.Error(t, w.Close())

		t.Setenv("LARDER_REMOTE_TIMEOUT", "2m")
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		_, _, err = shards.List(ctx, url, "")
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}
