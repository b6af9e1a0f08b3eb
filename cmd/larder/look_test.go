package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rivo/uniseg"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/cmd/larder/internal/preview"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/replay"
	"github.com/larderdb/larder/selfplay"
	"github.com/larderdb/larder/writer"
)

// putAll writes a new store of n records.
func putAll(t *testing.T, path string, n int, record func(i int) writer.Sample, options ...writer.Option) {
	w, err := writer.Open(path, kv.Create, options...)
	require.NoError(t, err)
	for i := range n {
		require.NoError(t, w.Put("", record(i)))
	}
	require.NoError(t, w.Close())
}

func pets(t *testing.T) {
	scratch(t)
	t.Setenv("COLUMNS", "")
	pixels := make([]uint8, 64)
	for i := range pixels {
		pixels[i] = uint8(i)
	}
	putAll(t, "pets.bin", 30, func(i int) writer.Sample {
		return writer.Sample{
			"born": tensor.Scalar(int32(19000 + i)), "image": tensor.New(pixels, 8, 8), "kind": tensor.Scalar(int64(i % 2)),
			"legs": tensor.Scalar(uint8(4)), "legs.valid": tensor.Scalar(i != 1), "note": tensor.Text(strings.Repeat("猫\x1b", i)),
		}
	}, writer.Metadata(map[string]string{
		"arrow.type.born": "date32", "huggingface": `{"info":{"features":{"kind":{"names":["cat","dog"],"_type":"ClassLabel"}}}}`,
	}))
}

func TestHead(t *testing.T) {
	pets(t)
	require.Equal(t, `#  born        image       kind     legs  note
0  2022-01-08  uint8[8 8]  cat (0)  4
1  2022-01-09  uint8[8 8]  dog (1)  null  猫\x1b
`, ok(t, "head pets.bin -n 2").stdout)
	require.Equal(t, "#   kind\n27  dog (1)\n29  dog (1)\n", ok(t, "head pets.bin --where kind=1 --where born>19025 --fields kind").stdout)

	var records []json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(ok(t, "head pets.bin --json --start 3").stdout), &records))
	require.Len(t, records, 10)
	require.JSONEq(t, ok(t, "get pets.bin --index 3 --json").stdout, string(records[0]))
	require.Contains(t, ok(t, "get pets.bin --index 3").stdout, "kind: int64 = 1 (dog)")

	for _, columns := range []int{3, 30, 61, 80} {
		t.Setenv("COLUMNS", fmt.Sprint(columns))
		o := ok(t, "head pets.bin -n 30")
		for line := range strings.Lines(o.stdout) {
			require.LessOrEqual(t, uniseg.StringWidth(line), columns)
		}
		require.Equal(t, columns < 60, strings.Contains(o.stderr, "no room for"), columns)
	}
	fails(t, exitFailure, "head pets.bin --where image=1", "pets.bin", "does not hold one value")
	fails(t, exitFailure, "stats pets.bin --where colour=1", "pets.bin", `"colour" is not in the schema`)
}

func TestHeadOfAPlainStore(t *testing.T) {
	scratch(t)
	write(t, "lines.txt", "one\ntwo\nthree\n")
	require.Regexp(t, `^#.*value\n1.*two\n$`, ok(t, "head lines.txt --from singa-text --start 1 -n 1").stdout)
}

func TestStatsForPeople(t *testing.T) {
	pets(t)
	text := strings.Join(strings.Fields(ok(t, "stats pets.bin").stdout), " ")
	for _, want := range []string{
		"30 records", "born int32 2022-01-08 2022-02-06", "image uint8[8 8] 0 63 31.5 18.473 0 0 1.9 kB",
		"legs uint8 4 4 4 0 0 1 30 B", "note characters 0 14.5 29 43.5", "dog (1) 15 50.0%",
	} {
		require.Contains(t, text, want)
	}
}

