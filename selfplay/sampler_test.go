package selfplay

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/writer"
)

// Games and shards differ much in size, so a sampler that drew either first would fail.
var uneven = []int{30, 2, 25, 1, 60, 3, 8, 1, 45, 5, 2, 2, 17, 1, 33, 4}

func TestSamplingIsUniformOverTheWindow(t *testing.T) {
	d := open(t, toyFolder(t, 6000, uneven...))
	order := byAge(t, d)
	for name, o := range map[string]SamplerOptions{
		"all":        {},
		"window":     {Window: 150},
		"no finals":  {Window: 150, SkipFinal: true},
		"no fast":    {Window: 101, SkipFast: true},
		"training":   {Window: 200, SkipFinal: true, SkipFast: true, Split: Training, ValidationShare: 0.3},
		"validation": {Split: Validation, ValidationShare: 0.3},
		"unrolled":   {Window: 77, Unroll: 1},
	} {
		counts := map[int]float64{}
		for i, record := range order {
			id, ply, _ := episodes.ParseKey(keyOf(t, d, record))
			var game int
			_, err := fmt.Sscanf(id, "g%d", &game)
			require.NoError(t, err)
			final, held := ply == uneven[game], episodes.Lot([]byte(id)) < o.ValidationShare
			old := o.Window > 0 && i < len(order)-o.Window
			if skipped := final && o.SkipFinal || !final && ply%3 == 2 && o.SkipFast; !old && !skipped && held == (o.Split == Validation) {
				counts[record] = 0
			}
		}
		const each = 300
		o.Size, o.Seed = len(counts), 7
		require.Greater(t, o.Size, 30, name)
		s := newSampler(t, d, o)
		for range each {
			b := next(t, s)
			for i := range b.Size {
				counts[b.Records[i*b.Steps]]++
			}
		}
		require.Len(t, counts, o.Size, "%s: a position that is not eligible was drawn", name)
		chiSquare, freedom := 0.0, float64(o.Size-1)
		for _, count := range counts {
			chiSquare += (count - each) * (count - each) / each
		}
		assert.InDelta(t, freedom, chiSquare, 4*math.Sqrt(2*freedom), name)
	}
}

// These values follow from docs/replay-format.md, and other implementations rely on them.
func TestSamplingOrderIsPinned(t *testing.T) {
	var choices []uint64
	b := next(t, newSampler(t, open(t, toyFolder(t, 0, 999)), SamplerOptions{Size: 5, Seed: 1}))
	records := b.Records
	for _, choice := range b.Choices {
		choices = append(choices, choice%8)
	}
	assert.Equal(t, []int{465, 519, 590, 235, 761}, records)
	assert.Equal(t, []uint64{0, 4, 2, 6, 5}, choices)
	assert.Equal(t, 0.47106122209313606, episodes.Lot([]byte("game-1")))
}

func TestBatchesAreOneSequenceForASeed(t *testing.T) {
	dir := toyFolder(t, 6000, uneven...)
	draw := func(o SamplerOptions) (records []int) {
		o.SkipFinal, o.Window = true, 200
		for s := newSampler(t, open(t, dir), o); len(records) < 600; {
			b := next(t, s)
			for i := range b.Size {
				records = append(records, b.Records[i*b.Steps])
			}
		}
		return records
	}
	want := draw(SamplerOptions{Size: 600, Seed: 1})
	assert.Equal(t, want, draw(SamplerOptions{Size: 3, Seed: 1, Packed: true}))
	assert.Equal(t, want, draw(SamplerOptions{Size: 50, Seed: 1, Unroll: 2, Symmetry: func(uint64, *Position) {}}))
	assert.NotEqual(t, want, draw(SamplerOptions{Size: 600, Seed: 2}))
}

