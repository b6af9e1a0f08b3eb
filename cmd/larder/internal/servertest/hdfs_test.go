package servertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/colinmarc/hdfs/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/backends"
	"github.com/larderdb/larder/cmd/larder/internal/mirror"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/shardcache"
	"github.com/larderdb/larder/internal/sys/vfs"
	rt "github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/kv/kvtest"
)

// plainClient returns a client that is not Larder's, and the path of url.
func plainClient(t *testing.T, url string) (*hdfs.Client, string) {
	address := testenv.Env(t, "LARDER_TEST_HDFS")
	client, err := hdfs.New(address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client, strings.TrimPrefix(url, "hdfs://"+address)
}

func openStore(t *testing.T, url string) (kv.Writer, error) {
	return backends.OpenWriter(t.Context(), url, kv.Append, backends.WriteOptions{WriteOptions: kv.WriteOptions{Checked: true}})
}

// asAnotherProcess makes what is opened next use a connection of its own.
func asAnotherProcess(t *testing.T) { t.Setenv("HADOOP_HOME", t.TempDir()) }

// The conformance suite picks local paths, which these put under a root on HDFS.
type (
	rootedReader struct {
		*shardcache.Reader
		root string
	}
	rootedWriter struct {
		store.Writer
		root string
	}
)

func (r rootedReader) Info() kv.Info { return unroot(r.Reader.Info(), r.root) }
func (w rootedWriter) Info() kv.Info { return unroot(w.Writer.Info(), w.root) }

func unroot(info kv.Info, root string) kv.Info {
	info.Path = strings.TrimPrefix(info.Path, root)
	return info
}

func TestHDFSConformance(t *testing.T) {
	root := onHDFS(t)
	kvtest.Run(t, kvtest.Backend{
		OpenReader: func(path string, opts kv.ReadOptions) (kv.Reader, error) {
			r, err := backends.OpenReader(t.Context(), root+path, backends.ReadOptions{ReadOptions: opts})
			if err != nil {
				return nil, err
			}
			return rootedReader{r.(*shardcache.Reader), root}, nil
		},
		OpenWriter: func(path string, mode kv.Mode, opts kv.WriteOptions) (kv.Writer, error) {
			w, err := backends.OpenWriter(t.Context(), root+path, mode, backends.WriteOptions{WriteOptions: opts})
			if err != nil {
				return nil, err
			}
			return rootedWriter{w.(store.Writer), root}, nil
		},
	})
}

func TestHDFSRecoversLeaseAndTornTail(t *testing.T) {
	folder := onHDFS(t)
	url := folder + "/train.bin"
	w, err := openStore(t, url)
	require.NoError(t, err)
	rt.Flush(t, w, 0, 1500) // into a second block
	require.NoError(t, w.Close())

	client, path := plainClient(t, url)
	whole, err := client.ReadFile(path)
	require.NoError(t, err)
	torn := whole[strings.Index(string(whole), "key000007")-12:][:500]
	dead, err := client.Append(path)
	require.NoError(t, err)
	_, err = dead.Write(torn)
	require.NoError(t, err)
	require.NoError(t, dead.Hsync())
	rt.Expect(t, url, 1500)

	w, err = openStore(t, url)
	require.NoError(t, err)
	rt.Flush(t, w, 1500, 2500)
	require.NoError(t, w.Close())
	rt.Expect(t, url, 2500)
	rt.Expect(t, folder, 2500)

	entries, err := client.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	require.Len(t, entries, 3, "the store, its index and the tail")
	aside, err := client.ReadFile(filepath.Dir(path) + "/" + entries[2].Name())
	require.NoError(t, err)
	require.Equal(t, torn, aside)
}

func TestHDFSIsReadableAfterACrashWithNoWriter(t *testing.T) {
	url := onHDFS(t)
	sizes := map[string]int{"/one-block": 10, "/two-blocks": 1500}
	for name, n := range sizes {
		rt.Flush(t, rt.Writer(t, url+name, "w"), 0, n)
	}
	outrunChecksums(t)
	restart(t, "hdfs")
	for name, n := range sizes {
		rt.Expect(t, url+name, n)
	}
}

// outrunChecksums leaves the open blocks as a DataNode does that dies after it has
// written a packet's data and before it has written the checksums.
func outrunChecksums(t *testing.T) {
	run := filepath.Join(testenv.Env(t, "LARDER_SERVERS_DIR"), "run-"+testenv.Env(t, "LARDER_SERVERS_PORT"))
	blocks, err := filepath.Glob(filepath.Join(run, "hdfs/dfs/data*/current/BP-*/current/rbw/blk_*[0-9]"))
	require.NoError(t, err)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		f, err := os.OpenFile(block, os.O_WRONLY|os.O_APPEND, 0)
		require.NoError(t, err)
		_, err = f.WriteString("sg")
		require.NoError(t, errors.Join(err, f.Close()))
	}
}

