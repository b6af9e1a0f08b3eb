package webdataset

import (
	"archive/tar"
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/arraytest"
	"github.com/larderdb/larder/internal/test/tabletest"
	"github.com/larderdb/larder/kv"
)

// pack makes a tar file of names and contents in turn.
func pack(files ...string) string {
	var out strings.Builder
	w := tar.NewWriter(&out)
	for file := range slices.Chunk(files, 2) {
		_ = w.WriteHeader(&tar.Header{Name: file[0], Size: int64(len(file[1]))})
		_, _ = io.WriteString(w, file[1])
	}
	_ = w.Close()
	return out.String()
}

func read(t *testing.T, data string, opts ReadOptions) (_ tabletest.Table, notes string, _ error) {
	opts.Note = func(message string) { notes += message + "\n" }
	got, err := tabletest.Read(Open(tabletest.File(t, "shard.tar", data), opts))
	return got, notes, err
}

func tableOf(keys []string, samples ...format.Sample) tabletest.Table {
	schema, _ := format.SchemaOf(samples[0])
	return tabletest.Table{Schema: schema, Keys: keys, Samples: samples}
}

// keyed is a source of a table's samples with its keys.
type keyed struct {
	format.Source
	keys []string
}

func (s *keyed) Next() (key string, sample format.Sample, err error) {
	if _, sample, err = s.Source.Next(); err == nil {
		key, s.keys = s.keys[0], s.keys[1:]
	}
	return key, sample, err
}

func encode(t testing.TB, table tabletest.Table) []byte {
	var out bytes.Buffer
	require.NoError(t, Write(&out, &keyed{table.Source(), table.Keys}, format.Options{}))
	return out.Bytes()
}

func TestSamples(t *testing.T) {
	got, notes, err := read(t, pack("./v1.0/a.JPG", "x", "./v1.0/._a.JPG", "", "./v1.0/a.cls", "3\n", "__meta__", "", "b.jpg", "y", "b.cls", "-1"), ReadOptions{})
	require.NoError(t, err)
	require.Equal(t, `"jpg" bytes[] "eA==" "eQ=="; "cls" int64[] 3 -1`, got.String())
	require.Equal(t, []string{"v1.0/a", "b"}, got.Keys)
	require.Empty(t, notes)
}

func TestNoGuessIsSilent(t *testing.T) {
	got, notes, err := read(t, pack("README", "", "a.cls", "1", "a.en.txt", "hi", "b.cls", "cat"), ReadOptions{})
	require.NoError(t, err)
	require.Equal(t, `"cls" string[] "1" "cat"; "en.txt" string[] "hi" ""; "en.txt.valid" bool[] true false`, got.String())
	require.Regexp(t, `left out 1 .*"README"\n.*"cls" is read as string.*"cat" is not an integer\n.*1 of 2 records lack "en.txt"`, notes)
}

func TestRoundTrip(t *testing.T) {
	want := tabletest.Random(1, 9, nil, []int{2}, []int{format.Ragged, 2})
	// NumPy has no bfloat16, and drops the zeros that end a string.
	want.Schema = slices.DeleteFunc(want.Schema, func(f format.Field) bool {
		unheld := f.DType == tensor.BFloat16 || f.DType.IsVariable() && f.Shape != nil
		for _, sample := range want.Samples {
			if unheld {
				delete(sample, f.Name)
			}
		}
		return unheld
	})
	want.Keys = []string{"cat/1.png", "../up", "/abs", "a//b", "__x__/y", "100%", "\xff\n", strings.Repeat("é", 200), "cat/1.png"}
	want.Metadata = map[string]string{"classes": `["cat"]`}
	data := encode(t, want)
	got, notes, err := read(t, string(data), ReadOptions{})
	require.NoError(t, err)
	tabletest.RequireEqual(t, want, got)
	require.Equal(t, want.Keys, got.Keys)
	require.Equal(t, want.Metadata, got.Metadata)
	require.Empty(t, notes)
	for r := tar.NewReader(bytes.NewReader(data)); ; {
		h, err := r.Next()
		if err != nil {
			require.Equal(t, io.EOF, err)
			break
		}
		require.True(t, filepath.IsLocal(h.Name), h.Name)
	}
}

func TestSamplesWithNoKeyComeBackWithNone(t *testing.T) {
	one, keys := format.Sample{"x": tensor.Text("")}, []string{"", "000000000", ""}
	got, _, err := read(t, string(encode(t, tableOf(keys, one, one, one))), ReadOptions{})
	require.NoError(t, err)
	require.Equal(t, keys, got.Keys)
}

func TestMaskedValuesAreLeftOut(t *testing.T) {
	want := tableOf([]string{"a", "b"},
		format.Sample{"id": tensor.Scalar(int8(1)), "n": tensor.Scalar(int8(0)), "n.valid": tensor.Scalar(false)},
		format.Sample{"id": tensor.Scalar(int8(2)), "n": tensor.Scalar(int8(4)), "n.valid": tensor.Scalar(true)})
	data := string(encode(t, want))
	require.NotContains(t, data, "a.n.cls")
	got, _, err := read(t, data, ReadOptions{})
	require.NoError(t, err)
	tabletest.RequireEqual(t, want, got)
}

