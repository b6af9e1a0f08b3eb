package zarr

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/format/zarr/internal/blosc"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/test/arraytest"
	"github.com/larderdb/larder/kv"
)

var writers = map[string]func(string, []format.Array, format.Options) error{"2": WriteV2, "3": Write}

func open(dir string) (format.Archive, error) { return Open(dir, ReadOptions{}) }

// folder makes a folder of names and contents in turn.
func folder(t testing.TB, files ...string) string {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
		require.NoError(t, os.WriteFile(path, []byte(files[i+1]), 0o666))
	}
	return dir
}

// v2 describes four bytes in chunks of two. Later members replace earlier ones.
func v2(more string) string {
	return `{"zarr_format":2,"shape":[4],"chunks":[2],"dtype":"|u1","order":"C","fill_value":7` + more + `}`
}

const sharded = `{"zarr_format":3,"node_type":"array","shape":[2],"data_type":"uint8","fill_value":0,
"chunk_grid":{"name":"regular","configuration":{"chunk_shape":[2]}},"chunk_key_encoding":{"name":"v2"},
"codecs":[{"name":"sharding_indexed","configuration":{"chunk_shape":[2],"codecs":["bytes"],"index_codecs":["bytes","crc32c"]}}]}`

func TestBothWeAndPythonReadOurs(t *testing.T) {
	arrays := append(arraytest.Every(arraytest.DTypes(tensor.BFloat16)), format.ArrayOf("a/b/c", tensor.New([]int8{1}), map[string]string{"unit": "m"}))
	metadata := map[string]string{"classes": `["cat","dog"]`, "by": "go", "spaced": "[1, 2]"}
	dir := t.TempDir()
	for version, write := range writers {
		path := filepath.Join(dir, version)
		require.NoError(t, write(path, arrays, format.Options{Level: 1, ChunkSize: 40, Metadata: metadata}))
		archive := arraytest.Open(t, open, path)
		require.Equal(t, metadata, archive.Metadata())
		require.Equal(t, map[string]string{"unit": "m"}, arraytest.Find(t, archive, "a/b/c").Metadata())
		for _, a := range arrays {
			want, err := format.ReadAll(a)
			require.NoError(t, err)
			arraytest.Equal(t, want, arraytest.Find(t, archive, a.Field().Name))
		}
	}
	for version := range writers {
		arraytest.AllEqual(t, arraytest.Python(t, filepath.Join(dir, version), `
import zarr
root = zarr.open_group(".", mode="r")
assert root.metadata.zarr_format == `+version+` and root.attrs["classes"] == ["cat", "dog"]
for name, a in root.members(max_depth=None):
    if isinstance(a, zarr.Array):
        kind = next((k for k in ("string", "bytes") if k in name), None)
        report(name, np.array(a[...], dtype=object) if kind else a[...], kind)
`, "zarr"), arrays)
	}
}

