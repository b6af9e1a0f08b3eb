package record_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/record"
)

func TestRawNumbersDecodeForAnyChoiceOfFields(t *testing.T) {
	schema := format.Schema{
		{Name: "scores", DType: tensor.Float32, Shape: []int{3}},
		{Name: "ids", DType: tensor.Uint16, Shape: []int{-1}},
		{Name: "mover", DType: tensor.Uint8},
		{Name: "boxes", DType: tensor.Int8, Shape: []int{2, -1, 3}},
		{Name: "none", DType: tensor.Int64, Shape: []int{0}},
		{Name: "last", DType: tensor.Int64},
	}
	rng := rand.New(rand.NewPCG(4, 4))
	samples := randomSamples(rng, schema, 5, 1)
	samples[2]["ids"] = tensor.New(make([]uint16, 130)) // whose length takes two bytes
	book := must(record.NewCodebook(schema))
	encoder := must(book.NewEncoder(0))
	for range 30 {
		chosen := rng.Perm(len(schema))[:rng.IntN(len(schema)+1)]
		decoder := must(book.NewDecoder(chosen))
		columns, stored := decoder.NewColumns(), 0
		for _, sample := range samples {
			payload := must(encoder.Append(nil, sample))
			require.NoError(t, decoder.Decode(payload, columns))
			stored += len(payload) - 1
		}
		for k := range columns {
			stored -= columns[k].StoredSize()
		}
		require.True(t, stored == 0 || len(chosen) < len(schema), "the fields' sizes add up")

		// A payload that is too short or too long adds nothing.
		for _, sample := range samples {
			payload := must(encoder.Append(nil, sample))
			for size := range payload {
				require.ErrorContains(t, decoder.Decode(payload[:size], columns), "ends too soon")
			}
			require.EqualError(t, decoder.Decode(append(slices.Clip(payload), 0), columns), `field "last": 1 bytes follow the last field`)
		}
		for k, i := range chosen {
			require.Equal(t, len(samples), columns[k].Len())
			for row, sample := range samples {
				require.True(t, sample[schema[i].Name].Equal(columns[k].Row(row)), "%v: row %d of %v", chosen, row, schema[i])
			}
		}
	}
}
