package golden

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/backends"
	"github.com/larderdb/larder/backends/binfile"
	"github.com/larderdb/larder/internal/test/simfs"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/selfplay"
	"github.com/larderdb/larder/writer"
)

var writeTo = flag.String("write", "", "write new golden stores to this folder, which must not exist")

// TestWriteAndRead also shows, without -write, that today's stores of the same
// content read as the golden ones do.
func TestWriteAndRead(t *testing.T) {
	dir := *writeTo
	if dir == "" {
		dir = filepath.Join(t.TempDir(), "new")
	}
	require.NoError(t, os.Mkdir(dir, 0o777))
	want := expected{Datasets: map[string]dataset{}}
	for name, d := range datasets() {
		switch path := filepath.Join(dir, name); {
		case !linked(name):
			continue
		case name == "hdfs.bin":
			disk := simfs.New(1)
			disk.Chunks = true
			d.write(t, disk.Root+"/"+name)
			require.NoError(t, os.WriteFile(path, disk.Files()["/"+name], 0o666))
			disk.Discard()
		default:
			d.write(t, path)
		}
		want.Datasets[name] = dataset{len(d.records), d.schema, metadata, digest(d.schema, d.records)}
	}
	writePlain(t, dir)
	want.Datasets["games"], want.Draws = writeGames(t, filepath.Join(dir, "games"))
	want.Resumed = writeState(t, dir)
	writeJSON(t, filepath.Join(dir, "expected.json"), want)
	read(t, dir)
}

func (d recipe) write(t *testing.T, path string) {
	w, err := writer.Open(path, kv.Create, append(d.options, writer.Schema(d.schema), writer.Metadata(metadata))...)
	require.NoError(t, err, path)
	require.NoError(t, w.PutBatch(d.records[:3]))
	for _, r := range d.records[3:] {
		require.NoError(t, w.Put(r.Key, r.Sample))
	}
	require.NoError(t, w.Close())
}

func writeJSON(t *testing.T, path string, v any) {
	text, err := json.Marshal(v)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, append(text, '\n'), 0o666))
}

func writePlain(t *testing.T, dir string) {
	for _, name := range plainStores {
		if !linked(name) {
			continue
		}
		var w kv.Writer
		var err error
		if path := filepath.Join(dir, name); name == "plain4.bin" {
			w, err = binfile.OpenWriter(path, kv.Create, binfile.WriteOptions{LengthSize: 4})
		} else {
			w, err = backends.OpenWriter(t.Context(), path, kv.Create, backends.WriteOptions{})
		}
		require.NoError(t, err)
		require.NoError(t, w.WriteBatch(plainRecords))
		require.NoError(t, w.Close())
	}
}

// writeGames returns what reads back, as the games get their times here.
func writeGames(t *testing.T, folder string) (dataset, []int) {
	var workers [2]*selfplay.Writer
	for i, name := range []string{"a", "b"} {
		var err error
		workers[i], err = selfplay.OpenWriter(t.Context(), folder, kv.Create, spec, writer.Shards(name, 2500), writer.Level(i))
		require.NoError(t, err)
	}
	for n := range gameCount {
		_, err := workers[n%2].Append(game(n))
		require.NoError(t, err)
	}
	for _, w := range workers {
		require.NoError(t, w.Close())
	}
	return describe(t, folder), draw(t, folder)
}

func writeState(t *testing.T, dir string) (rest [][]int) {
	ds, err := reader.Open(filepath.Join(dir, "shards"))
	require.NoError(t, err)
	defer ds.Close()
	for batch, err := range ds.Batches(t.Context(), reader.BatchOptions{Size: 32, Shuffle: true, Seed: 1<<63 + 5, Epoch: 2, Ranks: 2, Rank: 1}) {
		require.NoError(t, err)
		if state := batch.State(); state.Batch == 2 {
			writeJSON(t, filepath.Join(dir, "state.json"), state)
		} else if state.Batch > 2 {
			rest = append(rest, batch.Clone().Numbers())
		}
	}
	return rest
}
