package npy

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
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
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/test/arraytest"
)

// file returns a version 2 file with any header.
func file(header, data string) []byte {
	return append(binary.LittleEndian.AppendUint32([]byte(magic+"\x02\x00"), uint32(len(header))), header+data...)
}

func described(descr, shape, data string) []byte {
	return file(fmt.Sprintf("{'descr': %s, 'fortran_order': False, 'shape': %s}", descr, shape), data)
}

func table() []format.Array {
	return []format.Array{
		format.ArrayOf("image", arraytest.Random(tensor.Float32, 11, 2, 3), nil),
		format.ArrayOf("it's \"語\" 🥫", arraytest.Random(tensor.String, 11, 2), nil),
		format.ArrayOf("none", arraytest.Random(tensor.Int16, 11, 0), nil),
		format.ArrayOf("label", arraytest.Random(tensor.Uint8, 11), nil),
	}
}

func TestRoundTrip(t *testing.T) {
	arraytest.RoundTrip(t, Open, Write, arraytest.DTypes(tensor.BFloat16), arraytest.Shapes)
	arraytest.RoundTrip(t, Open, WriteNPZ, arraytest.DTypes(tensor.BFloat16), arraytest.Shapes)
}

func TestSeveralArraysAreOneStructuredArray(t *testing.T) {
	archive := arraytest.Open(t, Open, arraytest.Save(t, arraytest.Encode(t, Write, table(), format.Options{ChunkSize: 300})))
	require.Len(t, archive.Arrays(), len(table()))
	for i, a := range table() {
		want, err := format.ReadAll(a)
		require.NoError(t, err)
		require.Equal(t, a.Field().Name, archive.Arrays()[i].Field().Name)
		arraytest.Equal(t, want, archive.Arrays()[i])
	}
}

func TestForeignFiles(t *testing.T) { arraytest.Expected(t, Open, "*.np?") }

func TestNumPyReadsOurs(t *testing.T) {
	dir, arrays := t.TempDir(), arraytest.Every(arraytest.DTypes(tensor.BFloat16))
	save := func(name string, write arraytest.WriteFunc, arrays []format.Array, level int) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), arraytest.Encode(t, write, arrays, format.Options{Level: level}), 0o600))
	}
	save("stored.npz", WriteNPZ, arrays, 0)
	save("deflated.npz", WriteNPZ, arrays, 6)
	save("table.npy", Write, table(), 0)
	arraytest.AllEqual(t, arraytest.Python(t, dir, `
stored, deflated, table = np.load("stored.npz"), np.load("deflated.npz"), np.load("table.npy", mmap_mode="r")
assert table.offset % 64 == 0
for name in stored:
    assert stored[name].tobytes() == deflated[name].tobytes()
    report(name, stored[name])
for name in table.dtype.names:
    report(name, table[name])
`), slices.Concat(arrays, table()))
}

func TestWeReadNumPys(t *testing.T) {
	dir := t.TempDir()
	want := arraytest.Python(t, dir, `
arrays = {}
for code in NUMBERS:
    for order in "<>":
        for shape in [(), (6,), (5, 3, 4, 2), (0, 2)]:
            arrays[f"{order}{code}{shape}"] = sample(order + code, *shape)
        arrays[f"{order}{code} fortran"] = np.asfortranarray(sample(order + code, 5, 3, 4, 2))
words = np.array([["", "a\0b"], ["語🥫", "four"], ["Ā", "é"]])
arrays |= {"U": words, "big U": words.astype(">U9"), "fortran U": words.T, "scalar U": np.array("hi")}
arrays |= {"S": np.array([b"", b"\xff\0a", b"ab"]), "V": np.array([b"a\0", b"\0\0"], "V2")}

point = np.dtype([("x", ">f4"), ("tag", "U2"), ("v", "i2", (2,))], align=True)
row = np.dtype([(("a title", "flag"), "?"), ("é", ">i8"), ("points", point, (3,)), ("語", "f2", (2, 3))], align=True)
rows = np.zeros((4, 2), row)
rows["flag"], rows["é"], rows["語"] = sample("?", 4, 2), sample("i8", 4, 2), sample("f2", 4, 2, 2, 3)
points = rows["points"]
points["x"], points["tag"], points["v"] = sample("f4", 4, 2, 3), ["a", "bé", ""], sample("i2", 4, 2, 3, 2)
arrays |= {"rows": rows, "fortran rows": np.asfortranarray(rows), "one row": rows[1, 1]}
arrays["gaps"] = np.array([(1, 2), (3, 4)], {"names": ["a", "b"], "formats": ["u1", "i2"], "offsets": [3, 9], "itemsize": 20})

def leaves(name, array):
    if array.dtype.names is None:
        return report(name, array)
    for field in array.dtype.names:
        leaves(name + "/" + field, np.asarray(array[field]))

for name, array in arrays.items():
    leaves(name, np.asarray(array))
np.savez("stored.npz", **arrays)
import zipfile
zipfile.ZIP64_LIMIT = 1
np.savez_compressed("zip64.npz", **arrays)
`)
	for _, name := range []string{"stored.npz", "zip64.npz"} {
		arraytest.AllEqual(t, want, arraytest.Open(t, Open, filepath.Join(dir, name)).Arrays())
	}
}

