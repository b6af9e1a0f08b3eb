package saveopts_test

import (
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/arrow"
	"github.com/larderdb/larder/format/csvtable"
	"github.com/larderdb/larder/format/idx"
	"github.com/larderdb/larder/format/jsonl"
	"github.com/larderdb/larder/format/npy"
	"github.com/larderdb/larder/format/onnx"
	"github.com/larderdb/larder/format/parquet"
	"github.com/larderdb/larder/format/safetensors"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/format/torsh"
	"github.com/larderdb/larder/internal/files/saveopts"
	"github.com/larderdb/larder/internal/test/arraytest"
	"github.com/larderdb/larder/internal/test/tabletest"
)

var (
	names   = []string{"w", "w.grad", "w.history", "other.grad"}
	narrow  = map[string]tensor.DType{"w": tensor.Float32}
	weights = tensor.New([]float64{0.1, -2}, 1, 2)
	rounded = tensor.New([]float32{0.1, -2}, 1, 2)

	cases = []struct {
		opts format.Options
		kept []string
	}{
		{format.Options{Precision: narrow}, []string{"w", "other.grad"}},
		{format.Options{Precision: narrow, Gradients: true}, []string{"w", "w.grad", "other.grad"}},
		{format.Options{Precision: narrow, History: true}, []string{"w", "w.history", "other.grad"}},
	}
)

func arraysOf(names []string) (arrays []format.Array) {
	for _, name := range names {
		arrays = append(arrays, format.ArrayOf(name, weights, nil))
	}
	return arrays
}

func tableOf(t *testing.T, sample format.Sample) tabletest.Table {
	schema, err := format.SchemaOf(sample)
	require.NoError(t, err)
	return tabletest.Table{Schema: schema, Samples: []format.Sample{sample}}
}

func TestArrayFormatsApplyOptions(t *testing.T) {
	openIDX := func(path string) (format.Archive, error) { return idx.Open(path, idx.ReadOptions{}) }
	for name, f := range map[string]struct {
		open   arraytest.OpenFunc
		write  arraytest.WriteFunc
		single bool
	}{
		"npy": {npy.Open, npy.Write, false}, "npz": {npy.Open, npy.WriteNPZ, false},
		"safetensors": {safetensors.Open, safetensors.Write, false},
		"onnx":        {onnx.Open, onnx.Write, false}, "pb": {onnx.Open, onnx.WriteTensor, true},
		"trsh": {torsh.Open, torsh.Write, true}, "json": {torsh.Open, torsh.WriteJSON, true},
		"idx": {openIDX, idx.Write, true},
	} {
		t.Run(name, func(t *testing.T) {
			through := func(names []string, opts format.Options) format.Archive {
				archive := arraytest.Open(t, f.open, arraytest.Save(t, arraytest.Encode(t, f.write, arraysOf(names), opts)))
				arraytest.Equal(t, rounded, archive.Arrays()[0])
				return archive
			}
			if f.single {
				through(names[:3], cases[0].opts)
				return
			}
			for _, c := range cases {
				require.Equal(t, c.kept, arraytest.Names(through(names, c.opts)))
			}
		})
	}
}

func TestTableFormatsApplyOptions(t *testing.T) {
	sample := format.Sample{}
	for _, name := range names {
		sample[name] = weights
	}
	for name, f := range map[string]struct {
		open  func(string) (format.Source, error)
		write tabletest.WriteFunc
	}{
		"arrow":   {func(p string) (format.Source, error) { return arrow.Open(p, arrow.ReadOptions{}) }, arrow.Write},
		"parquet": {func(p string) (format.Source, error) { return parquet.Open(p, parquet.ReadOptions{}) }, parquet.Write},
		"jsonl":   {func(p string) (format.Source, error) { return jsonl.Open(p, jsonl.ReadOptions{}) }, jsonl.Write},
		"csv":     {func(p string) (format.Source, error) { return csvtable.Open(p, csvtable.ReadOptions{}) }, csvtable.Write},
	} {
		for _, c := range cases {
			got, err := tabletest.Read(f.open(tabletest.File(t, name, tableOf(t, sample).Encode(t, f.write, c.opts))))
			require.NoError(t, err, name)
			require.ElementsMatch(t, c.kept, got.Schema.Names(), name)
			require.True(t, rounded.Equal(got.Samples[0]["w"]), name)
		}
	}
}

func TestPrecisionRefuses(t *testing.T) {
	half := format.Options{Precision: map[string]tensor.DType{"w": tensor.Float16}}
	for words, sample := range map[string]format.Sample{
		"no field has that name": {"x": weights},
		"does not hold floats":   {"w": tensor.New([]int8{1})},
		"wider precision":        {"w": tensor.New([]float32{1e6})},
	} {
		require.ErrorContains(t, jsonl.Write(io.Discard, tableOf(t, sample).Source(), half), words)
		for name, values := range sample {
			require.ErrorContains(t, npy.Write(io.Discard, arraytest.One(name, values), half), words)
		}
	}
}

func TestPrecisionInAnOpenField(t *testing.T) {
	open := tabletest.Table{Schema: format.Schema{{Name: "w"}}, Samples: []format.Sample{{"w": weights}, {"w": tensor.Scalar(int8(1))}}}
	got, err := tabletest.Read(saveopts.Source(open.Source(), format.Options{Precision: narrow}))
	require.NoError(t, err)
	require.Equal(t, "[map[w:float32[1 2]] map[w:int8[]]]", fmt.Sprint(got.Samples))
}
