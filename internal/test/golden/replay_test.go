package golden

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/replay"
	"github.com/larderdb/larder/selfplay"
	"github.com/larderdb/larder/writer"
)

var writeReplayTo = flag.String("write-replay", "", "write the golden episodes, games and sampler states to this folder")

// goldenEpisode returns episode i of the golden folder.
func goldenEpisode(i int) replay.Episode {
	var (
		codes   []int32
		rewards []float32
	)
	for step := range 1 + i*37%90 {
		codes, rewards = append(codes, int32(1000*i+step)), append(rewards, float32((i+step)%5))
	}
	return replay.Episode{
		ID: fmt.Sprint("e", i), Time: time.Unix(int64(1e9+i), 0), Generation: int64(i / 3), Terminal: i%3 > 0,
		Steps: writer.Columns{"obs": {Values: tensor.New(codes)}, "reward": {Values: tensor.New(rewards)}},
	}
}

const goldenEpisodes = 10

// goldenSamplers are the options of the saved samplers, which Python's tests have too.
var goldenSamplers = map[string]replay.SamplerOptions{
	"uniform": {Size: 16, Seed: 7, Window: 100, Growth: &replay.Growth{Exponent: 0.65, Rate: 0.4}, History: 1},
	"weights": {Size: 16, Seed: 7, Weights: &replay.Weights{Field: "reward", Share: 0.5}, Generations: &replay.Generations{First: 1, Last: 2}},
	"priorities": {
		Size: 16, Seed: 7, Window: 300, MaxReuse: 0.5, Priorities: &replay.Priorities{Alpha: 0.6, Beta: 0.4, Epsilon: 1e-8},
		Returns: &replay.Returns{Field: "reward", N: 3, Discount: 0.5},
	},
}

// savedSampler is a sampler's state after three batches, and the batch that follows.
type savedSampler struct {
	State   replay.State `json:"state"`
	IDs     []int64      `json:"ids"`
	Obs     []int32      `json:"obs"`
	Weights []float32    `json:"weights"`
	Returns []float32    `json:"returns"`
}

func nextOf(t *testing.T, s *replay.Sampler) (saved savedSampler) {
	var err error
	saved.State, err = s.State(t.Context())
	require.NoError(t, err)
	b, err := s.Next(t.Context())
	require.NoError(t, err)
	b = b.Clone()
	saved.IDs, saved.Weights, saved.Returns = b.IDs, b.Weights, b.Returns
	saved.Obs, err = tensor.Values[int32](b.Field("obs"))
	require.NoError(t, err)
	return saved
}

func fourthBatch(t *testing.T, d *replay.Dataset, o replay.SamplerOptions) savedSampler {
	s, err := d.NewSampler(t.Context(), o)
	require.NoError(t, err)
	for range 3 {
		if drawn := nextOf(t, s); o.Priorities != nil {
			priorities := make([]float64, o.Size)
			for i, code := range drawn.Obs {
				priorities[i] = float64(code%7) + 0.25
			}
			require.NoError(t, s.UpdatePriorities(drawn.IDs, priorities))
		}
	}
	return nextOf(t, s)
}

var (
	ownSpec   = selfplay.Spec{Name: "own", PlaneShape: []int{2}, PolicyShape: []int{2}}
	ownSchema = format.Schema{{Name: "score", DType: tensor.Float32}}
)

func writeReplay(t *testing.T, dir string) {
	require.NoError(t, os.MkdirAll(dir, 0o777))
	for turn, name := range []string{"b", "a"} {
		w, err := replay.OpenWriter(t.Context(), filepath.Join(dir, "episodes"), kv.Append, writer.Shards(name, 0))
		require.NoError(t, err)
		for i := turn; i < goldenEpisodes; i += 2 {
			_, err = w.Append(goldenEpisode(i))
			require.NoError(t, err)
		}
		require.NoError(t, w.Close())
	}
	d, err := replay.Open(t.Context(), filepath.Join(dir, "episodes"))
	require.NoError(t, err)
	defer d.Close()
	samplers := map[string]savedSampler{}
	for name, o := range goldenSamplers {
		samplers[name] = fourthBatch(t, d, o)
	}
	writeJSON(t, filepath.Join(dir, "samplers.json"), samplers)

	w, err := selfplay.OpenWriter(t.Context(), filepath.Join(dir, "own-fields.bin"), kv.Create, ownSpec, writer.Schema(ownSchema))
	require.NoError(t, err)
	board := selfplay.Board{Planes: []bool{true, false}, Fields: format.Sample{"score": tensor.Scalar[float32](6.5)}}
	move := selfplay.Position{Board: board, Moves: []uint32{1}, Policy: []float32{1}, Move: 1}
	_, err = w.Append(selfplay.Game{ID: "g", Positions: []selfplay.Position{move}, Final: board, Outcome: selfplay.Drawn})
	require.NoError(t, errors.Join(err, w.Close()))
}

func TestEpisodesAndSamplerStates(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "replay")
	if *writeReplayTo != "" {
		writeReplay(t, *writeReplayTo)
	}
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("..", "..", "..", "testdata", "golden", "v2", "replay"))))
	d, err := replay.Open(t.Context(), filepath.Join(dir, "episodes"))
	require.NoError(t, err)
	defer d.Close()
	count := 0
	for got, err := range d.Episodes(t.Context()) {
		require.NoError(t, err)
		want := goldenEpisode(count)
		for name, column := range want.Steps {
			require.True(t, column.Values.Equal(got.Steps[name].Values))
		}
		want.Steps, got.Steps = nil, nil
		require.Equal(t, want, got)
		count++
	}
	require.Equal(t, goldenEpisodes, count)

	text, err := os.ReadFile(filepath.Join(dir, "samplers.json"))
	require.NoError(t, err)
	var samplers map[string]savedSampler
	require.NoError(t, json.Unmarshal(text, &samplers))
	for name, o := range goldenSamplers {
		want, fresh := samplers[name], fourthBatch(t, d, o)
		o.Resume = &want.State
		resumed, err := d.NewSampler(t.Context(), o)
		require.NoError(t, err)
		for _, got := range []savedSampler{fresh, nextOf(t, resumed)} {
			require.Equal(t, []any{want.IDs, want.Obs, want.Returns, want.State.Credit}, []any{got.IDs, got.Obs, got.Returns, got.State.Credit}, name)
			require.InEpsilonSlice(t, want.Weights, got.Weights, 1e-6, name)
		}
	}

	games, err := selfplay.Open(t.Context(), filepath.Join(dir, "own-fields.bin"))
	require.NoError(t, err)
	defer games.Close()
	g, err := games.Game("g")
	require.NoError(t, err)
	require.True(t, tensor.Scalar[float32](6.5).Equal(g.Final.Fields["score"]))
}
