package check_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/check"
	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// twinRows is the records of a twin. Twins are stores of one layout whose tables differ,
// so that each decodes the other's records to wrong values and no error.
const twinRows = 5000

func twinRow(twin byte, i int) tensor.Tensor {
	random, row := rand.New(rand.NewPCG(uint64(twin), uint64(i))), make([]int32, 32)
	for k := range row {
		row[k] = int32(twin)*1000 + random.Int32N(4)*77
	}
	return tensor.New(row, len(row))
}

// writeTwin writes twin 'a' or 'b', with a flush after each so many rows, and returns its bytes.
func writeTwin(t *testing.T, path string, twin byte, flushEvery int, options ...writer.Option) []byte {
	w, err := writer.Open(path, kv.Create, append(options, writer.Level(1))...)
	require.NoError(t, err)
	for i := range twinRows {
		require.NoError(t, w.Put(fmt.Sprintf("%c%04d", twin, i), writer.Sample{"x": twinRow(twin, i)}))
		if (i+1)%flushEvery == 0 {
			require.NoError(t, w.Flush())
		}
	}
	require.NoError(t, w.Close())
	data, _ := os.ReadFile(path) // a folder has none
	return data
}

func requireTwinRow(t *testing.T, r reader.Record) {
	var twin byte
	var i int
	_, err := fmt.Sscanf(r.Key, "%c%d", &twin, &i)
	require.NoError(t, err)
	if !bytes.Equal(twinRow(twin, i).Bytes(), r.Sample["x"].Bytes()) {
		t.Fatalf("row %s is wrong", r.Key)
	}
}

// rightRows returns how many rows a dataset has, having checked each.
func rightRows(t *testing.T, path string) int {
	ds, err := reader.Open(path)
	require.NoError(t, err)
	defer ds.Close()
	for r, err := range ds.Scan("") {
		require.NoError(t, err)
		requireTwinRow(t, r)
	}
	return ds.Len()
}

const encodingKey = "!larder/encoding/000001"

func TestAnEncodingIsBorrowedOnlyWithProof(t *testing.T) {
	for _, ext := range []string{".bin", ".csv", ".bolt"} {
		for neighbour, want := range map[byte]int{'b': twinRows, 'a': 2 * twinRows} {
			folder := t.TempDir()
			first := filepath.Join(folder, "part-000000"+ext)
			data := writeTwin(t, first, 'a', twinRows)
			writeTwin(t, filepath.Join(folder, "part-000001"+ext), neighbour, twinRows)
			require.Contains(t, string(data), encodingKey)
			// bbolt has old copies of the page too.
			for rest := data; bytes.Contains(rest, []byte(encodingKey)); {
				_, rest, _ = bytes.Cut(rest, []byte(encodingKey))
				rest[12] ^= 1
			}
			require.NoError(t, os.WriteFile(first, data, 0o666))

			repaired := filepath.Join(t.TempDir(), "repaired")
			report := repair(t, folder, repaired)
			assert.Equal(t, want, rightRows(t, repaired), "%s beside %c", ext, neighbour)
			assert.Equal(t, 2*twinRows-want, report.Unusable)
		}
	}
}

func TestARolledShardProvesWhatItsNeighbourLost(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "data")
	writeTwin(t, folder, 'a', twinRows, writer.Shards("w", 60_000))
	for _, name := range []string{"w-000001.bin", "w-000002.bin"} {
		shard := filepath.Join(folder, name)
		whole, err := os.ReadFile(shard)
		require.NoError(t, err)
		data := slices.Clone(whole)
		clear(data[bytes.Index(data, []byte("!larder/schema")) : bytes.Index(data, []byte("!larder/recipe"))-12])
		require.NoError(t, os.WriteFile(shard, data, 0o666))
		repaired := filepath.Join(t.TempDir(), "repaired")
		repair(t, folder, repaired)
		assert.Equal(t, twinRows, rightRows(t, repaired))
		require.NoError(t, os.WriteFile(shard, whole, 0o666))
	}
}

func TestAShardCutBetweenRecordsIsAProblem(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "data")
	writeTwin(t, folder, 'a', twinRows, writer.Shards("w", 60_000))
	shard := filepath.Join(folder, "w-000001.bin")
	data, err := os.ReadFile(shard)
	require.NoError(t, err)
	require.NoError(t, os.Remove(shard+".index"))
	require.NoError(t, os.Truncate(shard, int64(bytes.Index(data, []byte("a0010"))-12)))
	report := verify(t, folder)
	require.Len(t, report.Problems, 1)
	assert.Equal(t, shard, report.Problems[0].Path)
}

