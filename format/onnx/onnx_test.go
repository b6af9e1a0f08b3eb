package onnx

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/arraytest"
	"github.com/larderdb/larder/kv"
)

var held = arraytest.DTypes(tensor.Bytes)

// proto returns a TensorProto named "w" with one dimension.
func proto(dtype tensor.DType, n uint64, rest ...[]byte) []byte {
	head := appendBytes(appendVarint(appendVarint(nil, tensorDims, n), tensorType, dataTypes[dtype]), tensorName, "w")
	return append(head, slices.Concat(rest...)...)
}

func external(entries map[string]string) []byte {
	return proto(tensor.Uint8, 2, appendEntries(nil, tensorExternal, entries), appendVarint(nil, tensorLocation, 1))
}

func TestRoundTrip(t *testing.T) {
	arraytest.RoundTrip(t, Open, Write, held, arraytest.Shapes)
	arraytest.RoundTrip(t, Open, WriteTensor, held, arraytest.Shapes)
}

func TestForeignFiles(t *testing.T) { arraytest.Expected(t, Open, "*.onnx") }

func TestSniff(t *testing.T) {
	for _, write := range []arraytest.WriteFunc{Write, WriteTensor} {
		for _, shape := range [][]int{{}, {3, 1000}} {
			data := arraytest.Encode(t, write, arraytest.One("x", arraytest.Random(tensor.Float32, shape...)), format.Options{})
			require.True(t, Sniff(data[:min(len(data), 512)]))
		}
	}
	for _, text := range []string{"", "a,b\n1,2\n", "\n\nlabel,x", "{\"a\":1}", "\x08", "\x00\x00\x08\x01"} {
		require.False(t, Sniff([]byte(text)), "%q", text)
	}
}

func TestReferenceLibraryReadsOurs(t *testing.T) {
	arrays := append(arraytest.Every(held), format.ArrayOf("tagged", tensor.Scalar(true), map[string]string{"device": "cuda:1"}))
	opts := format.Options{Metadata: map[string]string{"by": "go"}}
	path := arraytest.Save(t, arraytest.Encode(t, Write, arrays, opts))
	single := arraytest.One("single", arraytest.Random(tensor.Float16, 2, 3))
	require.NoError(t, os.WriteFile(path+".pb", arraytest.Encode(t, WriteTensor, single, opts), 0o600))
	arraytest.AllEqual(t, arraytest.Python(t, filepath.Dir(path), `
import onnx
model = onnx.load("input")
onnx.checker.check_model(model, full_check=True)
assert [(p.key, p.value) for p in model.metadata_props] == [("by", "go")]
assert model.graph.initializer[-1].metadata_props[0].value == "cuda:1"
for t in [*model.graph.initializer, onnx.load_tensor("input.pb")]:
    report(t.name, onnx.numpy_helper.to_array(t), "string" if t.data_type == t.STRING else None)
`, "onnx"), slices.Concat(arrays, single))

	archive := arraytest.Open(t, Open, path)
	require.Equal(t, opts.Metadata, archive.Metadata())
	info := format.InfoOf(arraytest.Find(t, archive, "tagged"))
	require.Equal(t, []string{"cuda:1", "larder"}, []string{info.Device, info.Writer})
}

func TestWeReadReferenceLibrarys(t *testing.T) {
	dir := t.TempDir()
	want := arraytest.Python(t, dir, `
import ml_dtypes, onnx
from onnx import helper, numpy_helper
tensors = [helper.make_tensor("words", onnx.TensorProto.STRING, [2, 2], [b"", b"a", "語".encode(), b"cd"])]
report("words", [["", "a"], ["語", "cd"]])
for code in NUMBERS + [ml_dtypes.bfloat16]:
    for shape in [(), (50, 3), (0,)]:
        a = sample(code, *shape)
        name = f"{a.dtype.name}_{a.size}"
        tensors.append(numpy_helper.from_array(a, name + "_raw"))
        tensors.append(helper.make_tensor(name + "_typed", tensors[-1].data_type, shape, a.flatten()))
        report(name + "_raw", a)
        report(name + "_typed", a)
def model():
    return helper.make_model(helper.make_graph([], "g", [], [], tensors))
onnx.save(model(), "inline.onnx")
onnx.save(model(), "shared.onnx", save_as_external_data=True, location="weights.data", size_threshold=1)
onnx.save(model(), "split.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=1)
`, "onnx", "ml_dtypes")
	require.FileExists(t, filepath.Join(dir, "weights.data"))
	for _, name := range []string{"inline.onnx", "shared.onnx", "split.onnx"} {
		arraytest.AllEqual(t, want, arraytest.Open(t, Open, filepath.Join(dir, name)).Arrays())
	}
}

