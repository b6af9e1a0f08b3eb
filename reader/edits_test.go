package reader_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

func compact(t testing.TB, path string, options ...edit.Option) {
	t.Helper()
	_, err := edit.Compact(t.Context(), path, options...)
	require.NoError(t, err)
}

func remove(t testing.TB, path string, ids ...int) {
	t.Helper()
	var keys []string
	for _, id := range ids {
		keys = append(keys, key(id))
	}
	_, err := edit.Delete(t.Context(), path, edit.Keys(keys...))
	require.NoError(t, err)
}

// twoWriters makes a folder of ten shards, in which a record's id is its number.
func twoWriters(t testing.TB) string {
	dir := t.TempDir()
	roll(t, dir, "a", 0, 30, 5)
	roll(t, dir, "b", 30, 50, 5, writer.Level(1))
	return dir
}

// openUnread opens a folder and none of its shards.
func openUnread(t testing.TB, dir string) *reader.Dataset {
	t.Helper()
	reader.OpenLazily(t)
	require.NoError(t, open(t, dir).Close())
	ds := open(t, dir)
	require.Zero(t, reader.OpenStores(ds))
	return ds
}

func TestStatesOutliveCompactions(t *testing.T) {
	for _, options := range []reader.BatchOptions{{Size: 4, Shuffle: true}, {Size: 4, Shuffle: true, ByShard: true, Mix: 2}} {
		dir := twoWriters(t)
		var states []reader.State
		var wanted [][][]int
		for round, size := range []int64{3000, 1 << 20} {
			ds := open(t, dir)
			for b := range ds.Batches(t.Context(), options) {
				states = append(states, b.State())
				break
			}
			wanted = append(wanted, epoch(t, ds, options)[1:])
			roll(t, dir, "a", 100+10*round, 110+10*round, 5)
			compact(t, dir, edit.ShardSize(size), edit.Level(3*round))
			require.Less(t, len(shardPaths(t, dir)), len(ds.Shards())+2)
		}
		require.NoError(t, os.RemoveAll(filepath.Join(dir, ".ledger")))
		for i := range states {
			require.Equal(t, wanted[i], epoch(t, open(t, dir), reader.BatchOptions{Resume: &states[i]}))
		}
	}
}

func TestAPinOfMergedShards(t *testing.T) {
	dir := twoWriters(t)
	all := open(t, dir).Snapshot()
	compact(t, dir)
	snapshot := reader.Snapshot{all[7], {ID: all[2].ID, Records: 3}}
	pinned, err := open(t, dir).Pin(t.Context(), snapshot)
	require.NoError(t, err)
	defer pinned.Close()

	want := []int{35, 36, 37, 38, 39, 10, 11, 12}
	require.Equal(t, snapshot, pinned.Snapshot())
	require.Equal(t, want, scan(t, pinned, ""))
	require.Equal(t, []int{35, 37, 39, 11}, scan(t, pinned, "1/"))
	require.Equal(t, [][]int{want}, epoch(t, pinned, reader.BatchOptions{Size: 8}))
	number, err := pinned.Number(key(11))
	require.NoError(t, err)
	require.Equal(t, 6, number)
	_, err = pinned.Number(key(13))
	require.ErrorIs(t, err, kv.ErrNotFound)

	again, err := pinned.Pin(t.Context(), snapshot[1:])
	require.NoError(t, err)
	require.Equal(t, want[5:], scan(t, again, ""))
	_, err = pinned.Pin(t.Context(), all[2:3])
	require.ErrorIs(t, err, reader.ErrSnapshot)
}

func TestASnapshotThatNeedsADeletedRecord(t *testing.T) {
	dir := twoWriters(t)
	all := open(t, dir).Snapshot()
	remove(t, dir, 13)
	compact(t, dir)
	ds := open(t, dir)
	_, err := ds.Pin(t.Context(), all)
	require.ErrorIs(t, err, reader.ErrSnapshot)
	require.ErrorContains(t, err, "number 3 of them has been deleted")

	all[2].Records = 3
	pinned, err := ds.Pin(t.Context(), all)
	require.NoError(t, err)
	require.Equal(t, append(span(0, 13), span(15, 50)...), scan(t, pinned, ""))
}

// stableIDs returns the origin of each record, by its id.
func stableIDs(t testing.TB, ds *reader.Dataset) map[int]reader.Origin {
	t.Helper()
	origins, err := ds.Origins()
	require.NoError(t, err)
	byID, ids := map[int]reader.Origin{}, scan(t, ds, "")
	for _, o := range origins {
		require.Len(t, byID, o.Start)
		for i := range o.Records {
			byID[ids[o.Start+i]] = reader.Origin{ID: o.ID, First: o.First + i, Time: o.Time}
		}
	}
	require.Len(t, byID, ds.Len())
	return byID
}

