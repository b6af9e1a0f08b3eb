package reader_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

var (
	benchShards = flag.Int("shards", 10_000, "the `number` of shards in BenchmarkManyShards")
	benchDir    = flag.String("dir", "", "keep its dataset in this `folder`, and reuse one that is there")
)

func shardsOf(b *testing.B, dir string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, "w-*.bin"))
	require.NoError(b, err)
	return paths
}

// BenchmarkManyShards times what depends on the number of shards.
func BenchmarkManyShards(b *testing.B) {
	const perShard = 20
	dir := *benchDir
	if dir == "" {
		dir = b.TempDir()
	}
	dir = filepath.Join(dir, fmt.Sprint(*benchShards))
	unordered := func(i int) string { return fmt.Sprintf("%016x", uint64(i)*0x9e3779b97f4a7c15) }
	if _, err := os.Stat(dir); err != nil {
		// Keys are in order here, so that this also takes little time with a slow Put.
		w := create(b, dir, writer.Shards("w", 1))
		for i := 0; i < *benchShards*perShard; i += perShard {
			records := make([]writer.Record, perShard)
			for k := range records {
				records[k] = writer.Record{Key: fmt.Sprintf("8%015x", i+k), Sample: sample(i + k)}
			}
			require.NoError(b, w.PutBatch(records))
		}
		require.NoError(b, w.Close())
	}
	require.Len(b, shardsOf(b, dir), *benchShards)
	reopen := func(b *testing.B, use func(*reader.Dataset)) {
		ds, err := reader.Open(dir)
		require.NoError(b, err)
		use(ds)
		require.NoError(b, ds.Close())
	}
	get := func(ds *reader.Dataset) {
		if _, err := ds.Get(fmt.Sprintf("8%015x", rand.IntN(ds.Len()))); err != nil {
			b.Error(err)
		}
	}

	b.Run("first open", func(b *testing.B) {
		for b.Loop() {
			caches, _ := filepath.Glob(filepath.Join(dir, ".cache-*"))
			for _, cache := range caches {
				require.NoError(b, os.Remove(cache))
			}
			reopen(b, func(*reader.Dataset) {})
		}
	})
	for name, use := range map[string]func(*reader.Dataset){"second open": func(*reader.Dataset) {}, "second open and Get": get} {
		b.Run(name, func(b *testing.B) {
			reopen(b, use)
			for b.Loop() {
				reopen(b, use)
			}
		})
	}
	b.Run("Refresh", func(b *testing.B) {
		ds := open(b, dir)
		for b.Loop() {
			require.NoError(b, ds.Refresh(b.Context()))
		}
	})
	b.Run("Get", func(b *testing.B) {
		ds := open(b, dir)
		get(ds)
		for b.Loop() {
			get(ds)
		}
	})
	b.Run("shuffled batch of 256", func(b *testing.B) {
		ds, numbers, batch := open(b, dir), make([]int, 256), new(reader.Batch)
		for b.Loop() {
			for i := range numbers {
				numbers[i] = rand.IntN(ds.Len())
			}
			require.NoError(b, ds.Gather(batch, numbers))
		}
	})
	b.Run("Put of unordered keys", func(b *testing.B) {
		// The writer gets a folder of links, so that the dataset stays as it is.
		linked := dir + "-links"
		require.NoError(b, os.Mkdir(linked, 0o777))
		defer os.RemoveAll(linked)
		shards := shardsOf(b, dir)
		for _, shard := range shards[:len(shards)-1] {
			for _, file := range []string{shard, shard + ".index"} {
				require.NoError(b, os.Link(file, filepath.Join(linked, filepath.Base(file))))
			}
		}
		write(b, linked, filepath.Base(shards[len(shards)-1]), 0, 0)
		w, err := writer.Open(linked, kv.Append, writer.Shards("w", 0))
		require.NoError(b, err)
		defer w.Close()
		require.NoError(b, w.Put("0", sample(0))) // below all keys, so it loads them
		for i := 1; b.Loop(); i++ {
			if err := w.Put(unordered(i), sample(i)); err != nil {
				b.Fatal(err)
			}
		}
	})
}
