package edit_test

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/selfplay"
	"github.com/larderdb/larder/writer"
)

// sampleOf returns what is first written under a key. Each writer's values are its own
// four, so that decoding with another's table shows.
func sampleOf(key string, label int) format.Sample {
	values, seed := make([]int32, 64), crc32.ChecksumIEEE([]byte(key))
	for i := range values {
		values[i] = int32(key[0])*1000 + int32(seed>>(i%30)&3)*77
	}
	return format.Sample{"values": tensor.New(values), "label": tensor.Scalar(uint8(label))}
}

func keyOf(name string, i int) string { return fmt.Sprintf("%s%04d", name, i) }

func put(t testing.TB, w *writer.Writer, name string, from, to int) {
	t.Helper()
	for i := from; i < to; i++ {
		require.NoError(t, w.Put(keyOf(name, i), sampleOf(keyOf(name, i), i%10)))
	}
	require.NoError(t, w.Flush())
}

// fill appends records to a store.
func fill(t testing.TB, path, name string, from, to int, options ...writer.Option) {
	t.Helper()
	w, err := writer.Open(path, kv.Append, options...)
	require.NoError(t, err)
	put(t, w, name, from, to)
	require.NoError(t, w.Close())
}

// roll appends records to a folder, in shards of about ten.
func roll(t testing.TB, dir, name string, from, to int, options ...writer.Option) {
	t.Helper()
	fill(t, dir, name, from, to, append(options, writer.Shards(name, 3000))...)
}

func open(t testing.TB, path string) *reader.Dataset {
	t.Helper()
	d, err := reader.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// rows returns each record as KEY=LABEL, and checks its values.
func rows(t testing.TB, d *reader.Dataset) (list []string) {
	t.Helper()
	for r, err := range d.Scan("") {
		require.NoError(t, err)
		require.True(t, r.Sample["values"].Equal(sampleOf(r.Key, 0)["values"]), r.Key)
		list = append(list, fmt.Sprintf("%s=%d", r.Key, r.Sample["label"].Bytes()[0]))
	}
	return list
}

func content(t testing.TB, path string) []string {
	t.Helper()
	d := open(t, path)
	defer d.Close()
	return rows(t, d)
}

func shardNames(t testing.TB, path string) (names []string) {
	t.Helper()
	d := open(t, path)
	defer d.Close()
	for _, s := range d.Shards() {
		names = append(names, filepath.Base(s.Path))
	}
	return names
}

// visibleFiles returns the names in a directory that are neither hidden nor an index.
func visibleFiles(t testing.TB, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, e := range entries {
		if e.Name()[0] != '.' && !strings.HasSuffix(e.Name(), ".index") {
			names = append(names, e.Name())
		}
	}
	return names
}

var nim = selfplay.Spec{Name: "nim", PlaneShape: []int{3}, PolicyShape: []int{3}}

// play appends games of four positions, named NAME0000 and so on. Their generation is the tens.
func play(t testing.TB, dir, name string, from, to int) {
	t.Helper()
	w, err := selfplay.OpenWriter(t.Context(), dir, kv.Append, nim, writer.Shards(name, 2500))
	require.NoError(t, err)
	for i := from; i < to; i++ {
		_, err := w.Append(game(keyOf(name, i), i/10))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
}

func game(id string, generation int) selfplay.Game {
	g := selfplay.Game{ID: id, Generation: int64(generation), Final: selfplay.Board{Planes: make([]bool, 3)}, Outcome: selfplay.Drawn}
	for ply := range 3 {
		board := selfplay.Board{Mover: ply, Planes: make([]bool, 3)}
		g.Positions = append(g.Positions, selfplay.Position{Board: board, Moves: []uint32{0, 1}, Policy: []float32{0.5, 0.5}})
	}
	return g
}

func keys(t testing.TB, path string) (list []string) {
	t.Helper()
	d := open(t, path)
	defer d.Close()
	for r, err := range d.Scan("") {
		require.NoError(t, err)
		list = append(list, r.Key)
	}
	return list
}