func TestPythonReadsOursAndWeReadItsOwn(t *testing.T) {
	var samples []format.Sample
	for i := range 2 {
		samples = append(samples, format.Sample{
			"image": tensor.New([]uint8{1, 2, 3, uint8(i)}, 2, 2), "label": tensor.Scalar(int32(i)), "caption": tensor.Text("é"),
			"score": tensor.Scalar(0.5), "photo": tensor.Blob([]byte("\xff\xd8\xff")),
		})
	}
	path := tabletest.File(t, "ours.tar", encode(t, tableOf([]string{"cat/1.png", ""}, samples...)))
	arraytest.Python(t, filepath.Dir(path), `
import webdataset as wds
got = list(wds.WebDataset("ours.tar", shardshuffle=False).decode())
assert [s["__key__"] for s in got] == ["cat/1%2Epng", "000000001"]
for i, s in enumerate(got):
    assert s["image.npy"].dtype == np.uint8 and s["image.npy"].tolist() == [[1, 2], [3, i]]
    assert (s["label.cls"], s["caption.txt"], s["score.npy"], s["photo.jpg"]) == (i, "é", 0.5, b"\xff\xd8\xff")
with wds.TarWriter("theirs.tar.gz") as w:
    for i in range(2):
        w.write({"__key__": f"k{i}", "cls": i, "json": {"a": i}, "x.npy": np.ones((i + 1, 2), "i2"), "jpg": b"\xff"})
`, "webdataset")
	got, err := tabletest.Read(Open(filepath.Join(filepath.Dir(path), "theirs.tar.gz"), ReadOptions{}))
	require.NoError(t, err)
	require.Equal(t, `"cls" int64[] 0 1; "jpg" bytes[] "/w==" "/w=="; "json" string[] "{\"a\": 0}" "{\"a\": 1}"; "x.npy" int16[-1 2] [[1,1]] [[1,1],[1,1]]`, got.String())
}

func TestRefusals(t *testing.T) {
	whole := pack("a.txt", "1", "a.cls", "1", "b.txt", "2", "b.cls", "2")
	for words, data := range map[string]string{
		"not a tar file":  "<html><body>Not found",
		"no samples":      pack("README", ""),
		"two files":       pack("a.txt", "", "a.TXT", ""),
		"tar --sort=name": pack("a.txt", "", "b.txt", "", "a.jpg", ""),
		"joined with cat": whole + whole,
		"--nulls mask":    pack("a.txt", "", "b.cls", "1"),
	} {
		_, _, err := read(t, data, ReadOptions{})
		require.ErrorContains(t, err, words)
		require.ErrorContains(t, err, "shard.tar")
	}
	for size := blockSize; size <= len(whole)-2*blockSize; size += blockSize / 2 {
		_, _, err := read(t, whole[:size], ReadOptions{})
		require.ErrorContains(t, err, "truncated", size)
	}
	var huge strings.Builder
	require.NoError(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "a.jpg", Size: 1 << 32}))
	var many []string
	for i := range maxFields + 1 {
		many = append(many, fmt.Sprint("a.", i), "")
	}
	for _, data := range []string{huge.String(), pack(many...)} {
		_, _, err := read(t, data, ReadOptions{})
		require.ErrorIs(t, err, kv.ErrTooLarge)
	}
}

func TestWriteRefuses(t *testing.T) {
	one := format.Sample{"x": tensor.Text("")}
	require.ErrorContains(t, Write(io.Discard, &keyed{tableOf(nil, one, one).Source(), []string{"k", "k"}}, format.Options{}), "take them for one")
	alike := format.Sample{"x": tensor.Text(""), "X.txt": tensor.Text("")}
	require.ErrorContains(t, Write(io.Discard, tableOf([]string{"k"}, alike).Source(), format.Options{}), "would both be")
}

func FuzzOpen(f *testing.F) {
	f.Add(pack("a.txt", "x", "a.cls", "1", "b.txt", "y"))
	f.Add(string(tableOf([]string{"k"}, format.Sample{"x": tensor.New([]int8{1})}).Encode(f, Write, format.Options{})))
	f.Fuzz(func(t *testing.T, data string) {
		if _, _, err := read(t, data, ReadOptions{MaskNulls: true}); err != nil {
			require.ErrorContains(t, err, "shard.tar")
		}
	})
}

func BenchmarkLargeFile(b *testing.B) {
	const imageSize = 64 << 10
	sample := format.Sample{"jpg": tensor.Blob(arraytest.Random(tensor.Uint8, imageSize).Bytes()), "cls": tensor.Scalar(int64(1))}
	large := tableOf(nil, slices.Repeat([]format.Sample{sample}, arraytest.LargeSize/imageSize)...)
	path := tabletest.File(b, "large.tar", "")
	arraytest.PeakHeap(b, "write", func(b *testing.B) {
		file, err := os.Create(path)
		require.NoError(b, err)
		w := bufio.NewWriterSize(file, 256<<10)
		require.NoError(b, Write(w, large.Source(), format.Options{}))
		require.NoError(b, w.Flush())
		require.NoError(b, file.Close())
	})
	arraytest.PeakHeap(b, "read", func(b *testing.B) {
		src, err := Open(path, ReadOptions{})
		for err == nil {
			_, _, err = src.Next()
		}
		require.Equal(b, io.EOF, err)
		require.NoError(b, src.Close())
	})
}