func TestHDFSHasOneWriter(t *testing.T) {
	url := onHDFS(t) + "/train.bin"
	first, err := openStore(t, url)
	require.NoError(t, err)
	rt.Flush(t, first, 0, 5)
	asAnotherProcess(t)
	_, err = openStore(t, url)
	require.ErrorIs(t, err, kv.ErrLocked)
	rt.Flush(t, first, 5, 10)

	// This is what a second writer does once the first has been paused for too long.
	client, path := plainClient(t, url)
	require.NoError(t, client.RemoveAll(path+".lock"))
	second, err := openStore(t, url)
	require.NoError(t, err)
	require.NoError(t, first.WriteBatch([]kv.Record{rt.Record(99)}))
	require.Error(t, first.Flush())
	require.Error(t, first.Close())
	rt.Flush(t, second, 10, 15)
	require.NoError(t, second.Close())
	rt.Expect(t, url, 15)
}

func TestHDFSWritersThatComeTogether(t *testing.T) {
	url := onHDFS(t) + "/train.bin"
	const n = 4
	locks, start := make(chan io.Closer, n), make(chan struct{})
	for range n {
		asAnotherProcess(t)
		fsys, err := vfs.Resolve(t.Context(), url)
		require.NoError(t, err)
		go func() {
			<-start
			lock, err := fsys.Lock(url)
			if err != nil {
				assert.ErrorIs(t, err, kv.ErrLocked)
			}
			locks <- lock
		}()
	}
	close(start)
	holders := 0
	for range n {
		if lock := <-locks; lock != nil {
			holders++
			defer lock.Close()
		}
	}
	require.Equal(t, 1, holders)
}

func TestHDFSReaderFollowsAWriter(t *testing.T) {
	url := onHDFS(t)
	w := rt.Writer(t, url, "w")
	rt.Flush(t, w, 0, 100)
	asAnotherProcess(t)
	r := rt.Readers(t, url)[0]
	for n := 100; n < 3000; n += 700 {
		require.NoError(t, r.(kv.Refresher).Refresh(t.Context()))
		require.Equal(t, n, r.Len())
		numbers := []int{n - 1, 0, 1, n - 2, n / 2}
		require.NoError(t, r.Lend(numbers, func(i int, key, value []byte) error {
			require.Equal(t, rt.Record(numbers[i]), kv.Record{Key: key, Value: value})
			return nil
		}))
		release, err := r.(store.Prefetcher).Prefetch(t.Context())
		require.NoError(t, err)
		release()
		rt.Flush(t, w, n, n+700)
	}
	require.Positive(t, rt.CacheBytes())
}

// A DataNode can drop a replica that is read while its file is being reopened (HDFS-17342).
func TestHDFSNewStoreIsWrittenBesideBusyReaders(t *testing.T) {
	folder := onHDFS(t)
	client, dir := plainClient(t, folder)
	_, err := client.ServerDefaults() // the client keeps them without a lock, so ask before sharing it
	require.NoError(t, err)
	stores := 40
	if testing.Short() {
		stores = 5
	}
	for i := range stores {
		name := fmt.Sprintf("/%d.bin", i)
		url, path := folder+name, dir+name
		ctx, stop := context.WithCancel(t.Context())
		var readers sync.WaitGroup
		for range 8 {
			readers.Go(func() {
				for ctx.Err() == nil {
					_, _ = client.ReadFile(path) // it is not there at first
				}
			})
		}
		w, err := openStore(t, url)
		require.NoError(t, err)
		rt.Flush(t, w, 0, 3)
		stop()
		readers.Wait()
		require.NoError(t, w.Close())
		rt.Expect(t, url, 3)
	}
}

