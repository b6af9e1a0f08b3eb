package stats

import (
	"encoding/json"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/format/tensor"
)

// Numbers sums up a field's elements, or those of one channel. The range, the mean
// and the deviation are of the finite ones, and are left out if there are none.
type Numbers struct {
	Channel string `json:"channel,omitempty"`
	Count   int64  `json:"count"`
	NaNs    int64  `json:"nans"`
	Infs    int64  `json:"infs"`
	// Min and Max keep all the digits of a 64-bit integer.
	Min  json.Number `json:"min,omitempty"`
	Max  json.Number `json:"max,omitempty"`
	Mean json.Number `json:"mean,omitempty"`
	// Std divides by the count, as NumPy's does.
	Std json.Number `json:"std,omitempty"`
}

// moments is a running count, mean and sum of squared deviations. It takes each block
// about its own mean and then merges it, so a large mean costs no precision.
type moments struct {
	finite, nans, infs int64
	mean, squares      float64
	low, high          float64
	// exact is the range of 64-bit integers, which a float64 would round.
	exact [2]*big.Int
}

// add counts every stride-th value.
func (m *moments) add(values []float64, stride int) {
	block := moments{low: math.Inf(1), high: math.Inf(-1)}
	var sum float64
	for i := 0; i < len(values); i += stride {
		switch x := values[i]; {
		case isFinite(x):
			block.finite++
			sum += x
			if x < block.low {
				block.low = x
			}
			if x > block.high {
				block.high = x
			}
		case math.IsNaN(x):
			block.nans++
		default:
			block.infs++
		}
	}
	block.mean = sum / float64(max(block.finite, 1))
	for i := 0; i < len(values); i += stride {
		if x := values[i]; isFinite(x) {
			block.squares += (x - block.mean) * (x - block.mean)
		}
	}
	m.merge(block)
}

func isFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

func (m *moments) merge(other moments) {
	m.nans += other.nans
	m.infs += other.infs
	if other.finite == 0 {
		return
	}
	if m.finite == 0 {
		m.low, m.high = other.low, other.high
	}
	share, gap := float64(other.finite)/float64(m.finite+other.finite), other.mean-m.mean
	m.squares += other.squares + gap*float64(m.finite)*gap*share
	m.mean += gap * share
	m.low, m.high = min(m.low, other.low), max(m.high, other.high)
	m.finite += other.finite
}

// addExact widens the exact range to hold a block, if that is of 64-bit integers.
func (m *moments) addExact(block tensor.Tensor) {
	var low, high *big.Int
	switch block.DType() {
	case tensor.Int64:
		values, _ := tensor.Values[int64](block)
		low, high = big.NewInt(slices.Min(values)), big.NewInt(slices.Max(values))
	case tensor.Uint64:
		values, _ := tensor.Values[uint64](block)
		low, high = new(big.Int).SetUint64(slices.Min(values)), new(big.Int).SetUint64(slices.Max(values))
	default:
		return
	}
	if m.exact[0] == nil || low.Cmp(m.exact[0]) < 0 {
		m.exact[0] = low
	}
	if m.exact[1] == nil || high.Cmp(m.exact[1]) > 0 {
		m.exact[1] = high
	}
}

func (m *moments) result(dtype tensor.DType) Numbers {
	n := Numbers{Count: m.finite + m.nans + m.infs, NaNs: m.nans, Infs: m.infs}
	if m.finite == 0 {
		return n
	}
	n.Mean, n.Std = number(m.mean), number(math.Sqrt(m.squares/float64(m.finite)))
	switch {
	case m.exact[0] != nil:
		n.Min, n.Max = json.Number(m.exact[0].String()), json.Number(m.exact[1].String())
	case dtype.IsInteger():
		n.Min, n.Max = json.Number(strconv.FormatFloat(m.low, 'f', 0, 64)), json.Number(strconv.FormatFloat(m.high, 'f', 0, 64))
	default:
		n.Min, n.Max = number(m.low), number(m.high)
	}
	return n
}

// number returns "" for a sum that has overflowed, which JSON could not hold.
func number(x float64) json.Number {
	text, _ := json.Marshal(x)
	return json.Number(text)
}

// sampledValues is how many numbers all fields together keep for their plots.
const sampledValues = 1 << 20

// sampler keeps each finite number with the same chance, which halves whenever
// it has too many.
type sampler struct {
	random *rand.Rand
	kept   []float64
	most   int
	chance float64
	skip   int // numbers to pass over before the next is kept
}

func newSampler(fields int) sampler {
	return sampler{random: rand.New(rand.NewPCG(1, 2)), most: min(sampledValues/16, max(64, sampledValues/fields)), chance: 1}
}

func (s *sampler) add(values []float64) {
	for s.skip < len(values) {
		if x := values[s.skip]; isFinite(x) {
			s.kept = append(s.kept, x)
		}
		if len(s.kept) > s.most {
			s.kept = slices.DeleteFunc(s.kept, func(float64) bool { return s.random.IntN(2) == 0 })
			s.chance /= 2
		}
		// The gaps between kept numbers are geometric.
		s.skip += 1 + int(s.random.ExpFloat64()/-math.Log1p(-s.chance))
	}
	s.skip -= len(values)
}

// Short returns an integer whole, and any other number with as many digits as people read.
func Short(x json.Number) string {
	if value, err := x.Float64(); err == nil && strings.ContainsAny(string(x), ".e") {
		return inspect.Number(value)
	}
	return string(x)
}
