package check_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/backends"
	_ "github.com/larderdb/larder/backends/badger"
	"github.com/larderdb/larder/backends/binfile"
	_ "github.com/larderdb/larder/backends/bolt"
	_ "github.com/larderdb/larder/backends/csvfile"
	"github.com/larderdb/larder/check"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/selfplay"
	"github.com/larderdb/larder/writer"
)

func key(i int) string { return fmt.Sprintf("key%04d", i) }

func text(i int) []byte { return fmt.Appendf(nil, "<the value of record %04d>", i) }

func fill(t *testing.T, path string, from, to int, options ...writer.Option) {
	t.Helper()
	w, err := writer.Open(path, kv.Append, options...)
	require.NoError(t, err)
	for i := from; i < to; i++ {
		require.NoError(t, w.Put(key(i), writer.Sample{"text": tensor.New(text(i), len(text(i)))}))
	}
	require.NoError(t, w.Close())
}

// spoil changes the last byte of the first place in a file that holds what.
func spoil(t *testing.T, path string, what []byte) (offset int) {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	offset = bytes.Index(data, what)
	require.GreaterOrEqual(t, offset, 0)
	data[offset+len(what)-1] ^= 1
	require.NoError(t, os.WriteFile(path, data, 0o666))
	return offset
}

// contents returns the numbers of a dataset's records, having checked their values.
func contents(t *testing.T, path string) (numbers []int) {
	t.Helper()
	ds, err := reader.Open(path)
	require.NoError(t, err)
	defer ds.Close()
	for r, err := range ds.Scan("") {
		require.NoError(t, err)
		var i int
		_, err = fmt.Sscanf(r.Key, "key%d", &i)
		require.NoError(t, err)
		require.Equal(t, text(i), r.Sample["text"].Bytes())
		numbers = append(numbers, i)
	}
	return numbers
}

func span(from, to int) (numbers []int) {
	for i := from; i < to; i++ {
		numbers = append(numbers, i)
	}
	return numbers
}

func verify(t *testing.T, path string) *check.Report {
	t.Helper()
	report, err := check.Verify(t.Context(), path, check.Options{})
	require.NoError(t, err)
	return report
}

// repair also checks that the copy has no problem.
func repair(t *testing.T, src, dst string) *check.Report {
	t.Helper()
	report, err := check.Repair(t.Context(), src, dst, check.Options{})
	require.NoError(t, err)
	after := verify(t, dst)
	require.Empty(t, after.Problems)
	require.Equal(t, report.Records, after.Records)
	return report
}

func TestSoundDatasets(t *testing.T) {
	for _, ext := range []string{".bin", ".csv", ".bolt", ".badger"} {
		t.Run(ext, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "data"+ext)
			fill(t, path, 0, 300, writer.Compact(), writer.Metadata(map[string]string{"a": "b"}))
			assert.Equal(t, &check.Report{Stores: 1, Records: 300, Problems: []check.Problem{}, Repeats: []check.Repeat{}}, verify(t, path))
			assert.True(t, repair(t, path, path+"-copy").OK())
			assert.Equal(t, span(0, 300), contents(t, path+"-copy"))

			ds, err := reader.Open(path + "-copy")
			require.NoError(t, err)
			defer ds.Close()
			assert.Equal(t, map[string]string{"a": "b"}, ds.Metadata())
			assert.Contains(t, ds.Info().Backend, ext[1:], "a name with no extension keeps the backend")
		})
	}
}

func TestOneDamagedValue(t *testing.T) {
	for _, ext := range []string{".bin", ".bolt"} {
		t.Run(ext, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "data"+ext)
			fill(t, path, 0, 50)
			spoil(t, path, text(20))
			before, err := os.ReadFile(path)
			require.NoError(t, err)

			report := verify(t, path)
			require.Len(t, report.Problems, 1)
			assert.Equal(t, key(20), report.Problems[0].Key)
			assert.Contains(t, report.Problems[0].String(), path)
			assert.Equal(t, report, repair(t, path, path+".csv"))
			assert.Equal(t, append(span(0, 20), span(21, 50)...), contents(t, path+".csv"))

			after, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Equal(t, before, after)
		})
	}
}

func TestRepairFindsItsWayAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data.bin")
	fill(t, path, 0, 100)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	at := func(i int) int { return bytes.Index(data, text(i)) }
	noise := make([]byte, at(15)-at(10))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	copy(data[at(10):], noise)
	clear(data[at(40):at(42)])
	data = append(data[:at(70)], data[at(72)+3:]...)
	require.NoError(t, os.WriteFile(path, data, 0o666))
	require.NoError(t, os.Remove(path+".index"))

	report := repair(t, path, path+"2")
	assert.Len(t, report.Problems, 3)
	want := append(append(append(span(0, 10), span(16, 40)...), span(43, 70)...), span(73, 100)...)
	assert.Equal(t, want, contents(t, path+"2"))
}

func TestACutFileIsAProblem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data.bin")
	fill(t, path, 0, 10)
	require.NoError(t, os.Truncate(path, int64(spoil(t, path, text(7)))))
	report := verify(t, path)
	require.Len(t, report.Problems, 1)
	assert.Contains(t, report.Problems[0].Cause, "the end is lost")
	assert.False(t, report.Problems[0].Torn)

	require.NoError(t, os.Remove(path+".index"))
	report = repair(t, path, path+"2")
	require.Len(t, report.Problems, 1)
	assert.True(t, report.Problems[0].Torn)
	assert.Equal(t, span(0, 7), contents(t, path+"2"))
}

func TestGamesStayWhole(t *testing.T) {
	spec := selfplay.Spec{Name: "count", PlaneShape: []int{1, 1, 1}, PolicyShape: []int{1}}
	board := selfplay.Board{Planes: []bool{true}}
	move := selfplay.Position{Board: board, Moves: []uint32{0}, Policy: []float32{1}}
	for _, ext := range []string{".bin", ".bolt"} {
		for _, lost := range []string{"b/000", "b/002", "b/003", "c/003"} {
			path := filepath.Join(t.TempDir(), "games"+ext)
			w, err := selfplay.OpenWriter(t.Context(), path, kv.Create, spec)
			require.NoError(t, err)
			for _, id := range []string{"a", "b", "c"} {
				_, err := w.Append(selfplay.Game{ID: id, Positions: []selfplay.Position{move, move, move}, Final: board, Outcome: selfplay.Won})
				require.NoError(t, err)
			}
			require.NoError(t, w.Close())
			spoil(t, path, []byte(lost))

			report := repair(t, path, path+"2")
			assert.Equal(t, 8, report.Records, lost)
			assert.Equal(t, 3, report.Unusable, lost)
			assert.Contains(t, fmt.Sprint(report.Problems), fmt.Sprintf(`"%s/000": the game is not whole`, lost[:1]))
			games, err := selfplay.Open(t.Context(), path+"2")
			require.NoError(t, err)
			_, err = games.Game("a")
			assert.NoError(t, err)
			_, err = games.Game(lost[:1])
			assert.ErrorIs(t, err, kv.ErrNotFound)
			require.NoError(t, games.Close())
		}
	}
}

func TestAShardBorrowsItsLostSchema(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "data")
	fill(t, folder, 0, 60, writer.Shards("a", 1500))
	fill(t, folder, 60, 70, writer.Shards("b", 0))
	for _, shard := range []string{"a-000001.bin", "a-000003.bin", "b-000001.bin"} {
		spoil(t, filepath.Join(folder, shard), []byte(`"dtype`))
	}
	report := repair(t, folder, folder+"2")
	assert.Equal(t, span(0, 70), contents(t, folder+"2"))
	assert.Zero(t, report.Unusable)
}

func TestALostEncodingIsOneProblem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data.bin")
	fill(t, path, 0, 20)
	fill(t, path, 20, 520, writer.Compact())
	spoil(t, path, []byte("!larder/encoding"))
	report := repair(t, path, path+"2")
	assert.Len(t, report.Problems, 2)
	assert.Equal(t, 500, report.Unusable)
	assert.Equal(t, span(0, 20), contents(t, path+"2"))
}

