package codec_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/codec"
	"github.com/larderdb/larder/format/tensor"
)

// batchOf codes the values, and returns the jobs that decode them.
func batchOf(c *codec.Chain, values []tensor.Tensor) (jobs []codec.Job) {
	var s codec.Scratch
	for _, v := range values {
		jobs = append(jobs, codec.Job{Dst: bytes.Repeat([]byte{0xa5}, len(v.Bytes())), Src: must(c.Encode(nil, v, &s)), Shape: v.Shape()})
	}
	return jobs
}

func TestABatchDecodesAsItsTensorsDo(t *testing.T) {
	var scratch codec.Scratch
	rng := rand.New(rand.NewPCG(5, 5))
	for _, dtype := range []tensor.DType{tensor.Bool, tensor.Uint8, tensor.Int16, tensor.Float32, tensor.Int64, tensor.Bytes} {
		for pattern := range patterns {
			// Rows of one length let tables go by column. Others put neighbours at different distances.
			f, spread := format.Field{Name: "x", DType: dtype, Shape: []int{-1, 9}}, pattern%2*3
			if spread > 0 {
				f.Shape[1] = format.Ragged
			}
			spec := []string{"entropy", "entropy", "delta+entropy", "rowdelta+delta+entropy", "shuffle+entropy", "blocks"}[rng.IntN(6)]
			if dtype.IsVariable() {
				f.Shape, spec = nil, "entropy"
			}
			var values []tensor.Tensor
			for i := range 150 {
				own := pattern
				if i > 100 && i%8 == 0 {
					own = 0 // values that training has not seen
				}
				values = append(values, generate(rng, own, dtype, rng.IntN(20), 9+rng.IntN(spread+1)*30))
			}
			c := must(codec.New(spec, f, values[:20], 9))
			for _, n := range []int{0, 5, 30, 150} {
				jobs := batchOf(c, values[:n])
				_, err := c.DecodeBatch(jobs, &scratch)
				require.NoError(t, err, "%v of %v", c, f)
				for i, j := range jobs {
					require.True(t, bytes.Equal(values[i].Bytes(), j.Dst), "%v of %v, tensor %d", c, f, i)
				}
			}
		}
	}
}

func TestABatchFailsWhereATensorWould(t *testing.T) {
	var s codec.Scratch
	rng := rand.New(rand.NewPCG(6, 6))
	for _, dtype := range []tensor.DType{tensor.Bool, tensor.Uint8, tensor.Int16, tensor.Int32} {
		var values []tensor.Tensor
		for range 30 {
			values = append(values, generate(rng, 5, dtype, 8+rng.IntN(4), 9))
		}
		c := must(codec.New("entropy", format.Field{Name: "x", DType: dtype, Shape: []int{-1, 9}}, values, 9))
		require.True(t, c.PrefersBatches())
		failures := 0
		for range 100 {
			jobs, bad := batchOf(c, values), rng.IntN(len(values))
			j := &jobs[bad]
			j.Src = append(j.Src, 1, 2, 3, 4)[:1+rng.IntN(len(j.Src)+4)]
			j.Src[rng.IntN(len(j.Src))] ^= byte(rng.Uint32())

			alone := make([]byte, len(j.Dst))
			want := c.Decode(alone, j.Src, dtype, j.Shape, &s)
			failed, err := c.DecodeBatch(jobs, &s)
			if want == nil {
				require.NoError(t, err)
				require.Equal(t, alone, j.Dst)
				continue
			}
			require.EqualError(t, err, want.Error())
			require.Equal(t, bad, failed)
			failures++
		}
		require.Positive(t, failures)
	}
}
