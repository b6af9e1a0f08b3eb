package kzero

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/kv"
)

var toy = Spec{Name: "toy", PlaneShape: []int{1, 3, 3}, InputScalars: 2, PolicyShape: []int{3, 3}}

// The bytes in a toy position with no policy, and with one.
const (
	toyFinalSize = 4*NumScalars + 2 + 4*2
	toySize      = toyFinalSize + 2*8
)

// toyGame returns a game of n moves that the first player wins.
func toyGame(n int) []Position {
	game := make([]Position, n+1)
	for ply := range game {
		p := &game[ply]
		p.Scalars = Scalars{Ply: float32(ply), GameLength: float32(n), Move: -1, Result: Values{Value: 1, Win: 1}}
		p.Planes, p.InputScalars = []byte{byte(ply), 1}, []float32{float32(n), 0.5}
		if ply == n {
			p.Scalars.IsFinal, p.Scalars.IsTerminal = 1, 1
			continue
		}
		p.Scalars.MoveCount, p.Scalars.Move = 2, 8
		p.PolicyIndex, p.PolicyValue = []uint32{8, 3}, []float32{0.25, 0.75}
	}
	return game
}

func writeSet(t testing.TB, layout Layout, games ...[]Position) string {
	name := filepath.Join(t.TempDir(), "run.v1")
	w, err := Create(name, layout, false)
	require.NoError(t, err)
	for _, game := range games {
		require.NoError(t, w.Append(game))
	}
	require.NoError(t, w.Finish())
	return name
}

func drain(r *Reader) (games [][]Position, err error) {
	for {
		game, err := r.Next()
		if errors.Is(err, io.EOF) {
			return games, nil
		} else if err != nil {
			return games, err
		}
		game = slices.Clone(game)
		for i := range game {
			p := &game[i]
			p.Extra, p.Planes, p.InputScalars = slices.Concat(p.Extra), slices.Concat(p.Planes), slices.Concat(p.InputScalars)
			p.PolicyIndex, p.PolicyValue = slices.Concat(p.PolicyIndex), slices.Concat(p.PolicyValue)
		}
		games = append(games, game)
	}
}

func readSet(name string) ([][]Position, error) {
	r, err := Open(name)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return drain(r)
}

