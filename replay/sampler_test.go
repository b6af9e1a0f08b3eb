package replay_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/replay"
	"github.com/larderdb/larder/writer"
)

// requireSteps compares sequence i with the steps of e from first on. If e is nil, all
// its rows must be masked.
func requireSteps(t *testing.T, s *replay.Steps, i int, e *toy, first int) {
	notes, err := tensor.Strings(s.Field("note"))
	require.NoError(t, err)
	codes, lists, offsets := values[int32](t, s.Field("obs")), values[int32](t, s.Field("list")), s.Offsets("list")
	for j := range s.Length {
		row, code, text := i*s.Length+j, int32(0), ""
		if step := first + j; e != nil && step >= 0 && step < e.steps {
			code, text = e.code(step), note(e.code(step))
			require.Equal(t, []int32{code}, values[int32](t, s.Row("obs", row)))
		}
		require.Equal(t, []any{code != 0, code != 0, code, text}, []any{s.Valid[row], s.Records[row] >= 0, codes[row], notes[row]})
		require.True(t, slices.Equal(list(code), lists[offsets[row]:offsets[row+1]]))
	}
}

func TestSequencesAndReturnsAgreeWithAPlainModel(t *testing.T) {
	b := newBuffer(t, 1, 1, 6, 2, 9, 4, 1, 13, 3)
	d := open(t, b.dir)
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 0))
		o := replay.SamplerOptions{Size: 40, Seed: seed, Window: random.IntN(2) * 22, History: random.IntN(4), Unroll: random.IntN(3) * random.IntN(4)}
		if seed%4 > 0 {
			o.Returns = &replay.Returns{Field: "reward", N: 1 + random.IntN(5), Discount: []float64{0, 0.9, 1}[random.IntN(3)]}
		}
		if seed%3 == 0 {
			o.Priorities = &replay.Priorities{Alpha: 1}
		}
		s := newSampler(t, d, o)
		for _, batch := range []*replay.Batch{next(t, s).Clone(), next(t, s)} {
			require.Equal(t, slices.DeleteFunc([]int{40, o.History + 1 + o.Unroll}, func(n int) bool { return n == 1 }), batch.Field("obs").Shape())
			for i := range batch.Size {
				e, step := b.find(values[int32](t, batch.Field("obs"))[i*batch.Length+o.History])
				require.Equal(t, []any{e.id(), e.generation(), step, e.terminal}, []any{string(batch.EpisodeID(i)), batch.Generations[i], batch.Indexes[i], batch.Terminal[i]})
				requireSteps(t, &batch.Steps, i, &e, step-o.History)
				if o.Returns == nil {
					continue
				}
				sum, discount, at, going := 0.0, 1.0, step, &e
				for at < step+o.Returns.N && going != nil && (e.terminal || at < e.steps-1) {
					sum += discount * float64(reward(e.code(at)))
					discount *= o.Returns.Discount
					if at++; at == e.steps {
						going, discount = nil, 0
					}
				}
				require.Greater(t, at, step)
				require.InDeltaSlice(t, []float64{sum, discount}, []float32{batch.Returns[i], batch.Discounts[i]}, 1e-5)
				requireSteps(t, batch.Next, i, going, at-o.History)
			}
		}
	}
}

func TestConversionsApplyToSequences(t *testing.T) {
	s := newSampler(t, open(t, newBuffer(t, 2).dir), replay.SamplerOptions{
		Size: 1, Window: 1, History: 2, Fields: []string{"obs", "list"},
		Convert: map[string]reader.Conversion{"obs": {DType: tensor.Float32, Divide: 2}, "list": {Pad: true, PadValue: -1, Shape: []int{3}}},
	})
	b := next(t, s)
	assert.Equal(t, []float32{0, 500, 500.5}, values[float32](t, b.Field("obs")))
	assert.True(t, tensor.New([]int32{0, 0, 0, 1000, -1, -1, 1001, 1001, -1}, 1, 3, 3).Equal(b.Field("list")))
	assert.ErrorContains(t, b.Field("reward").Err(), "not in the batch")
}

func TestTheWindowGrowsAsKataGosDoes(t *testing.T) {
	g := replay.Growth{Exponent: 0.65, Rate: 0.4}
	assert.Equal(t, 250_000, g.Size(250_000, 10))
	assert.InDelta(t, 474_967, g.Size(250_000, 1e6), 1)
	assert.InDelta(t, 7_654_480, g.Size(250_000, 1e8), 1)
	g.Max = 300_000
	assert.Equal(t, 300_000, g.Size(250_000, 1e6))

	// Pruning lowers Len but not Produced.
	b := newBuffer(t, uneven...)
	b.add(uneven...)
	editFolder(t, b.dir, 0, 150)
	d := open(t, b.dir)
	require.Less(t, d.Len(), d.Produced())
	require.Len(t, b.newest(0), d.Produced())
	s := newSampler(t, d, replay.SamplerOptions{Size: 2000, Window: 18, Growth: &replay.Growth{Exponent: 1, Rate: 0.25}})
	requireDistribution(t, s, massesOf(b.newest(18+(d.Produced()-18)/4), func(int32) float64 { return 1 }))
}