func TestWeReadPythons(t *testing.T) {
	dir := t.TempDir()
	want := arraytest.Python(t, dir, `
import numcodecs as nc, zarr
from zarr import codecs as zc
from zarr.codecs import numcodecs as zn

def add(root, name, values, part=..., **options):
    options.setdefault("chunks", tuple(d // 2 + 1 for d in values.shape))
    a = root.create_array(name, shape=values.shape, dtype=values.dtype, **options)
    a[part] = values[part]
    got = a[...]
    kind = "string" if values.dtype.kind == "T" else None
    report(f"{root.metadata.zarr_format}/{name}", got.astype(object) if kind else got, kind)

v2, v3 = (zarr.open_group(str(v), mode="w", zarr_format=v) for v in (2, 3))
ramp = (np.arange(60_000, dtype="i4") // 7 % 3000).reshape(200, 300)
small = sample("i2", 7, 5, 3)
for root in v2, v3:
    for dtype in NUMBERS + [">i4", ">f8"]:
        add(root, "numbers/" + dtype.strip(">").replace("?", "b") + "big" * (">" in dtype), sample(dtype, 5, 3))
    add(root, "scalar", sample("f4"))
    add(root, "text", np.array(["", "é", "three"], dtype="T"), slice(0, 2), fill_value="none")
    add(root, "utf32", np.array(["", "é", "three"]))
    add(root, "ascii", np.array([b"a", b"bcd"]))
    add(root, "nan", sample("f4", 6, 4), slice(0, 2), fill_value=np.nan)
    add(root, "filled", small, slice(5, 7), fill_value=-3)
for name in nc.blosc.list_compressors():
    for shuffle in 0, 1, 2:
        add(v2, f"{name}{shuffle}", ramp, compressors=nc.Blosc(name, 5, shuffle, blocksize=20_000 * shuffle))
for c in nc.GZip(), nc.Zlib(), nc.Zstd(), nc.LZ4(), nc.BZ2():
    add(v2, "plain_" + c.codec_id, small, compressors=c, filters=[nc.Shuffle(2)])
add(v2, "fortran", small, order="F", filters=[nc.Delta("i2")])
add(v2, "nested", small, chunk_key_encoding={"name": "v2", "separator": "/"})
add(v2, "astype", ramp, filters=[nc.Delta("i4", astype="i2")])
add(v3, "delta", small, filters=[zn.Delta(dtype="int16")], compressors=zc.BloscCodec())
add(v3, "transposed", small, filters=[zc.TransposeCodec(order=(2, 0, 1))], compressors=[zc.GzipCodec(), zc.Crc32cCodec()])
add(v3, "big", small, serializer=zc.BytesCodec(endian="big"))
add(v3, "shards", small, slice(1, 5), chunks=(2, 2, 3), shards=(4, 4, 3), fill_value=9)
add(v3, "first", small, chunks=(2, 5, 1), shards={"shape": (4, 5, 3), "index_location": "start"})
`, "zarr")
	got := 0
	for version := range writers {
		for _, a := range arraytest.Open(t, open, filepath.Join(dir, version)).Arrays() {
			t.Run(version+"/"+a.Field().Name, func(t *testing.T) { arraytest.Equal(t, want[version+"/"+a.Field().Name], a) })
			got++
		}
	}
	require.Len(t, want, got)
}

func TestAbsentChunksHoldTheFillValue(t *testing.T) {
	archive := arraytest.Open(t, open, folder(t, ".zarray", "\uFEFF"+v2(""), "1", "ab", ".zattrs", `{"x": NaN}`))
	arraytest.Equal(t, tensor.New([]uint8{7, 7, 'a', 'b'}), archive.Arrays()[0])
}

func TestRefusals(t *testing.T) {
	for words, files := range map[string][]string{
		"not a Zarr folder":          {"notes", ""},
		"not JSON at byte":           {".zarray", "{,"},
		"chunk 1: damaged: it holds": {".zarray", v2(""), "1", "a"},
		"chunk 0: damaged: zstd":     {".zarray", v2(`,"compressor":{"id":"zstd"}`), "0", "ab"},
		`codec "pickle"`:             {".zarray", v2(`,"compressor":{"id":"pickle"}`)},
		"Python objects":             {".zarray", v2(`,"dtype":"|O"`)},
		"<c8":                        {".zarray", v2(`,"dtype":"<c8"`)},
		"fill_value":                 {".zarray", v2(`,"fill_value":300`)},
		"is null":                    {".zarray", v2(`,"shape":[null]`)},
		"hold nothing":               {".zarray", v2(`,"chunks":[0]`)},
		"index is damaged":           {"zarr.json", sharded, "0", strings.Repeat("x", 22)},
	} {
		dir := folder(t, files...)
		err := arraytest.Drain(open, dir)
		require.ErrorContains(t, err, words)
		require.ErrorContains(t, err, dir)
	}
	for _, more := range []string{`,"chunks":[1000000000]`, `,"shape":[1,1000000000],"chunks":[1,1000]`, `,"shape":[1` + strings.Repeat(",1", 1000) + `]`} {
		require.ErrorIs(t, arraytest.Drain(open, folder(t, ".zarray", v2(more))), kv.ErrTooLarge, more)
	}
}

