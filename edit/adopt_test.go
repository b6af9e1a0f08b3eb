package edit_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// staged writes records beside a folder's, and returns their shards and their rows.
func staged(t *testing.T, dir, name string, records int) (stores, want []string) {
	stage := dir + "/.stage-" + name
	roll(t, stage, name, 0, records)
	list, _, err := shards.List(t.Context(), stage, "")
	require.NoError(t, err)
	for _, s := range list {
		stores = append(stores, s.Path)
	}
	return stores, content(t, stage)
}

func TestAdoptAppendsAndReplaces(t *testing.T) {
	dir := t.TempDir()
	stores, first := staged(t, dir, "z", 30)
	result, err := edit.Adopt(t.Context(), dir, stores)
	require.NoError(t, err)
	require.Equal(t, 30, result.Records)
	require.Len(t, result.Made, len(stores))
	live := open(t, dir)

	stores, second := staged(t, dir, "a", 20)
	_, err = edit.Adopt(t.Context(), dir, stores)
	require.NoError(t, err)
	require.Equal(t, append(first, second...), content(t, dir))
	left, _, _ := shards.List(t.Context(), dir+"/.stage-a", "")
	require.Empty(t, left)
	_, err = edit.Compact(t.Context(), dir)
	require.NoError(t, err)
	require.Len(t, shardNames(t, dir), 1)

	roll(t, dir, "w", 0, 5)
	stores, third := staged(t, dir, "m", 15)
	_, err = edit.Adopt(t.Context(), dir, stores, edit.Replace())
	require.NoError(t, err)
	require.NoError(t, live.Refresh(t.Context()))
	require.Equal(t, third, rows(t, live))
	require.Equal(t, 30+20+5+15, live.Produced())
}

func TestAdoptRefusesBeforeItMoves(t *testing.T) {
	dir := t.TempDir()
	roll(t, dir, "w", 0, 5)
	before := content(t, dir)
	stores, _ := staged(t, dir, "a", 20)
	other := filepath.Join(t.TempDir(), "other.bin")
	w, err := writer.Open(other, kv.Create)
	require.NoError(t, err)
	require.NoError(t, w.Put("", format.Sample{"x": tensor.Scalar(int8(1))}))
	refused := func(stores []string, options ...edit.Option) error {
		_, err := edit.Adopt(t.Context(), dir, stores, options...)
		require.Error(t, err)
		return err
	}
	require.ErrorIs(t, refused([]string{other}), kv.ErrLocked)
	require.NoError(t, w.Close())
	require.ErrorIs(t, refused([]string{other}), reader.ErrSchemaMismatch)
	require.ErrorIs(t, refused(append(stores, other), edit.Replace()), reader.ErrSchemaMismatch)
	require.ErrorContains(t, refused(append(stores, stores[0])), "the same store")
	require.ErrorContains(t, refused([]string{"hdfs://elsewhere/a.bin"}), "same storage")
	require.ErrorContains(t, refused([]string{dir}), "not one BinFile")
	require.ErrorContains(t, refused(nil), "no stores")
	own, err := filepath.Glob(filepath.Join(dir, "*.bin"))
	require.NoError(t, err)
	require.ErrorContains(t, refused(own), "already")

	w, err = writer.Open(dir, kv.Append, writer.Shards("w", 0))
	require.NoError(t, err)
	require.ErrorIs(t, refused(stores, edit.Replace()), kv.ErrLocked)
	require.NoError(t, w.Close())
	require.Equal(t, before, content(t, dir))
	for _, path := range append(stores, other) {
		_, err := os.Stat(path)
		require.NoError(t, err)
	}
}
