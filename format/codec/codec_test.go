package codec_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/codec"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// specs is every chain of up to two filters that is in order.
func specs() (all []string) {
	for _, filters := range []string{"", "delta+", "rowdelta+", "shuffle+", "delta+shuffle+", "rowdelta+delta+", "shuffle+delta+", "shuffle+shuffle+"} {
		for _, rest := range []string{"", "zstd", "sparse", "sparse+zstd", "dict", "dict+zstd", "entropy", "blocks", "blocks+zstd", "planes", "planes+zstd"} {
			if filters+rest != "" {
				all = append(all, strings.TrimSuffix(filters+rest, "+"))
			}
		}
	}
	return append(all, "raw", "bitpack", "bitpack+zstd")
}

// patterns give element i's bits, from the row's length and the elements so far.
var patterns = []func(rng *rand.Rand, i, row int, e []uint64) uint64{
	func(rng *rand.Rand, _, _ int, _ []uint64) uint64 { return rng.Uint64() },
	func(*rand.Rand, int, int, []uint64) uint64 { return 0 },
	func(rng *rand.Rand, _, _ int, _ []uint64) uint64 { return rng.Uint64() >> rng.IntN(65) },
	func(rng *rand.Rand, _, _ int, _ []uint64) uint64 { return rng.Uint64() << rng.IntN(65) },
	func(rng *rand.Rand, i, row int, _ []uint64) uint64 {
		return uint64(i%row+rng.IntN(3)) * 0x0123456789abcdef
	},
	func(rng *rand.Rand, i, _ int, e []uint64) uint64 { return e[max(i-1, 0)] + uint64(rng.IntN(9)-4) },
	func(rng *rand.Rand, i, row int, e []uint64) uint64 {
		if i < row {
			return rng.Uint64()
		}
		return e[i-row] + uint64(rng.IntN(3)-1)
	},
}

func generate(rng *rand.Rand, pattern int, dtype tensor.DType, rows, row int) tensor.Tensor {
	e := make([]uint64, rows*row)
	var data []byte
	for i := range e {
		e[i] = patterns[pattern](rng, i, row, e)
		if dtype == tensor.Bool {
			e[i] &= 1
		}
		data = binary.LittleEndian.AppendUint64(data, e[i])[:len(data)+max(dtype.Size(), 1)]
	}
	if dtype.IsVariable() {
		return must(tensor.FromOffsets(dtype, data, []int{0, len(data)}))
	}
	return must(tensor.FromBytes(dtype, data, rows, row))
}

// roundTrip returns the coded size.
func roundTrip(t testing.TB, writer, reader *codec.Chain, value tensor.Tensor, s *codec.Scratch) int {
	t.Helper()
	coded, err := writer.Encode([]byte("head"), value, s)
	require.NoError(t, err)
	require.Equal(t, "head", string(coded[:4]))
	coded, got := coded[4:], bytes.Repeat([]byte{0xa5}, len(value.Bytes()))
	require.LessOrEqual(t, len(got), reader.MaxDecodedSize(len(coded)), "%v of %v", writer, value)
	require.NoError(t, reader.Decode(got, coded, value.DType(), value.Shape(), s), "%v of %v", writer, value)
	require.True(t, bytes.Equal(value.Bytes(), got), "%v of %v", writer, value)
	return len(coded)
}

func TestEveryChainIsLossless(t *testing.T) {
	var scratch codec.Scratch
	rng := rand.New(rand.NewPCG(1, 1))
	for dtype := tensor.Bool; dtype <= tensor.Bytes; dtype++ {
		f := format.Field{Name: "x", DType: dtype, Shape: []int{-1, 9}}
		if dtype.IsVariable() {
			f.Shape = nil
		}
		for _, spec := range specs() {
			if strings.HasPrefix(spec, "bitpack") && dtype != tensor.Bool || strings.HasPrefix(spec, "rowdelta") && dtype.IsVariable() {
				continue
			}
			for trained := range patterns {
				if trained > 0 && !strings.HasSuffix(spec, "dict") && !strings.HasSuffix(spec, "entropy") && !strings.HasSuffix(spec, "planes") {
					break
				}
				samples := make([]tensor.Tensor, rng.IntN(4)*4)
				for i := range samples {
					samples[i] = generate(rng, trained, dtype, 8, 9)
				}
				writer := must(codec.New(spec, f, samples, rng.IntN(7)))
				reader := must(codec.Unmarshal(f, writer.Marshal()))
				require.Equal(t, spec, reader.String())
				require.Equal(t, writer.Marshal(), reader.Marshal())
				for pattern := range patterns {
					roundTrip(t, writer, reader, generate(rng, pattern, dtype, rng.IntN(12), 9), &scratch)
				}
			}
		}
	}
}

