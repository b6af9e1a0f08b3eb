package idx

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/arraytest"
	"github.com/larderdb/larder/internal/test/testenv"
)

func open(path string) (format.Archive, error) { return Open(path, ReadOptions{}) }

func gzipped(t testing.TB, data []byte, layers int) []byte {
	for range layers {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := w.Write(data)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		data = packed.Bytes()
	}
	return data
}

func images(t testing.TB) []byte {
	return arraytest.Encode(t, Write, arraytest.One("", arraytest.Random(tensor.Uint8, 9, 4, 3)), format.Options{})
}

func TestRoundTrip(t *testing.T) {
	all := []tensor.DType{tensor.Uint8, tensor.Int8, tensor.Int16, tensor.Int32, tensor.Float32, tensor.Float64}
	arraytest.RoundTrip(t, open, Write, all, arraytest.Shapes)
}

func TestLayout(t *testing.T) {
	for want, values := range map[string]tensor.Tensor{
		"\x00\x00\x08\x01\x00\x00\x00\x01\xfe":                             tensor.New([]uint8{254}),
		"\x00\x00\x09\x01\x00\x00\x00\x01\xfe":                             tensor.New([]int8{-2}),
		"\x00\x00\x0b\x02\x00\x00\x00\x01\x00\x00\x00\x02\x01\x02\xff\xfe": tensor.New([]int16{258, -2}, 1, 2),
		"\x00\x00\x0c\x01\x00\x00\x00\x01\x01\x02\x03\x04":                 tensor.New([]int32{0x01020304}),
		"\x00\x00\x0d\x01\x00\x00\x00\x01\x3f\xc0\x00\x00":                 tensor.New([]float32{1.5}),
		"\x00\x00\x0e\x01\x00\x00\x00\x01\x3f\xf8\x00\x00\x00\x00\x00\x00": tensor.New([]float64{1.5}),
	} {
		require.Equal(t, want, string(arraytest.Encode(t, Write, arraytest.One("", values), format.Options{})))
	}
}

func TestForeignFiles(t *testing.T) { arraytest.Expected(t, open, "*-idx*") }

func TestFashionMNIST(t *testing.T) {
	all, err := format.ReadAll(arraytest.Open(t, open, testenv.FashionMNIST(t, "train-images-idx3-ubyte.gz")).Arrays()[0])
	require.NoError(t, err)
	require.Equal(t, []int{60000, 28, 28}, all.Shape())
	require.Equal(t, "2e487a6c89124f78f2d7521542223cafe96f7123c3ca13d447772ac6ecbb3012", fmt.Sprintf("%x", sha256.Sum256(all.Bytes())))
}

func TestGzip(t *testing.T) {
	for layers := range maxLayers + 1 {
		file := gzipped(t, images(t), layers)
		require.True(t, Sniff(file))
		arraytest.Equal(t, arraytest.Random(tensor.Uint8, 9, 4, 3), arraytest.Find(t, arraytest.Open(t, open, arraytest.Save(t, file)), "image"))
		arraytest.RefusesBadDownloads(t, open, file)
	}
	arraytest.RefusesAsTooLarge(t, open, gzipped(t, images(t), maxLayers+1))
	arraytest.Refuses(t, open, gzipped(t, []byte("<html>gone</html>"), 1), "HTML")
	require.False(t, Sniff(gzipped(t, []byte("a,b\n1,2\n"), 1)))

	damaged := gzipped(t, images(t), 1)
	damaged[len(damaged)-6] ^= 1
	arraytest.Refuses(t, open, damaged, "checksum")
}

func TestSizeMustMatch(t *testing.T) {
	arraytest.Refuses(t, open, append(images(t), 0, 0), "2 bytes follow")
	arraytest.Refuses(t, open, gzipped(t, append(images(t), 0), 1), "goes on past")
	// One row of a terabyte is refused without being allocated.
	arraytest.Refuses(t, open, gzipped(t, []byte("\x00\x00\x08\x03\x00\x00\x00\x01\x00\x10\x00\x00\x00\x10\x00\x00abc"), 1), "truncated")
	arraytest.RefusesAsTooLarge(t, open, []byte("\x00\x00\x08\x02\xff\xff\xff\xff\x00\x00\x00\x00"))
}

func TestTranspose(t *testing.T) {
	transposing := func(path string) (format.Archive, error) { return Open(path, ReadOptions{Transpose: true}) }
	for _, c := range [][2]tensor.Tensor{
		{tensor.New([]uint8{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, 2, 2, 3), tensor.New([]uint8{1, 4, 2, 5, 3, 6, 7, 10, 8, 11, 9, 12}, 2, 3, 2)},
		{tensor.New([]uint8{1, 2, 3, 4}, 2, 2), tensor.New([]uint8{1, 2, 3, 4}, 2, 2)},
	} {
		path := arraytest.Save(t, arraytest.Encode(t, Write, arraytest.One("", c[0]), format.Options{}))
		arraytest.Equal(t, c[1], arraytest.Open(t, transposing, path).Arrays()[0])
	}
}

func TestReadAfterClose(t *testing.T) {
	archive := arraytest.Open(t, open, arraytest.Save(t, images(t)))
	require.NoError(t, archive.Close())
	_, err := archive.Arrays()[0].Rows(0, 1)
	require.ErrorIs(t, err, fs.ErrClosed)
}

func TestWriteRefuses(t *testing.T) {
	for words, arrays := range map[string][]format.Array{
		`field "y": IDX cannot hold int64`: arraytest.One("y", tensor.New([]int64{1})),
		"choose one with --fields":         append(arraytest.One("x", tensor.New([]int8{1})), arraytest.One("y", tensor.New([]int8{1}))...),
		"length that varies":               {arraytest.Declared{Name: "x", DType: tensor.Uint8, Shape: []int{2, format.Ragged}}},
		"--whole":                          {arraytest.Declared{Name: "x"}},
		"got int8[0]":                      {arraytest.Declared{Name: "x", DType: tensor.Uint8, Shape: []int{2}}},
		"no arrays":                        nil,
	} {
		require.ErrorContains(t, Write(io.Discard, arrays, format.Options{}), words)
	}
}

func FuzzOpen(f *testing.F) {
	transposing := func(path string) (format.Archive, error) { return Open(path, ReadOptions{Transpose: true}) }
	arraytest.Fuzz(f, transposing, Sniff, images(f), gzipped(f, images(f), 1), gzipped(f, images(f), 2))
}
