package main

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/writer"
)

// labelled makes the folder "pets", with a shard for each key and labels from 0.
func labelled(t *testing.T, keys ...string) *writer.Writer {
	scratch(t)
	w, err := writer.Open("pets", kv.Create, writer.Shards("w", 1))
	require.NoError(t, err)
	t.Cleanup(func() { _ = w.Close() })
	for i, key := range keys {
		require.NoError(t, w.Put(key, writer.Sample{"label": tensor.Scalar(uint8(i)), "weight": tensor.Scalar(float32(1))}))
	}
	require.NoError(t, w.Flush())
	return w
}

func TestCompactCommand(t *testing.T) {
	w := labelled(t, "a", "b", "c", "d")
	before := dump(t, "pets")
	out := ok(t, "compact pets")
	assert.Contains(t, out.stdout, "compacted 3 shards with 3 records into 1")
	assert.Contains(t, out.stderr, "w-000004.bin, which a writer holds")
	require.NoError(t, w.Close())

	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		assert.Eventually(t, func() bool {
			_, err := os.Stat("pets/w-000004.bin")
			return err != nil
		}, time.Minute, time.Millisecond)
	}()
	assert.Zero(t, runContext(ctx, "", "compact", "pets", "--level", "1", "--every", "1ms").code)
	assert.Contains(t, ok(t, "compact pets --level 1").stdout, "nothing to compact")
	assert.Equal(t, before, dump(t, "pets"))

	fails(t, exitUsage, "compact pets --every 0s", "above 0")
	fails(t, exitUsage, "compact pets --codec label=nonsense", "nonsense")
	fails(t, exitFailure, "compact absent --every 1s", "absent")
}

func TestDeleteCommand(t *testing.T) {
	w := labelled(t, "a", "b", "line\nbreak", `dir\name`, "e", "f")
	fails(t, exitUsage, "delete pets", "--keys FILE")
	fails(t, exitFailure, "delete pets --where label=5", "w-000006.bin", "locked")
	fails(t, exitFailure, "delete pets --where lable=5", `"lable"`)
	require.NoError(t, w.Close())
	assert.Contains(t, ok(t, "delete pets --where label>=4 --dry-run").stdout, "would delete 2 records from 2 shards")

	write(t, "keys.txt", "\uFEFFa\r\n\r\nnone\r\n")
	assert.Contains(t, ok(t, "delete pets --keys keys.txt").stderr, `no record has 1 of the keys, such as "none"`)
	listed := strings.Split(ok(t, "ls pets").stdout, "\n")
	out := runContext(t.Context(), listed[1]+"\n"+listed[2], "delete", "pets", "--keys", "-")
	assert.Empty(t, out.stderr)
	assert.Equal(t, "b\ne\nf\n", ok(t, "ls pets").stdout)

	assert.Contains(t, ok(t, "delete pets --keys -").stdout, "deleted 0 records")
	write(t, "keys.txt", "b\ncaf\xe9\n")
	fails(t, exitFailure, "delete pets --keys keys.txt", "keys.txt", "line 2")
}

func TestUpdateCommand(t *testing.T) {
	require.NoError(t, labelled(t, "1", "2", "3").Close())
	write(t, "new.csv", "id,label,weight\n3,9,0.1\n7,9,0.1\n")
	fails(t, exitFailure, "update pets new.csv", "new.csv", "--key")
	assert.Contains(t, ok(t, "update pets new.csv --key id --fields label --dry-run").stdout, "would update 1 record")
	out := ok(t, "update pets new.csv --key id")
	assert.Contains(t, out.stdout, "updated 1 record in 1 shard")
	assert.Contains(t, out.stderr, `"7"`)
	assert.Regexp(t, `(?s)label.*9.*weight.*0\.1`, ok(t, "get pets 3").stdout)

	write(t, "new.csv", "id,label\n1,256\n")
	fails(t, exitFailure, "update pets new.csv --key id", `key "1"`, "256")
	write(t, "new.csv", "id\n1\n")
	fails(t, exitFailure, "update pets new.csv --key id", "no field to replace")
}

func TestUpdateKeepsDigitsAsText(t *testing.T) {
	scratch(t)
	write(t, "a.csv", "id,name\nx,cat\n")
	ok(t, "import a.csv a.bin --key id")
	assert.Zero(t, runContext(t.Context(), "id,name\nx,1.50\n", "update", "a.bin", "-", "--key", "id", "--from", "csv").code)
	assert.Contains(t, ok(t, "get a.bin x").stdout, "1.50")
}

func TestPruneCommand(t *testing.T) {
	require.NoError(t, labelled(t, "a", "b", "c").Close())
	fails(t, exitUsage, "prune pets", "--keep N")
	assert.Equal(t, 3, strings.Count(ok(t, "prune pets --keep-bytes 1 --dry-run").stdout, "would remove pets"))
	assert.Contains(t, ok(t, "prune pets --keep-bytes 1GB").stdout, "no shard")

	require.NoError(t, os.Mkdir("data", 0o777))
	ok(t, "import pets data/train.bin")
	ok(t, "import pets data/test.bin")
	fails(t, exitFailure, "prune data --keep 1", "--force")
	assert.Contains(t, ok(t, "prune data --keep 1 --force").stdout, "removed data")
}