// checkRow compares a row of a batch with the position at a ply of a game.
func checkRow(t *testing.T, b *Batch, row int, g Game, ply int) {
	want := Position{Board: Board{Planes: make([]bool, toy.PlaneSize()), InputScalars: make([]float32, 2)}}
	var scalars Scalars
	switch {
	case ply < len(g.Positions):
		want, scalars = g.Positions[ply], g.Scalars[ply]
	case ply < len(g.Scalars):
		want.Board, scalars = g.Final, g.Scalars[ply]
	}
	require.Equal(t, ply < len(g.Scalars), b.Valid[row])
	require.Equal(t, b.Valid[row], b.Records[row] >= 0)
	require.Equal(t, fmt.Sprint(scalars), fmt.Sprint(b.Scalars[row]))
	planes := make([]bool, toy.PlaneSize())
	if b.Planes == nil {
		games.Unpack(planes, rowOf(b.PackedPlanes, row, toy.PackedSize()))
	} else {
		planes = rowOf(b.Planes, row, toy.PlaneSize())
	}
	require.Equal(t, want.Board, Board{Mover: int(b.Movers[row]), Planes: planes, InputScalars: rowOf(b.InputScalars, row, 2)})
	moves, weights, dense := slices.Repeat([]int32{-1}, b.Width), make([]float32, b.Width), make([]float32, toy.PolicySize())
	for i, move := range want.Moves {
		moves[i], weights[i], dense[move] = int32(move), want.Policy[i], want.Policy[i]
	}
	require.Equal(t, moves, rowOf(b.Moves, row, b.Width))
	require.Equal(t, weights, rowOf(b.Policy, row, b.Width))
	if b.DensePolicy != nil {
		require.Equal(t, dense, rowOf(b.DensePolicy, row, toy.PolicySize()))
	}
}

// sampled returns the game and the ply at which sample i starts.
func sampled(t *testing.T, d *Dataset, b *Batch, i int) (Game, int) {
	id, ply, _ := episodes.ParseKey(keyOf(t, d, b.Records[i*b.Steps]))
	g, err := d.Game(id)
	require.NoError(t, err)
	return g, ply
}

func TestBatchesHoldThePositions(t *testing.T) {
	d := open(t, toyFolder(t, 3000, 1, 6, 2, 9, 4))
	dirty := func(size int) []byte { return slices.Repeat([]byte{0xa5}, size) }
	for _, o := range []SamplerOptions{
		{}, {Packed: true, SkipFinal: true}, {Dense: true, Unroll: 4}, {Packed: true, Unroll: 30, SkipFast: true},
		{Dense: true, Memory: dirty}, {Unroll: 4, Memory: dirty}, {Dense: true, Memory: func(size int) []byte { return dirty(size - 1) }},
	} {
		o.Size = 20
		s := newSampler(t, d, o)
		kept := next(t, s).Clone()
		for _, b := range []*Batch{kept, next(t, s)} {
			assert.Equal(t, []bool{o.Packed, o.Dense}, []bool{b.Planes == nil, b.DensePolicy != nil})
			require.Len(t, b.Valid, 20*(o.Unroll+1))
			for i := range b.Size {
				g, ply := sampled(t, d, b, i)
				for step := range b.Steps {
					checkRow(t, b, i*b.Steps+step, g, ply+step)
				}
			}
		}
	}
}

func TestSymmetryIsTheSameAlongASample(t *testing.T) {
	reverse := func(p *Position) {
		p.Planes = slices.Clone(p.Planes)
		slices.Reverse(p.Planes)
		for i := range p.Moves {
			p.Moves[i] = 19 - p.Moves[i]
		}
		if p.Move >= 0 {
			p.Move = 19 - p.Move
		}
	}
	d := open(t, toyFolder(t, 0, 5, 3, 8))
	var choices []uint64
	b := next(t, newSampler(t, d, SamplerOptions{Size: 100, Unroll: 2, Dense: true, Symmetry: func(choice uint64, p *Position) {
		if choices = append(choices, choice); choice%2 == 1 {
			reverse(p)
		}
	}}))
	choices = slices.Compact(choices)
	require.Len(t, choices, b.Size)
	reversed := 0
	for i, choice := range choices {
		g, ply := sampled(t, d, b, i)
		if choice%2 == 1 {
			reversed++
			slices.Reverse(g.Final.Planes)
			for ply := range g.Positions {
				reverse(&g.Positions[ply])
				g.Scalars[ply].Move = float32(g.Positions[ply].Move)
			}
		}
		for step := range b.Steps {
			checkRow(t, b, i*b.Steps+step, g, ply+step)
		}
	}
	assert.InDelta(t, 50, reversed, 20)

	for want, symmetry := range map[string]func(uint64, *Position){
		"changed a length": func(_ uint64, p *Position) { p.Planes = nil },
		"move index 20":    func(_ uint64, p *Position) { p.Moves[0] = 20 },
		"move played as":   func(_ uint64, p *Position) { p.Move = 20 },
	} {
		_, err := newSampler(t, d, SamplerOptions{Size: 1, SkipFinal: true, Dense: true, Symmetry: symmetry}).Next(t.Context())
		assert.ErrorContains(t, err, want)
	}
}

func TestSplitShare(t *testing.T) {
	ids, held := episodes.NewIDs(), [2]float64{}
	for i := range 20_000 {
		for kind, id := range []string{ids.Next(), fmt.Sprint("worker3-", i)} {
			if episodes.Lot([]byte(id)) < 0.1 {
				held[kind]++
			}
		}
	}
	assert.InDeltaSlice(t, []float64{2000, 2000}, held[:], 300)
}