func TestEditsAddNothingAndKeepOrigins(t *testing.T) {
	for name, path := range map[string]string{
		"rolled shards": twoWriters(t), "named stores": folder(t, 20, 30), "one store": write(t, t.TempDir(), "a.bin", 0, 50),
	} {
		t.Run(name, func(t *testing.T) {
			ds := open(t, path)
			before := stableIDs(t, ds)
			remove(t, path, 0, 22, 23)
			compact(t, path, edit.Level(2))
			remove(t, path, 49)
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			defer cancel()
			require.ErrorIs(t, ds.Wait(ctx, 1), context.DeadlineExceeded)
			require.NoError(t, ds.Refresh(t.Context()))
			for _, id := range []int{0, 22, 23, 49} {
				delete(before, id)
			}
			for _, ds := range []*reader.Dataset{ds, open(t, path)} {
				require.Equal(t, 50, ds.Produced())
				require.Equal(t, before, stableIDs(t, ds))
			}

			// What comes and goes between two refreshes counts too.
			w := create(t, path)
			put(t, w, 50, 54)
			require.NoError(t, w.Close())
			remove(t, path, 51)
			require.NoError(t, ds.Wait(t.Context(), 4))
			require.Equal(t, []int{49, 54}, []int{ds.Len(), ds.Produced()})
		})
	}
}

func TestOneStoreIsNotFollowedToAnother(t *testing.T) {
	dir := t.TempDir()
	path := write(t, dir, "a.bin", 0, 5)
	ds := open(t, path)
	other := write(t, dir, "b.bin", 5, 10)
	remove(t, other, 6)
	require.NoError(t, os.Rename(other, path))
	require.ErrorIs(t, ds.Refresh(t.Context()), fs.ErrNotExist)
	require.Equal(t, span(0, 5), scan(t, ds, ""))
}

func TestShardsThatAreMergedBeforeTheyAreOpened(t *testing.T) {
	dir := twoWriters(t)
	compact(t, dir, edit.ShardSize(3000))
	origins := stableIDs(t, open(t, dir))
	for name, read := range map[string]func(*reader.Dataset){
		"scan": func(ds *reader.Dataset) { require.Equal(t, span(0, 50), scan(t, ds, "")) },
		"epoch": func(ds *reader.Dataset) {
			require.Equal(t, span(0, 50), sorted(epoch(t, ds, reader.BatchOptions{Size: 7, Shuffle: true, Workers: 2})...))
		},
		"origins": func(ds *reader.Dataset) { require.Equal(t, origins, stableIDs(t, ds)) },
		"keys": func(ds *reader.Dataset) {
			var b reader.Batch
			require.NoError(t, ds.Lookup(&b, []string{key(44), key(2)}))
			require.Equal(t, []int{44, 2}, ids(t, &b))
		},
	} {
		t.Run(name, func(t *testing.T) {
			copied := t.TempDir()
			require.NoError(t, os.CopyFS(copied, os.DirFS(dir)))
			ds := openUnread(t, copied)
			snapshot := ds.Snapshot()
			roll(t, copied, "a", 100, 105, 5)
			compact(t, copied)
			read(ds)
			require.Equal(t, snapshot, ds.Snapshot(), "only Refresh moves it on")
		})
	}
}

func TestShardsThatAreRemovedBeforeTheyAreOpened(t *testing.T) {
	dir := twoWriters(t)
	ds := openUnread(t, dir)
	paths := shardPaths(t, dir)
	require.NoError(t, os.Remove(paths[0]))
	require.NoError(t, os.Rename(write(t, t.TempDir(), "other.bin", 200, 205), paths[1]))
	remove(t, dir, 12)
	for _, number := range []int{0, 5, 12} {
		_, err := ds.At(number)
		require.ErrorIs(t, err, reader.ErrSnapshot)
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.ErrorContains(t, err, paths[number/5])
	}
	_, err := ds.Get(key(0))
	require.ErrorIs(t, err, kv.ErrNotFound)
	for _, id := range []int{13, 49} {
		got, err := ds.Get(key(id))
		require.NoError(t, err)
		requireSample(t, id, got)
	}
}

func TestReadersSeeEachRecordOnceBesideCompactions(t *testing.T) {
	reader.OpenLazily(t)
	dir := twoWriters(t)
	ctx, stop := context.WithCancel(t.Context())
	var group sync.WaitGroup
	defer group.Wait()
	defer stop()
	for _, reopen := range []bool{false, true} {
		ds := open(t, dir)
		group.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
				var err error
				if reopen {
					_ = ds.Close()
					ds, err = reader.Open(dir)
				} else {
					err = ds.Refresh(t.Context())
				}
				if !assert.NoError(t, err) {
					return
				}
				var got []int
				for b, err := range ds.Batches(t.Context(), reader.BatchOptions{Size: 1000}) {
					if !assert.NoError(t, err) {
						return
					}
					got = ids(t, b)
				}
				assert.True(t, slices.Equal(span(0, ds.Produced()), got), "%v", got)
			}
			_ = ds.Close()
		})
	}
	for from := 50; from < 110; from += 6 {
		roll(t, dir, "b", from, from+6, 2)
		compact(t, dir, edit.ShardSize(4000))
	}
}
