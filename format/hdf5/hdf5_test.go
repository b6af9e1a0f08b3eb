//go:build hdf5 && cgo

package hdf5

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/arraytest"
)

func writer(t *testing.T) arraytest.WriteFunc {
	path := filepath.Join(t.TempDir(), "written.h5")
	return func(w io.Writer, arrays []format.Array, opts format.Options) error {
		if err := Write(path, arrays, opts); err != nil {
			require.NoFileExists(t, path)
			return err
		}
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.True(t, Sniff(data))
		_, err = w.Write(data)
		return err
	}
}

func TestRoundTrip(t *testing.T) {
	arraytest.RoundTrip(t, Open, writer(t), arraytest.DTypes(), arraytest.Shapes)
}

func TestForeignFiles(t *testing.T) { arraytest.Expected(t, Open, "*.h5") }

func TestH5pyReadsOurs(t *testing.T) {
	arrays := arraytest.Every(arraytest.DTypes(tensor.BFloat16))
	extra := format.ArrayOf("a/b/語", tensor.New([]tensor.BF16{tensor.ToBF16(1.5)}), map[string]string{"unit": "µm"})
	opts := format.Options{Level: 4, ChunkSize: 48, Metadata: map[string]string{"by": "go", "a/b/k": "v", "x/y": ""}}
	path := arraytest.Save(t, arraytest.Encode(t, writer(t), append(arrays, extra), opts))
	arraytest.AllEqual(t, arraytest.Python(t, filepath.Dir(path), `
import h5py
f = h5py.File("input")
assert dict(f.attrs) == {"by": "go", "x/y": ""} and f["a/b"].attrs["k"] == "v"
assert f["a/b/語"].attrs["unit"] == "µm" and f["a/b/語"][0] == 1.5
d = f["float32_c"]
assert (d.chunks, d.compression_opts, d.shuffle, d.fletcher32) == ((2, 3, 2), 4, True, True)
for name in list(f)[:-1]:
    d, kind = f[name], name[:-2]
    if kind in ("string", "bytes"):
        items = np.empty(d.shape, object)
        for i in np.ndindex(d.shape):
            items[i] = bytes(d[i])
        report(name, items, kind)
    else:
        report(name, d[()])
`, "h5py"), arrays)

	archive := arraytest.Open(t, Open, path)
	require.Equal(t, opts.Metadata, archive.Metadata())
	require.Equal(t, extra.Metadata(), arraytest.Find(t, archive, "a/b/語").Metadata())
	require.Equal(t, "a/b/語", arraytest.Names(archive)[len(arrays)])
	info := format.InfoOf(arraytest.Find(t, archive, "float32_c"))
	require.Equal(t, []string{"shuffle+deflate", "fletcher32"}, []string{info.Compression, info.Checksum})
}

func TestWeReadH5pys(t *testing.T) {
	dir := t.TempDir()
	want := arraytest.Python(t, dir, `
import h5py
f = h5py.File("theirs.h5", "w", userblock_size=512)
def put(name, data, expect=None, **options):
    f.create_dataset(name, data=data, **options)
    report(name, data if expect is None else expect)
for code in NUMBERS:
    put(f"little/{code}", sample(code, 9, 4))
    put(f"big/{code}", sample(">" + code, 9, 4))
    put(f"scalar/{code}", sample(code))
    put(f"lzf/{code}", np.repeat(sample(code, 70, 3), 9, 1), compression="lzf", shuffle=True, fletcher32=True, chunks=(32, 20))
put("noise", sample("u8", 99), compression="lzf")
words = ["", "語 ", "abc"]
put("variable", words, dtype=h5py.string_dtype())
put("variable lzf", words * 99, dtype=h5py.string_dtype(), compression="lzf")
put("one word", "hello")
put("fixed", np.array([w.encode() for w in words]), words)
put("raw", np.array([b"a", b"\xff\0b"]))
put("opaque", np.array([b"a\0", b"\0\0"], "V2"))
put("enum", sample("i1", 5).astype(">i2") % 2, dtype=h5py.enum_dtype({"cat": 0, "dog": 1}, ">i2"))
f.create_dataset("unwritten", (5, 2), "i4", chunks=(2, 2), fillvalue=7)
report("unwritten", np.full((5, 2), 7, "i4"))

rows = np.zeros(4, [("ok", "?"), ("s", h5py.string_dtype()), ("p", [("x", ">f2"), ("v", "i4", (2,))], (3,))])
rows["ok"], rows["s"], rows["p"]["x"], rows["p"]["v"] = sample("?", 4), words + ["z"], sample("f2", 4, 3), sample("i4", 4, 3, 2)
for name, part in [("table", rows), ("row", rows[1:2].reshape(()))]:
    f[name] = part
    report(name + "/ok", part["ok"])
    report(name + "/s", part["s"], "string")
    report(name + "/p/x", part["p"]["x"])
    report(name + "/p/v", part["p"]["v"])

f["big/loop"], f["alias"], f["dangling"] = f["big"], h5py.SoftLink("/noise"), h5py.SoftLink("/none")
f.attrs.update(text="é", fixed=np.bytes_("ab"), n=3, grid=[[1.5], [2]], names=["a", "b"], on=True, none=h5py.Empty("f"), ref=f.ref)
f["big"].attrs["order"] = "be"
f.close()
`, "h5py")
	archive := arraytest.Open(t, Open, filepath.Join(dir, "theirs.h5"))
	arraytest.AllEqual(t, want, archive.Arrays())
	require.Equal(t, map[string]string{
		"text": "é", "fixed": "ab", "n": "3", "grid": "[[1.5],[2.0]]", "names": `["a","b"]`, "on": "true", "none": "", "big/order": "be", "big/loop/order": "be",
	}, archive.Metadata())
}

