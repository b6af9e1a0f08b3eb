package replay

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/dataset/episodes"
)

// constant is the filler that gives one mass.
type constant float32

func (c constant) add(_ int, mass *float32) error {
	*mass = float32(c)
	return nil
}

func (constant) flush() error { return nil }

// The masses are whole numbers, so that the model's sums are exact in any order.
func TestMassesAgreeWithRunningSums(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	model := map[int64]float32{}
	var m *masses
	for turn, steps := range []int{1, 7, 70, 600, 5000, 40_000, 40_001, 3000} {
		ranges := []Range{{1<<40 + int64(37*turn), 0, steps}, {50, steps, 20 + turn}, {90, 2 * steps, steps}}
		w, ids, kept := newWindow(ranges), []int64{}, map[int64]float32{}
		for place := range w.size {
			id := w.id(w.at(place))
			mass, old := model[id]
			if !old {
				mass = float32(turn + 3)
			}
			ids, kept[id] = append(ids, id), mass
		}
		var err error
		m, err = newMasses(w, m, constant(turn+3))
		require.NoError(t, err)
		model = kept

		for _, count := range []int{0, 1, 30, 2000} {
			changed, values := []int64{-1, 49, 89, math.MaxInt64}, []float64{1, 1, 1, 1} // which are not in the window
			for range count {
				id, value := ids[1+rng.IntN(len(ids)-1)], rng.IntN(4)*rng.IntN(1000)
				changed, values, model[id] = append(changed, id), append(values, float64(value)), float32(value)
			}
			told := 0
			m.update(changed, values, func(int) { told++ })
			require.Equal(t, count, told)

			sums, least := make([]float64, len(ids)+1), float32(math.MaxFloat32)
			for place, id := range ids {
				if sums[place+1] = sums[place] + float64(model[id]); model[id] > 0 {
					least = min(least, model[id])
				}
			}
			require.Equal(t, []float64{sums[len(ids)], float64(least)}, []float64{m.total().sum, float64(m.total().least())})
			words := []uint64{0, math.MaxUint64}
			for range 200 {
				words = append(words, rng.Uint64())
			}
			spots, found := make([]spot, len(words)), make([]float64, len(words))
			m.search(words, spots, found)
			for i, word := range words {
				place := sort.Search(len(ids), func(place int) bool { return sums[place+1] > episodes.Fraction(word)*m.total().sum })
				require.Equal(t, w.at(place), spots[i])
				require.Equal(t, float64(model[ids[place]]), found[i])
			}
		}
	}
}

func TestRoundingNeverDrawsAStepWithNoMass(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	choices := []float32{0, 0, leftOut, math.SmallestNonzeroFloat32, 1e-20, 0.1, 3e15, math.MaxFloat32}
	for range 300 {
		given := make([]float32, 1+rng.IntN(700))
		for range 1 + rng.IntN(12) {
			given[rng.IntN(len(given))] = choices[rng.IntN(len(choices))]
		}
		if slices.Max(given) <= 0 {
			continue
		}
		saved, err := binary.Append(nil, binary.LittleEndian, given)
		require.NoError(t, err)
		m, err := newMasses(newWindow([]Range{{ID: rng.Int64N(1000), Steps: len(given)}}), nil, &unpacker{saved})
		require.NoError(t, err)
		words := []uint64{0, 1 << 11, 1 << 63, math.MaxUint64 - 1<<11, math.MaxUint64, rng.Uint64()}
		spots, found := make([]spot, len(words)), make([]float64, len(words))
		m.search(words, spots, found)
		for i, s := range spots {
			require.Positive(t, given[s.offset])
			require.Equal(t, float64(given[s.offset]), found[i])
		}
	}

	// Where all running sums have been passed, the last step that has a mass is taken.
	d := descent{rest: 3}
	d.enter(&[fan]float64{1, 0, 2})
	require.Equal(t, descent{node: 2, rest: 2}, d)
}