func TestHDFSReaderOfAReplacedStoreLeavesItsWriterAlone(t *testing.T) {
	url := onHDFS(t) + "/train.bin"
	w, err := openStore(t, url)
	require.NoError(t, err)
	rt.Flush(t, w, 0, 100)
	require.NoError(t, w.Close())
	stale := rt.Readers(t, url)[0]

	asAnotherProcess(t)
	w, err = backends.OpenWriter(t.Context(), url, kv.Create, backends.WriteOptions{WriteOptions: kv.WriteOptions{Checked: true, Overwrite: true}})
	require.NoError(t, err)
	rt.Flush(t, w, 0, 200)
	_, err = stale.(store.Prefetcher).Prefetch(t.Context())
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.ErrorContains(t, err, "replaced")
	rt.Flush(t, w, 200, 210)
	require.NoError(t, w.Close())
	rt.Expect(t, url, 210)
}

func TestHDFSMirrorFollowsAWriter(t *testing.T) {
	url, folder := onHDFS(t), t.TempDir()
	w, err := shards.OpenWriter(t.Context(), url, kv.Create, shards.WriteOptions{
		WriteOptions: kv.WriteOptions{Checked: true}, Sharding: &store.Sharding{Name: "w", Size: 50_000}})
	require.NoError(t, err)
	rt.Flush(t, w, 0, 10)
	asAnotherProcess(t)
	_, err = mirror.Sync(t.Context(), url, folder, mirror.Options{})
	require.NoError(t, err)
	local := rt.Readers(t, folder)[0]

	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		_, err := mirror.Sync(ctx, url, folder, mirror.Options{Every: 20 * time.Millisecond, Failed: func(err error) { assert.NoError(t, err) }})
		done <- err
	}()
	for n := 20; n <= 40; n += 10 {
		rt.Flush(t, w, n-10, n)
		require.Eventually(t, func() bool { return local.(kv.Refresher).Refresh(ctx) == nil && local.Len() == n }, time.Minute, 10*time.Millisecond)
	}
	rt.Flush(t, w, 40, 700)
	require.NoError(t, w.Close())
	cancel()
	require.NoError(t, <-done)
	_, err = mirror.Sync(t.Context(), url, folder, mirror.Options{})
	require.NoError(t, err)
	rt.Expect(t, folder, 700)
	result, err := mirror.Sync(t.Context(), url, folder, mirror.Options{})
	require.NoError(t, err)
	require.Zero(t, result)
}

func TestHDFSHonoursConfiguration(t *testing.T) {
	url := onHDFS(t)
	client, path := plainClient(t, url)
	require.NoError(t, os.WriteFile(filepath.Join(os.Getenv("HADOOP_CONF_DIR"), "core-site.xml"), []byte(`<configuration>
		<property><name>fs.defaultFS</name><value>hdfs://ml</value></property>
		<property><name>dfs.nameservices</name><value>ml</value></property>
		<property><name>dfs.ha.namenodes.ml</name><value>down,up</value></property>
		<property><name>dfs.namenode.rpc-address.ml.down</name><value>`+rt.ClosedPort(t)+`</value></property>
		<property><name>dfs.namenode.rpc-address.ml.up</name><value>${env.LARDER_TEST_HDFS}</value></property>
		<property><name>dfs.blocksize</name><value>2m</value></property>
		<property><name>fs.permissions.umask-mode</name><value>027</value></property>
	</configuration>`), 0o666))
	w, err := openStore(t, "hdfs://ml"+path+"/train.bin")
	require.NoError(t, err)
	rt.Flush(t, w, 0, 3)
	require.NoError(t, w.Close())
	rt.Expect(t, "hdfs://"+path, 3)
	info, err := client.Stat(path + "/train.bin")
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o640), info.Mode())
	require.EqualValues(t, 2<<20, info.(*hdfs.FileInfo).BlockSize())

	t.Setenv("HADOOP_USER_NAME", "guest")
	_, err = openStore(t, url+"/train.bin")
	require.ErrorIs(t, err, fs.ErrPermission)
	require.ErrorContains(t, err, url)
}