func TestLongRunsStayWithinTheStatedRatio(t *testing.T) {
	zeros := tensor.New(make([]bool, 3<<20))
	f := format.Field{Name: "x", DType: tensor.Bool, Shape: zeros.Shape()}
	for _, spec := range []string{"zstd", "bitpack+zstd", "sparse", "dict+zstd", "entropy", "blocks", "planes+zstd"} {
		c := must(codec.New(spec, f, []tensor.Tensor{zeros}, 9))
		require.LessOrEqual(t, roundTrip(t, c, c, zeros, new(codec.Scratch)), zeros.Len()/8, spec)
	}
}

// These bytes are the format. They follow from docs/codecs.md, and must never change.
func TestPinnedBytes(t *testing.T) {
	words := tensor.New([]uint16{1, 3, 0x100, 3, 2, 0}, 2, 3)
	for _, c := range []struct {
		name, chain, body string
		value             tensor.Tensor
	}{
		{"delta", "0100", "0100 0200 fd00 03ff ffff feff", words},
		{"rowdelta", "0200", "0100 0300 0001 0200 ffff 00ff", words},
		{"rowdelta", "0200", "01 02 03 04 04 04 04 04", tensor.New([]uint8{1, 2, 3, 4, 5, 6, 7, 8}, 2, 2, 2)},
		{"shuffle", "0300", "010300030200 000001000000", words},
		{"bitpack", "0400", "05 01", tensor.New([]bool{0: true, 2: true, 8: true})},
		{"sparse", "0500", "6501 0103010302", words},
		{"blocks", "0a00", "d509 03", tensor.New([]int16{1, -2, 3, 0, -4})},
		// The top plane is a window of no bits at 0x78, with one patch. The other is plain.
		{"planes", "0b02 0101", "00 78 01 04a8 0001000000", tensor.New([]uint16{0x3c00, 0xbc00, 0x3c00, 0x3c00, 0x5400})},
		// The list is 0x0700, 0x0800 and so on.
		{"planes", "0b8204 0000" + strings.Repeat("00", 256) + "0708" + strings.Repeat("09", 254), "02 12 013400", tensor.New([]uint16{0x800, 0x1234, 0x700})},
		// Columns list {1, 3}, {3} and nothing. The codes are 0, 0, none, 1, 1, none.
		{"dict", "060a 03 02 0100 0300 01 0300 00", "28 0001 0200 0000", words},
		// One table: 3 at frequency 2, 0 to 3 at frequency 1, and any value.
		{"entropy", "0715 01 0000 0000 02 03 0300 0200 0000 010200 0000 011000", "5680002a", words},
	} {
		f := format.Field{Name: "x", DType: c.value.DType(), Shape: c.value.Shape()}
		chain := must(codec.Unmarshal(f, unhex(c.chain)))
		require.Equal(t, c.name, chain.String())
		require.Equal(t, hex.EncodeToString(unhex(c.body)), hex.EncodeToString(must(chain.Encode(nil, c.value, new(codec.Scratch)))), c.name)
		roundTrip(t, chain, chain, c.value, new(codec.Scratch))
	}
}

func unhex(s string) []byte { return must(hex.DecodeString(strings.ReplaceAll(s, " ", ""))) }

func TestUnsuitableChains(t *testing.T) {
	vector := format.Field{Name: "x", DType: tensor.Float32, Shape: []int{8}}
	for spec, want := range map[string]string{
		"":                 `unknown codec ""`,
		"delta+lz4":        `unknown codec "lz4": use raw, or join some of delta, rowdelta, shuffle, bitpack, sparse, dict, entropy, zstd, blocks, planes with +`,
		"raw+zstd":         "raw stands alone",
		"zstd+delta":       "zstd must come last",
		"entropy+zstd":     "entropy must come last",
		"sparse+dict":      "only zstd can follow sparse",
		"delta+bitpack":    "bitpack must come first",
		"shuffle+rowdelta": "rowdelta must come before shuffle",
	} {
		require.ErrorContains(t, codec.Check(spec), want)
		_, err := codec.New(spec, vector, nil, 0)
		require.ErrorContains(t, err, want)
	}
	require.ErrorIs(t, codec.Check(strings.Repeat("delta+", 8)+"zstd"), kv.ErrTooLarge)
	_, err := codec.New("bitpack", vector, nil, 0)
	require.EqualError(t, err, "bitpack needs dtype bool, not float32")
	_, err = codec.New("rowdelta", vector, nil, 0)
	require.ErrorContains(t, err, "two or more dimensions, not float32[8]")
	_, err = codec.New("entropy", format.Field{Name: "open"}, nil, 0)
	require.ErrorContains(t, err, "needs a field with a dtype")
	_, err = codec.Choose(vector, nil, 10)
	require.EqualError(t, err, "level 10 is not from 0 to 9")
	_, err = codec.Unmarshal(vector, []byte{99, 0})
	require.ErrorIs(t, err, kv.ErrVersion)

	c := must(codec.New("delta", vector, nil, 0))
	_, err = c.Encode(nil, tensor.Scalar(int8(1)), new(codec.Scratch))
	require.EqualError(t, err, "the chain is for float32, not int8")
	require.ErrorContains(t, c.Decode(make([]byte, 5), make([]byte, 5), tensor.Float32, []int{8}, new(codec.Scratch)), "does not have 5 bytes")
}

