// Package arraytest holds what the tests of the array formats share.
package arraytest

import (
	"bytes"
	"encoding/json"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/kv"
)

// OpenFunc is a format's Open function.
type OpenFunc func(path string) (format.Archive, error)

// WriteFunc is a format's Write function.
type WriteFunc func(io.Writer, []format.Array, format.Options) error

// Shapes include a scalar and both ways of being empty.
var Shapes = [][]int{{}, {7}, {5, 3, 2}, {0, 3}, {2, 0}}

// DTypes returns every dtype but those given.
func DTypes(except ...tensor.DType) (all []tensor.DType) {
	for d := tensor.Bool; d.Valid(); d++ {
		if !slices.Contains(except, d) {
			all = append(all, d)
		}
	}
	return all
}

// Random returns a tensor of arbitrary bits, the same each time. Its strings
// hold no zero byte.
func Random(dtype tensor.DType, shape ...int) (t tensor.Tensor) {
	n, err := tensor.Count(shape)
	if err != nil {
		return tensor.Invalid(err)
	}
	random := rand.New(rand.NewPCG(uint64(dtype), uint64(n)))
	data, offsets := make([]byte, n*dtype.Size()), []int{0}
	for i := range data {
		if data[i] = byte(random.Uint32()); dtype == tensor.Bool {
			data[i] &= 1
		}
	}
	if dtype.IsVariable() {
		pieces := []string{"a", "é", "語", "🥫", " '\"\\\n"}
		if dtype == tensor.Bytes {
			pieces[0] = "\xff\x01"
		}
		for range n {
			for range random.IntN(4) {
				data = append(data, pieces[random.IntN(len(pieces))]...)
			}
			offsets = append(offsets, len(data))
		}
		t, err = tensor.FromOffsets(dtype, data, offsets, shape...)
	} else {
		t, err = tensor.FromBytes(dtype, data, shape...)
	}
	if err != nil {
		return tensor.Invalid(err)
	}
	return t
}

// One returns a list of one array.
func One(name string, t tensor.Tensor) []format.Array {
	return []format.Array{format.ArrayOf(name, t, nil)}
}

// Declared is an array that has a field, and gives an empty vector as any rows.
type Declared format.Field

// Field returns d.
func (d Declared) Field() format.Field { return format.Field(d) }

// Metadata returns nil.
func (d Declared) Metadata() map[string]string { return nil }

// Rows returns an empty vector.
func (d Declared) Rows(int, int) (tensor.Tensor, error) { return tensor.New([]int8{}), nil }

// Encode returns the file that write makes.
func Encode(t testing.TB, write WriteFunc, arrays []format.Array, opts format.Options) []byte {
	t.Helper()
	var file bytes.Buffer
	require.NoError(t, write(&file, arrays, opts))
	return file.Bytes()
}

// Save puts data in a new file named "input".
func Save(t testing.TB, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

// Open opens a file until the end of the test.
func Open(t testing.TB, open OpenFunc, path string) format.Archive {
	t.Helper()
	archive, err := open(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, archive.Close()) })
	return archive
}

// Find returns the named array.
func Find(t testing.TB, archive format.Archive, name string) format.Array {
	t.Helper()
	i := slices.IndexFunc(archive.Arrays(), func(a format.Array) bool { return a.Field().Name == name })
	require.NotEqual(t, -1, i, "no array %q among %q", name, Names(archive))
	return archive.Arrays()[i]
}

// Names returns the names of the arrays.
func Names(archive format.Archive) (names []string) {
	for _, a := range archive.Arrays() {
		names = append(names, a.Field().Name)
	}
	return names
}

// Equal checks an array against a tensor: whole, in order, and out of order.
func Equal(t testing.TB, want tensor.Tensor, a format.Array) {
	t.Helper()
	got, err := format.ReadAll(a)
	require.NoError(t, err)
	require.NoError(t, a.Field().Check(want))
	require.Equal(t, string(want.Bytes()), string(got.Bytes()), a.Field())
	require.True(t, want.Equal(got), "%v: want %v, got %v", a.Field(), want, got)
	require.NoError(t, format.InfoOf(a).Validate())

	n := arrayio.Len(want.Shape())
	rows := want.Reshape(arrayio.SlabShape(want.Shape(), n)...)
	for _, span := range [][2]int{{0, n / 3}, {n / 3, n / 2}, {n / 2, n}, {n / 3, n}, {0, 0}, {n / 2, min(n/2+1, n)}, {n, n}} {
		got, err := a.Rows(span[0], span[1])
		require.NoError(t, err)
		require.True(t, rows.Rows(span[0], span[1]).Equal(got), "%v: rows %v", a.Field(), span)
	}
	_, err = a.Rows(0, n+1)
	require.Error(t, err)
}

// RoundTrip writes and reads each dtype in each shape.
func RoundTrip(t *testing.T, open OpenFunc, write WriteFunc, dtypes []tensor.DType, shapes [][]int) {
	for _, dtype := range dtypes {
		t.Run(dtype.String(), func(t *testing.T) {
			for _, shape := range shapes {
				for _, opts := range []format.Options{{}, {Level: 3, ChunkSize: 20}} {
					want := Random(dtype, shape...)
					archive := Open(t, open, Save(t, Encode(t, write, One("x", want), opts)))
					require.Len(t, archive.Arrays(), 1)
					Equal(t, want, archive.Arrays()[0])
				}
			}
		})
	}
}