func read(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func entries(t *testing.T, dir string) (names []string) {
	list, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, e := range list {
		names = append(names, e.Name())
	}
	return names
}

func TestRoundTripByAnyName(t *testing.T) {
	want := [][]Position{toyGame(3), toyGame(1)}
	want[1][1].Scalars.IsTerminal, want[1][1].Scalars.HitMoveLimit = 0, 1
	want[1][0].Scalars.Result = Values{Draw: 1}
	name := writeSet(t, Layout{Spec: toy}, want...)
	assert.Equal(t, []string{"run.v1.bin", "run.v1.json", "run.v1.off"}, entries(t, filepath.Dir(name)))

	want[1][0].Scalars.GameID, want[1][1].Scalars.GameID = 1, 1
	for _, ext := range []string{"", ".json", ".bin", ".off"} {
		assert.True(t, Detect(name+ext), ext)
		got, err := readSet(name + ext)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	names, err := json.Marshal(ScalarNames())
	require.NoError(t, err)
	assert.JSONEq(t, `{"game": "toy", "input_bool_shape": [1,3,3], "input_scalar_count": 2, "policy_shape": [3,3],
		"game_count": 2, "position_count": 6, "includes_terminal_positions": true, "includes_game_start_indices": true,
		"max_game_length": 3, "min_game_length": 1, "root_wdl": [0.5,0.5,0], "hit_move_limit": 0.5, "scalar_names": `+string(names)+`}`,
		string(read(t, name+".json")))
}

func TestRealSetsAreRewrittenExactly(t *testing.T) {
	for set, positions := range map[string]int{"chess": 30111, "older": 257} {
		source := strings.TrimSuffix(testenv.Shared(t, "selfplay/"+set+".json"), ".json")
		r, err := Open(source)
		require.NoError(t, err)
		defer r.Close()
		_, n := r.Len()
		assert.Equal(t, positions, n)
		games, err := drain(r)
		require.NoError(t, err)
		name := writeSet(t, r.Layout(), games...)
		for _, ext := range []string{".bin", ".off"} {
			assert.True(t, slices.Equal(read(t, source+ext), read(t, name+ext)), set+ext)
		}
	}
}

func TestOlderAndUnknownScalars(t *testing.T) {
	game := toyGame(2)[:2]
	game[0].Extra, game[1].Extra = []float32{5}, []float32{6}
	layout := Layout{toy, []string{"game_length", "temperature", "pos_index", "available_mv_count", "final_v"}, true, true}
	name := writeSet(t, layout, game)
	assert.Len(t, read(t, name+".bin"), 2*(toySize-4*21))
	assert.NotContains(t, string(read(t, name+".json")), "includes_")

	got, err := readSet(name)
	require.NoError(t, err)
	p := got[0][1]
	assert.Equal(t, []float32{6}, p.Extra)
	assert.Equal(t, []float32{1, 2, 1, 1, -1, 2, 0},
		[]float32{p.Scalars.Ply, p.Scalars.GameLength, p.Scalars.Result.Value, p.Scalars.IsFullSearch, p.Scalars.Move, p.Scalars.Result.MovesLeft, p.Scalars.IsFinal})
	assert.True(t, math.IsNaN(float64(p.Scalars.Net.Value)))
}

func TestNaNPolicyIsKept(t *testing.T) {
	game := toyGame(1)
	game[0].PolicyValue[1] = math.Float32frombits(0x7fa00001)
	got, err := readSet(writeSet(t, Layout{Spec: toy}, game))
	require.NoError(t, err)
	assert.Equal(t, uint32(0x7fa00001), math.Float32bits(got[0][0].PolicyValue[1]))
}

func TestBadSetsAreRefused(t *testing.T) {
	type change = func([]byte) []byte
	remove := func([]byte) []byte { return nil }
	cut := func(n int) change { return func(b []byte) []byte { return b[:len(b)-n] } }
	word := func(at int, v uint32) change {
		return func(b []byte) []byte { binary.LittleEndian.PutUint32(b[at:], v); return b }
	}
	scalar := func(position int, name string, v float32) change {
		return word(position*toySize+4*slices.Index(ScalarNames(), name), math.Float32bits(v))
	}
	text := func(from, to string) change {
		return func(b []byte) []byte { return []byte(strings.Replace(string(b), from, to, 1)) }
	}
	for _, c := range []struct {
		ext    string
		change change
		want   string
	}{
		{".json", remove, "unfinished"},
		{".bin", remove, "incomplete"},
		{".off", remove, "incomplete"},
		{".json", cut(9), "not whole JSON"},
		{".json", text(`"game_count"`, `"games"`), `"game_count" is missing`},
		{".json", text(`"game_count": 2`, `"game_count": "2"`), "game_count"},
		{".json", text(`"game_count": 2`, `"game_count": -2`), "cannot both be right"},
		{".json", text(`"position_count": 7`, `"position_count": 9223372036854775807`), "call for"},
		{".json", text(`"max_game_length": 3`, `"max_game_length": 4`), "the games have 2 to 3 moves"},
		{".json", text(`"input_scalar_count": 2`, `"input_scalar_count": 1`), "run.v1.bin: game 0, ply 0"},
		{".json", text(`"input_scalar_count": 2`, `"input_scalar_count": 99999999`), "past the limit"},
		{".json", text(`"pos_index"`, `"ply"`), `lacks "pos_index"`},
		{".json", text(`"net_v"`, `"zero_v"`), `"zero_v" twice`},
		{".off", cut(8), "cut short"},
		{".off", word(16, 1), "game 0, ply 2: it gives the position's offset as 1"},
		{".off", word(64, 3), "game 1, ply 0: it gives the game's first position as 3"},
		{".bin", cut(1), "game 1, ply 2, at offset 764: cut short"},
		{".bin", cut(400), "cut short"},
		{".bin", func(b []byte) []byte { return append(b, 0) }, "1 bytes follow the last position"},
		{".bin", scalar(1, "pos_index", 2), "ply 1, at offset 130: pos_index is 2"},
		{".bin", scalar(1, "game_id", 1), "game_id is 1"},
		{".bin", scalar(1, "game_length", 4), "game_length is 4"},
		{".bin", scalar(0, "game_length", 1e7), "past the limit"},
		{".bin", scalar(1, "is_final_position", 1), "is_final_position"},
		{".bin", scalar(1, "played_mv", 9), "played_mv is 9"},
		{".bin", scalar(1, "available_mv_count", float32(math.NaN())), "not a count"},
		{".bin", scalar(1, "available_mv_count", 1e6), "cut short"},
		{".bin", word(toyFinalSize, 9), "policy index 9 is out of range"},
		{".bin", word(toyFinalSize+8, 0), "sums to 0.75"},
	} {
		name := writeSet(t, Layout{Spec: toy}, toyGame(3), toyGame(2))
		if data := c.change(read(t, name+c.ext)); data == nil {
			require.NoError(t, os.Remove(name+c.ext))
		} else {
			require.NoError(t, os.WriteFile(name+c.ext, data, 0o666))
		}
		_, err := readSet(name)
		assert.ErrorContains(t, err, c.want)
		assert.ErrorContains(t, err, name)
		assert.Equal(t, c.want == "past the limit", errors.Is(err, kv.ErrTooLarge), c.want)
		assert.True(t, Detect(name+".json") && Detect(name+".bin") && Detect(name+".off"), c.want)
	}
}

func TestEditedDescriptionIsRead(t *testing.T) {
	name := writeSet(t, Layout{Spec: toy}, toyGame(3))
	text := strings.ReplaceAll(string(read(t, name+".json")), "\n", "\r\n")
	require.NoError(t, os.WriteFile(name+".json", []byte("\ufeff{\"note\": null,"+text[1:]), 0o666))
	got, err := readSet(name)
	require.NoError(t, err)
	assert.Equal(t, [][]Position{toyGame(3)}, got)
}

func TestDetectLeavesOtherFilesAlone(t *testing.T) {
	name := writeSet(t, Layout{Spec: toy}, toyGame(1))
	dir := filepath.Dir(name)
	for file, content := range map[string]string{"run.v1.bin": "sg\x01\x00", "run.v1": "x", "tensor.json": `{"data": []}`, "tensor.bin": "\x00"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o666))
	}
	for _, file := range []string{"run.v1.bin", "run.v1", "run.v1.npy", "tensor.json", "tensor.bin", "missing", "."} {
		assert.False(t, Detect(filepath.Join(dir, file)), file)
	}
}