func TestSequencesAreRagged(t *testing.T) {
	dir := t.TempDir()
	want := arraytest.Python(t, dir, `
import h5py
with h5py.File("ragged.h5", "w") as f:
    for code in ["i1", "u2", "i8", "f2", "f4", "f8"]:
        d = f.create_dataset(code, (3,), h5py.vlen_dtype(code), compression="gzip")
        for row, n in enumerate([2, 0, 5]):
            if n:
                d[row] = sample(code, n)
            report(f"{code}{row}", sample(code, n)[None])
`, "h5py")
	arrays := arraytest.Open(t, Open, filepath.Join(dir, "ragged.h5")).Arrays()
	require.Len(t, arrays, 6)
	for _, a := range arrays {
		require.Equal(t, []int{3, format.Ragged}, a.Field().Shape)
		for row := range 3 {
			got, err := a.Rows(row, row+1)
			require.NoError(t, err)
			require.True(t, want[a.Field().Name+strconv.Itoa(row)].Equal(got), "%v, row %d", a.Field(), row)
		}
		_, err := a.Rows(0, 2)
		require.ErrorContains(t, err, "one at a time")
	}
}

func TestOptions(t *testing.T) {
	w := tensor.New(make([]float64, 50000))
	arrays := append(arraytest.One("w", w), arraytest.One("w.grad", w)...)
	data := arraytest.Encode(t, writer(t), arrays, format.Options{Level: 1, Precision: map[string]tensor.DType{"w": tensor.Float16}})
	require.Less(t, len(data), 10000)
	archive := arraytest.Open(t, Open, arraytest.Save(t, data))
	require.Equal(t, []string{"w"}, arraytest.Names(archive))
	arraytest.Equal(t, tensor.New(make([]tensor.F16, 50000)), archive.Arrays()[0])
}

func TestLaterVersionIsNamed(t *testing.T) {
	require.ErrorContains(t, explain("bad version number for layout message"), "a later libhdf5")
}

func TestUnreadableDatasetsDoNotBlockOthers(t *testing.T) {
	dir := t.TempDir()
	arraytest.Python(t, dir, `
import h5py
with h5py.File("other.h5", "w") as f:
    f["x"] = [1, 2]
with h5py.File("main.h5", "w") as f:
    f["good"] = np.int8(7)
    f["link"] = h5py.ExternalLink("other.h5", "x")
    f.create_dataset("external", (2,), "u1", external=[("other.h5", 0, 2)])
    layout = h5py.VirtualLayout((2,), "i8")
    layout[:] = h5py.VirtualSource("other.h5", "x", (2,))
    f.create_virtual_dataset("virtual", layout)
    f.create_dataset("ragged", (2, 2), h5py.vlen_dtype("f4"))
    f.create_dataset("refs", (2,), h5py.ref_dtype)
    f.create_dataset("filter", (2,), "u1", compression=511, allow_unknown_filter=True)
    f.create_dataset("vast", (1, 1 << 40), "u1", chunks=(1, 64))
`, "h5py")
	archive := arraytest.Open(t, Open, filepath.Join(dir, "main.h5"))
	for name, words := range map[string]string{
		"link": "not followed", "external": "not followed", "virtual": "not followed",
		"ragged": "variable length", "refs": "references", "filter": "filter 511", "vast": "past the limit",
	} {
		_, err := arraytest.Find(t, archive, name).Rows(0, 1)
		require.ErrorContains(t, err, words)
	}
	arraytest.Equal(t, tensor.Scalar(int8(7)), arraytest.Find(t, archive, "good"))
}

func TestDamage(t *testing.T) {
	values := arraytest.Random(tensor.Int32, 500)
	data := arraytest.Encode(t, writer(t), arraytest.One("x", values), format.Options{ChunkSize: 1000})
	arraytest.RefusesBadDownloads(t, Open, data)
	data[bytes.Index(data, values.Bytes()[:16])] ^= 1
	arraytest.Refuses(t, Open, data, `"x"`, "checksum")
}

func TestWriteRefuses(t *testing.T) {
	one := tensor.Scalar(true)
	for words, arrays := range map[string][]format.Array{
		"as another":     arraytest.One("a//b", one),
		"makes it a gro": append(arraytest.One("a", one), arraytest.One("a/b", one)...),
		"row 1: a strin": arraytest.One("s", tensor.Texts([]string{"", "a\x00b"})),
	} {
		require.ErrorContains(t, writer(t)(io.Discard, arrays, format.Options{}), words)
	}
}

func TestCopiesSideBySide(t *testing.T) {
	want := arraytest.Random(tensor.String, 300, 2)
	source := arraytest.Save(t, arraytest.Encode(t, writer(t), arraytest.One("x", want), format.Options{}))
	var group errgroup.Group
	paths := []string{source + "1", source + "2", source + "3"}
	for _, path := range paths {
		archive := arraytest.Open(t, Open, source)
		group.Go(func() error { return Write(path, archive.Arrays(), format.Options{ChunkSize: 100}) })
	}
	require.NoError(t, group.Wait())
	for _, path := range paths {
		arraytest.Equal(t, want, arraytest.Open(t, Open, path).Arrays()[0])
	}
}
