package replay_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/replay"
	"github.com/larderdb/larder/writer"
)

// toy is an episode as the plain model knows it.
type toy struct {
	number, steps int
	terminal      bool
}

func (e toy) id() string        { return fmt.Sprint("e", e.number) }
func (e toy) generation() int64 { return int64(e.number / 4) }

// code names a step, and is its observation. It is never zero.
func (e toy) code(step int) int32 { return int32(1000*(e.number+1) + step) }

func reward(code int32) float32 { return float32(code%7) - 2.5 }
func weight(code int32) float32 { return float32(code % 5) }
func note(code int32) string    { return fmt.Sprint("step ", code) }
func list(code int32) []int32   { return slices.Repeat([]int32{code}, int(code%3)) }

func (e toy) episode() replay.Episode {
	var (
		codes, lists     []int32
		rewards, weights []float32
		notes            []string
	)
	offsets := []int{0}
	for step := range e.steps {
		code := e.code(step)
		codes, rewards, weights = append(codes, code), append(rewards, reward(code)), append(weights, weight(code))
		notes, lists = append(notes, note(code)), append(lists, list(code)...)
		offsets = append(offsets, len(lists))
	}
	return replay.Episode{
		ID: e.id(), Time: time.Unix(int64(e.number+1), 0), Generation: e.generation(), Terminal: e.terminal,
		Steps: writer.Columns{
			"obs": {Values: tensor.New(codes)}, "reward": {Values: tensor.New(rewards)}, "weight": {Values: tensor.New(weights)},
			"note": {Values: tensor.Texts(notes)}, "list": {Values: tensor.New(lists), Offsets: offsets},
		},
	}
}

// buffer is a folder in which two actors take turns, and what they have appended.
type buffer struct {
	t       *testing.T
	dir     string
	writers [2]*replay.Writer
	all     []toy
}

// uneven are lengths that differ much, so a sampler that drew an episode first would fail.
var uneven = []int{30, 2, 25, 1, 70, 3, 8, 1, 45, 5, 2, 2, 17, 1, 33, 4}

func newBuffer(t *testing.T, lengths ...int) *buffer {
	b := &buffer{t: t, dir: t.TempDir()}
	for i, name := range []string{"b", "a"} {
		w, err := replay.OpenWriter(t.Context(), b.dir, kv.Append, writer.Shards(name, 4000), writer.Level(i))
		require.NoError(t, err)
		t.Cleanup(func() { _ = w.Close() })
		b.writers[i] = w
	}
	b.add(lengths...)
	return b
}

func (b *buffer) add(lengths ...int) {
	for _, steps := range lengths {
		e := toy{len(b.all), steps, len(b.all)%3 > 0}
		_, err := b.writers[e.number%2].Append(e.episode())
		require.NoError(b.t, err)
		b.all = append(b.all, e)
	}
	require.NoError(b.t, errors.Join(b.writers[0].Flush(), b.writers[1].Flush()))
}

// newest returns the codes of the n newest steps, or of all if n is 0.
func (b *buffer) newest(n int) (codes []int32) {
	for _, e := range b.all {
		for step := range e.steps {
			codes = append(codes, e.code(step))
		}
	}
	if n == 0 {
		return codes
	}
	return codes[max(len(codes)-n, 0):]
}

func (b *buffer) find(code int32) (e toy, step int) { return b.all[code/1000-1], int(code % 1000) }

func open(t *testing.T, path string) *replay.Dataset {
	d, err := replay.Open(t.Context(), path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d
}

func newSampler(t *testing.T, d *replay.Dataset, o replay.SamplerOptions) *replay.Sampler {
	s, err := d.NewSampler(t.Context(), o)
	require.NoError(t, err)
	return s
}

func next(t *testing.T, s *replay.Sampler) *replay.Batch {
	b, err := s.Next(t.Context())
	require.NoError(t, err)
	return b
}

func values[T tensor.Element](t *testing.T, field tensor.Tensor) []T {
	flat, err := tensor.Values[T](field)
	require.NoError(t, err)
	return flat
}

// idsOf returns the id of each step in a window, by its code.
func idsOf(t *testing.T, d *replay.Dataset, window int) map[int32]int64 {
	b := next(t, newSampler(t, d, replay.SamplerOptions{Size: 8000, Window: window, Fields: []string{"obs"}}))
	ids := map[int32]int64{}
	for i, code := range values[int32](t, b.Field("obs")) {
		ids[code] = b.IDs[i]
	}
	return ids
}

// requireDistribution is a chi-square test of the draws against a mass for each code.
func requireDistribution(t *testing.T, s *replay.Sampler, masses map[int32]float64) {
	counts, draws, total := map[int32]float64{}, 0.0, 0.0
	for draws < 40_000 {
		for _, code := range values[int32](t, next(t, s).Field("obs")) {
			counts[code]++
			draws++
		}
	}
	for code := range counts {
		require.Positive(t, masses[code], "step %d must not be drawn", code)
	}
	for _, mass := range masses {
		total += mass
	}
	chiSquare, freedom := 0.0, -1.0
	for code, mass := range masses {
		if want := draws * mass / total; mass > 0 {
			chiSquare += (counts[code] - want) * (counts[code] - want) / want
			freedom++
		}
	}
	require.Greater(t, freedom, 20.0)
	require.InDelta(t, freedom, chiSquare, 4*math.Sqrt(2*freedom))
}

func massesOf(codes []int32, mass func(code int32) float64) map[int32]float64 {
	masses := map[int32]float64{}
	for _, code := range codes {
		masses[code] = mass(code)
	}
	return masses
}