func TestFortranInBands(t *testing.T) {
	for _, shape := range [][]int{{70, 3, 4}, {3000, 2}, {2, 500}} {
		want := arraytest.Random(tensor.Int32, shape...)
		stored := want.Transpose().Bytes()
		for _, bandSize := range []int64{1, 200, 1 << 20} {
			f := newFortran(arrayio.NewFile(bytes.NewReader(stored), int64(len(stored))), shape, 4)
			f.bandSize = bandSize
			for _, step := range []int{4, 28, 1000, len(stored)} {
				var got []byte
				for len(got) < len(stored) {
					var err error
					got, err = f.Append(got, int64(len(got)), int64(min(step, len(stored)-len(got))))
					require.NoError(t, err)
				}
				require.Equal(t, want.Bytes(), got)
			}
		}
	}
}

func TestHeaderSpellings(t *testing.T) {
	for _, header := range []string{
		`{"shape":(2L,),"fortran_order":False,"descr":"<i2"}`,
		"{'descr': '=i2', 'fortran_order': True, 'shape': [2]}  \n",
		"{u'descr': ('<i2', {'unit': None}), 'fortran_order': False, 'shape': (2, ), }\x00",
	} {
		archive := arraytest.Open(t, Open, arraytest.Save(t, file(header, "\x01\x00\x02\x00")))
		arraytest.Equal(t, tensor.New([]int16{1, 2}), archive.Arrays()[0])
	}
}

func TestRefusals(t *testing.T) {
	for words, data := range map[string][]byte{
		"Python objects":   described("[('a', '<i4'), ('b', '|O')]", "(1,)", "pickle"),
		"complex":          described("'<c8'", "(1,)", "12345678"),
		"datetime":         described("'<M8[ns]'", "(1,)", "12345678"),
		"float32":          described("'<f16'", "(0,)", ""),
		"unknown dtype":    described("''", "(0,)", ""),
		"negative":         described("'<i4'", "(-1,)", ""),
		"too many":         described("'<U500000000'", "(1000000000000,)", ""),
		"numpy.savez":      append(described("'|u1'", "(1,)", "a"), described("'|u1'", "(1,)", "a")...),
		"U+D800":           described("'<U1'", "(1,)", "\x00\xd8\x00\x00"),
		"neither 0 nor 1":  described("'|b1'", "(1,)", "\x02"),
		"this name":        described("[('a', '|u1'), ('a', '|u1')]", "(1,)", "ab"),
		"bad header":       file("__import__('os')", ""),
		"format version 9": []byte(magic + "\x09\x00\x00\x00\x00\x00"),
	} {
		arraytest.Refuses(t, Open, data, words)
	}
	for _, data := range [][]byte{
		file(strings.Repeat("(", 1000), ""),
		file(strings.Repeat(" ", maxHeaderSize+1), ""),
		described("'|S0'", "(1, 99999999999)", ""),
		described("'<i4'", "(99999999999, 0)", ""),
		described("[('a', '<i8', (99999999999,))]", "(0,)", ""),
	} {
		arraytest.RefusesAsTooLarge(t, Open, data)
	}
}

