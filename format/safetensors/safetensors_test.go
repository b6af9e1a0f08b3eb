package safetensors

import (
	"encoding/binary"
	"io"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/arraytest"
)

var held = arraytest.DTypes(tensor.String, tensor.Bytes)

func file(header, data string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+data...)
}

func TestRoundTrip(t *testing.T) { arraytest.RoundTrip(t, Open, Write, held, arraytest.Shapes) }

func TestForeignFiles(t *testing.T) { arraytest.Expected(t, Open, "*.safetensors") }

func TestOrderAlignmentAndMetadata(t *testing.T) {
	arrays := append(arraytest.One("z", tensor.New([]int8{1, 2, 3})), arraytest.One("a", tensor.Scalar(1.5))...)
	metadata := map[string]string{"format": "pt", "é\"": "<\n>"}
	data := arraytest.Encode(t, Write, arrays, format.Options{Metadata: metadata})
	archive := arraytest.Open(t, Open, arraytest.Save(t, data))
	require.Equal(t, []string{"z", "a"}, arraytest.Names(archive))
	require.Equal(t, metadata, archive.Metadata())
	require.Zero(t, binary.LittleEndian.Uint64(data)%8)
	require.Equal(t, []byte{1, 2, 3}, data[len(data)-3:])
	arraytest.RefusesBadDownloads(t, Open, data)
}

func TestReferenceLibrary(t *testing.T) {
	arrays := arraytest.Every(held)
	dir := filepath.Dir(arraytest.Save(t, arraytest.Encode(t, Write, arrays, format.Options{Metadata: map[string]string{"by": "go"}})))
	theirs := arraytest.Python(t, dir, `
import ml_dtypes, safetensors, safetensors.numpy
with safetensors.safe_open("input", "np") as f:
    assert f.metadata() == {"by": "go"}
    arrays = {name: f.get_tensor(name) for name in f.keys()}
for name, array in arrays.items():
    report(name, array)
safetensors.numpy.save_file(arrays, "output", {"by": "python"})
`, "safetensors", "ml_dtypes")
	arraytest.AllEqual(t, theirs, arrays)
	archive := arraytest.Open(t, Open, filepath.Join(dir, "output"))
	arraytest.AllEqual(t, theirs, archive.Arrays())
	require.Equal(t, map[string]string{"by": "python"}, archive.Metadata())
}

func TestRefusals(t *testing.T) {
	const a = `"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}`
	for words, data := range map[string][]byte{
		"overlap":          file(`{`+a+`,"b":{"dtype":"U8","shape":[2],"data_offsets":[1,3]}}`, "abc"),
		"gap":              file(`{"a":{"dtype":"U8","shape":[1],"data_offsets":[1,2]}}`, "ab"),
		"follow":           file(`{`+a+`}`, "abc"),
		"this name":        file(`{`+a+`,"a":{"dtype":"U8","shape":[1],"data_offsets":[2,3]}}`, "abc"),
		"takes 4 bytes":    file(`{"a":{"dtype":"F32","shape":[],"data_offsets":[0,2]}}`, "ab"),
		"too many":         file(`{"a":{"dtype":"U8","shape":[4294967296,4294967296],"data_offsets":[0,0]}}`, ""),
		"two data_offsets": file(`{"a":null}`, ""),
		"__metadata__":     file(`{"__metadata__":{"n":1}}`, ""),
		"not JSON":         file(`{"a"}`, ""),
	} {
		arraytest.Refuses(t, Open, data, words)
	}
	arraytest.RefusesAsTooLarge(t, Open, []byte("\x00\x00\x00\x40\x00\x00\x00\x00{}"))
}

func TestUnknownDTypeDoesNotBlockOthers(t *testing.T) {
	data := file(`{"__metadata__":null,"q":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]},"n":{"dtype":"U8","shape":[],"data_offsets":[1,2]}}`, "\x01\x02")
	arraytest.Refuses(t, Open, data, `"q"`, "F8_E4M3", "--fields")
	arraytest.Equal(t, tensor.Scalar(uint8(2)), arraytest.Find(t, arraytest.Open(t, Open, arraytest.Save(t, data)), "n"))
}

func TestWriteRefuses(t *testing.T) {
	require.ErrorContains(t, Write(io.Discard, arraytest.One("s", tensor.Text("a")), format.Options{}), `field "s": safetensors cannot hold string`)
	require.ErrorContains(t, Write(io.Discard, arraytest.One(metadataKey, tensor.Scalar(true)), format.Options{}), "reserves")
	require.ErrorContains(t, Write(io.Discard, arraytest.One("x", tensor.Scalar(true)), format.Options{Metadata: map[string]string{"k": "\xff"}}), "UTF-8")
}

func FuzzOpen(f *testing.F) {
	arrays := arraytest.Every([]tensor.DType{tensor.Int16})
	arraytest.Fuzz(f, Open, Sniff, arraytest.Encode(f, Write, arrays, format.Options{Metadata: map[string]string{"k": "v"}}))
}

func TestLongListsAreRefusedWhileTheyAreRead(t *testing.T) {
	ones := strings.Repeat("1,", 1<<20)
	for _, members := range []string{`"shape":[` + ones + `1],"data_offsets":[0,1]`, `"shape":[],"data_offsets":[` + ones + `1]`} {
		data := file(`{"a":{"dtype":"U8",`+members+`}}`, "x")
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		arraytest.RefusesAsTooLarge(t, Open, data)
		runtime.ReadMemStats(&after)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(2*len(data)))
	}
}