func TestRepeatsPackedOrNot(t *testing.T) {
	minusOne := ^uint64(0)
	for _, c := range []struct {
		data []byte
		want tensor.Tensor
	}{
		{proto(tensor.Int8, 4, appendVarint(nil, tensorInt32s, minusOne), appendBytes(nil, tensorInt32s, "\x02\x03"), appendVarint(nil, tensorInt32s, 4)), tensor.New([]int8{-1, 2, 3, 4})},
		{proto(tensor.Float32, 1, []byte("\x25\x00\x00\xc0\x3f")), tensor.New([]float32{1.5})},
		{proto(tensor.Uint8, 1, appendBytes(nil, tensorDims, "\x02\x01"), appendBytes(nil, tensorRaw, "ab")), tensor.New([]uint8("ab"), 1, 2, 1)},
	} {
		arraytest.Equal(t, c.want, arraytest.Open(t, Open, arraytest.Save(t, c.data)).Arrays()[0])
	}
}

func TestExternalDataStaysInTheFolder(t *testing.T) {
	outside := arraytest.Save(t, []byte("secret"))
	dir := filepath.Join(filepath.Dir(outside), "model")
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "sub"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "sub", "data"), []byte("abcd"), 0o600))
	require.NoError(t, os.Symlink(outside, filepath.Join(dir, "link")))
	path := filepath.Join(dir, "w.pb")
	for _, c := range [][3]string{
		{"../input", "0", "inside the model's folder"}, {outside, "0", "inside the model's folder"},
		{"link", "0", "inside the model's folder"}, {"", "0", "inside the model's folder"},
		{"sub", "0", "regular file"}, {"sub/data", "3", "truncated"}, {"sub/data", "-1", "offset -1"},
	} {
		require.NoError(t, os.WriteFile(path, external(map[string]string{"location": c[0], "offset": c[1]}), 0o600))
		require.ErrorContains(t, arraytest.Drain(Open, path), c[2])
	}
	require.NoError(t, os.WriteFile(path, external(map[string]string{"location": "sub/data", "offset": "1"}), 0o600))
	arraytest.Equal(t, tensor.New([]uint8("bc")), arraytest.Open(t, Open, path).Arrays()[0])
}

func TestRefusals(t *testing.T) {
	for words, data := range map[string][]byte{
		"raw_data has 3":  proto(tensor.Int32, 1, appendBytes(nil, tensorRaw, "abc")),
		"holds 9 values":  proto(tensor.Int32, 9, appendBytes(nil, tensorInt32s, "abc")),
		"goes on past":    proto(tensor.Int32, 2, appendBytes(nil, tensorInt32s, "abc")),
		"the value 300":   proto(tensor.Uint8, 1, appendVarint(nil, tensorInt32s, 300)),
		"holds 2 strings": proto(tensor.String, 2, appendBytes(nil, tensorStrings, "a")),
		"negative":        proto(tensor.Uint8, ^uint64(0)),
		"complex":         appendVarint(nil, tensorType, 14),
		"no initializers": appendBytes(nil, modelGraph, ""),
		"sparse":          appendBytes(nil, modelGraph, appendBytes(nil, graphSparse, appendBytes(nil, sparseValues, proto(tensor.Uint8, 0)))),
	} {
		arraytest.Refuses(t, Open, data, words)
	}
	arraytest.RefusesAsTooLarge(t, Open, proto(tensor.Uint8, 1, appendBytes(nil, tensorDims, make([]byte, 100))))
	arraytest.RefusesBadDownloads(t, Open, arraytest.Encode(t, WriteTensor, arraytest.One("x", arraytest.Random(tensor.Int32, 40)), format.Options{}))
}

func TestWriteRefuses(t *testing.T) {
	huge := []format.Array{arraytest.Declared{Name: "w", DType: tensor.Float32, Shape: []int{1 << 29}}}
	for _, write := range []arraytest.WriteFunc{Write, WriteTensor} {
		require.ErrorIs(t, write(io.Discard, huge, format.Options{}), kv.ErrTooLarge)
		require.ErrorContains(t, write(io.Discard, arraytest.One("b", tensor.Blob(nil)), format.Options{}), `field "b"`)
		latin1 := arraytest.One("s", tensor.Text("caf\xe9"))
		require.ErrorContains(t, write(io.Discard, latin1, format.Options{}), "not UTF-8")
		require.NoError(t, write(io.Discard, latin1, format.Options{SkipValidation: true}))
	}
}

func FuzzOpen(f *testing.F) {
	arraytest.Fuzz(f, Open, Sniff,
		arraytest.Encode(f, Write, arraytest.Every([]tensor.DType{tensor.Int16, tensor.String}), format.Options{Metadata: map[string]string{"k": "v"}}),
		proto(tensor.Float16, 3, appendBytes(nil, tensorInt32s, "ab"), appendVarint(nil, tensorInt32s, 300)),
		external(map[string]string{"location": "input", "offset": "1", "length": "2"}))
}