func TestNotes(t *testing.T) {
	var notes []string
	dir := folder(t, ".zgroup", `{"zarr_format":2}`, "stray/0", "", "time/.zarray", v2(`,"dtype":"<M8[s]"`))
	require.NoError(t, arraytest.Drain(func(dir string) (format.Archive, error) {
		return Open(dir, ReadOptions{Note: func(message string) { notes = append(notes, message) }})
	}, dir))
	require.Regexp(t, `stray has no Zarr metadata.*time holds datetime64\[s\]`, fmt.Sprint(notes))
}

func TestNamesStayInsideTheFolder(t *testing.T) {
	for _, name := range []string{"../x", "/x", "a//b", "zarr.json", `a\b`} {
		dir := filepath.Join(t.TempDir(), "out")
		require.ErrorContains(t, Write(dir, arraytest.One(name, tensor.Scalar(true)), format.Options{}), "not safe")
		require.NoDirExists(t, dir)
	}
}

// bloscFrame holds "abababab" as a BloscLZ literal and a match.
const bloscFrame = "\x02\x01\x01\x02\x08\x00\x00\x00\x08\x00\x00\x00\x1d\x00\x00\x00\x14\x00\x00\x00\x05\x00\x00\x00\x01ab\x80\x01"

func FuzzOpen(f *testing.F) {
	f.Add(v2(`,"filters":[{"id":"delta","dtype":"u1"}]`), "ab")
	f.Add(v2(`,"dtype":"|O","fill_value":"","filters":[{"id":"vlen-utf8"}]`), "\x02\x00\x00\x00\x01\x00\x00\x00a\x00\x00\x00\x00")
	f.Add(v2(`,"dtype":"<i4","compressor":{"id":"blosc"}`), bloscFrame)
	f.Add(strings.Replace(sharded, `,"crc32c"`, "", 1), "ab\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00")
	dirs := map[string]string{arrayFile: f.TempDir(), nodeFile: f.TempDir()}
	f.Fuzz(func(t *testing.T, metadata, chunk string) {
		for name, dir := range dirs {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(metadata), 0o600))
			require.NoError(t, os.WriteFile(filepath.Join(dir, "0"), []byte(chunk), 0o600))
			if err := arraytest.Drain(open, dir); err != nil {
				require.ErrorContains(t, err, dir)
			}
		}
	})
}

func FuzzBlosc(f *testing.F) {
	f.Add([]byte(bloscFrame))
	f.Fuzz(func(t *testing.T, frame []byte) {
		const limit = 1 << 16
		out, _ := blosc.Decode(frame, limit)
		require.LessOrEqual(t, len(out), limit)
	})
}

// repeated is a large array whose rows all come from one slab.
type repeated struct {
	arraytest.Declared
	slab tensor.Tensor
}

func (r repeated) Rows(from, to int) (tensor.Tensor, error) { return r.slab.Rows(0, to-from), nil }

func BenchmarkLargeFile(b *testing.B) {
	const rowSize = 64 << 10
	large := repeated{
		arraytest.Declared{Name: "x", DType: tensor.Uint8, Shape: []int{arraytest.LargeSize / rowSize, rowSize}},
		arraytest.Random(tensor.Uint8, arrayio.SlabSize(format.Options{})/rowSize, rowSize),
	}
	dir := filepath.Join(b.TempDir(), "large")
	arraytest.PeakHeap(b, "write", func(b *testing.B) {
		require.NoError(b, os.RemoveAll(dir))
		require.NoError(b, Write(dir, []format.Array{large}, format.Options{Level: 1}))
	})
	arraytest.PeakHeap(b, "read", func(b *testing.B) {
		a := arraytest.Open(b, open, dir).Arrays()[0]
		require.NoError(b, arrayio.Slabs(a, format.Options{}, func(int, tensor.Tensor) error { return nil }))
	})
}
