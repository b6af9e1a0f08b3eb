package selfplay

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/replay"
	"github.com/larderdb/larder/writer"
)

var (
	goLike   = Spec{Name: "go", PlaneShape: []int{1, 3, 3}, PolicyShape: []int{10}}
	goFields = format.Schema{
		{Name: "ownership", DType: tensor.Float32, Shape: []int{3, 3}},
		{Name: "captures", DType: tensor.Int8, Shape: []int{format.Ragged}},
	}
)

// goGame has one move, on square 1, which is also the one stone and the one square owned.
func goGame() Game {
	planes, owned := make([]bool, 9), make([]float32, 9)
	planes[1], owned[1] = true, 0.5
	board := Board{Planes: planes, Fields: format.Sample{"ownership": tensor.New(owned, 3, 3), "captures": tensor.New([]int8{4, 2})}}
	move := Position{Board: board, Moves: []uint32{1, 9, 0}, Policy: []float32{0.75, 0.25, 0}, Move: 1}
	return Game{ID: "g", Generation: 6, Positions: []Position{move}, Final: Board{Planes: planes}, Outcome: Drawn}
}

func openGoGames(t *testing.T) *Dataset {
	path := filepath.Join(t.TempDir(), "games.bin")
	w, err := OpenWriter(t.Context(), path, kv.Create, goLike, writer.Schema(goFields))
	require.NoError(t, err)
	for want, spoil := range map[string]func(format.Sample){
		`ply 0: field "captures" is missing`: func(s format.Sample) { delete(s, "captures") },
		`ply 0: field "score" is not one of`: func(s format.Sample) { s["score"] = s["captures"] },
		`ply 0: field "ownership": got int8`: func(s format.Sample) { s["ownership"] = s["captures"] },
	} {
		g := goGame()
		spoil(g.Positions[0].Fields)
		_, err := w.Append(g)
		assert.ErrorIs(t, err, ErrBadGame)
		assert.ErrorContains(t, err, want)
	}
	add(t, w, goGame())
	require.NoError(t, w.Close())
	return open(t, path)
}

func TestGamesHaveFieldsOfTheirOwn(t *testing.T) {
	d := openGoGames(t)
	for _, d := range []*Dataset{d, copyGames(t, d, allGames(t, d), writer.Schema(goFields))} {
		g, err := d.Game("g")
		require.NoError(t, err)
		assert.True(t, goGame().Positions[0].Fields["ownership"].Equal(g.Positions[0].Fields["ownership"]))
		assert.True(t, tensor.New(make([]float32, 9), 3, 3).Equal(g.Final.Fields["ownership"]))
	}
	b := next(t, newSampler(t, d, SamplerOptions{Size: 1, SkipFinal: true, History: 1, Unroll: 1})).Clone()
	assert.Equal(t, []any{[]bool{false, true, true}, []string{"g"}, []int64{6}}, []any{b.Valid, b.GameIDs, b.Generations})
	assert.Equal(t, []any{[]int{3, 3, 3}, []int{0, 0, 2, 2}}, []any{b.Fields["ownership"].Shape(), b.Offsets["captures"]})

	taken := format.Schema{{Name: "planes", DType: tensor.Float32}}
	_, err := OpenWriter(t.Context(), filepath.Join(t.TempDir(), "a.bin"), kv.Create, goLike, writer.Schema(taken))
	assert.ErrorContains(t, err, "that name is taken")
}

func TestSquareSymmetryMovesAllAlike(t *testing.T) {
	symmetry, err := SquareSymmetry(goLike)
	require.NoError(t, err)
	b := next(t, newSampler(t, openGoGames(t), SamplerOptions{Size: 200, SkipFinal: true, Symmetry: symmetry}))
	owned, err := tensor.Values[float32](b.Fields["ownership"])
	require.NoError(t, err)
	seen := map[[2]int32]bool{}
	for i, choice := range b.Choices {
		moves := rowOf(b.Moves, i, 3)
		square := []int{1, 1, 7, 7, 3, 5, 3, 5}[choice%8]
		require.Equal(t, []int{square, square, square, square, 9},
			[]int{slices.Index(rowOf(b.Planes, i, 9), true), slices.Index(rowOf(owned, i, 9), 0.5), int(b.Scalars[i].Move), int(moves[0]), int(moves[1])})
		seen[[2]int32{moves[0], moves[2]}] = true
	}
	assert.Len(t, seen, 8)

	for _, spec := range []Spec{toy, {Name: "chess", PlaneShape: []int{13, 8, 8}, PolicyShape: []int{1880}}} {
		_, err := SquareSymmetry(spec)
		assert.Error(t, err)
	}
}

func TestGamesAreWeightedBySurprise(t *testing.T) {
	dir := t.TempDir()
	w, g := openWriter(t, dir, writer.Shards("w", 0)), toyGame("g", 3)
	g.Outcome = CutShort
	p := &g.Positions[1]
	p.Moves, p.Policy, p.NetPolicy, p.Move = []uint32{0, 1}, []float32{1, 0}, []float32{0.5, 0.5}, 0
	add(t, w, g)
	require.NoError(t, w.Close())
	d := open(t, dir)
	counts := make([]float64, 4)
	for _, record := range next(t, newSampler(t, d, SamplerOptions{Size: 8000, Weights: &replay.Weights{Field: "kdl_policy", Share: 0.5}})).Records {
		counts[record]++
	}
	assert.InDeltaSlice(t, []float64{1000, 5000, 1000, 1000}, counts, 150)

	e, err := d.Replay().Episode("g")
	require.NoError(t, err)
	assert.False(t, e.Terminal)
}
