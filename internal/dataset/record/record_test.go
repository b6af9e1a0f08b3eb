package record_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/record"
)

// everyKind has each dtype in fixed, empty and ragged shapes, and two open fields.
func everyKind() format.Schema {
	schema := format.Schema{{Name: "open"}}
	for dtype := tensor.Bool; dtype <= tensor.Bytes; dtype++ {
		for _, shape := range [][]int{nil, {0}, {5, 7}, {-1}, {3, -1, 2}, {-1, 0}, {2, -1, -1}} {
			schema = append(schema, format.Field{Name: fmt.Sprint(dtype, shape), DType: dtype, Shape: shape})
		}
	}
	return append(schema, format.Field{Name: "last"})
}

// randomTensor fits f. One byte in sparsity is random and the rest are zero.
func randomTensor(rng *rand.Rand, f format.Field, sparsity int) tensor.Tensor {
	dtype, shape := f.DType, slices.Clone(f.Shape)
	if f.IsOpen() {
		dtype, shape = tensor.DType(1+rng.IntN(15)), slices.Repeat([]int{-1}, rng.IntN(4))
	}
	n := 1
	for i := range shape {
		if shape[i] == format.Ragged {
			shape[i] = rng.IntN(7)
		}
		n *= shape[i]
	}
	size, offsets := n*dtype.Size(), []int{0}
	for i := 0; i < n && dtype.IsVariable(); i++ {
		size += rng.IntN(9)
		offsets = append(offsets, size)
	}
	data := make([]byte, size)
	for i := range data {
		if rng.IntN(sparsity) == 0 {
			data[i] = byte(rng.Uint32())
		}
		if dtype == tensor.Bool {
			data[i] &= 1
		}
	}
	if dtype.IsVariable() {
		return must(tensor.FromOffsets(dtype, data, offsets, shape...))
	}
	return must(tensor.FromBytes(dtype, data, shape...))
}

func randomSamples(rng *rand.Rand, schema format.Schema, n, sparsity int) []format.Sample {
	samples := make([]format.Sample, n)
	for i := range samples {
		samples[i] = format.Sample{}
		for _, f := range schema {
			samples[i][f.Name] = randomTensor(rng, f, sparsity)
		}
	}
	return samples
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// train returns a codebook and the number of its best encoding.
func train(t testing.TB, schema format.Schema, samples []format.Sample, level int, chains map[string]string) (*record.Codebook, int) {
	t.Helper()
	book := must(record.NewCodebook(schema))
	definition, err := record.Train(schema, samples, level, chains)
	require.NoError(t, err)
	if definition == nil {
		return book, 0
	}
	return must(book.With(1, definition)), 1
}

func TestRoundTripAtEveryLevel(t *testing.T) {
	schema := everyKind()
	for level := range 10 {
		rng := rand.New(rand.NewPCG(1, uint64(level)))
		seen := randomSamples(rng, schema, 40*(level%3), 9)
		book, number := train(t, schema, seen, level, nil)
		encoder, decoder := must(book.NewEncoder(number)), must(book.NewDecoder(nil))
		columns := decoder.NewColumns()
		for _, sparsity := range []int{9, 1, 1000} {
			samples := randomSamples(rng, schema, 10, sparsity)
			for _, s := range samples {
				payload := must(encoder.Append(nil, s))
				require.Error(t, decoder.Decode(payload[:rng.IntN(len(payload)/2)], columns))
				require.NoError(t, decoder.Decode(payload, columns))
				for name, got := range must(decoder.Sample(payload)) {
					require.True(t, got.Equal(s[name]), "level %d, %s", level, name)
				}
			}
			for k, f := range schema {
				c := columns[k].Clone()
				columns[k].Reset()
				require.Equal(t, len(samples), c.Len())
				for i, s := range samples {
					want := s[f.Name]
					require.True(t, c.Row(i).Equal(want), "level %d, %v", level, f)
					require.Equal(t, want.Len(), c.Offsets()[i+1]-c.Offsets()[i])
					if f.IsRagged() {
						require.True(t, c.Values().Rows(c.Offsets()[i], c.Offsets()[i+1]).Equal(want.Reshape(want.Len())))
					} else if !f.IsOpen() {
						require.True(t, c.Values().Row(i).Equal(want))
					}
				}
			}
		}
	}
}

func TestSchemaRoundTrip(t *testing.T) {
	require.Equal(t, everyKind(), must(record.UnmarshalSchema(must(record.MarshalSchema(everyKind())))))
	schema := format.Schema{{Name: "x", DType: tensor.Float32, Shape: []int{-1, 3}}, {Name: "y"}}
	require.Equal(t, `[{"name":"x","dtype":"float32","shape":[-1,3]},{"name":"y","dtype":"any","shape":[]}]`,
		string(must(record.MarshalSchema(schema))))
}
