package shards_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/test/simfs"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// onEachDisk runs a test on a local folder, and on a file system like HDFS.
func onEachDisk(t *testing.T, test func(t *testing.T, dir string)) {
	t.Run("local", func(t *testing.T) { test(t, t.TempDir()) })
	t.Run("simulated", func(t *testing.T) {
		disk := simfs.New(1)
		defer disk.Discard()
		test(t, disk.Root+"/data")
	})
}

func openFolder(t *testing.T, dir string) *shards.Folder {
	f, err := shards.OpenFolder(t.Context(), dir)
	require.NoError(t, err)
	return f
}

// oneEach returns a writer that puts each record in a shard of its own.
func oneEach(t *testing.T, dir, name string) *writer.Writer {
	w, err := writer.Open(dir, kv.Append, writer.Shards(name, 1))
	require.NoError(t, err)
	t.Cleanup(func() { _ = w.Close() })
	return w
}

func put(w *writer.Writer, key string) error {
	return w.Put(key, writer.Sample{"x": tensor.Scalar(1.0)})
}

func putAll(t *testing.T, w *writer.Writer, keys ...string) {
	t.Helper()
	for _, key := range keys {
		require.NoError(t, put(w, key), key)
	}
}

func TestOneWriterWinsEachLedgerNumber(t *testing.T) {
	onEachDisk(t, func(t *testing.T, dir string) {
		const numbers = 10
		for number := 1; number <= numbers; number++ {
			var winners atomic.Int64
			var group sync.WaitGroup
			for racer := range 3 {
				group.Go(func() {
					if err := openFolder(t, dir).WriteLedger(t.Context(), ledger.Ledger{Number: number, Removed: racer}); err == nil {
						winners.Add(1)
					} else {
						assert.ErrorIs(t, err, fs.ErrExist)
					}
				})
			}
			group.Wait()
			require.EqualValues(t, 1, winners.Load())
		}
		f := openFolder(t, dir)
		require.ErrorIs(t, f.WriteLedger(t.Context(), ledger.Ledger{Number: 1}), fs.ErrExist, "though that file has been removed")
		l, err := f.Ledger(t.Context())
		require.NoError(t, err)
		require.Equal(t, numbers, l.Number)
	})
}

func TestAWriterKnowsItsKeysWhereverEditsMoveThem(t *testing.T) {
	onEachDisk(t, func(t *testing.T, dir string) {
		a, b := oneEach(t, dir, "a"), oneEach(t, dir, "b")
		putAll(t, a, "5", "1", "7")
		require.NoError(t, a.Close())
		putAll(t, b, "4", "8", "2", "6")
		_, err := edit.Compact(t.Context(), dir)
		require.NoError(t, err)
		list, _, err := shards.List(t.Context(), dir, "")
		require.NoError(t, err)
		require.Len(t, list, 2, "one with records of both, and the one that b has open")

		for _, key := range []string{"4", "8", "2", "6"} {
			require.ErrorIs(t, put(b, key), kv.ErrKeyExists, key)
		}
		putAll(t, b, "5")
		a = oneEach(t, dir, "a")
		for _, key := range []string{"5", "1", "7"} {
			require.ErrorIs(t, put(a, key), kv.ErrKeyExists, key)
		}
		putAll(t, a, "4", "3")
	})
}

func TestUnorderedKeysAreKnownUntilTheyArePruned(t *testing.T) {
	dir, key := t.TempDir(), func(i int) string { return fmt.Sprint(i * 37 % 101) }
	w := oneEach(t, dir, "w")
	for i := range 40 {
		putAll(t, w, key(i))
		require.ErrorIs(t, put(w, key(i/2)), kv.ErrKeyExists)
	}
	_, err := edit.Prune(t.Context(), dir, edit.Keep(10))
	require.NoError(t, err)
	putAll(t, w, "rolls", "again")
	for i := range 40 {
		if i < 30 {
			putAll(t, w, key(i))
		}
		require.ErrorIs(t, put(w, key(i)), kv.ErrKeyExists)
	}
}

func TestWritersKeepOffAShardThatAnEditClaims(t *testing.T) {
	dir := t.TempDir()
	w := oneEach(t, dir, "w")
	putAll(t, w, "a")
	require.NoError(t, w.Close())
	path := filepath.Join(dir, "w-000001.bin")
	claim := ledger.Ledger{}.Begin("0123456789ab").Claim([]ledger.Input{{Name: filepath.Base(path)}})
	require.NoError(t, openFolder(t, dir).WriteLedger(t.Context(), claim))

	_, err := writer.Open(path, kv.Append)
	require.ErrorIs(t, err, kv.ErrLocked)
	w = oneEach(t, dir, "w")
	require.ErrorIs(t, put(w, "a"), kv.ErrKeyExists)
	putAll(t, w, "b")
	require.NoError(t, w.Close())
	ds, err := reader.Open(dir)
	require.NoError(t, err)
	defer ds.Close()
	require.Equal(t, 2, ds.Len())
	require.Equal(t, 1, ds.Shards()[0].Records)
	require.False(t, ds.Shards()[0].Closed, "its writer did not close it, so it may end as a crash left it")
}

func TestWalkReportsAClosedShardThatIsCutShort(t *testing.T) {
	dir := t.TempDir()
	w := oneEach(t, dir, "w")
	putAll(t, w, "a", "b")
	require.NoError(t, w.Close())
	path := filepath.Join(dir, "w-000001.bin")
	require.NoError(t, os.Remove(path+".index"))
	info, err := os.Stat(path)
	require.NoError(t, err)
	for size := info.Size() - 1; size >= 0; size-- {
		require.NoError(t, os.Truncate(path, size))
		list, _, err := shards.List(t.Context(), dir, "")
		require.NoError(t, err)
		intact, damaged := false, false
		_, err = shards.Walk(t.Context(), list[0], kv.ReadOptions{}, func(p store.Piece) error {
			intact = intact || string(p.Key) == "a"
			damaged = damaged || p.Damage != nil && !p.Torn
			return nil
		})
		require.NoError(t, err)
		require.True(t, damaged || intact, "cut to %d bytes", size)
	}
}
