package cast_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/cast"
)

func TestAgreesWithConvert(t *testing.T) {
	inputs := [][]float64{{}, {0, 1, 1, 0}, {0, 3, 127}, {200, 255}, {-5}, {0.5, 60000}, {math.Inf(1)}}
	for from := tensor.Bool; from <= tensor.Float64; from++ {
		for to := tensor.Bool; to <= tensor.Float64; to++ {
			c, err := cast.New(from, to, 0)
			require.NoError(t, err)
			for _, values := range inputs {
				src, err := tensor.New(values).Convert(from)
				if err != nil {
					continue
				}
				want, wantErr := src.Convert(to)
				got, err := c.Cast(nil, src.Bytes())
				require.Equal(t, wantErr, err, "%v as %v to %v", values, from, to)
				require.Equal(t, string(want.Bytes()), string(got), "%v as %v to %v", values, from, to)
			}
		}
	}
}

func TestDivide(t *testing.T) {
	all := make([]uint8, 256)
	for i := range all {
		all[i] = uint8(i)
	}
	for _, from := range []tensor.DType{tensor.Uint8, tensor.Int16, tensor.Int64, tensor.Float32} {
		src, err := tensor.New(all).Convert(from)
		require.NoError(t, err)
		for _, divisor := range []float64{255, 7} {
			var f16 []tensor.F16
			var f32 []float32
			var f64 []float64
			for _, x := range all {
				f32, f64 = append(f32, float32(x)/float32(divisor)), append(f64, float64(x)/divisor)
				f16 = append(f16, tensor.ToF16(f32[x]))
			}
			for _, want := range []tensor.Tensor{tensor.New(f16), tensor.New(f32), tensor.New(f64)} {
				c, err := cast.New(from, want.DType(), divisor)
				require.NoError(t, err)
				got, err := c.Cast(nil, src.Bytes())
				require.NoError(t, err)
				require.Equal(t, want.Bytes(), got, "%v to %v", from, want.DType())
			}
		}
	}
}
