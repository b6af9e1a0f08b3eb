package reader_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/sys/region"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

func caches(t testing.TB, dir string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, ".cache-*"))
	require.NoError(t, err)
	return paths
}

// overwrite changes a file's bytes, and leaves its inode and its time as they were.
func overwrite(t testing.TB, path string, content []byte) {
	t.Helper()
	before, err := os.Stat(path)
	require.NoError(t, err)
	require.Len(t, content, int(before.Size()))
	require.NoError(t, os.WriteFile(path, content, 0o666))
	require.NoError(t, os.Chtimes(path, before.ModTime(), before.ModTime()))
}

// spoil makes a store unfit to open, in a way that a listing does not show.
func spoil(t testing.TB, path string) {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	overwrite(t, path, bytes.Repeat([]byte("x"), len(content)))
}

func TestASecondOpeningOpensNoShardAndAgrees(t *testing.T) {
	dir := folder(t, 4, 0, 3, 5, 2)
	write(t, dir, "009.bin", 14, 16, writer.Metadata(map[string]string{"a": "b"}))
	eager := open(t, dir)
	require.Empty(t, caches(t, dir))
	ds := openUnread(t, dir)
	require.Equal(t, eager.Shards(), ds.Shards())
	require.Equal(t, eager.Info(), ds.Info())
	require.Equal(t, eager.Schema(), ds.Schema())
	require.Equal(t, eager.Metadata(), ds.Metadata())
	metadata, err := ds.ShardMetadata(5)
	require.NoError(t, err)
	require.Equal(t, map[string]string{"a": "b"}, metadata)
	require.Zero(t, reader.OpenStores(ds))

	// An epoch opens them, so that pruning does not end it.
	var got []int
	for b, err := range ds.Batches(t.Context(), reader.BatchOptions{Size: 2}) {
		require.NoError(t, err)
		require.NoError(t, os.RemoveAll(dir))
		got = append(got, ids(t, b)...)
	}
	require.Equal(t, span(0, 16), got)
}

func TestDamageToACachedShardShowsWhenItIsRead(t *testing.T) {
	dir := folder(t, 2, 2, 2)
	openUnread(t, dir)
	path := filepath.Join(dir, "001.bin")
	spoil(t, path)
	ds := open(t, dir)
	require.Equal(t, 6, ds.Len())
	require.ErrorContains(t, failure(t, ds, reader.BatchOptions{Size: 1}), path)
}

func TestTheCacheIsOnlyACache(t *testing.T) {
	dir := folder(t, 2, 2, 2, 2)
	openUnread(t, dir)
	require.NoError(t, os.Remove(filepath.Join(dir, "000.bin")))
	write(t, dir, "000.bin", 10, 12)
	write(t, dir, "003.bin", 8, 9)
	want := append([]int{10, 11}, span(2, 9)...)
	ds := open(t, dir)
	require.Equal(t, want, scan(t, ds, ""))

	cache := caches(t, dir)[0]
	sound, err := os.ReadFile(cache)
	require.NoError(t, err)
	flipped := slices.Clone(sound)
	flipped[len(flipped)-20] ^= 1
	for _, content := range [][]byte{nil, sound[:len(sound)/2], flipped} {
		require.NoError(t, os.WriteFile(cache, content, 0o666))
		require.Equal(t, want, scan(t, open(t, dir), ""))
	}
}

func TestAStoreThatIsSwappedInWithTheSameSizeAndTime(t *testing.T) {
	dir := folder(t, 4, 4, 4)
	openUnread(t, dir)
	path := filepath.Join(dir, "000.bin")
	other, err := os.ReadFile(write(t, t.TempDir(), "b.bin", 20, 24))
	require.NoError(t, err)
	overwrite(t, path, other)

	_, err = open(t, dir).At(0)
	require.ErrorIs(t, err, reader.ErrSnapshot)
	require.Equal(t, append(span(20, 24), span(4, 12)...), scan(t, open(t, dir), ""), "the cache has been put right")
}

func TestAReadOnlyReaderCachesElsewhere(t *testing.T) {
	t.Setenv("LARDER_CACHE_DIR", t.TempDir())
	reader.OpenLazily(t)
	dir := folder(t, 2, 2, 2)
	open(t, dir, reader.ReadOnly())
	require.Empty(t, caches(t, dir))
	spoil(t, filepath.Join(dir, "000.bin"))
	require.Equal(t, 6, open(t, dir, reader.ReadOnly()).Len())
}

func TestOpenShardsAreBounded(t *testing.T) {
	const shards, room = 60, 8
	dir := t.TempDir()
	roll(t, dir, "w", 0, 2*shards, 2)
	defer region.SetLimit(room)()
	ds := open(t, dir)
	require.LessOrEqual(t, reader.OpenStores(ds), 2*room)

	var group sync.WaitGroup
	for seed := range uint64(3) {
		group.Go(func() {
			options := reader.BatchOptions{Size: 3, Shuffle: true, Seed: seed, Workers: 2}
			assert.Equal(t, span(0, 2*shards), sorted(epoch(t, ds, options)...))
			assert.NoError(t, ds.Refresh(t.Context()))
			assert.Equal(t, span(0, 2*shards), scan(t, ds, "")[:2*shards])
		})
	}
	group.Wait()
	require.LessOrEqual(t, reader.OpenStores(ds), 2*room)

	// The last shard grows while it is closed.
	scan(t, ds, "")
	_, err := ds.At(0)
	require.NoError(t, err)
	write(t, dir, "w-000030.bin", 200, 201)
	require.NoError(t, ds.Refresh(t.Context()))
	require.Equal(t, slices.Insert(span(0, 2*shards), 60, 200), scan(t, ds, ""))
}

func TestGetOpensOnlyTheShardThatHasTheKey(t *testing.T) {
	dir := t.TempDir()
	roll(t, dir, "a", 0, 80, 2)
	twin := create(t, filepath.Join(dir, "z.bin"))
	require.NoError(t, twin.Put(key(7), sample(1007)))
	require.NoError(t, twin.Flush())
	requireGet := func(ds *reader.Dataset, id int) {
		t.Helper()
		got, err := ds.Get(key(id))
		require.NoError(t, err)
		requireSample(t, id, got)
	}
	requireGet(openUnread(t, dir), 79)

	ds := openUnread(t, dir)
	requireGet(ds, 7) // of two shards, the first answers
	_, err := ds.Get(key(500))
	require.ErrorIs(t, err, kv.ErrNotFound)
	require.Equal(t, 1, reader.OpenStores(ds))

	put(t, twin, 500, 501)
	roll(t, dir, "b", 80, 90, 2)
	require.NoError(t, os.Remove(filepath.Join(dir, "a-000001.bin")))
	require.NoError(t, ds.Refresh(t.Context()))
	for _, id := range append(span(2, 90), 500) {
		requireGet(ds, id)
	}
	_, err = ds.Get(key(1))
	require.ErrorIs(t, err, kv.ErrNotFound)
	number, err := ds.Number(key(81))
	require.NoError(t, err)
	require.Equal(t, 79, number)
}
