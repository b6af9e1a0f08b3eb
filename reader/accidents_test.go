package reader_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/backends"
	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// roll has a writer append the ids from up to to, in shards of each records.
func roll(t testing.TB, dir, name string, from, to, each int, options ...writer.Option) {
	t.Helper()
	w := create(t, dir, append(options, writer.Shards(name, 1))...)
	for i := from; i < to; i += each {
		var records []writer.Record
		for _, id := range span(i, min(i+each, to)) {
			records = append(records, writer.Record{Key: key(id), Sample: sample(id)})
		}
		require.NoError(t, w.PutBatch(records))
	}
	require.NoError(t, w.Close())
}

func shardPaths(t testing.TB, dir string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*.bin"))
	require.NoError(t, err)
	return paths
}

func TestRefreshFollowsStoresThatAreNamedLikeOneWritersShards(t *testing.T) {
	dir := t.TempDir()
	var writers []*writer.Writer
	for n := range 3 {
		writers = append(writers, create(t, filepath.Join(dir, fmt.Sprintf("part-%06d.bin", n))))
		put(t, writers[n], 101*n, 101*n+1)
	}
	ds := open(t, dir)
	for n, w := range writers {
		put(t, w, 101*n+1, 101*n+101)
	}
	require.NoError(t, ds.Refresh(t.Context()))
	require.Equal(t, 303, ds.Len())
	require.False(t, ds.Shards()[0].Closed)
	for _, w := range writers {
		require.NoError(t, w.Close())
	}
	require.NoError(t, ds.Refresh(t.Context()))
	require.Equal(t, span(0, 303), scan(t, ds, ""))

	write(t, dir, "part-000000.bin", 400, 402)
	require.NoError(t, ds.Refresh(t.Context()))
	require.Equal(t, 305, ds.Len())
	require.Equal(t, 305, ds.Produced())
}

func TestAWriterThatRestartsAfterLosingAllItsShards(t *testing.T) {
	for name, remove := range map[string]func(dir string){
		"pruned": func(dir string) {
			_, err := edit.Prune(t.Context(), dir, edit.Keep(0))
			require.NoError(t, err)
		},
		"removed by hand": func(dir string) {
			for _, path := range shardPaths(t, dir) {
				require.NoError(t, os.Remove(path))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			roll(t, dir, "w", 0, 12, 4)
			ds, before := open(t, dir), shardPaths(t, dir)
			remove(dir)
			roll(t, dir, "w", 100, 112, 4)
			require.NoError(t, ds.Refresh(t.Context()))
			require.Equal(t, span(100, 112), scan(t, ds, ""))
			require.Equal(t, 24, ds.Produced())
			if name == "pruned" {
				require.Greater(t, shardPaths(t, dir)[0], before[2], "no name is used twice")
			}
		})
	}
}

func TestAClosedShardThatIsCutShortIsReportedUntilTheRestArrives(t *testing.T) {
	dir := t.TempDir()
	w := create(t, dir, writer.Shards("w", 1200))
	for i := 0; i < 20; i += 2 {
		put(t, w, i, i+2)
	}
	require.NoError(t, w.Close())
	paths := shardPaths(t, dir)
	require.Greater(t, len(paths), 1)
	whole, err := os.ReadFile(paths[0])
	require.NoError(t, err)
	require.NoError(t, os.Remove(paths[0]))
	require.NoError(t, os.Remove(paths[0]+".index"))
	ds := open(t, dir, reader.ReadOnly())
	others := ds.Len()

	// The cuts include those where the writer flushed, which look like a clean end.
	for size := range len(whole) {
		require.NoError(t, os.WriteFile(paths[0], whole[:size], 0o666))
		if err := ds.Refresh(t.Context()); err == nil {
			require.Equal(t, 20, ds.Len(), "cut to %d bytes of %d", size, len(whole))
			continue
		} else {
			require.ErrorContains(t, err, paths[0], "cut to %d bytes", size)
		}
		require.Equal(t, others, ds.Len())
	}
	require.NoError(t, os.WriteFile(paths[0], whole[:len(whole)/2], 0o666))
	_, err = reader.Open(dir)
	require.ErrorIs(t, err, kv.ErrCorrupt)
	require.ErrorContains(t, err, "cut short")
	require.NoError(t, os.WriteFile(paths[0], whole, 0o666))
	require.NoError(t, ds.Refresh(t.Context()))
	require.Equal(t, span(0, 20), scan(t, ds, ""))
}

func TestFilesThatCannotBeRead(t *testing.T) {
	dir := folder(t, 3)
	if err := os.Symlink("nowhere", filepath.Join(dir, "latest.log")); err != nil {
		t.Skip("links cannot be made here:", err)
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "notes.txt"), []byte("private"), 0))
	require.NoError(t, os.WriteFile(filepath.Join(dir, ".ledger"), []byte("another program's"), 0o666))
	ds := open(t, dir)
	require.Equal(t, 3, ds.Len())

	link, target := filepath.Join(dir, "001.bin"), filepath.Join(t.TempDir(), "far.bin")
	require.NoError(t, os.Symlink(target, link))
	err := ds.Refresh(t.Context())
	require.ErrorContains(t, err, link+": it is a link to")
	require.NotErrorIs(t, err, fs.ErrNotExist, "the dataset is there")
	write(t, filepath.Dir(target), "far.bin", 3, 5)
	require.NoError(t, ds.Refresh(t.Context()))
	require.Equal(t, span(0, 5), scan(t, ds, ""))
}

func TestAppendingToAnEmptyFolderAddsAShard(t *testing.T) {
	dir := t.TempDir()
	first, second := create(t, dir), create(t, dir)
	put(t, first, 0, 2)
	put(t, second, 2, 4)
	require.Len(t, shardPaths(t, dir), 2)
	require.Equal(t, span(0, 4), sorted(scan(t, open(t, dir), "")))

	// For one store of keys and values, a directory still stands for its shard.dat.
	dir = t.TempDir()
	w, err := backends.OpenWriter(t.Context(), dir, kv.Append, backends.WriteOptions{})
	require.NoError(t, err)
	require.NoError(t, w.Close())
	require.FileExists(t, filepath.Join(dir, "shard.dat"))
}

// Finding each of these fields by a search through all would take minutes.
func TestABatchOfVeryManyFields(t *testing.T) {
	const fields = 50_000
	wide, names := writer.Sample{}, make([]string, fields)
	for i := range names {
		names[i] = fmt.Sprintf("f%05d", fields-1-i)
		wide[names[i]] = tensor.Scalar(int32(i))
	}
	path := filepath.Join(t.TempDir(), "wide.bin")
	w, err := writer.Open(path, kv.Create)
	require.NoError(t, err)
	require.NoError(t, w.Put("", wide))
	require.NoError(t, w.Close())

	b := reader.NewBatch(names, nil)
	require.NoError(t, open(t, path).Gather(b, []int{0}))
	for range 10 {
		for i, name := range names {
			if got, err := tensor.Values[int32](b.Field(name)); err != nil || got[0] != int32(i) {
				t.Fatalf("field %s is %v, %v", name, got, err)
			}
		}
	}
}
