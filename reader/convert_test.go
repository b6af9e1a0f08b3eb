package reader_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// column returns a dataset of one field, "x".
func column(t *testing.T, dtype tensor.DType, shape []int, rows ...tensor.Tensor) *reader.Dataset {
	path := filepath.Join(t.TempDir(), "a.bin")
	w := create(t, path, writer.Schema(format.Schema{{Name: "x", DType: dtype, Shape: shape}}))
	for _, row := range rows {
		require.NoError(t, w.Put("", writer.Sample{"x": row}))
	}
	require.NoError(t, w.Close())
	return open(t, path)
}

func convert(ds *reader.Dataset, c reader.Conversion) (*reader.Batch, error) {
	b := reader.NewBatch(nil, map[string]reader.Conversion{"x": c})
	return b, ds.Gather(b, span(0, ds.Len()))
}

func requireTensor(t *testing.T, want, got tensor.Tensor) {
	t.Helper()
	require.Equal(t, want.String(), got.String())
	require.True(t, want.Equal(got), "want %v, got %v", want.Bytes(), got.Bytes())
}

func TestImagesAsFloats(t *testing.T) {
	pixels, want := make([]uint8, 2*784), make([]float32, 2*784)
	for i := range pixels {
		pixels[i], want[i] = uint8(i), float32(uint8(i))/255
	}
	ds := column(t, tensor.Uint8, []int{28, 28}, tensor.New(pixels[:784], 28, 28), tensor.New(pixels[784:], 28, 28))
	b, err := convert(ds, reader.Conversion{DType: tensor.Float32, Divide: 255, Shape: []int{28, 28, 1}})
	require.NoError(t, err)
	kept, numbers := b.Clone(), []int{1, 1}
	if !testenv.Race() {
		require.Zero(t, testing.AllocsPerRun(5, func() { _ = ds.Gather(b, numbers) }))
	}
	requireTensor(t, tensor.New(want, 2, 28, 28, 1), kept.Field("x"))
	requireTensor(t, tensor.New(want[784:], 28, 28, 1), kept.Row("x", 1))

	b, err = convert(ds, reader.Conversion{Shape: []int{784}})
	require.NoError(t, err)
	requireTensor(t, tensor.New(pixels, 2, 784), b.Field("x"))
}

func TestLabels(t *testing.T) {
	ds := column(t, tensor.Uint8, nil, tensor.Scalar(uint8(3)), tensor.Scalar(uint8(200)))
	b, err := convert(ds, reader.Conversion{DType: tensor.Uint32})
	require.NoError(t, err)
	requireTensor(t, tensor.New([]uint32{3, 200}), b.Field("x"))
	requireTensor(t, tensor.Scalar(uint32(200)), b.Row("x", 1))
	require.Nil(t, b.Offsets("x"))
	require.Error(t, b.Row("x", 2).Err())

	for want, c := range map[string]reader.Conversion{
		"200, which int8 cannot hold": {DType: tensor.Int8},
		"needs a float":               {Divide: 2},
		"cannot convert":              {DType: tensor.String},
		"cannot take shape [2]":       {Shape: []int{2}},
		"PadValue needs Pad":          {PadValue: 1},
		"cannot hold PadValue":        {Pad: true, PadValue: -1},
	} {
		b, err := convert(ds, c)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, `"x"`)
		require.Zero(t, b.Len())
	}
	require.ErrorContains(t, ds.Gather(reader.NewBatch(nil, map[string]reader.Conversion{"y": {}}), nil), `"y"`)
}

func TestRaggedFields(t *testing.T) {
	rows := []tensor.Tensor{tensor.New([]int16{1, 2, 3}, 1, 3), tensor.New([]int16{}, 0, 1), tensor.New([]int16{4, 5, 6, 7}, 2, 2)}
	ds := column(t, tensor.Int16, []int{-1, -1}, rows...)
	for _, c := range []struct {
		reader.Conversion
		want tensor.Tensor
	}{
		{reader.Conversion{}, tensor.New([]int16{1, 2, 3, 4, 5, 6, 7})},
		{reader.Conversion{DType: tensor.Int64}, tensor.New([]int64{1, 2, 3, 4, 5, 6, 7})},
		{reader.Conversion{Pad: true}, tensor.New([]int16{1, 2, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4, 5, 0, 6, 7, 0}, 3, 2, 3)},
		{
			reader.Conversion{DType: tensor.Float32, Pad: true, PadValue: 9, Shape: []int{-1, 4}},
			tensor.New([]float32{1, 2, 3, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 4, 5, 9, 9, 6, 7, 9, 9}, 3, 2, 4),
		},
	} {
		b, err := convert(ds, c.Conversion)
		require.NoError(t, err)
		requireTensor(t, c.want, b.Field("x"))
		require.Equal(t, []int{0, 3, 3, 7}, b.Offsets("x"))
		for i, row := range rows {
			row, err := row.Convert(c.want.DType())
			require.NoError(t, err)
			requireTensor(t, row, b.Row("x", i))
		}
		require.NoError(t, ds.Gather(b, []int{1}))
		require.Zero(t, b.Field("x").Len())
	}
	for want, c := range map[string]reader.Conversion{
		"shape [1 3] does not fit in [2 2]": {Pad: true, Shape: []int{2, 2}},
		"cannot be padded to shape [5]":     {Pad: true, Shape: []int{5}},
		"padded size":                       {Pad: true, Shape: []int{1 << 20, 1 << 20}},
		"without Pad":                       {Shape: []int{4}},
	} {
		_, err := convert(ds, c)
		require.ErrorContains(t, err, want)
	}
}

func TestTextAndOpenFields(t *testing.T) {
	ds := column(t, tensor.String, nil, tensor.Text("a"), tensor.Text(""), tensor.Text("bc"))
	b, err := convert(ds, reader.Conversion{})
	require.NoError(t, err)
	requireTensor(t, tensor.Texts([]string{"a", "", "bc"}), b.Field("x"))
	_, err = convert(ds, reader.Conversion{Pad: true})
	require.ErrorContains(t, err, "only a numeric or bool field")

	b, err = convert(column(t, 0, nil, tensor.Text("a"), tensor.Scalar(2.5)), reader.Conversion{})
	require.NoError(t, err)
	require.ErrorContains(t, b.Field("x").Err(), "open field")
	requireTensor(t, tensor.Scalar(2.5), b.Row("x", 1))
}

func TestTruncateCutsEachAxis(t *testing.T) {
	b := reader.NewBatch(nil, map[string]reader.Conversion{
		"tokens": {Pad: true, PadValue: -1, Shape: []int{2}, Truncate: true},
		"image":  {Pad: true, Shape: []int{1, 4}, Truncate: true},
	})
	require.NoError(t, open(t, folder(t, 4)).Gather(b, []int{3, 1}))
	require.True(t, tensor.New([]int32{3, 3, 1, -1}, 2, 2).Equal(b.Field("tokens")))
	require.True(t, tensor.New([]uint8{0, 0, 0, 3, 0, 1, 0, 0}, 2, 1, 4).Equal(b.Field("image")))
	require.Equal(t, 3, b.Row("tokens", 0).Len())
}
