package selfplay

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/timeline"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/writer"
)

func TestAppendDerivesTheRest(t *testing.T) {
	path := filepath.Join(t.TempDir(), "games.bin")
	w := openWriter(t, path)
	won := toyGame("won", 3)
	won.Outcome, won.Winner = Won, 2
	won.Positions[0].Mover, won.Positions[1].Mover, won.Positions[2].Mover, won.Final.Mover = 2, 2, 0, 1
	p := &won.Positions[0]
	p.Moves, p.Policy, p.NetPolicy, p.Move = []uint32{4, 7, 19}, []float32{0.5, 0.5, 0}, []float32{0.25, 0.125, 0.625}, 7
	cut := toyGame("cut", 1)
	cut.Outcome = CutShort
	before := time.Now()
	add(t, w, won)
	add(t, w, cut)
	require.NoError(t, w.Close())

	d := open(t, path)
	assert.Equal(t, toy, d.Spec())
	got, err := d.Game("won")
	require.NoError(t, err)
	assert.WithinDuration(t, before, got.Time, time.Hour)
	assert.InDelta(t, 1.5*math.Ln2, got.Scalars[0].Divergence, 1e-6)
	assert.Equal(t, Scalars{
		GameLength: 3, Visits: 100, IsFullSearch: 1, MoveCount: 3, Move: 7, Divergence: got.Scalars[0].Divergence,
		Result: Values{Value: 1, Win: 1, MovesLeft: 4}, Search: p.Search, Net: p.Net,
	}, got.Scalars[0])
	assert.True(t, math.IsNaN(float64(got.Scalars[1].Divergence)))
	assert.Equal(t, Values{Value: 1, Win: 1, MovesLeft: 3}, got.Scalars[1].Result)
	assert.Equal(t, Values{Value: -1, Loss: 1, MovesLeft: 2}, got.Scalars[2].Result)
	assert.Equal(t, "{0 3 3 0 0 1 1 0 0 -1 NaN {-1 0 0 1 0} {NaN NaN NaN NaN NaN} {NaN NaN NaN NaN NaN}}", fmt.Sprint(got.Scalars[3]))
	p.NetPolicy = nil
	assert.Equal(t, won, given(got))

	got, err = d.Game("cut")
	require.NoError(t, err)
	assert.Equal(t, "{0 1 1 0 0 1 0 1 0 -1 NaN {0 0 1 0 0} {NaN NaN NaN NaN NaN} {NaN NaN NaN NaN NaN}}", fmt.Sprint(got.Scalars[1]))

	stats, err := d.Stats(t.Context())
	require.NoError(t, err)
	assert.Equal(t, Stats{Games: 2, Positions: 6, Shortest: 1, Mean: 2, Longest: 3, RootWDL: [3]float64{0.5, 0.5, 0}, CutShort: 0.5}, stats)
	for _, id := range []string{"lost", "", "won/000"} {
		_, err = d.Game(id)
		assert.ErrorIs(t, err, kv.ErrNotFound)
	}
}

func TestBadGamesAreRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "games.bin")
	w := openWriter(t, path)
	good := 0
	for want, spoil := range map[string]func(g *Game, p *Position){
		`"bad": ply 2: the policy sums to 0.998`:                   func(_ *Game, p *Position) { p.Policy[0] = 0.498 },
		`"bad": ply 2: the policy sums to 0,`:                      func(_ *Game, p *Position) { p.Moves, p.Policy = nil, nil },
		`"bad": ply 2: the policy gives move index 1 the weight`:   func(_ *Game, p *Position) { p.Policy = []float32{-1, 2} },
		`"bad": ply 2: the policy gives move index 2 the weight`:   func(_ *Game, p *Position) { p.Policy[1] = nan },
		`"bad": ply 2: move index 20 is out of range`:              func(_ *Game, p *Position) { p.Moves[1] = 20 },
		`"bad": ply 2: move index 1 is listed twice`:               func(_ *Game, p *Position) { p.Moves[1] = 1 },
		`"bad": ply 2: unequal lengths: the policy has 1`:          func(_ *Game, p *Position) { p.Policy = []float32{1} },
		`"bad": ply 2: unequal lengths: the network's policy`:      func(_ *Game, p *Position) { p.NetPolicy = []float32{1} },
		`"bad": ply 2: the network's policy sums to 2`:             func(_ *Game, p *Position) { p.NetPolicy = []float32{1, 1} },
		`"bad": ply 2: the move played, 20, is out of range`:       func(_ *Game, p *Position) { p.Move = 20 },
		`"bad": ply 2: the move played, 3, is not among the legal`: func(_ *Game, p *Position) { p.Move = 3 },
		`"bad": ply 2: the number of visits`:                       func(_ *Game, p *Position) { p.Visits = -1 },
		`"bad": ply 2: the mover is player -1`:                     func(_ *Game, p *Position) { p.Mover = -1 },
		`"bad": ply 2: wrong board size: the planes have 41`:       func(_ *Game, p *Position) { p.Planes = p.Planes[1:] },
		`"bad": ply 2: wrong board size: there are 0 input`:        func(_ *Game, p *Position) { p.InputScalars = nil },
		`"bad": ply 4, the final position: wrong board size`:       func(g *Game, _ *Position) { g.Final = Board{} },
		`"bad": ply 4, the final position: the outcome must be`:    func(g *Game, _ *Position) { g.Outcome = Unknown },
		`"bad": ply 4, the final position: the winner is player`:   func(g *Game, _ *Position) { g.Outcome, g.Winner = Won, 256 },
		`with no id: ply 0: the game has no moves`:                 func(g *Game, _ *Position) { g.ID, g.Positions = "", nil },
		`"a/b": an id must not contain "/"`:                        func(g *Game, _ *Position) { g.ID = "a/b" },
		`"\x1b[2J": an id must be UTF-8 text without contr`:        func(g *Game, _ *Position) { g.ID = "\x1b[2J" },
	} {
		game := func(id string) Game {
			g := toyGame(id, 4)
			g.Positions[2].Moves, g.Positions[2].Policy, g.Positions[2].Move = []uint32{1, 2}, []float32{0.5009, 0.5}, 1
			return g
		}
		bad := game("bad")
		spoil(&bad, &bad.Positions[2])
		_, err := w.Append(bad)
		assert.ErrorIs(t, err, ErrBadGame)
		assert.ErrorContains(t, err, path+": bad game "+want)
		add(t, w, game(""))
		good++
	}
	require.NoError(t, w.Close())
	assert.Equal(t, 5*good, open(t, path).Len())
	_, err := w.Append(toyGame("late", 1))
	assert.ErrorIs(t, err, kv.ErrClosed)
}

func TestRetryIsNotStoredTwice(t *testing.T) {
	dir := t.TempDir()
	w := openWriter(t, dir, writer.Shards("w", 2000))
	retry := func(moves int) {
		id, err := w.Append(toyGame("first", moves))
		assert.Equal(t, "first", id)
		assert.ErrorIs(t, err, kv.ErrKeyExists)
		assert.NotErrorIs(t, err, ErrBadGame)
	}
	add(t, w, toyGame("first", 9))
	retry(9)
	for range 5 {
		add(t, w, toyGame("", 9))
	}
	retry(1200)
	require.NoError(t, w.Close())
	w = openWriter(t, dir, writer.Shards("w", 2000))
	retry(2)
	add(t, w, toyGame("", 9))
	require.NoError(t, w.Close())

	d := open(t, dir)
	assert.Greater(t, len(recordsOf(t, d).Shards()), 2)
	assert.Len(t, allGames(t, d), 7)
}

func TestConcurrentAppends(t *testing.T) {
	dir := t.TempDir()
	w := openWriter(t, dir, writer.Shards("w", 20_000), writer.Level(1))
	var group sync.WaitGroup
	var lengths sync.Map
	for worker := range 8 {
		group.Go(func() {
			for i := range 25 {
				id, err := w.Append(toyGame("", 1+worker+i))
				assert.NoError(t, err)
				lengths.Store(id, 1+worker+i)
			}
			assert.NoError(t, w.Flush())
		})
	}
	group.Wait()
	all := allGames(t, open(t, dir))
	require.Len(t, all, 200)
	for i, got := range all {
		n, ok := lengths.LoadAndDelete(got.ID)
		require.True(t, ok)
		want := toyGame("", n.(int))
		want.ID = got.ID
		require.Equal(t, want, given(got))
		require.True(t, i == 0 || all[i-1].Time.Before(got.Time))
	}
}

func TestTimesRiseWhenTheClockStepsBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "games.bin")
	w := openWriter(t, path)
	for _, now := range []int{500, 100, 100, 900} {
		addAt(t, w, toyGame("", 1), now)
	}
	for range 3 {
		require.NoError(t, w.Close())
		w = openWriter(t, path)
		addAt(t, w, toyGame("", 1), 700)
	}
	require.NoError(t, w.Close())
	var times []int64
	for _, g := range allGames(t, open(t, path)) {
		times = append(times, g.Time.UnixNano())
	}
	assert.Equal(t, []int64{500, 501, 502, 900, 901, 902, 903}, times)
	assert.IsIncreasing(t, gameIDs(t, open(t, path)))
}