// playGames stores two games of one move in each generation. The first mover wins one.
func playGames(t *testing.T, generations int) {
	scratch(t)
	w, err := selfplay.OpenWriter(t.Context(), "games.bin", kv.Create, selfplay.Spec{Name: "tiny", PlaneShape: []int{2, 2, 2}, PolicyShape: []int{4}})
	require.NoError(t, err)
	for i := range 2 * generations {
		move := selfplay.Position{Board: selfplay.Board{Planes: make([]bool, 8)}, Moves: []uint32{1, 3}, Policy: []float32{0.25, 0.75}, Move: 3, Visits: 8}
		_, err := w.Append(selfplay.Game{
			ID: fmt.Sprint("g", i), Generation: int64(i / 2), Positions: []selfplay.Position{move},
			Final: selfplay.Board{Mover: 1, Planes: make([]bool, 8)}, Outcome: selfplay.Won, Winner: i % 2,
		})
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
}

func TestLookingAtGames(t *testing.T) {
	playGames(t, 22)
	game := strings.Join(strings.Fields(ok(t, "get games.bin g3").stdout), " ")
	require.Contains(t, game, "game g3 generation 1")
	require.Contains(t, game, "the first mover lost after 1 moves")
	require.Contains(t, game, "0 0 3 8 +0.00 +0.00 3: 75%, 1: 25% 1 1 final")
	require.Contains(t, ok(t, "get games.bin g3/000").stdout, "  zero_visits = 8\n")
	require.Contains(t, ok(t, "head games.bin").stdout, "plays 3, mover wins")
	fails(t, exitFailure, "get games.bin g99", `"g99"`, "not found")

	var whole struct {
		ID      string
		Records []struct{ Scalars map[string]any }
	}
	require.NoError(t, json.Unmarshal([]byte(ok(t, "get games.bin g3 --json").stdout), &whole))
	require.Len(t, whole.Records, 2)
	require.EqualValues(t, 3, whole.Records[0].Scalars["played_mv"])

	sum := info(t, "games.bin")
	require.Equal(t, 88, sum.Produced)
	require.Equal(t, selfplay.Stats{Games: 44, Positions: 88, Shortest: 1, Mean: 1, Longest: 1, RootWDL: [3]float64{0.5, 0, 0.5}}, *sum.Games)
	require.Len(t, sum.Generations, 22)
	require.Regexp(t, `\n21 +2 +1.0 +50.0% +0.0% +50.0% +\d+\nand 2 older ones`, ok(t, "info games.bin").stdout)

	ok(t, "preview games.bin games.html --where mover=1 --count 2")
	require.Equal(t, 2, strings.Count(read(t, "games.html"), `"first":1`), "each game opens at a position that matches")
	require.Contains(t, read(t, "games.html"), "Games an hour")
}

func TestLookingAtEpisodes(t *testing.T) {
	setPartTime(t, time.Hour)
	scratch(t)
	w, err := replay.OpenWriter(t.Context(), "buffer.bin", kv.Create)
	require.NoError(t, err)
	start := time.Now().Add(-time.Hour)
	for i := range 25_000 {
		rewards := []float32{2, 3.5, 1}[:1+i%3]
		_, err := w.Append(replay.Episode{
			ID: fmt.Sprint("e", i), Time: start.Add(time.Duration(i) * time.Second / 10), Terminal: i%2 == 0,
			Steps: writer.Columns{"reward": {Values: tensor.New(rewards)}},
		})
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	require.Regexp(t, `result +cut short\n\nstep +reward\n0 +2\n1 +3.5\n$`, ok(t, "get buffer.bin e1").stdout)
	require.Regexp(t, `\n0 +25000 +2.0 +50.0% +36000\n`, ok(t, "info buffer.bin").stdout)

	// There are too many to read them all, and long ones are drawn more often.
	ok(t, "preview buffer.bin buffer.html")
	page := read(t, "buffer.html")
	require.Contains(t, page, "Estimated from 20,000 episodes")
	require.Regexp(t, `Mean return</b>.*\n.*"figure">4\.6\d*<`, page)
	require.Regexp(t, `Episodes an hour</b>.*\n.*"figure">3[56]\d\d\d<`, page)
}

func setPartTime(t *testing.T, limit time.Duration) {
	was := preview.PartTime
	t.Cleanup(func() { preview.PartTime = was })
	preview.PartTime = limit
}

func TestAPageIsBounded(t *testing.T) {
	setPartTime(t, time.Hour)
	scratch(t)
	require.NoError(t, os.Mkdir("empty", 0o777))
	ok(t, "preview empty empty.html")
	require.Contains(t, read(t, "empty.html"), "no records yet")
	fails(t, exitFailure, "preview empty empty.html", "empty.html", "exists")

	putAll(t, "wide.bin", 40, func(i int) writer.Sample {
		sample := writer.Sample{"a": tensor.New([]float64{math.NaN(), math.Inf(1), math.MaxFloat64, -math.MaxFloat64}), "b": tensor.Scalar(int64(i) << 56)}
		for k := range 120 {
			sample[fmt.Sprint("text", k)] = tensor.Text(strings.Repeat("<", 600))
		}
		return sample
	})
	o := ok(t, "preview wide.bin wide.html --count 1000")
	require.Contains(t, o.stderr, "first 100 of 122 fields")
	require.Contains(t, o.stderr, "to keep the page small")
	require.Less(t, len(read(t, "wide.html")), 10<<20)
	require.NotRegexp(t, ` d="[^"]*(NaN|Inf)`, read(t, "wide.html"))
	ok(t, "stats wide.bin --json --fields a,b")

	ok(t, "preview wide.bin none.html --where b=1")
	require.Contains(t, read(t, "none.html"), "0 records where b = 1")

	setPartTime(t, 0)
	require.Regexp(t, "stopped", ok(t, "preview wide.bin late.html").stderr)
	require.Contains(t, read(t, "late.html"), "text10")
}
