package tensorjson

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/tensor"
)

func TestAppendData(t *testing.T) {
	for want, in := range map[string]tensor.Tensor{
		`[-3]`:                                 tensor.Scalar(int8(-3)),
		`[18446744073709551615]`:               tensor.Scalar(uint64(math.MaxUint64)),
		`[1,3,2,4]`:                            tensor.New([]int16{1, 2, 3, 4}, 2, 2).Transpose(1, 0),
		`[0.1,-0.0,1e+30]`:                     tensor.New([]float32{0.1, float32(math.Copysign(0, -1)), 1e30}),
		`["NaN","Infinity","-Infinity",100.0]`: tensor.New([]float64{math.NaN(), math.Inf(1), math.Inf(-1), 100}),
		`[true,false]`:                         tensor.New([]bool{true, false}),
		`[]`:                                   tensor.New([]uint8{}, 3, 0),
		`"é\"\u001b\n"`:                        tensor.Text("é\"\x1b\n"),
		`["a","\u004eaN"]`:                     tensor.Texts([]string{"a", "NaN"}),
		`"AP8="`:                               tensor.Blob([]byte{0, 255}),
	} {
		got, err := AppendData(nil, in)
		require.NoError(t, err)
		require.Equal(t, want, string(got))
		require.True(t, json.Valid(got))
	}
}

func TestNumbersRoundTrip(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for dtype := tensor.Int8; dtype <= tensor.Float64; dtype++ {
		for range 2000 {
			want := make([]byte, dtype.Size())
			_, _ = random.Read(want)
			text := AppendNumber(nil, dtype, want)
			got, err := ParseNumber(nil, dtype, text)
			require.NoError(t, err)
			if string(text) != "NaN" {
				require.Equal(t, want, got, "%v %s", dtype, text)
			}
		}
	}
}

func TestParseNumberRefusesWhatDoesNotFit(t *testing.T) {
	for text, dtype := range map[string]tensor.DType{
		"256": tensor.Uint8, "-1": tensor.Uint64, "1.5": tensor.Int32, "1e39": tensor.Float32, "70000": tensor.Float16,
		"NaN": tensor.Int64, "2": tensor.Bool, "-9223372036854775809": tensor.Int64, "": tensor.Float64,
	} {
		_, err := ParseNumber(nil, dtype, []byte(text))
		require.ErrorContains(t, err, "does not fit", text)
	}
}
