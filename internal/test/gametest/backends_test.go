package gametest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/larderdb/larder/backends/all"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/replay"
	"github.com/larderdb/larder/selfplay"
	"github.com/larderdb/larder/writer"
)

var toy = selfplay.Spec{Name: "toy", PlaneShape: []int{3}, InputScalars: 1, PolicyShape: []int{5}}

// toyGame returns game number i, with n moves.
func toyGame(i, n int) selfplay.Game {
	board := func(ply int) selfplay.Board {
		return selfplay.Board{Mover: ply % 2, Planes: []bool{i%2 == 0, true, ply%3 == 0}, InputScalars: []float32{float32(i)}}
	}
	g := selfplay.Game{ID: fmt.Sprint(i), Generation: int64(i / 10), Final: board(n), Outcome: selfplay.Won, Winner: (n - 1) % 2}
	for ply := range n {
		g.Positions = append(g.Positions, selfplay.Position{Board: board(ply), Moves: []uint32{4, uint32(ply % 4)}, Policy: []float32{0.25, 0.75}, Move: 4})
	}
	return g
}

// onEachBackend runs a test with a path on each backend that is linked.
func onEachBackend(t *testing.T, test func(t *testing.T, path string)) {
	for _, backend := range []string{store.BinFile, store.CSV, store.Bolt, store.Badger, store.LMDB} {
		if _, err := store.Lookup(backend); err == nil || backend != store.LMDB {
			t.Run(backend, func(t *testing.T) { test(t, filepath.Join(t.TempDir(), "games."+backend)) })
		}
	}
}

func open(t *testing.T, path string) *selfplay.Dataset {
	d, err := selfplay.Open(t.Context(), path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d
}

// requireGames demands games 0, 1 and so on, whole and oldest first, and returns how many.
func requireGames(t *testing.T, d *selfplay.Dataset, moves int) (count int) {
	for g, err := range d.Games(t.Context()) {
		require.NoError(t, err)
		g.Time, g.Scalars = time.Time{}, nil
		require.Equal(t, toyGame(count, moves), g)
		count++
	}
	require.Equal(t, count*(moves+1), d.Len())
	return count
}

func TestEveryBackendGivesTheSameGames(t *testing.T) {
	onEachBackend(t, func(t *testing.T, path string) {
		// In key order these ids come as 0, 1, 10, 11 and so on.
		for run := range 2 {
			w, err := selfplay.OpenWriter(t.Context(), path, kv.Append, toy)
			require.NoError(t, err)
			for i := range 15 {
				_, err = w.Append(toyGame(15*run+i, 3))
				require.NoError(t, err)
			}
			_, err = w.Append(toyGame(7, 9))
			require.ErrorIs(t, err, kv.ErrKeyExists)
			require.NoError(t, w.Close())
		}
		d := open(t, path)
		require.Equal(t, 30, requireGames(t, d, 3))
		g, err := d.Game("7")
		require.NoError(t, err)
		assert.Equal(t, toyGame(7, 3).Positions, g.Positions)

		for want, o := range map[[2]float32]selfplay.SamplerOptions{
			{29, 29}: {Window: 3},
			{8, 29}:  {Window: 22*4 - 1},
			{12, 19}: {Window: 18 * 4, Generations: &replay.Generations{First: 1, Last: 1}},
		} {
			o.Size = 2000
			s, err := d.NewSampler(o)
			require.NoError(t, err)
			b, err := s.Next(t.Context())
			require.NoError(t, err)
			assert.Equal(t, want, [2]float32{slices.Min(b.InputScalars), slices.Max(b.InputScalars)})
		}
	})
}

func TestKZeroRoundTripOnEveryBackend(t *testing.T) {
	export := func(t *testing.T, path string) (set string, bin []byte) {
		set = filepath.Join(t.TempDir(), "set")
		require.NoError(t, open(t, path).ExportKZero(t.Context(), set, false))
		bin, err := os.ReadFile(set + ".bin")
		require.NoError(t, err)
		return set, bin
	}
	first := filepath.Join(t.TempDir(), "first.bin")
	w, err := selfplay.OpenWriter(t.Context(), first, kv.Create, toy)
	require.NoError(t, err)
	for i, moves := range []int{30, 1, 1100, 2} {
		_, err = w.Append(toyGame(i, moves))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	set, want := export(t, first)

	onEachBackend(t, func(t *testing.T, path string) {
		source, err := selfplay.OpenKZero(set)
		require.NoError(t, err)
		defer source.Close()
		w, err := writer.Open(path, kv.Create, writer.Schema(source.Schema()), writer.Metadata(source.Metadata()))
		require.NoError(t, err)
		for range source.Len() {
			key, sample, err := source.Next()
			require.NoError(t, err)
			require.NoError(t, w.Put(key, sample))
		}
		require.NoError(t, w.Close())
		_, got := export(t, path)
		assert.True(t, bytes.Equal(want, got))
	})
}