func TestAnIntactRecordThatIsNoSample(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data.bin")
	fill(t, path, 0, 3)
	w, err := backends.OpenWriter(t.Context(), path, kv.Append, backends.WriteOptions{})
	require.NoError(t, err)
	require.NoError(t, w.Write([]byte("odd"), []byte{0, 1}))
	require.NoError(t, w.Close())
	report := repair(t, path, path+"2")
	require.Len(t, report.Problems, 1)
	assert.Equal(t, "odd", report.Problems[0].Key)
	assert.Equal(t, span(0, 3), contents(t, path+"2"))
}

func TestShardsAreCompared(t *testing.T) {
	folder := t.TempDir()
	a, b, c := filepath.Join(folder, "a.bin"), filepath.Join(folder, "b.bin"), filepath.Join(folder, "c.bin")
	fill(t, a, 0, 5)
	fill(t, b, 4, 9)
	report := verify(t, folder)
	assert.True(t, report.OK())
	assert.Equal(t, []check.Repeat{{Key: key(4), Path: b, First: a}}, report.Repeats)

	w, err := writer.Open(c, kv.Create)
	require.NoError(t, err)
	require.NoError(t, w.Put("", writer.Sample{"other": tensor.Scalar(int8(1))}))
	require.NoError(t, w.Close())
	report = verify(t, folder)
	require.Len(t, report.Problems, 1)
	assert.Equal(t, c, report.Problems[0].Path)
}

func TestAPlainStoreWithARepeatedKey(t *testing.T) {
	path := filepath.Join(t.TempDir(), "plain.bin")
	w, err := binfile.OpenWriter(path, kv.Create, binfile.WriteOptions{})
	require.NoError(t, err)
	require.NoError(t, w.Write([]byte("k"), []byte("v")))
	require.NoError(t, w.Close())
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, bytes.Repeat(data, 2), 0o666))

	report := repair(t, path, path+"2")
	assert.True(t, report.OK())
	assert.Equal(t, []int{1, 2, 1}, []int{report.Plain, report.Records, report.Repeated})
}

func TestRepairRefusesBadDestinations(t *testing.T) {
	dir := t.TempDir()
	folder, other := filepath.Join(dir, "data"), filepath.Join(dir, "other.bin")
	fill(t, folder, 0, 5, writer.Shards("a", 0))
	fill(t, other, 5, 6)
	shard := filepath.Join(folder, "a-000001.bin")
	for _, dst := range []string{"", folder, shard, filepath.Join(folder, "new"), dir, "sim://disk/new"} {
		_, err := check.Repair(t.Context(), folder, dst, check.Options{Overwrite: true})
		assert.Error(t, err, dst)
	}
	_, err := check.Repair(t.Context(), shard, other, check.Options{})
	assert.ErrorIs(t, err, kv.ErrExists)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = check.Repair(ctx, shard, other, check.Options{Overwrite: true})
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, []int{5}, contents(t, other))

	// In so small a store, the only call of Progress comes after the last record.
	ctx, cancel = context.WithCancel(t.Context())
	defer cancel()
	_, err = check.Repair(ctx, shard, other, check.Options{Overwrite: true, Progress: func(int) { cancel() }})
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, []int{5}, contents(t, other))

	_, err = check.Repair(t.Context(), shard, other, check.Options{Overwrite: true})
	require.NoError(t, err)
	assert.Equal(t, span(0, 5), contents(t, other))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, e := range entries {
		assert.False(t, strings.HasPrefix(e.Name(), "."), e.Name())
	}
}

func TestWhatIsNoStoreIsAnError(t *testing.T) {
	dir := t.TempDir()
	_, err := check.Verify(t.Context(), dir, check.Options{})
	assert.ErrorContains(t, err, "no store")
	_, err = check.Verify(t.Context(), filepath.Join(dir, "missing"), check.Options{})
	assert.ErrorIs(t, err, os.ErrNotExist)
}
