package codec_test

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/codec"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/testenv"
)

func TestZarrDeltaMatchesNumcodecs(t *testing.T) {
	var vectors []struct {
		DType                   tensor.DType
		Shape                   []int
		Order                   string
		Input, Encoded, Decoded []byte
	}
	require.NoError(t, json.Unmarshal(must(os.ReadFile(testenv.Shared(t, "delta/vectors.json"))), &vectors))
	dtypes := map[tensor.DType]bool{}
	for _, v := range vectors {
		dtypes[v.DType] = true
		input := must(tensor.FromBytes(v.DType, slices.Clone(v.Input), v.Shape...))
		if v.Order == "F" {
			slices.Reverse(v.Shape)
			input = must(tensor.FromBytes(v.DType, slices.Clone(v.Input), v.Shape...)).Transpose()
		}
		encoded := must(codec.EncodeZarrDelta(input))
		decoded := must(codec.DecodeZarrDelta(encoded))
		require.Equal(t, v.Input, input.Memory(), "the input is left alone")
		require.Equal(t, v.Encoded, encoded.Memory(), "%v %s", input, v.Order)
		require.Equal(t, v.Decoded, decoded.Memory(), "%v %s", input, v.Order)
		require.Equal(t, input.Shape(), decoded.Shape())
		require.Equal(t, input.Strides(), decoded.Strides())
	}
	require.Len(t, dtypes, 11)
}

func TestZarrDeltaEdges(t *testing.T) {
	for _, f := range []func(tensor.Tensor) (tensor.Tensor, error){codec.EncodeZarrDelta, codec.DecodeZarrDelta} {
		for _, same := range []tensor.Tensor{tensor.New([]float32{}), tensor.New([]int16{}, 3, 0), tensor.Scalar(int64(7))} {
			require.True(t, must(f(same)).Equal(same))
		}
		for _, other := range []tensor.Tensor{tensor.Scalar(true), tensor.Scalar(tensor.BF16(1)), tensor.Text("a")} {
			_, err := f(other)
			require.ErrorContains(t, err, "does not apply to dtype "+other.DType().String())
		}
		_, err := f(tensor.New(make([]uint8, 24), 2, 3, 4).Transpose(1, 0, 2))
		require.ErrorContains(t, err, "needs C or Fortran order")
		_, err = f(must(tensor.FromStrides(tensor.Uint8, make([]byte, 8), []int{4}, []int{2})))
		require.ErrorContains(t, err, "needs C or Fortran order")
		_, err = f(tensor.Tensor{})
		require.Error(t, err)
	}
}
