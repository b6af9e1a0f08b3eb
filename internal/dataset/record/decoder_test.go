package record_test

import (
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/kv"
)

// mixed has a field of each kind, and mixedChains uses each codec on them.
var (
	mixed = format.Schema{
		{Name: "mask", DType: tensor.Bool, Shape: []int{40}},
		{Name: "image", DType: tensor.Uint8, Shape: []int{-1, -1}},
		{Name: "ids", DType: tensor.Int64, Shape: []int{-1, 3}},
		{Name: "words", DType: tensor.String, Shape: []int{-1}},
		{Name: "any"},
		{Name: "scores", DType: tensor.Float32, Shape: []int{60}},
	}
	mixedChains = map[string]string{
		"mask": "bitpack", "image": "rowdelta+sparse", "ids": "delta+dict", "words": "entropy", "any": "shuffle+zstd", "scores": "entropy",
	}
)

func mixedPayloads(t testing.TB, chains map[string]string) (*record.Codebook, []format.Sample, [][]byte) {
	samples := randomSamples(rand.New(rand.NewPCG(2, 2)), mixed, 20, 20)
	book, number := train(t, mixed, samples, 0, chains)
	encoder := must(book.NewEncoder(number))
	var payloads [][]byte
	for _, s := range samples {
		payloads = append(payloads, must(encoder.Append(nil, s)))
		require.Equal(t, number, must(record.Encoding(payloads[len(payloads)-1])))
	}
	return book, samples, payloads
}

func TestRawPayloadBytes(t *testing.T) {
	schema := format.Schema{
		{Name: "fixed", DType: tensor.Uint16, Shape: []int{2}},
		{Name: "ragged", DType: tensor.Int8, Shape: []int{2, -1}},
		{Name: "text", DType: tensor.String, Shape: []int{-1}},
		{Name: "open"},
	}
	payload := must(must(must(record.NewCodebook(schema)).NewEncoder(0)).Append(nil, format.Sample{
		"fixed": tensor.New([]uint16{1, 0x203}), "ragged": tensor.New([]int8{1, 3, 2, 4}, 2, 2).Transpose(),
		"text": tensor.Texts([]string{"ab", "", "c"}), "open": tensor.New([]bool{true, false}, 1, 2),
	}))
	require.Equal(t, []byte{0, 1, 0, 3, 2, 2, 1, 2, 3, 4, 3, 2, 0, 1, 'a', 'b', 'c', 1, 2, 1, 2, 1, 0}, payload)
}

func TestChosenFieldsDecodeConcurrently(t *testing.T) {
	book, samples, payloads := mixedPayloads(t, mixedChains)
	decoder := must(book.NewDecoder([]int{5, 3, 1}))
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() {
			columns := []record.Column{record.NewColumn(mixed[5]), record.NewColumn(mixed[3]), record.NewColumn(mixed[1])}
			for i, payload := range payloads {
				assert.NoError(t, decoder.Decode(payload, columns))
				for k := range columns {
					assert.True(t, columns[k].Row(i).Equal(samples[i][columns[k].Field().Name]))
				}
			}
		})
	}
	wg.Wait()
	require.Empty(t, must(must(book.NewDecoder([]int{})).Sample(payloads[0])))
	_, err := book.NewDecoder([]int{1, 1})
	require.EqualError(t, err, `field "image" is chosen twice`)
	_, err = book.NewDecoder([]int{6})
	require.Error(t, err)
	require.ErrorContains(t, decoder.Decode(payloads[0], must(book.NewDecoder([]int{0, 2, 4})).NewColumns()), "the column is for")
}

