package main

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/internal/test/testenv"
)

func TestS3(t *testing.T) {
	zoo(t)
	bucket := remotetest.NewMock(t)
	ok(t, "import zoo.bin s3://bucket/zoo")
	write(t, "more.csv", "name,legs,weight\neel,0,2\n")
	require.Contains(t, ok(t, "import more.csv s3://bucket/zoo --key name --append").stdout, "1 record")
	require.Equal(t, "cat\nhen\nant\neel\n", ok(t, "ls s3://bucket/zoo").stdout)
	require.Equal(t, "nobody", info(t, "s3://bucket/zoo").Metadata["keeper"])
	require.Contains(t, ok(t, "get s3://bucket/zoo eel").stdout, "legs: int64 = 0")
	require.Equal(t, animals+"eel,0,2.0\n", strings.ReplaceAll(ok(t, "export s3://bucket/zoo - --to csv --key name").stdout, "\r", ""))

	objects := bucket.Keys()
	fails(t, exitFailure, "import zoo.bin s3://bucket/zoo --force", "--append")
	fails(t, exitFailure, "import zoo.csv zoo.csv s3://bucket/new --key name --shard-size 1", "already exists")
	require.Equal(t, objects, bucket.Keys())

	require.Contains(t, ok(t, "sync s3://bucket/zoo mirror").stdout, "copied 2 shards")
	require.Contains(t, ok(t, "sync s3://bucket/zoo mirror").stdout, "copied 0 shards")
	require.Equal(t, dump(t, "s3://bucket/zoo"), dump(t, "mirror"))
}

func TestLookingDoesNotDownloadTheDataset(t *testing.T) {
	scratch(t)
	bucket := remotetest.NewMock(t)
	look := func(t *testing.T, url string) {
		size := info(t, url).Bytes
		for _, line := range []string{"info", "get --index 1000"} {
			t.Setenv("LARDER_CACHE_DIR", t.TempDir())
			bucket.Take()
			ok(t, line, url)
			require.Less(t, bucket.Take().Bytes, size/5, line)
		}
	}
	t.Run("tensors", func(t *testing.T) {
		save(t, "x.npy", ramp[uint8]("", 0, 2000, 4000))
		ok(t, "import x.npy s3://bucket/x --shard-size 2MB")
		look(t, "s3://bucket/x")
	})
	t.Run("games", func(t *testing.T) {
		ok(t, "import --shard-size 4MB", testenv.Shared(t, "selfplay/chess.json"), "s3://bucket/games")
		look(t, "s3://bucket/games")
		require.Contains(t, ok(t, "info s3://bucket/games").stderr, "--games")
		require.Equal(t, 254, info(t, "s3://bucket/games --games").Games.Games)
	})
}

func TestPolicyLimitedToThePrefix(t *testing.T) {
	zoo(t)
	remotetest.NewMock(t).SetFault(remotetest.Rules{Prefix: "zoo/"}.Fault())
	_, _, err := shards.List(t.Context(), "s3://bucket/zoo", "")
	require.ErrorIs(t, err, fs.ErrNotExist, "which sync --every waits out")
	ok(t, "import zoo.bin s3://bucket/zoo")
	ok(t, "delete s3://bucket/zoo --where legs=2")
	ok(t, "sync s3://bucket/zoo mirror")
	require.Equal(t, "cat\nant\n", ok(t, "ls mirror").stdout)
	fails(t, exitFailure, "import zoo.bin s3://bucket/other", "denies them access")
}
