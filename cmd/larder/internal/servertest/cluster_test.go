package servertest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/larderdb/larder/backends"
	"github.com/larderdb/larder/internal/sys/vfs"
	rt "github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/internal/test/testenv"
)

func TestHDFSWithADataNodeThatReportsLate(t *testing.T) {
	onHDFS(t)
	restart(t, "late-datanode")
	defer restart(t, "datanode")
	t.Run("blocks", testLateBlocks)
	t.Run("replicas", testLateReplicas)
}

// withBlocks is onHDFS for a client whose files have that replication and block size.
func withBlocks(t *testing.T, replication, blockSize int) string {
	url := onHDFS(t)
	require.NoError(t, os.WriteFile(filepath.Join(os.Getenv("HADOOP_CONF_DIR"), "core-site.xml"), fmt.Appendf(nil, `<configuration>
		<property><name>dfs.replication</name><value>%d</value></property>
		<property><name>dfs.blocksize</name><value>%d</value></property>
	</configuration>`, replication, blockSize), 0o666))
	return url
}

// While a block has no reported replica, the NameNode refuses to add the block after the
// next, and to close the file. A third of these blocks go to the late DataNode.
func testLateBlocks(t *testing.T) {
	const blockSize = 4096
	url := withBlocks(t, 1, blockSize)
	fsys, err := vfs.Resolve(t.Context(), url)
	require.NoError(t, err)
	require.NoError(t, fsys.Mkdir(url))
	var sizes []int
	for i := range 6 {
		sizes = append(sizes, 2*blockSize-i, 3*blockSize+i)
	}
	content := bytes.Repeat(rt.Record(0).Value, 20)
	var group errgroup.Group
	for _, size := range sizes {
		group.Go(func() error {
			w, err := fsys.Create(fmt.Sprint(url, "/", size))
			if err != nil {
				return err
			}
			_, err = w.Write(content[:size])
			return errors.Join(err, w.Sync(), w.Close())
		})
	}
	require.NoError(t, group.Wait())

	client, path := plainClient(t, url)
	for _, size := range sizes {
		name := fmt.Sprint(path, "/", size)
		stored, err := client.ReadFile(name)
		require.NoError(t, err)
		require.True(t, bytes.Equal(content[:size], stored), name)
		closed, err := client.RecoverLease(name)
		require.NoError(t, err)
		require.True(t, closed, name)
	}
}

// An append must reach the late replica too, but not wait for a fourth that cannot be made.
func testLateReplicas(t *testing.T) {
	url := withBlocks(t, 4, 64<<10)
	t.Setenv("LARDER_REMOTE_TIMEOUT", "1h")
	client, path := plainClient(t, url)
	w, err := openStore(t, url+"/train.bin")
	require.NoError(t, err)
	rt.Flush(t, w, 0, 10)
	replicas, err := client.BlockReplicaCounts(path + "/train.bin")
	require.NoError(t, err)
	require.Equal(t, []int{3}, replicas)
	rt.Flush(t, w, 10, 300)
	require.NoError(t, w.Close())
	rt.Expect(t, url, 300)
}

// webHDFS asks the NameNode's web interface for what the Go client cannot do.
func webHDFS(t *testing.T, path, query string, body []byte) {
	address := "http://127.0.0.1:" + testenv.Env(t, "LARDER_SERVERS_PORT") + "1"
	client, _ := plainClient(t, "")
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut,
		address+"/webhdfs/v1"+path+"?user.name="+client.User()+"&"+query, bytes.NewReader(body))
	require.NoError(t, err)
	answer, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer answer.Body.Close()
	said, _ := io.ReadAll(answer.Body)
	require.Less(t, answer.StatusCode, http.StatusMultipleChoices, "%s", said)
}

func TestHDFSRefusesErasureCoding(t *testing.T) {
	url := onHDFS(t)
	client, path := plainClient(t, url)
	w, err := openStore(t, url+"/replicated.bin")
	require.NoError(t, err)
	rt.Flush(t, w, 0, 10)
	require.NoError(t, w.Close())
	content, err := client.ReadFile(path + "/replicated.bin")
	require.NoError(t, err)
	webHDFS(t, path, "op=SETECPOLICY&ecpolicy=XOR-2-1-1024k", nil)
	webHDFS(t, path+"/coded.bin", "op=CREATE", content)

	refused := func(_ any, err error) {
		t.Helper()
		require.ErrorContains(t, err, url)
		require.ErrorContains(t, err, "is erasure-coded")
		require.NotContains(t, err.Error(), "gave up")
	}
	refused(backends.OpenReader(t.Context(), url+"/coded.bin", backends.ReadOptions{}))
	refused(openStore(t, url+"/coded.bin"))
	refused(openStore(t, url+"/deeper/new.bin"))
	left, err := client.ReadDir(path + "/deeper")
	require.NoError(t, err)
	require.Empty(t, left)
	rt.Expect(t, url+"/replicated.bin", 10)
}
