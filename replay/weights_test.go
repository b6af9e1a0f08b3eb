package replay_test

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/replay"
)

func TestEachWeightingHasItsDistribution(t *testing.T) {
	b := newBuffer(t, uneven...)
	d := open(t, b.dir)
	when := func(holds bool) float64 { return map[bool]float64{true: 1}[holds] }
	even := &replay.Filter{Fields: []string{"obs"}, Keep: func(steps *reader.Batch, i int) bool { return values[int32](t, steps.Field("obs"))[i]%2 == 0 }}
	returns := &replay.Returns{Field: "reward", N: 1, Next: []string{}}
	hasNext := func(code int32) float64 {
		e, step := b.find(code)
		return when(e.terminal || step < e.steps-1)
	}
	surprise := func(code int32) float64 {
		e, _ := b.find(code)
		sum := 0.0
		for step := range e.steps {
			sum += float64(weight(e.code(step)))
		}
		if sum == 0 {
			return 1
		}
		return 0.5 + 0.5*float64(e.steps)*float64(weight(code))/sum
	}
	for name, c := range map[string]struct {
		replay.SamplerOptions
		mass func(code int32) float64
	}{
		"uniform": {replay.SamplerOptions{}, func(int32) float64 { return 1 }},
		"window":  {replay.SamplerOptions{Window: 150}, func(int32) float64 { return 1 }},
		"filter":  {replay.SamplerOptions{Window: 150, Filter: even}, func(code int32) float64 { return when(code%2 == 0) }},
		"returns": {replay.SamplerOptions{Returns: returns}, hasNext},
		"generations": {replay.SamplerOptions{Window: 150, Generations: &replay.Generations{First: 1, Last: 2}}, func(code int32) float64 {
			e, _ := b.find(code)
			return when(e.generation() == 1 || e.generation() == 2)
		}},
		"field":    {replay.SamplerOptions{Window: 200, Weights: &replay.Weights{Field: "weight"}}, func(code int32) float64 { return float64(weight(code)) }},
		"surprise": {replay.SamplerOptions{Window: 150, Weights: &replay.Weights{Field: "weight", Share: 0.5}}, surprise},
		"first priorities": {
			replay.SamplerOptions{Weights: &replay.Weights{Field: "weight"}, Priorities: &replay.Priorities{Alpha: 0.5, Epsilon: 0.25}, Filter: even, Returns: returns},
			func(code int32) float64 {
				return when(code%2 == 0) * hasNext(code) * math.Sqrt(float64(weight(code))+0.25)
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.Size, c.Seed, c.Fields = 2000, 7, []string{"obs"}
			requireDistribution(t, newSampler(t, d, c.SamplerOptions), massesOf(b.newest(c.Window), c.mass))
		})
	}
}

func TestPrioritiesFollowUpdatesThroughRefreshesAndEdits(t *testing.T) {
	const window, alpha, beta = 200, 0.6, 0.4
	b := newBuffer(t, uneven...)
	d := open(t, b.dir)
	s := newSampler(t, d, replay.SamplerOptions{Size: 2000, Window: window, Fields: []string{"obs"}, Priorities: &replay.Priorities{Alpha: alpha, Beta: beta}})
	random, priorities, highest := rand.New(rand.NewPCG(1, 2)), map[int32]float64{}, 1.0
	known := map[int32]int64{}
	for round := range 4 {
		// New steps have the highest priority so far.
		codes := b.newest(window)
		for _, code := range codes {
			if _, ok := priorities[code]; !ok {
				priorities[code] = highest
			}
		}
		masses := massesOf(codes, func(code int32) float64 { return math.Pow(priorities[code], alpha) })
		requireDistribution(t, s, masses)
		least := slices.Min(slices.DeleteFunc(slices.Collect(maps.Values(masses)), func(mass float64) bool { return mass == 0 }))
		batch := next(t, s)
		for i, code := range values[int32](t, batch.Field("obs")) {
			require.InEpsilon(t, math.Pow(masses[code]/least, -beta), batch.Weights[i], 1e-5)
		}

		// Ids last, and updates of steps that have gone count for nothing.
		for code, id := range idsOf(t, open(t, b.dir), window) {
			require.Equal(t, cmp.Or(known[code], id), id)
			known[code] = id
		}
		for _, code := range slices.Sorted(maps.Keys(known)) {
			if !slices.Contains(codes, code) {
				require.NoError(t, s.UpdatePriorities([]int64{known[code], -1, math.MaxInt64}, []float64{1e9, 1e9, 1e9}))
			} else if random.IntN(2) == 0 {
				priorities[code] = float64(random.IntN(4+round)) * 1.5
				highest = max(highest, priorities[code])
				require.NoError(t, s.UpdatePriorities([]int64{known[code], known[code]}, []float64{0.5, priorities[code]}))
			}
		}
		b.add(9, 31, 20)
		editFolder(t, b.dir, round, window)
		require.NoError(t, d.Refresh(t.Context()))
	}
}

// editFolder prunes in even rounds and compacts in odd ones.
func editFolder(t *testing.T, dir string, round, keep int) {
	var err error
	if round%2 == 0 {
		_, err = edit.Prune(t.Context(), dir, edit.Keep(keep))
	} else {
		_, err = edit.Compact(t.Context(), dir)
	}
	require.NoError(t, err)
}

func TestBadPrioritiesChangeNothing(t *testing.T) {
	d := open(t, newBuffer(t, 5).dir)
	s := newSampler(t, d, replay.SamplerOptions{Size: 2, Priorities: &replay.Priorities{Alpha: 4, Beta: 1}})
	ids := slices.Clone(next(t, s).IDs)
	before := saved(t, s)
	for _, bad := range []float64{-1e-9, math.NaN(), math.Inf(1)} {
		assert.ErrorContains(t, s.UpdatePriorities(ids, []float64{3, bad}), "priority 1 of the update")
	}
	assert.ErrorContains(t, s.UpdatePriorities(ids, nil), "0 priorities for 2 ids")
	assert.Equal(t, before, saved(t, s))
	assert.ErrorContains(t, newSampler(t, d, replay.SamplerOptions{Size: 1}).UpdatePriorities(nil, nil), "without priorities")

	// Neither a huge priority nor its removal spoils the sums.
	all := slices.Sorted(maps.Values(idsOf(t, d, 0)))
	require.NoError(t, s.UpdatePriorities(all, []float64{1e300, 0, 1e-30, 0, 0}))
	assert.Equal(t, []int64{all[0], all[0]}, next(t, s).IDs)
	require.NoError(t, s.UpdatePriorities(all[:1], []float64{0}))
	assert.Equal(t, []int64{all[2], all[2]}, next(t, s).IDs)
	require.NoError(t, s.UpdatePriorities(all[2:3], []float64{0}))
	_, err := s.Next(t.Context())
	assert.ErrorIs(t, err, replay.ErrEmpty)
}

func TestABadWeightIsNamed(t *testing.T) {
	_, err := newSampler(t, open(t, newBuffer(t, 5).dir), replay.SamplerOptions{Size: 1, Weights: &replay.Weights{Field: "reward"}}).Next(t.Context())
	assert.ErrorContains(t, err, `key "e0/001": the weight in field "reward" is -2.5`)
}
