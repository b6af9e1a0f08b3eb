package selfplay

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/replay"
	"github.com/larderdb/larder/writer"
)

// copyGames appends the games of one store to a new one, and returns that.
func copyGames(t *testing.T, from *Dataset, games []Game, options ...writer.Option) *Dataset {
	path := filepath.Join(t.TempDir(), "copy.bin")
	w, err := OpenWriter(t.Context(), path, kv.Create, from.Spec(), options...)
	require.NoError(t, err)
	for _, g := range games {
		add(t, w, g)
	}
	require.NoError(t, w.Close())
	return open(t, path)
}

func TestACopyKeepsItsTimeAndScalars(t *testing.T) {
	dir := t.TempDir()
	w := openWriter(t, dir, writer.Shards("w", 0))
	for i := range 12 {
		g := toyGame(fmt.Sprint("g", i), 1+i)
		g.Positions[0].NetPolicy = slices.Repeat([]float32{1 / float32(len(g.Positions[0].Moves))}, len(g.Positions[0].Moves))
		addAt(t, w, g, 100+i)
	}
	require.NoError(t, w.Close())
	d := open(t, dir)
	want := allGames(t, d)
	require.False(t, isNaN(want[0].Scalars[0].Divergence))
	copied := copyGames(t, d, slices.Concat(want[8:], want[:3], want[3:8]))
	assert.Equal(t, fmt.Sprint(want), fmt.Sprint(allGames(t, copied)))
	checkWindows(t, copied)

	// A game that has been changed is a new one.
	g := want[5]
	g.Outcome, g.Winner = Won, 7
	got := allGames(t, copyGames(t, d, []Game{g}))[0]
	assert.Equal(t, []any{Won, float32(1)}, []any{got.Outcome, got.Scalars[0].Result.Loss})
	assert.WithinDuration(t, time.Now(), got.Time, time.Hour)
}

func TestImportedGamesCopyAsTheyAre(t *testing.T) {
	for _, name := range []string{"older", "truezero-14"} {
		path := filepath.Join(t.TempDir(), "games.bin")
		importSets(t, path, []string{sharedSet(t, name)})
		d := open(t, path)
		want := allGames(t, d)
		assert.True(t, fmt.Sprint(want) == fmt.Sprint(allGames(t, copyGames(t, d, want))), name)
	}
}

func TestResultsOfTrueZerosFourteenScalars(t *testing.T) {
	path := filepath.Join(t.TempDir(), "games.bin")
	importSets(t, path, []string{sharedSet(t, "truezero-14")})
	d := open(t, path)
	stats, err := d.Stats(t.Context())
	require.NoError(t, err)
	assert.Equal(t, [3]float64{0.5, 0, 0.5}, stats.RootWDL)
	all := allGames(t, d)
	assert.Equal(t, []any{Won, 0, Won, 1}, []any{all[0].Outcome, all[0].Winner, all[1].Outcome, all[1].Winner})
}

func TestTrueZerosFloatLayoutsBecomeEpisodes(t *testing.T) {
	for _, name := range []string{"truezero-floats", "truezero-floats-26-names"} {
		set, path := sharedSet(t, name), filepath.Join(t.TempDir(), "episodes.bin")
		importSets(t, path, []string{set})
		d, err := replay.Open(t.Context(), path)
		require.NoError(t, err)
		defer d.Close()

		// The fields of each step, end to end, are the file.
		var bin []byte
		for e, err := range d.Episodes(t.Context()) {
			require.NoError(t, err)
			assert.True(t, e.Terminal)
			for step := range e.Steps["policy_index"].Rows {
				for _, f := range d.Schema() {
					if c := e.Steps[f.Name]; c.Rows != nil {
						bin = append(bin, c.Rows[step].Bytes()...)
					} else {
						bin = append(bin, c.Values.Row(step).Bytes()...)
					}
				}
			}
		}
		assert.True(t, bytes.Equal(readFile(t, set+".bin"), bin))
		_, err = OpenKZero(set, sharedSet(t, "truezero-14"))
		assert.ErrorContains(t, err, "float layout")
	}
}

func TestStatsByGeneration(t *testing.T) {
	dir := t.TempDir()
	w := openWriter(t, dir, writer.Shards("w", 0))
	for i, outcome := range []Outcome{Won, Drawn, Won, CutShort} {
		g := toyGame("", 2)
		g.Generation, g.Outcome, g.Winner = int64(5-i/3), outcome, g.Positions[0].Mover
		addAt(t, w, g, (i+1)*int(time.Minute))
	}
	require.NoError(t, w.Close())
	all, err := open(t, dir).StatsByGeneration(t.Context())
	require.NoError(t, err)
	require.Len(t, all, 2)
	assert.Equal(t, []any{int64(4), 1.0, 0.0}, []any{all[0].Generation, all[0].CutShort, all[0].GamesPerHour})
	assert.Equal(t, Stats{Games: 3, Positions: 9, Shortest: 2, Mean: 2, Longest: 2, RootWDL: [3]float64{2.0 / 3, 1.0 / 3, 0}}, all[1].Stats)
	assert.InDelta(t, 60, all[1].GamesPerHour, 1e-9)
}
