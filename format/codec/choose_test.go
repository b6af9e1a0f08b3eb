package codec_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/codec"
	"github.com/larderdb/larder/format/tensor"
)

func TestLevel1ShrinksEachKindOfDataAndLevel9More(t *testing.T) {
	rng := rand.New(rand.NewPCG(8, 8))
	wave := func(step int, amplitude float64) float64 {
		return math.Round(amplitude*(1+math.Sin(float64(step)/9)) + 2*rng.Float64())
	}
	gaussian := func(int) float64 { return rng.NormFloat64() }
	token := func(int) float64 {
		return float64(int(math.Pow(100_000, rng.Float64()*rng.Float64())) * 7919 % 100_000)
	}
	for _, c := range []struct {
		dtype   tensor.DType
		shape   []int
		element func(i int) float64
		chain   string
		share   float64
	}{
		{tensor.Uint8, []int{3, 8, 28}, func(i int) float64 { return wave(i%28*5, 100) }, "rowdelta+blocks", 0.5},
		{tensor.Int16, []int{300, 2}, func(i int) float64 { return wave(i/2+i%2*14, 900) }, "rowdelta+blocks", 0.6},
		{tensor.Int32, []int{500}, func(i int) float64 { return wave(i, 1e4) + float64(rng.IntN(500)) }, "delta+blocks", 0.45},
		{tensor.Float16, []int{700}, gaussian, "planes", 0.91},
		{tensor.BFloat16, []int{700}, gaussian, "planes", 0.72},
		{tensor.Float64, []int{300}, gaussian, "planes", 0.93},
		{tensor.Int32, []int{333}, token, "planes", 0.42},
	} {
		f, samples := format.Field{Name: "x", DType: c.dtype, Shape: c.shape}, make([]tensor.Tensor, 60)
		for k := range samples {
			values := make([]float64, must(tensor.Count(c.shape)))
			for i := range values {
				values[i] = c.element(i)
			}
			samples[k] = must(tensor.New(values, c.shape...).Convert(c.dtype))
		}
		share := func(chain *codec.Chain) float64 {
			size, scratch := len(chain.Marshal()), new(codec.Scratch)
			for _, s := range samples {
				size += roundTrip(t, chain, chain, s, scratch)
			}
			return float64(size) / float64(len(samples)*len(samples[0].Bytes()))
		}
		fast, small := must(codec.Choose(f, samples, 1)), must(codec.Choose(f, samples, 9))
		require.Equal(t, c.chain, fast.String(), "%v", f)
		require.Less(t, share(fast), c.share, "%v", f)
		require.LessOrEqual(t, share(small), share(fast), "%v as %v", f, small)
	}
}