func TestDamage(t *testing.T) {
	one := arraytest.One("x", arraytest.Random(tensor.Int64, 200))
	arraytest.RefusesBadDownloads(t, Open, arraytest.Encode(t, Write, one, format.Options{}))
	for level := range 2 {
		data := arraytest.Encode(t, WriteNPZ, one, format.Options{Level: level})
		require.True(t, SniffNPZ(data))
		arraytest.RefusesBadDownloads(t, Open, data)
		data[len(data)/2] ^= 1
		arraytest.Refuses(t, Open, data, `"x"`, "checksum")
	}
}

func TestUnreadableMemberDoesNotBlockOthers(t *testing.T) {
	var data bytes.Buffer
	z := zip.NewWriter(&data)
	for name, content := range map[string][]byte{
		"objects.npy":          described("'|O'", "(1,)", "pickle"),
		"mixed.npy":            described("[('z', '<c8'), ('n', '|u1')]", "(1,)", "12345678\x07"),
		"__MACOSX/._mixed.npy": []byte("junk"),
		"README":               []byte("hello"),
	} {
		w, err := z.Create(name)
		require.NoError(t, err)
		_, err = w.Write(content)
		require.NoError(t, err)
	}
	require.NoError(t, z.Close())
	archive := arraytest.Open(t, Open, arraytest.Save(t, data.Bytes()))
	require.ElementsMatch(t, []string{"objects", "mixed/z", "mixed/n"}, arraytest.Names(archive))
	arraytest.Equal(t, tensor.New([]uint8{7}), arraytest.Find(t, archive, "mixed/n"))
	_, err := arraytest.Find(t, archive, "objects").Rows(0, 0)
	require.ErrorContains(t, err, "--fields")
}

func TestLevelCompresses(t *testing.T) {
	zeros := arraytest.One("x", tensor.New(make([]float32, 10000)))
	path := arraytest.Save(t, arraytest.Encode(t, WriteNPZ, zeros, format.Options{Level: 1}))
	info := format.InfoOf(arraytest.Open(t, Open, path).Arrays()[0])
	require.Equal(t, "deflate", info.Compression)
	require.Less(t, info.StoredSize, info.Memory()/10)
	require.Zero(t, info.Time)
}

func TestWriteRefuses(t *testing.T) {
	for words, arrays := range map[string][]format.Array{
		`--precision "w=float32"`:   arraytest.One("w", arraytest.Random(tensor.BFloat16, 2)),
		`field "s", row 1: NumPy`:   arraytest.One("s", tensor.Texts([]string{"a", "b\x00"})),
		"not UTF-8":                 arraytest.One("s", tensor.Text("\xff")),
		"first axis; export to .np": append(table(), arraytest.One("short", tensor.New([]int8{1}))...),
	} {
		require.ErrorContains(t, Write(io.Discard, arrays, format.Options{SkipValidation: true}), words)
	}
	for _, name := range []string{"../up", "/etc/x", `a\..\b`, "C:/x", "a/../../b"} {
		require.ErrorContains(t, WriteNPZ(io.Discard, arraytest.One(name, tensor.Scalar(true)), format.Options{}), "not safe as a path")
	}
}

func FuzzOpen(f *testing.F) {
	arraytest.Fuzz(f, Open, SniffNPZ,
		arraytest.Encode(f, Write, table(), format.Options{}),
		arraytest.Encode(f, WriteNPZ, table()[3:], format.Options{}),
		arraytest.Encode(f, WriteNPZ, table()[3:], format.Options{Level: 1}))
}

// FuzzHeader keeps the length of the header right, so that changes reach its parser.
func FuzzHeader(f *testing.F) {
	f.Add("[('a','>i2',(2,)),('','|V1'),('b',[('c','<U1')],(1,))]", "(2,2)", true, uint8(36))
	f.Add("[('a','|S2',(2,1)),('b','<f2',(0,))]", "()", false, uint8(4))
	path := filepath.Join(f.TempDir(), "input")
	f.Fuzz(func(t *testing.T, descr, shape string, fortran bool, size uint8) {
		header := fmt.Sprintf("{'descr':%s,'shape':%s,'fortran_order':%s}", descr, shape, map[bool]string{true: "True", false: "False"}[fortran])
		require.NoError(t, os.WriteFile(path, file(header, string(make([]byte, size))), 0o600))
		if err := arraytest.Drain(Open, path); err != nil {
			require.ErrorContains(t, err, path)
		}
	})
}