func TestBodiesOfTheWrongSizeAreErrors(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	value := generate(rng, 0, tensor.Bool, 20, 9)
	f := format.Field{Name: "x", DType: tensor.Bool, Shape: value.Shape()}
	for _, spec := range specs() {
		var s codec.Scratch
		c := must(codec.New(spec, f, []tensor.Tensor{value}, 5))
		coded, dst := must(c.Encode(nil, value, &s)), make([]byte, value.Len())
		require.Error(t, c.Decode(dst, append(bytes.Clone(coded), 1, 2, 3, 4), f.DType, f.Shape, &s), spec)
		if !strings.HasSuffix(spec, "entropy") { // where fewer bytes can be other elements
			require.Error(t, c.Decode(dst, coded[:len(coded)-1], f.DType, f.Shape, &s), spec)
		}
	}
}

func floats(rng *rand.Rand, kind string, n int) tensor.Tensor {
	values, phase := make([]float32, n), rng.Float64()*7
	for i := range values {
		switch kind {
		case "bits":
			values[i] = math.Float32frombits(rng.Uint32())
		case "normal":
			values[i] = float32(rng.NormFloat64())
		case "uniform":
			values[i] = rng.Float32()
		case "smooth":
			values[i] = float32(math.Sin(phase + float64(i)/200))
		case "halves":
			values[i] = tensor.ToBF16(float32(rng.NormFloat64())).Float32()
		}
	}
	return tensor.New(values)
}

func TestLevel9IsNoWorseThanShuffleAndZstd(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for _, kind := range []string{"bits", "normal", "uniform", "smooth", "halves"} {
		for _, n := range []int{64, 16384} {
			f := format.Field{Name: "x", DType: tensor.Float32, Shape: []int{n}}
			samples := make([]tensor.Tensor, max(32768/n, 2))
			for i := range samples {
				samples[i] = floats(rng, kind, n)
			}
			chosen, plain := must(codec.Choose(f, samples, 9)), must(codec.New("shuffle+zstd", f, nil, 9))
			var s codec.Scratch
			got, want := 0, 0
			for range len(samples) / 2 {
				value := floats(rng, kind, n)
				got, want = got+roundTrip(t, chosen, chosen, value, &s), want+roundTrip(t, plain, plain, value, &s)
			}
			t.Logf("%s[%d]: %v takes %.3f of shuffle+zstd", kind, n, chosen, float64(got)/float64(want))
			require.LessOrEqual(t, got, want, "%s[%d] as %v", kind, n, chosen)
		}
	}
}

func FuzzChain(f *testing.F) {
	rng := rand.New(rand.NewPCG(4, 4))
	for i, spec := range specs() {
		field := format.Field{Name: "x", DType: []tensor.DType{tensor.Bool, tensor.Uint8, tensor.Int16, tensor.Float32, tensor.Int64}[i%5], Shape: []int{-1, 3}}
		value := generate(rng, 2+i%5, field.DType, 12, 3)
		if c, err := codec.New(spec, field, []tensor.Tensor{value}, 1); err == nil {
			f.Add(c.Marshal(), must(c.Encode(nil, value, new(codec.Scratch))), byte(field.DType), byte(12))
		}
	}
	f.Fuzz(func(t *testing.T, stored, body []byte, number, rows byte) {
		dtype := tensor.DType(number)
		if dtype.Size() == 0 {
			return
		}
		c, err := codec.Unmarshal(format.Field{Name: "x", DType: dtype, Shape: []int{-1, 3}}, stored)
		if err != nil {
			return
		}
		var s codec.Scratch
		dst := make([]byte, int(rows)*3*dtype.Size())
		if c.Decode(dst, body, dtype, []int{int(rows), 3}, &s) == nil {
			roundTrip(t, c, c, must(tensor.FromBytes(dtype, dst, int(rows), 3)), &s)
		}
		// Any chain that parses must hold any elements.
		n := len(body) / (3 * dtype.Size())
		if value, err := tensor.FromBytes(dtype, body[:n*3*dtype.Size()], n, 3); err == nil {
			roundTrip(t, c, c, value, &s)
		}
	})
}