func TestFixedFieldsInAnyOrder(t *testing.T) {
	schema := format.Schema{{Name: "a", DType: tensor.Uint8}, {Name: "b", DType: tensor.Bool}, {Name: "c", DType: tensor.Uint16}}
	book := must(record.NewCodebook(schema))
	decoder := must(book.NewDecoder([]int{2, 0}))
	columns := decoder.NewColumns()
	require.NoError(t, decoder.Decode([]byte{0, 1, 0, 2, 3}, columns))
	require.NoError(t, decoder.Decode([]byte{0, 4, 1, 5, 6}, columns))
	require.Equal(t, []uint16{0x302, 0x605}, must(tensor.Values[uint16](columns[0].Values())))
	require.Equal(t, []byte{1, 4}, columns[1].Bytes())
	_, err := must(book.NewDecoder(nil)).Sample([]byte{0, 1, 2, 3, 4})
	require.EqualError(t, err, `field "b": a bool element is neither 0 nor 1`)
}

func TestNoAllocationPerRecord(t *testing.T) {
	// zstd is left out because its pool may drop its state at any time.
	for _, chains := range []map[string]string{nil, {"mask": "bitpack", "image": "rowdelta+sparse", "ids": "delta+shuffle+dict", "scores": "entropy"}} {
		book, samples, payloads := mixedPayloads(t, chains)
		encoder, decoder := must(book.NewEncoder(min(len(chains), 1))), must(book.NewDecoder(nil))
		columns := decoder.NewColumns()
		var buffer []byte
		require.Zero(t, testing.AllocsPerRun(3, func() {
			for i, payload := range payloads {
				buffer = must(encoder.Append(buffer[:0], samples[i]))
				if err := decoder.Decode(payload, columns); err != nil {
					t.Fatal(err)
				}
			}
			for k := range columns {
				columns[k].Reset()
			}
		}))
	}
}

func TestRecordThatWouldGrowIsRaw(t *testing.T) {
	schema := format.Schema{{Name: "x", DType: tensor.Uint8, Shape: []int{8}}}
	book, number := train(t, schema, nil, 0, map[string]string{"x": "sparse"})
	encoder := must(book.NewEncoder(number))
	dense := []uint8{1, 2, 3, 4, 5, 6, 7, 8}
	require.Equal(t, append([]byte{99, 0}, dense...), must(encoder.Append([]byte{99}, format.Sample{"x": tensor.New(dense)})))
	require.Equal(t, []byte{1, 0x80, 8}, must(encoder.Append(nil, format.Sample{"x": tensor.New([]uint8{7: 8})})))
}

func TestSampleThatDoesNotFit(t *testing.T) {
	encoder := must(must(record.NewCodebook(format.Schema{{Name: "x", DType: tensor.Uint8, Shape: []int{2}}})).NewEncoder(0))
	good := tensor.New([]uint8{1, 2})
	for want, sample := range map[string]format.Sample{
		`field "x": got uint8[3], but the schema has uint8[2]`: {"x": tensor.New([]uint8{1, 2, 3})},
		"is missing":                     {"y": good},
		`field "y" is not in the schema`: {"x": good, "y": good},
	} {
		out, err := encoder.Append([]byte{9}, sample)
		require.ErrorContains(t, err, want)
		require.Equal(t, []byte{9}, out)
	}
	require.Equal(t, []byte{0, 1, 2}, must(encoder.Append(nil, format.Sample{"x": good})))
}

func TestClaimedSizesAreCheckedBeforeAllocating(t *testing.T) {
	for _, shape := range [][]int{{-1}, {-1, -1}} {
		for _, chain := range []string{"raw", "zstd", "sparse", "dict", "entropy", "delta"} {
			book, number := train(t, format.Schema{{Name: "x", DType: tensor.Int32, Shape: shape}}, nil, 0, map[string]string{"x": chain})
			decoder := must(book.NewDecoder(nil))
			columns := decoder.NewColumns()
			claim := func(n uint64) error {
				payload := binary.AppendUvarint([]byte{byte(number)}, n)
				return decoder.Decode(append(payload, 1, 1, 1), columns)
			}
			require.Error(t, claim(1<<28), chain)
			require.ErrorIs(t, claim(1<<30), kv.ErrTooLarge)
			require.ErrorIs(t, claim(1<<62), kv.ErrTooLarge)
			require.Zero(t, cap(columns[0].Bytes()))
		}
	}
	_, err := record.NewCodebook(format.Schema{{Name: "x", DType: tensor.Int64, Shape: []int{1 << 14, 1 << 14}}})
	require.ErrorIs(t, err, kv.ErrTooLarge)
}