func TestSamplerFollowsRefreshAndResize(t *testing.T) {
	dir := t.TempDir()
	d := open(t, dir)
	s := newSampler(t, d, SamplerOptions{Size: 200, Window: 4, SkipFinal: true})
	_, err := s.Next(t.Context())
	assert.ErrorIs(t, err, ErrEmpty)
	assert.Empty(t, allGames(t, d))
	stats, err := d.Stats(t.Context())
	require.NoError(t, err)
	assert.Zero(t, stats)

	drawn := func() string {
		var keys []string
		for _, record := range next(t, s).Records {
			keys = append(keys, keyOf(t, d, record))
		}
		slices.Sort(keys)
		return strings.Join(slices.Compact(keys), " ")
	}
	w := openWriter(t, dir, writer.Shards("w", 0))
	var group sync.WaitGroup
	group.Go(func() {
		_, err := w.Append(toyGame("a", 2))
		assert.NoError(t, err)
		assert.NoError(t, w.Flush())
	})
	require.NoError(t, d.Wait(t.Context(), 3))
	group.Wait()
	add(t, w, toyGame("b", 1))
	require.NoError(t, w.Flush())
	assert.Equal(t, "a/000 a/001", drawn())
	require.NoError(t, d.Refresh(t.Context()))
	assert.Equal(t, "a/001 b/000", drawn())
	require.NoError(t, s.Resize(1))
	_, err = s.Next(t.Context())
	assert.ErrorIs(t, err, ErrEmpty, "the one position is final")
	require.NoError(t, s.Resize(0))
	assert.Equal(t, "a/000 a/001 b/000", drawn())
	assert.Error(t, s.Resize(-1))

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = s.Next(ctx)
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, d.Wait(ctx, 1), context.Canceled)
	require.NoError(t, d.Close())
	_, err = s.Next(t.Context())
	assert.ErrorIs(t, err, kv.ErrClosed)
	assert.ErrorIs(t, d.Refresh(t.Context()), kv.ErrClosed)
}

func TestARareEligiblePositionIsFound(t *testing.T) {
	const patience = 4096 // the draws before the window is searched
	dir := t.TempDir()
	w, g := openWriter(t, dir, writer.Shards("w", 0)), toyGame("long", 3*patience)
	for ply := range g.Positions {
		g.Positions[ply].FullSearch = ply == 2*patience+1
	}
	add(t, w, g)
	require.NoError(t, w.Close())
	s := newSampler(t, open(t, dir), SamplerOptions{Size: 2, SkipFast: true, SkipFinal: true})
	assert.Equal(t, []int{2*patience + 1, 2*patience + 1}, next(t, s).Records)
}

func TestSamplerOptionsAreChecked(t *testing.T) {
	d := open(t, toyFolder(t, 0, 1))
	for _, o := range []SamplerOptions{
		{}, {Size: 1, Window: -1}, {Size: 1, Unroll: -1}, {Size: math.MaxInt}, {Size: 2, Unroll: math.MaxInt},
		{Size: 1, Split: 3, ValidationShare: 0.5}, {Size: 1, Split: Training}, {Size: 1, ValidationShare: 0.5},
		{Size: 1, Split: Validation, ValidationShare: math.NaN()}, {Size: 1, Packed: true, Symmetry: func(uint64, *Position) {}},
	} {
		_, err := d.NewSampler(o)
		assert.Error(t, err, "%+v", o)
	}
}

func TestSamplersRunBesideRefreshAndPrune(t *testing.T) {
	dir := toyFolder(t, 3000, 5, 5, 5, 5)
	d, w := open(t, dir), openWriter(t, dir, writer.Shards("live", 3000))
	ctx, stop := context.WithCancel(t.Context())
	var group sync.WaitGroup
	defer group.Wait()
	defer stop()
	for seed := range uint64(2) {
		s := newSampler(t, d, SamplerOptions{Size: 32, Window: 20, Unroll: 1, Seed: seed})
		group.Go(func() {
			for ctx.Err() == nil {
				b, err := s.Next(t.Context())
				if !assert.NoError(t, err) || !assert.Equal(t, b.Scalars[0].Ply, b.InputScalars[0]) {
					return
				}
			}
		})
	}
	for range 15 {
		add(t, w, toyGame("", 9))
		require.NoError(t, w.Flush())
		_, err := Prune(t.Context(), dir, 20)
		require.NoError(t, err)
		require.NoError(t, d.Refresh(t.Context()))
	}
	assert.Less(t, d.Len(), 70)
}