func TestTheReuseLimitMakesTheTrainerWait(t *testing.T) {
	b := newBuffer(t)
	d := open(t, b.dir)
	s := newSampler(t, d, replay.SamplerOptions{Size: 10, Window: 20, MaxReuse: 2.5})
	spend := func() (batches int) {
		require.NoError(t, d.Refresh(t.Context()))
		for ; ; batches++ {
			if lacking, err := s.Lacking(t.Context()); err != nil || lacking > 0 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
				_, err = s.Next(ctx)
				cancel()
				require.ErrorIs(t, err, context.DeadlineExceeded)
				return batches
			}
			next(t, s)
		}
	}
	assert.Equal(t, 0, spend())
	b.add(11)
	assert.Equal(t, 2, spend())
	b.add(1)
	assert.Equal(t, 1, spend(), "what was left over counts")
	b.add(500)
	assert.Equal(t, 5, spend(), "no more is saved up than a window's worth")

	var group sync.WaitGroup
	group.Go(func() {
		_, err := s.Next(t.Context())
		assert.NoError(t, err)
	})
	b.add(3)
	saved(t, s) // which a waiting Next does not block
	b.add(1)
	group.Wait()
}

func TestGenerationsCanChange(t *testing.T) {
	b := newBuffer(t, uneven...)
	d := open(t, b.dir)
	s := newSampler(t, d, replay.SamplerOptions{Size: 50, Generations: &replay.Generations{First: 4, Last: math.MaxInt64}})
	_, err := s.Next(t.Context())
	require.ErrorIs(t, err, replay.ErrEmpty)
	b.add(3, 3)
	require.NoError(t, d.Refresh(t.Context()))
	assert.Equal(t, []int64{4}, slices.Compact(next(t, s).Generations))
	require.NoError(t, s.SetGenerations(replay.Generations{First: 2, Last: 2}))
	assert.Equal(t, []int64{2}, slices.Compact(next(t, s).Generations))
}

func TestAPlainDatasetIsEpisodesOfOneStep(t *testing.T) {
	dir := t.TempDir()
	for age, name := range []string{"a", "b"} {
		path := filepath.Join(dir, name+".bin")
		w, err := writer.Open(path, kv.Create)
		require.NoError(t, err)
		for i := range int32(40) {
			code := int32(100*age) + i
			require.NoError(t, w.Put(fmt.Sprint("row/", code), writer.Sample{"obs": tensor.Scalar(code), "targets": tensor.New([]float32{9, weight(code)})}))
		}
		require.NoError(t, errors.Join(w.Close(), os.Chtimes(path, time.Time{}, time.Now().Add(-time.Duration(age)*time.Hour))))
	}
	d, masses := open(t, dir), map[int32]float64{}
	for i := range int32(40) {
		if masses[i] = float64(weight(i)); i >= 30 {
			masses[100+i] = masses[i]
		}
	}
	requireDistribution(t, newSampler(t, d, replay.SamplerOptions{Size: 2000, Window: 50, Weights: &replay.Weights{Field: "targets", Element: 1}}), masses)

	b := next(t, newSampler(t, d, replay.SamplerOptions{Size: 1, Window: 1, History: 1, Unroll: 1, Returns: &replay.Returns{Field: "obs", N: 3, Discount: 1}}))
	assert.Equal(t, []any{[]bool{false, true, false}, "row/39", []float32{39}, []float32{0}}, []any{b.Valid, string(b.EpisodeID(0)), b.Returns, b.Discounts})
	e, err := d.Episode("row/7")
	require.NoError(t, err)
	assert.Equal(t, []int32{7}, values[int32](t, e.Steps["obs"].Values))
	_, err = replay.OpenWriter(t.Context(), dir, kv.Append, writer.Shards("w", 0))
	assert.ErrorContains(t, err, "the schemas differ")
}

func TestACopiedShardHasIDsOfItsOwn(t *testing.T) {
	b := newBuffer(t, 5)
	data, err := os.ReadFile(filepath.Join(b.dir, "b-000001.bin"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(b.dir, "copy.bin"), data, 0o600))
	ids := next(t, newSampler(t, open(t, b.dir), replay.SamplerOptions{Size: 500})).IDs
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(ids))), 10)
}

func TestOptionsAreChecked(t *testing.T) {
	d := open(t, newBuffer(t, 3).dir)
	for want, o := range map[string]replay.SamplerOptions{
		"history -1":               {History: -1},
		"batch row count":          {History: math.MaxInt, Unroll: math.MaxInt},
		"reuse limit is NaN":       {MaxReuse: math.NaN()},
		"needs a window":           {Growth: &replay.Growth{Exponent: 1}},
		"exponent is 0":            {Window: 1, Growth: &replay.Growth{}},
		"no generations from 2":    {Generations: &replay.Generations{First: 2}},
		"alpha is -1":              {Priorities: &replay.Priorities{Alpha: -1}},
		"share is 2":               {Weights: &replay.Weights{Field: "weight", Share: 2}},
		"has no element 1":         {Weights: &replay.Weights{Field: "weight", Element: 1}},
		"not numeric":              {Weights: &replay.Weights{Field: "list"}},
		"at least one step":        {Returns: &replay.Returns{Field: "reward"}},
		"discount is 1.5":          {Returns: &replay.Returns{Field: "reward", N: 1, Discount: 1.5}},
		`reward: field "r" is not`: {Returns: &replay.Returns{Field: "r", N: 1}},
		`"_episode" is not in`:     {Fields: []string{"_episode"}},
		"a conversion is given":    {Convert: map[string]reader.Conversion{"x": {}}},
		"no Keep":                  {Filter: &replay.Filter{}},
		"needs a state":            {CatchUp: true},
	} {
		o.Size = 1
		_, err := d.NewSampler(t.Context(), o)
		assert.ErrorContains(t, err, want)
	}
}

func TestAFailedBatchUsesNothingUp(t *testing.T) {
	d, failure := open(t, newBuffer(t, 9).dir), errors.New("no")
	s := newSampler(t, d, replay.SamplerOptions{Size: 4, MaxReuse: 1, Transform: func(*replay.Batch) error { return failure }})
	before := saved(t, s)
	_, err := s.Next(t.Context())
	require.ErrorIs(t, err, failure)
	assert.Equal(t, before, saved(t, s))
}