func TestEncodings(t *testing.T) {
	plain := must(record.NewCodebook(mixed))
	definition := must(record.Train(mixed, nil, 0, mixedChains))
	book := must(plain.With(300, definition))
	require.Equal(t, []string{"bitpack", "rowdelta+sparse", "delta+dict", "entropy", "shuffle+zstd", "entropy"}, book.Chains(300))
	require.Equal(t, "raw", book.Chains(0)[0])
	require.Nil(t, plain.Chains(300), "With leaves its receiver alone")
	_, err := must(book.NewDecoder(nil)).Sample([]byte{1})
	require.ErrorIs(t, err, record.ErrUnknownEncoding)
	_, err = book.NewEncoder(2)
	require.ErrorIs(t, err, record.ErrUnknownEncoding)
	for _, number := range []int{0, 300, record.MaxEncoding + 1} {
		_, err = book.With(number, definition)
		require.Error(t, err)
	}
	for size := range definition {
		_, err = book.With(1, definition[:size])
		require.Error(t, err)
	}
	_, err = record.Train(mixed, nil, 0, map[string]string{"imgae": "zstd"})
	require.ErrorContains(t, err, `a codec is given for field "imgae"`)
	_, err = record.Train(mixed, nil, 0, map[string]string{"ids": "bitpack"})
	require.EqualError(t, err, `field "ids": bitpack needs dtype bool, not int64`)
}

func TestTrainingRepeats(t *testing.T) {
	samples := randomSamples(rand.New(rand.NewPCG(3, 3)), mixed, 300, 4)
	definition := must(record.Train(mixed, samples, 9, nil))
	require.NotEmpty(t, definition)
	require.Equal(t, definition, must(record.Train(mixed, samples, 9, nil)))
	require.Nil(t, must(record.Train(mixed, samples, 0, nil)))
}

// decodeAndRepeat checks that a payload either fails and adds no row, or gives a
// sample that survives being encoded again.
func decodeAndRepeat(t *testing.T, book *record.Codebook, payload []byte) {
	decoder := must(book.NewDecoder(nil))
	columns := decoder.NewColumns()
	if decoder.Decode(payload, columns) != nil {
		for k := range columns {
			require.Zero(t, columns[k].Len())
		}
		return
	}
	again := must(must(book.NewEncoder(1)).Append(nil, must(decoder.Sample(payload))))
	require.NoError(t, decoder.Decode(again, columns))
	for k := range columns {
		require.True(t, columns[k].Row(0).Equal(columns[k].Row(1)))
	}
}

func FuzzPayload(f *testing.F) {
	book, _, coded := mixedPayloads(f, mixedChains)
	_, _, raw := mixedPayloads(f, nil)
	for i := range 8 {
		f.Add(coded[i])
		f.Add(raw[i])
	}
	f.Fuzz(func(t *testing.T, payload []byte) { decodeAndRepeat(t, book, payload) })
}

func FuzzDefinition(f *testing.F) {
	_, samples, payloads := mixedPayloads(f, mixedChains)
	f.Add(must(record.Train(mixed, samples, 0, mixedChains)), payloads[0])
	f.Add(must(record.Train(mixed, nil, 5, nil)), payloads[1])
	plain := must(record.NewCodebook(mixed))
	f.Fuzz(func(t *testing.T, definition, payload []byte) {
		if book, err := plain.With(1, definition); err == nil {
			decodeAndRepeat(t, book, payload)
		}
	})
}

func FuzzSchema(f *testing.F) {
	f.Add(must(record.MarshalSchema(mixed)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if schema, err := record.UnmarshalSchema(data); err == nil {
			require.Equal(t, schema, must(record.UnmarshalSchema(must(record.MarshalSchema(schema)))))
		}
	})
}
