package golden

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/backends"
	_ "github.com/larderdb/larder/backends/badger"
	_ "github.com/larderdb/larder/backends/bolt"
	_ "github.com/larderdb/larder/backends/csvfile"
	_ "github.com/larderdb/larder/backends/lmdb"
	"github.com/larderdb/larder/check"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/selfplay"
	"github.com/larderdb/larder/writer"
)

// expected is expected.json, which testdata/golden/README.md explains.
type expected struct {
	Datasets map[string]dataset `json:"datasets"`
	Resumed  [][]int            `json:"resumed"`
	Draws    []int              `json:"draws"`
}

type dataset struct {
	Records  int               `json:"records"`
	Schema   format.Schema     `json:"schema"`
	Metadata map[string]string `json:"metadata"`
	SHA256   string            `json:"sha256"`
}

type recipe struct {
	content
	options []writer.Option
}

func datasets() map[string]recipe {
	codecs, options := everyCodec()
	all := map[string]recipe{
		"codecs.bin": {codecs, options},
		"hdfs.bin":   {content: everyDType()},
		"shards":     {pictures(), []writer.Option{writer.Shards("w", 12000), writer.Level(2)}},
	}
	for _, ext := range []string{"bin", "csv", "bolt", "badger", "lmdb"} {
		all["dtypes."+ext] = recipe{content: everyDType()}
	}
	for _, level := range []int{1, 5, 9} {
		all[fmt.Sprintf("level%d.bin", level)] = recipe{pictures(), []writer.Option{writer.Level(level)}}
	}
	return all
}

var plainStores = []string{"plain.bin", "plain4.bin", "plain.csv", "plain.bolt", "plain.badger", "plain.lmdb"}

const gameCount = 6

func linked(name string) bool {
	_, err := store.Lookup(store.ByExtension(name))
	return err == nil
}

func TestReleasedStores(t *testing.T) {
	// A folder past these has only what later releases added to the same format version.
	for version := 1; version <= seal.Version; version++ {
		name := fmt.Sprint("v", version)
		t.Run(name, func(t *testing.T) { read(t, filepath.Join(testenv.Root(), "testdata", "golden", name)) })
	}
}

// read checks a copy of a folder of golden stores.
func read(t *testing.T, golden string) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(golden)))
	var want expected
	readJSON(t, filepath.Join(dir, "expected.json"), &want)
	each := func(name string, test func(t *testing.T, path string)) {
		t.Run(name, func(t *testing.T) {
			if !linked(name) {
				testenv.Missing(t, "the build tag lmdb")
			}
			path := filepath.Join(dir, name)
			report, err := check.Verify(t.Context(), path, check.Options{})
			require.NoError(t, err)
			require.Empty(t, report.Problems)
			test(t, path)
		})
	}

	each("shards", func(t *testing.T, path string) {
		assert.Equal(t, want.Resumed, resume(t, path, filepath.Join(dir, "state.json")))
	})
	for name, d := range datasets() {
		each(name, func(t *testing.T, path string) {
			got := describe(t, path)
			assert.Equal(t, digest(d.schema, d.records), got.SHA256)
			assertSame(t, want.Datasets[name], got)

			last := writer.Record{Key: "zzz", Sample: d.records[5].Sample}
			w, err := writer.Open(path, kv.Append, d.options...)
			require.NoError(t, err)
			require.NoError(t, w.Put(last.Key, last.Sample))
			require.NoError(t, w.Close())
			assert.Equal(t, digest(d.schema, append(d.records, last)), describe(t, path).SHA256)
		})
	}
	for _, name := range plainStores {
		each(name, readPlain)
	}
	each("games", func(t *testing.T, path string) {
		assertSame(t, want.Datasets["games"], describe(t, path))
		assert.Equal(t, want.Draws, draw(t, path))
		readGames(t, path)
	})
}

func assertSame(t *testing.T, want, got dataset) {
	assert.True(t, want.Schema.Equal(got.Schema))
	want.Schema, got.Schema = nil, nil
	assert.Equal(t, want, got)
}

func readJSON(t *testing.T, path string, into any) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, into))
}

func describe(t *testing.T, path string) dataset {
	ds, err := reader.Open(path)
	require.NoError(t, err)
	defer ds.Close()
	var records []writer.Record
	for r, err := range ds.Scan("") {
		require.NoError(t, err)
		records = append(records, r)
		if r.Key != "" {
			_, err := ds.Get(r.Key)
			require.NoError(t, err)
		}
	}
	return dataset{ds.Len(), ds.Schema(), ds.Metadata(), digest(ds.Schema(), records)}
}

func readPlain(t *testing.T, path string) {
	r, err := backends.OpenReader(t.Context(), path, backends.ReadOptions{})
	require.NoError(t, err)
	defer r.Close()
	require.Equal(t, len(plainRecords), r.Len())
	for i, want := range plainRecords {
		got, err := r.At(i)
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprintf("%q", want), fmt.Sprintf("%q", got))
	}
}

func resume(t *testing.T, path, statePath string) (numbers [][]int) {
	var state reader.State
	readJSON(t, statePath, &state)
	ds, err := reader.Open(path)
	require.NoError(t, err)
	defer ds.Close()
	for batch, err := range ds.Batches(t.Context(), reader.BatchOptions{Resume: &state, Rank: 1}) {
		require.NoError(t, err)
		numbers = append(numbers, batch.Clone().Numbers())
	}
	require.NotEmpty(t, numbers)
	return numbers
}

func readGames(t *testing.T, path string) {
	games, err := selfplay.Open(t.Context(), path)
	require.NoError(t, err)
	defer games.Close()
	for n := range gameCount {
		want := game(n)
		got, err := games.Game(want.ID)
		require.NoError(t, err)
		assert.Equal(t, []any{want.Positions, want.Final, want.Winner, want.Generation}, []any{got.Positions, got.Final, got.Winner, got.Generation})
	}
}

// draw returns the record numbers of a sampler's first batch.
func draw(t *testing.T, path string) []int {
	games, err := selfplay.Open(t.Context(), path)
	require.NoError(t, err)
	defer games.Close()
	sampler, err := games.NewSampler(selfplay.SamplerOptions{Size: 16, Window: 20, Seed: 7, SkipFinal: true})
	require.NoError(t, err)
	batch, err := sampler.Next(t.Context())
	require.NoError(t, err)
	return batch.Records
}

func TestALaterVersionIsRefusedByName(t *testing.T) {
	header := []byte("larder 2 " + strings.Repeat("0", seal.IDSize) + " and more")
	value := seal.Append(nil, []byte(seal.HeaderKey), header, false)
	file := fmt.Appendf(nil, "sg\x01\x00%c\x00\x00\x00%s%c\x00\x00\x00%s", len(seal.HeaderKey), seal.HeaderKey, len(value), value)
	path := filepath.Join(t.TempDir(), "later.bin")
	require.NoError(t, os.WriteFile(path, file, 0o666))

	_, readErr := reader.Open(path)
	_, writeErr := writer.Open(path, kv.Append)
	_, verifyErr := check.Verify(t.Context(), path, check.Options{})
	for _, err := range []error{readErr, writeErr, verifyErr} {
		assert.ErrorIs(t, err, kv.ErrVersion)
		assert.ErrorContains(t, err, "format version 2")
	}
	after, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, file, after)
}