func TestWriterGoesOnAfterABadGame(t *testing.T) {
	name := filepath.Join(t.TempDir(), "set")
	w, err := Create(name, Layout{Spec: toy}, false)
	require.NoError(t, err)
	bad := toyGame(3)
	bad[2].Planes = nil
	assert.ErrorContains(t, w.Append(bad), "game 0, ply 2: the planes take 0 bytes, not 2")
	assert.ErrorContains(t, w.Append(toyGame(3)[:3]), "needs 4 positions")
	assert.ErrorContains(t, w.Append(nil), "no positions")
	require.NoError(t, w.Append(toyGame(2)))
	require.NoError(t, w.Finish())
	assert.ErrorIs(t, w.Append(toyGame(2)), fs.ErrClosed)
	got, err := readSet(name)
	require.NoError(t, err)
	assert.Equal(t, [][]Position{toyGame(2)}, got)
}

func TestOnlyFinishReplacesASet(t *testing.T) {
	name := writeSet(t, Layout{Spec: toy}, toyGame(3))
	_, err := Create(name, Layout{Spec: toy}, false)
	assert.ErrorIs(t, err, fs.ErrExist)

	for _, c := range []struct {
		end   func(*Writer) error
		moves int
	}{{(*Writer).Close, 3}, {(*Writer).Finish, 1}} {
		w, err := Create(name, Layout{Spec: toy}, true)
		require.NoError(t, err)
		require.NoError(t, w.Append(toyGame(1)))
		require.NoError(t, c.end(w))
		got, err := readSet(name)
		require.NoError(t, err)
		assert.Equal(t, [][]Position{toyGame(c.moves)}, got)
		assert.Len(t, entries(t, filepath.Dir(name)), 3)
	}
}

func TestEmptySetIsNotWritten(t *testing.T) {
	dir := t.TempDir()
	w, err := Create(filepath.Join(dir, "set"), Layout{Spec: toy}, false)
	require.NoError(t, err)
	assert.ErrorContains(t, w.Finish(), "no games")
	assert.Empty(t, entries(t, dir))
}

func TestSpecValidate(t *testing.T) {
	for want, change := range map[string]func(*Spec){
		"name":                   func(s *Spec) { s.Name = "" },
		"plane shape is missing": func(s *Spec) { s.PlaneShape = nil },
		"negative dimension":     func(s *Spec) { s.PlaneShape = []int{-1} },
		"too many elements":      func(s *Spec) { s.PlaneShape = []int{math.MaxInt, 4} },
		"plane size":             func(s *Spec) { s.PlaneShape = []int{MaxPlaneSize, 2} },
		"policy size":            func(s *Spec) { s.PolicyShape = []int{MaxPolicySize + 1} },
		"no room":                func(s *Spec) { s.PolicyShape = []int{0} },
		"is negative":            func(s *Spec) { s.InputScalars = -1 },
	} {
		spec := toy
		change(&spec)
		assert.ErrorContains(t, spec.Validate(), want)
	}
}