func TestRestartForgetsAClockThatWasFarAhead(t *testing.T) {
	for ahead, followed := range map[time.Duration]bool{timeline.MaxClockStep / 2: true, 24 * time.Hour: false} {
		path, wrong := filepath.Join(t.TempDir(), "games.bin"), time.Now().Add(ahead)
		w := openWriter(t, path)
		w.appender.Now = func() time.Time { return wrong }
		add(t, w, toyGame("before", 1))
		require.NoError(t, w.Close())
		w = openWriter(t, path)
		add(t, w, toyGame("after", 1))
		require.NoError(t, w.Close())
		g, err := open(t, path).Game("after")
		require.NoError(t, err)
		assert.Equal(t, followed, g.Time.After(wrong), ahead)
	}
}

func TestGamesOfAnotherKindAreKeptApart(t *testing.T) {
	other := toy
	other.PolicyShape = []int{21} // the schema stays the same
	dir := toyFolder(t, 0, 1, 1)
	_, err := OpenWriter(t.Context(), dir, kv.Append, other, writer.Shards("c", 0))
	assert.ErrorContains(t, err, "policy [4 5]), not")
	_, err = OpenWriter(t.Context(), filepath.Join(dir, "b-000001.bin"), kv.Append, other)
	assert.ErrorContains(t, err, "policy [4 5]), not")

	d := open(t, dir)
	assert.Equal(t, toy, d.Spec())
	stray := filepath.Join(dir, "stray.bin")
	w, err := OpenWriter(t.Context(), stray, kv.Create, other)
	require.NoError(t, err)
	add(t, w, toyGame("", 1))
	require.NoError(t, w.Close())
	assert.ErrorContains(t, d.Refresh(t.Context()), stray)
	assert.Equal(t, 4, d.Len())
	_, err = Open(t.Context(), dir)
	assert.ErrorContains(t, err, "different game")
}

func TestGameWithNoInputScalars(t *testing.T) {
	path, spec := filepath.Join(t.TempDir(), "games.bin"), Spec{Name: "solo", PlaneShape: []int{1}, PolicyShape: []int{1}}
	w, err := OpenWriter(t.Context(), path, kv.Create, spec, writer.Compact())
	require.NoError(t, err)
	board := Board{Planes: []bool{true}}
	moves := slices.Repeat([]Position{{Board: board, Moves: []uint32{0}, Policy: []float32{1}}}, 1001)
	id := add(t, w, Game{Positions: moves, Final: board, Outcome: Won, Winner: 1})
	require.NoError(t, w.Close())

	d := open(t, path)
	got, err := d.Game(id)
	require.NoError(t, err)
	assert.Equal(t, []int{1001, 1}, []int{len(got.Positions), got.Winner})
	assert.Equal(t, []bool{true, true}, next(t, newSampler(t, d, SamplerOptions{Size: 2})).Planes)
}

func TestOtherDatasetsAreNotGames(t *testing.T) {
	path := filepath.Join(t.TempDir(), "numbers.bin")
	w, err := writer.Open(path, kv.Create)
	require.NoError(t, err)
	require.NoError(t, errors.Join(w.PutTensor("one", tensor.Scalar(int8(1))), w.Close()))
	_, err = Open(t.Context(), path)
	assert.ErrorIs(t, err, ErrNotGames)
	_, err = OpenWriter(t.Context(), path, kv.Append, toy)
	assert.ErrorContains(t, err, "schemas differ")
}

func TestPartialGamesAreErrors(t *testing.T) {
	dir := toyFolder(t, 0, 4, 4, 4, 4)
	for _, missing := range []string{"g1/000", "g1/002", "g1/004", "g2/004"} {
		path := filepath.Join(t.TempDir(), "partial.bin")
		copyRecords(t, dir, path, missing)
		d := open(t, path)
		_, err := d.Stats(t.Context())
		assert.ErrorIs(t, err, kv.ErrCorrupt, missing)
		for _, err = range d.Games(t.Context()) {
		}
		assert.ErrorIs(t, err, kv.ErrCorrupt, missing)
		_, err = d.Game(missing[:2])
		assert.Error(t, err, missing)
		_, err = d.Game("g0")
		assert.NoError(t, err, missing)
	}
}
