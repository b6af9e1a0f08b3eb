package replay_test

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/replay"
)

// saved returns a sampler's state, after a trip through JSON.
func saved(t *testing.T, s *replay.Sampler) *replay.State {
	state, err := s.State(t.Context())
	require.NoError(t, err)
	text, err := json.Marshal(state)
	require.NoError(t, err)
	var back replay.State
	require.NoError(t, json.Unmarshal(text, &back))
	return &back
}

// train draws batches, updates priorities if there are any, and returns all that it saw.
func train(t *testing.T, s *replay.Sampler, o replay.SamplerOptions, batches int) (seen []any) {
	for range batches {
		b := next(t, s).Clone()
		seen = append(seen, b.IDs, b.Weights, b.Choices, b.Records, b.Returns, values[int32](t, b.Field("obs")))
		if o.Priorities != nil {
			priorities := make([]float64, b.Size)
			for i, choice := range b.Choices {
				priorities[i] = float64(choice%1000) / 77
			}
			require.NoError(t, s.UpdatePriorities(b.IDs, priorities))
		}
	}
	return seen
}

func TestResumingIsExactWhateverHappensToTheFolder(t *testing.T) {
	for name, o := range map[string]replay.SamplerOptions{
		"uniform": {Unroll: 2},
		"weights": {Weights: &replay.Weights{Field: "weight", Share: 0.5}, Generations: &replay.Generations{First: 6, Last: 99}},
		"all": {
			Priorities: &replay.Priorities{Alpha: 0.6, Beta: 0.4, Epsilon: 1e-8}, History: 1, MaxReuse: 8,
			Returns: &replay.Returns{Field: "reward", N: 3, Discount: 0.9}, Growth: &replay.Growth{Exponent: 0.5, Rate: 0.1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			o.Size, o.Seed, o.Window = 16, 3, 50
			b := newBuffer(t, uneven...)
			b.add(uneven[:12]...)
			d := open(t, b.dir)
			s := newSampler(t, d, o)
			require.NoError(t, s.Resize(90))
			if o.Priorities != nil {
				require.NoError(t, s.SetBeta(0.7))
			}
			train(t, s, o, 5)
			b.add(uneven[12:]...)
			require.NoError(t, d.Refresh(t.Context()))
			o.Resume = saved(t, s)
			want := train(t, s, o, 5)

			// Actors go on, all but the window is pruned, and the rest is compacted.
			b.add(7, 20, 4)
			var resumed *replay.Sampler
			var later *replay.Dataset
			for round := range 2 {
				editFolder(t, b.dir, round, 160)
				later = open(t, b.dir)
				require.Less(t, later.Len(), later.Produced())
				resumed = newSampler(t, later, o)
				require.Equal(t, o.Resume, saved(t, resumed))
				require.Equal(t, want, train(t, resumed, o, 5))
			}

			// After a refresh both move on alike.
			require.NoError(t, errors.Join(d.Refresh(t.Context()), later.Refresh(t.Context())))
			require.Equal(t, train(t, s, o, 5), train(t, resumed, o, 5))
			require.Equal(t, saved(t, s), saved(t, resumed))
		})
	}
}

func TestAWindowThatIsGoneNeedsCatchingUp(t *testing.T) {
	b := newBuffer(t, uneven...)
	o := replay.SamplerOptions{Size: 50, Priorities: &replay.Priorities{Alpha: 1}}
	d := open(t, b.dir)
	s, ids := newSampler(t, d, o), idsOf(t, d, 0)
	next(t, s)
	for code, id := range ids {
		require.NoError(t, s.UpdatePriorities([]int64{id}, []float64{map[bool]float64{true: 1}[code == b.newest(1)[0]]}))
	}
	o.Resume = saved(t, s)
	editFolder(t, b.dir, 0, 10)

	d = open(t, b.dir)
	_, err := d.NewSampler(t.Context(), o)
	require.ErrorIs(t, err, reader.ErrSnapshot)
	o.CatchUp = true
	assert.Equal(t, b.newest(1), slices.Compact(values[int32](t, next(t, newSampler(t, d, o)).Field("obs"))))
}

func TestBadStatesAreRefused(t *testing.T) {
	d := open(t, newBuffer(t, 4, 5).dir)
	o := replay.SamplerOptions{Size: 1, Priorities: &replay.Priorities{Alpha: 1}}
	s := newSampler(t, d, o)
	for want, spoil := range map[string]func(*replay.State){
		"upgrade Larder":        func(s *replay.State) { s.Version++ },
		"has no version":        func(s *replay.State) { *s = replay.State{} },
		"is impossible":         func(s *replay.State) { s.Credit = -1 },
		"cannot have the range": func(s *replay.State) { s.Window[0].Steps = math.MaxInt },
		"another dataset's":     func(s *replay.State) { s.Window[0].ID++ },
		"bytes of masses":       func(s *replay.State) { s.Priorities.Masses = nil },
		"has the mass":          func(s *replay.State) { s.Priorities.Masses[3] = 0xff },
		"have alpha 2":          func(s *replay.State) { s.Priorities.Alpha = 2 },
		"window -1":             func(s *replay.State) { s.Changes.Window = new(-1) },
	} {
		o.Resume = saved(t, s)
		spoil(o.Resume)
		_, err := d.NewSampler(t.Context(), o)
		assert.ErrorContains(t, err, want)
	}
}
