package selfplay

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/writer"
)

func sharedSet(t testing.TB, name string) string {
	return strings.TrimSuffix(testenv.Shared(t, "selfplay/"+name+".json"), ".json")
}

func readFile(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func export(t testing.TB, path string) string {
	name := filepath.Join(t.TempDir(), "games")
	require.NoError(t, open(t, path).ExportKZero(t.Context(), name, false))
	return name
}

// requireSameSet demands the same bytes, and a .json with the same keys and values.
func requireSameSet(t *testing.T, want, got string) {
	for _, ext := range []string{".bin", ".off"} {
		require.True(t, slices.Equal(readFile(t, want+ext), readFile(t, got+ext)), ext)
	}
	var a, b map[string]any
	require.NoError(t, json.Unmarshal(readFile(t, want+".json"), &a))
	require.NoError(t, json.Unmarshal(readFile(t, got+".json"), &b))
	if _, ok := a["root_wdl"]; ok {
		require.InDeltaSlice(t, a["root_wdl"], b["root_wdl"], 1e-6)
		require.InDelta(t, a["hit_move_limit"], b["hit_move_limit"], 1e-6)
		b["root_wdl"], b["hit_move_limit"] = a["root_wdl"], a["hit_move_limit"]
	}
	require.Equal(t, a, b)
}

func TestChessComesOutAsItWentIn(t *testing.T) {
	for _, level := range []int{0, 1} {
		set, path := sharedSet(t, "chess"), filepath.Join(t.TempDir(), "games.bin")
		importSets(t, path, []string{set + ".json"}, writer.Level(level))
		requireSameSet(t, set, export(t, path))

		stats, err := open(t, path).Stats(t.Context())
		require.NoError(t, err)
		assert.Equal(t, Stats{254, 30111, 19, (30111.0 - 254) / 254, 200, [3]float64{106.0 / 254, 45.0 / 254, 103.0 / 254}, 31.0 / 254}, stats)
	}
}

// Append must derive from the moves and the outcome just what kZero's files hold.
func TestAppendAgreesWithKZero(t *testing.T) {
	set, dir := sharedSet(t, "chess"), t.TempDir()
	path := filepath.Join(dir, "games.bin")
	importSets(t, path, []string{set})
	d := open(t, path)
	imported := allGames(t, d)
	w, err := OpenWriter(t.Context(), path, kv.Append, d.Spec())
	require.NoError(t, err)
	for _, g := range imported {
		g.ID, g.Scalars = "", nil
		add(t, w, g)
	}
	require.NoError(t, w.Close())
	require.NoError(t, d.Refresh(t.Context()))
	for i, g := range allGames(t, d)[len(imported):] {
		for ply, want := range imported[i].Scalars {
			want.GameID, want.Divergence = 0, nan // the network's policy is not in the files
			require.True(t, vector(want.Array()[:], []int{0}).Equal(vector(g.Scalars[ply].Array()[:], []int{0})), "game %d, ply %d", i, ply)
		}
	}
}

func TestOlderFiles(t *testing.T) {
	set, path := sharedSet(t, "older"), filepath.Join(t.TempDir(), "games.bin")
	importSets(t, path, []string{set + ".bin", set + ".json", set + ".off"})
	requireSameSet(t, set, export(t, path))

	d := open(t, path)
	stats, err := d.Stats(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []int{3, 257, 80, 93}, []int{stats.Games, stats.Positions, stats.Shortest, stats.Longest})
	g := allGames(t, d)[0]
	assert.Equal(t, []any{93, 93, Won, 0, Board{}}, []any{len(g.Positions), len(g.Scalars), g.Outcome, g.Winner, g.Final})

	b := next(t, newSampler(t, d, SamplerOptions{Size: 1000, Unroll: 3, SkipFinal: true, SkipFast: true}))
	for row, valid := range b.Valid {
		first := b.Scalars[row-row%b.Steps]
		require.Equal(t, first.Ply+float32(row%b.Steps) < first.GameLength, valid)
	}

	importSets(t, path, []string{sharedSet(t, "chess")})
	require.NoError(t, d.Refresh(t.Context()))
	assert.Equal(t, 257+30111, d.Len())
	assert.ErrorContains(t, d.ExportKZero(t.Context(), filepath.Join(t.TempDir(), "mixed"), false), "has a final position")
}

func TestImportedIDsNeverCollide(t *testing.T) {
	dir := toyFolder(t, 0, 3, 1, 2)
	a, b, path := export(t, dir), export(t, dir), filepath.Join(t.TempDir(), "games.bin")
	importSets(t, path, []string{a, b})
	importSets(t, path, []string{a})
	all := allGames(t, open(t, path))
	require.Len(t, all, 9)
	for i, g := range all {
		assert.Equal(t, float32(i%3), g.Scalars[0].GameID)
	}

	r, err := kzero.Open(export(t, path))
	require.NoError(t, err)
	defer r.Close()
	for i := range 9 {
		game, err := r.Next()
		require.NoError(t, err)
		assert.Equal(t, float32(i), game[0].Scalars.GameID)
	}
}

func TestUnknownScalarsAreKept(t *testing.T) {
	set, path := filepath.Join(t.TempDir(), "forked"), filepath.Join(t.TempDir(), "games.bin")
	w, err := kzero.Create(set, kzero.Layout{Spec: toy, ScalarNames: append(kzero.ScalarNames(), "temperature")}, false)
	require.NoError(t, err)
	deriver := newDeriver(toy)
	positions, err := deriver.derive(new(toyGame("", 2)))
	require.NoError(t, err)
	for ply := range positions {
		positions[ply].Extra = []float32{0.5 + float32(ply)}
	}
	require.NoError(t, w.Append(positions))
	require.NoError(t, w.Finish())
	importSets(t, path, []string{set})
	requireSameSet(t, set, export(t, path))

	_, err = OpenKZero(set, export(t, toyFolder(t, 0, 1)))
	assert.ErrorContains(t, err, `has ["temperature"]; import them into separate stores`)
}

func TestExportReplacesNothingUnasked(t *testing.T) {
	dir := toyFolder(t, 0, 2, 3)
	d, name := open(t, dir), export(t, dir)
	assert.ErrorIs(t, d.ExportKZero(t.Context(), name, false), fs.ErrExist)
	assert.NoError(t, d.ExportKZero(t.Context(), name, true))
	assert.ErrorContains(t, d.ExportKZero(t.Context(), filepath.Join(dir, "a-000001"), true), "is the store being exported")
	assert.ErrorContains(t, open(t, t.TempDir()).ExportKZero(t.Context(), name, true), "no games")
}