func TestWhatIsLeftOfAShardDoesNotSpoilTheCopy(t *testing.T) {
	for _, size := range []int64{0, 10, 90} {
		folder := filepath.Join(t.TempDir(), "data")
		fill(t, folder, 0, 60, writer.Shards("w", 1500))
		shard := filepath.Join(folder, "w-000001.bin")
		spoil(t, shard, []byte("!larder"))
		require.NoError(t, errors.Join(os.Remove(shard+".index"), os.Truncate(shard, size)))
		report := repair(t, folder, folder+"2")
		assert.NotEmpty(t, report.Problems, size)
		assert.Equal(t, span(60-report.Records, 60), contents(t, folder+"2"))
	}
}

func TestJoinedFilesGiveNoWrongRow(t *testing.T) {
	for _, ext := range []string{".bin", ".csv"} {
		dir := t.TempDir()
		a, b := writeTwin(t, filepath.Join(dir, "a"+ext), 'a', 1000), writeTwin(t, filepath.Join(dir, "b"+ext), 'b', 1000)
		start := func(data []byte, key string) int {
			if ext == ".csv" {
				return bytes.Index(data, []byte(key))
			}
			return bytes.Index(data, []byte(key)) - 12
		}
		for name, c := range map[string]struct {
			data []byte
			want int
		}{
			"end to end":           {slices.Concat(a, b), twinRows},
			"after a cut":          {slices.Concat(a[:start(a, "a2500")+20], b), 2500},
			"between records":      {slices.Concat(a[:start(a, "a2500")], b[start(b, "b2500"):]), 2000},
			"inside a record":      {slices.Concat(a[:start(a, "a2500")+20], b[start(b, "b2500")+20:]), 2500},
			"a piece in the midst": {slices.Concat(a[:start(a, "a1500")], b[start(b, "b1500"):start(b, "b2500")], a[start(a, "a2500"):]), 3000},
		} {
			t.Run(ext+" "+name, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "joined"+ext)
				require.NoError(t, os.WriteFile(path, c.data, 0o666))
				_, err := reader.Open(path)
				require.ErrorIs(t, err, kv.ErrCorrupt)
				_, err = writer.Open(path, kv.Append)
				require.ErrorIs(t, err, kv.ErrCorrupt)

				report := verify(t, path)
				assert.Equal(t, c.want, report.Records)
				assert.False(t, report.Problems[0].Torn)
				assert.Equal(t, report, repair(t, path, path+"2"))
				assert.Equal(t, c.want, rightRows(t, path+"2"))
			})
		}
	}
}

func TestACopyOverAnOpenStoreIsAnError(t *testing.T) {
	for _, ext := range []string{".bin", ".csv", ".bolt"} {
		dir := t.TempDir()
		path := filepath.Join(dir, "a"+ext)
		writeTwin(t, path, 'a', twinRows)
		ds, err := reader.Open(path)
		require.NoError(t, err)
		_, err = ds.At(0)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, writeTwin(t, filepath.Join(dir, "b"+ext), 'b', twinRows), 0o666))

		_, err = ds.At(3)
		assert.ErrorIs(t, err, kv.ErrCorrupt, ext)
		_, err = ds.Get("a0003")
		assert.ErrorIs(t, err, kv.ErrCorrupt, ext)
		assert.ErrorIs(t, ds.Gather(new(reader.Batch), []int{9, 2}), kv.ErrCorrupt, ext)
		for _, err := range ds.Scan("") {
			assert.ErrorIs(t, err, kv.ErrCorrupt, ext)
		}
		require.NoError(t, ds.Close())
	}
}

func TestChecksBesideEdits(t *testing.T) {
	const records = 2 * 4096 // Progress is first called after half of them
	for name, c := range map[string]struct {
		edit  func(folder string) error
		whole bool
	}{
		"prune": {edit: func(folder string) error {
			for _, serial := range []int{1, 7, 8} {
				if err := os.Remove(filepath.Join(folder, fmt.Sprintf("w-%06d.bin", serial))); err != nil {
					return err
				}
			}
			return nil
		}},
		"compact": {whole: true, edit: func(folder string) error {
			_, err := edit.Compact(t.Context(), folder)
			return err
		}},
	} {
		t.Run(name, func(t *testing.T) {
			folder := filepath.Join(t.TempDir(), "data")
			fill(t, folder, 0, records, writer.Shards("w", 60_000))
			edited := false
			report, err := check.Repair(t.Context(), folder, folder+"2", check.Options{Progress: func(int) {
				if !edited {
					edited = true
					require.NoError(t, c.edit(folder))
				}
			}})
			require.NoError(t, err)
			assert.Empty(t, report.Problems)
			assert.Len(t, contents(t, folder+"2"), report.Records)
			assert.Equal(t, c.whole, report.Records == records)
		})
	}
}
