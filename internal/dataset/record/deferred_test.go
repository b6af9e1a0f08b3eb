package record_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/record"
)

func TestStartAndFinishEqualDecode(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 7))
	schema := format.Schema{
		{Name: "ragged", DType: tensor.Int16, Shape: []int{format.Ragged}},
		{Name: "text", DType: tensor.String},
		{Name: "fixed", DType: tensor.Uint8, Shape: []int{200}},
	}
	samples := make([]format.Sample, 90)
	for i := range samples {
		ragged, fixed := make([]int16, rng.IntN(90)), make([]uint8, 200)
		for k := range fixed {
			fixed[k] = uint8(rng.IntN(4))
		}
		for k := range ragged {
			ragged[k] = int16(rng.IntN(9))
		}
		samples[i] = format.Sample{"ragged": tensor.New(ragged), "text": tensor.Text(string(fixed[:i])), "fixed": tensor.New(fixed)}
	}
	// Two shards have tables of their own, and a third is raw.
	var decoders []*record.Decoder
	var encoders []*record.Encoder
	for shard, number := range []int{1, 1, 0} {
		definition := must(record.Train(schema, samples[shard*30:], 0, map[string]string{"ragged": "delta+entropy", "text": "entropy", "fixed": "entropy"}))
		book := must(must(record.NewCodebook(schema)).With(1, definition))
		decoders, encoders = append(decoders, must(book.NewDecoder(nil))), append(encoders, must(book.NewEncoder(number)))
	}

	columns := decoders[0].NewColumns()
	start := func(overlong int) {
		for k := range columns {
			columns[k].Reset()
		}
		var payload []byte
		for i, s := range samples {
			payload = must(encoders[i%3].Append(payload[:0], s))
			if i == overlong {
				payload = append(payload, make([]byte, 400)...)
			}
			require.NoError(t, decoders[i%3].Start(payload, columns))
			// A payload that fails half way leaves nothing behind.
			require.Error(t, decoders[i%3].Start(payload[:2+int(payload[2])], columns))
		}
	}
	start(40)
	row, err := record.Finish(columns)
	require.ErrorContains(t, err, `field "fixed": entropy`)
	require.Equal(t, 40, row)

	start(-1) // and is reset before it finishes
	start(-1)
	must(record.Finish(columns))
	for i, s := range samples {
		for k := range columns {
			require.True(t, columns[k].Row(i).Equal(s[columns[k].Name]), "%s of row %d", columns[k].Name, i)
		}
	}
}
