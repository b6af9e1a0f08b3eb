package hdfs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/test/remotetest"
)

func configure(t *testing.T, properties map[string]string) {
	remotetest.Isolate(t)
	text := "<configuration>"
	for name, value := range properties {
		text += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>", name, value)
	}
	require.NoError(t, os.WriteFile(filepath.Join(os.Getenv("HADOOP_CONF_DIR"), "hdfs-site.xml"), []byte(text+"</configuration>"), 0o666))
}

func TestConfiguration(t *testing.T) {
	configure(t, map[string]string{
		"fs.defaultFS":                     "\n  hdfs://${cluster}\n",
		"cluster":                          "ml",
		"circle":                           "${circle}${circle}",
		"dfs.nameservices":                 "ml",
		"dfs.ha.namenodes.ml":              "a,b",
		"dfs.namenode.rpc-address.ml.a":    "127.0.0.1:1",
		"dfs.namenode.rpc-address.ml.b":    "127.0.0.1:${env.PORT_B}",
		"dfs.replication":                  "2",
		"dfs.blocksize":                    "64m",
		"fs.permissions.umask-mode":        "u=rwx,g=rx,o=",
		"dfs.client.use.datanode.hostname": "true",
	})
	t.Setenv("PORT_B", "2")
	t.Setenv("HADOOP_USER_NAME", "trainer")
	for host, want := range map[string][]string{
		"":            {"127.0.0.1:1", "127.0.0.1:2"},
		"ml":          {"127.0.0.1:1", "127.0.0.1:2"},
		"localhost":   {"localhost:8020"},
		"[::1]":       {"[::1]:8020"},
		"localhost:9": {"localhost:9"},
	} {
		c, err := loadConfig(host)
		require.NoError(t, err)
		require.Equal(t, want, c.client.Addresses)
		require.Equal(t, "trainer", c.client.User)
		require.True(t, c.client.UseDatanodeHostname)
		require.Equal(t, []any{2, int64(64 << 20), os.FileMode(0o027)}, []any{c.replication, c.blockSize, c.umask})
	}
}

func TestBadConfiguration(t *testing.T) {
	for _, test := range [][3]string{
		{"dfs.replication", "0", "dfs.replication"},
		{"dfs.blocksize", "m", "dfs.blocksize"},
		{"fs.permissions.umask-mode", "999", "umask"},
		{"hadoop.security.authentication", "kerberos", "kinit"},
		{"unclosed", "<", "configuration"},
	} {
		configure(t, map[string]string{test[0]: test[1]})
		t.Setenv("KRB5CCNAME", filepath.Join(t.TempDir(), "none"))
		_, err := loadConfig("localhost")
		require.ErrorContains(t, err, test[2])
	}
	configure(t, nil)
	_, err := loadConfig("")
	require.ErrorContains(t, err, "fs.defaultFS")
}

func TestURLs(t *testing.T) {
	host, name, err := splitURL("hdfs://nn:9000//a b/%41?x#y/")
	require.NoError(t, err)
	require.Equal(t, []string{"nn:9000", "/a b/%41?x#y"}, []string{host, name})
	_, _, err = splitURL("hdfs://nn/12:00")
	require.ErrorContains(t, err, "colon")
}

func TestDeadNameNode(t *testing.T) {
	remotetest.Isolate(t)
	t.Setenv("LARDER_REMOTE_TIMEOUT", "200ms")
	for _, address := range []string{remotetest.ClosedPort(t), remotetest.SilentPort(t)} {
		_, err := connect(t.Context(), "hdfs://"+address+"/data")
		require.ErrorContains(t, err, "cannot reach the NameNode at "+address)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := connect(ctx, "hdfs://"+remotetest.SilentPort(t)+"/data")
	require.ErrorIs(t, err, context.Canceled)
}

func FuzzSettings(f *testing.F) {
	for _, seed := range []string{"128m", "022", "u=rwx,go=rx"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if text != "" {
			require.GreaterOrEqual(t, parseBlockSize(text), int64(0))
		}
		mask, _ := parseUmask(text)
		require.LessOrEqual(t, mask, os.FileMode(0o777))
	})
}
