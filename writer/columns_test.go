package writer_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

var columnSchema = format.Schema{
	{Name: "grid", DType: tensor.Int16, Shape: []int{2}},
	{Name: "list", DType: tensor.Float32, Shape: []int{format.Ragged}},
	{Name: "none", DType: tensor.Uint8, Shape: []int{0}},
}

func threeRows() writer.Columns {
	return writer.Columns{
		"grid": {Values: tensor.New([]int16{1, 2, 3, 4, 5, 6}, 2, 3).Transpose()},
		"list": {Values: tensor.New([]float32{1, 2, 3}), Offsets: []int{0, 1, 1, 3}},
		"none": {Values: tensor.New([]uint8{}, 3, 0)},
	}
}

func TestColumnsAreStoredAsTheirRows(t *testing.T) {
	for level := range 2 {
		path := filepath.Join(t.TempDir(), "a.bin")
		w, err := writer.Open(path, kv.Create, writer.Schema(columnSchema), writer.Level(level))
		require.NoError(t, err)
		columns := threeRows()
		require.NoError(t, w.PutColumns([]string{"a", "", "c"}, columns))
		lists := []tensor.Tensor{tensor.New([]float32{1}), tensor.New([]float32{}), tensor.New([]float32{2, 3})}
		columns["list"] = writer.Column{Rows: lists}
		require.NoError(t, w.PutColumns(nil, columns))
		require.NoError(t, w.Close())

		d, err := reader.Open(path)
		require.NoError(t, err)
		require.Equal(t, 6, d.Len())
		for i, key := range []string{"a", "", "c", "", "", ""} {
			r, err := d.At(i)
			require.NoError(t, err)
			assert.Equal(t, key, r.Key)
			assert.True(t, r.Sample["grid"].Equal(columns["grid"].Values.Row(i%3)))
			assert.True(t, r.Sample["list"].Equal(lists[i%3]))
		}
		require.NoError(t, d.Close())
	}
}

func TestBadColumnsAreRefusedWhole(t *testing.T) {
	w, err := writer.Open(filepath.Join(t.TempDir(), "a.bin"), kv.Create, writer.Schema(columnSchema))
	require.NoError(t, err)
	defer w.Close()
	for want, spoil := range map[string]func(writer.Columns){
		`field "grid" has 2 rows, and field "list" has 3`:  func(c writer.Columns) { c["grid"] = writer.Column{Values: tensor.New([]int16{1, 2})} },
		`field "grid": a scalar has no first axis`:         func(c writer.Columns) { c["grid"] = writer.Column{Values: tensor.Scalar[int16](1)} },
		`field "grid": tensor is not set`:                  func(c writer.Columns) { c["grid"] = writer.Column{} },
		`field "grid": got int16[]`:                        func(c writer.Columns) { c["grid"] = writer.Column{Values: tensor.New([]int16{1, 2, 3})} },
		`field "list": its offsets must rise from 0 to 3`:  func(c writer.Columns) { c["list"].Offsets[1] = 2 },
		`sample 0 of the batch: field "grid": got float32`: func(c writer.Columns) { c["grid"] = c["list"] },
		`is missing from the sample`:                       func(c writer.Columns) { delete(c, "none") },
		`field "more" is not in the schema`:                func(c writer.Columns) { c["more"] = c["none"] },
		`there are no fields`:                              func(c writer.Columns) { clear(c) },
	} {
		columns := threeRows()
		spoil(columns)
		assert.ErrorContains(t, w.PutColumns(nil, columns), want)
	}
	assert.ErrorContains(t, w.PutColumns([]string{"a"}, threeRows()), "there are 1 keys for 3 records")
	assert.ErrorContains(t, w.PutColumns([]string{"a", "b", kv.ReservedPrefix}, threeRows()), "reserved")
	assert.ErrorIs(t, w.PutColumns([]string{"a", "b", "a"}, threeRows()), kv.ErrKeyExists)
	_, stored := w.Store()
	assert.Zero(t, stored)
}

func TestFirstColumnsGiveRaggedFields(t *testing.T) {
	w, err := writer.Open(filepath.Join(t.TempDir(), "a.bin"), kv.Create)
	require.NoError(t, err)
	defer w.Close()
	columns := threeRows()
	narrow, wide := tensor.New([]int8{1, 2}, 1, 1, 2), tensor.New([]int8{1, 2, 3, 4}, 1, 2, 2)
	columns["rows"] = writer.Column{Rows: []tensor.Tensor{narrow, wide, narrow}}
	require.NoError(t, w.PutColumns(nil, columns))
	rows := format.Field{Name: "rows", DType: tensor.Int8, Shape: []int{format.Ragged, format.Ragged, 2}}
	assert.True(t, w.Schema().Equal(append(format.Schema{rows}, columnSchema...)), w.Schema())
}

func TestRequiredFields(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.bin")
	w, err := writer.Open(path, kv.Create, writer.Schema(columnSchema[:2]), writer.Require(columnSchema[1:]...))
	require.NoError(t, err)
	assert.Equal(t, []string{"list", "none", "grid"}, w.Schema().Names())
	require.NoError(t, w.Close())

	_, err = writer.Open(path, kv.Append, writer.Require(format.Field{Name: "more"}))
	assert.ErrorContains(t, err, "needs the field")
	_, err = writer.Open(path, kv.Append, writer.Schema(columnSchema), writer.Require(format.Field{Name: "grid"}))
	assert.ErrorContains(t, err, "that name is taken")
}