// Drain reads a file in slabs, up to a few megabytes of each array, and returns
// the first error.
func Drain(open OpenFunc, path string) error {
	archive, err := open(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	for _, a := range archive.Arrays() {
		f := a.Field()
		rows := arrayio.Len(f.Shape)
		step := max(1<<16/max(arrayio.RowLen(f.Shape), 1), 1)
		for from := 0; from == 0 || from < min(rows, 16*step); from += step {
			t, failure := a.Rows(from, min(from+step, rows))
			if failure == nil {
				f.Shape = arrayio.SlabShape(f.Shape, min(step, rows-from))
				if err := f.Check(t); err != nil {
					panic(err)
				}
			} else if err == nil {
				err = failure
			}
		}
	}
	return err
}

// Refuses checks that reading data fails with an error that names the file and
// has the words.
func Refuses(t testing.TB, open OpenFunc, data []byte, words ...string) {
	t.Helper()
	path := Save(t, data)
	err := Drain(open, path)
	require.ErrorContains(t, err, path)
	for _, word := range words {
		require.Contains(t, strings.ReplaceAll(err.Error(), path, ""), word)
	}
}

// RefusesAsTooLarge checks that data is past a limit.
func RefusesAsTooLarge(t testing.TB, open OpenFunc, data []byte) {
	t.Helper()
	require.ErrorIs(t, Drain(open, Save(t, data)), kv.ErrTooLarge)
}

// RefusesBadDownloads checks every way of cutting a file short, and the files
// that arrive in place of data.
func RefusesBadDownloads(t *testing.T, open OpenFunc, whole []byte) {
	Refuses(t, open, nil, "empty")
	Refuses(t, open, []byte("\n<!DOCTYPE html><html><body>404</body></html>"), "HTML")
	Refuses(t, open, []byte("version https://git-lfs.github.com/spec/v1\noid sha256:00\n"), "Git LFS")
	Refuses(t, open, whole[:len(whole)*3/4], "truncated")
	path := Save(t, whole)
	require.NoError(t, Drain(open, path))
	for size := len(whole) - 1; size > 0; size -= 1 + len(whole)/500 {
		require.NoError(t, os.Truncate(path, int64(size)))
		require.Error(t, Drain(open, path), "the first %d of %d bytes", size, len(whole))
	}
}

// Fuzz checks that no input makes a parser panic or return rows that do not fit
// their field.
func Fuzz(f *testing.F, open OpenFunc, sniff func([]byte) bool, seeds ...[]byte) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	path := filepath.Join(f.TempDir(), "input")
	f.Fuzz(func(t *testing.T, data []byte) {
		sniff(data)
		require.NoError(t, os.WriteFile(path, data, 0o600))
		if err := Drain(open, path); err != nil {
			require.ErrorContains(t, err, path)
		}
	})
}

// value is a tensor in JSON. Items are those of a String or Bytes tensor.
type value struct {
	DType  tensor.DType `json:"dtype"`
	Shape  []int        `json:"shape"`
	Base64 []byte       `json:"base64"`
	Items  [][]byte     `json:"items"`
}

func (v value) tensor(t testing.TB) tensor.Tensor {
	result, err := tensor.FromBytes(v.DType, v.Base64, v.Shape...)
	if v.DType.IsVariable() {
		offsets := []int{0}
		for i, item := range v.Items {
			offsets = append(offsets, offsets[i]+len(item))
		}
		result, err = tensor.FromOffsets(v.DType, bytes.Join(v.Items, nil), offsets, v.Shape...)
	}
	require.NoError(t, err)
	return result
}

// Python runs a script in dir, after the one in prelude.py, and returns the
// tensors that it passed to report.
func Python(t *testing.T, dir, script string, modules ...string) map[string]tensor.Tensor {
	t.Helper()
	python := testenv.Python(t, append(modules, "numpy")...)
	prelude, err := os.ReadFile(filepath.Join(testenv.Root(), "internal", "test", "arraytest", "prelude.py"))
	require.NoError(t, err)
	var stderr bytes.Buffer
	cmd := exec.Command(python, "-X", "utf8", "-")
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, strings.NewReader(string(prelude)+script), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	reported := map[string]tensor.Tensor{}
	for d := json.NewDecoder(bytes.NewReader(out)); d.More(); {
		var line map[string]value
		require.NoError(t, d.Decode(&line))
		for name, v := range line {
			reported[name] = v.tensor(t)
		}
	}
	return reported
}

// Every returns an array for each dtype in each shape.
func Every(dtypes []tensor.DType) (arrays []format.Array) {
	for _, dtype := range dtypes {
		for i, shape := range Shapes {
			arrays = append(arrays, format.ArrayOf(dtype.String()+"_"+string(rune('a'+i)), Random(dtype, shape...), nil))
		}
	}
	return arrays
}

// AllEqual checks that there is an equal array for each tensor, and no other.
func AllEqual(t *testing.T, want map[string]tensor.Tensor, arrays []format.Array) {
	t.Helper()
	require.NotEmpty(t, want)
	for _, a := range arrays {
		require.Contains(t, want, a.Field().Name)
		Equal(t, want[a.Field().Name], a)
	}
	require.Len(t, arrays, len(want))
}
