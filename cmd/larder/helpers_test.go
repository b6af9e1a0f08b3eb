package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/hdf5"
	"github.com/larderdb/larder/format/npy"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/reader"
)

type outcome struct {
	code           int
	stdout, stderr string
}

func runContext(ctx context.Context, stdin string, args ...string) outcome {
	var stdout, stderr bytes.Buffer
	code := run(ctx, args, strings.NewReader(stdin), &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

// ok runs a command line, split at spaces, that must succeed.
func ok(t testing.TB, line string, more ...string) outcome {
	t.Helper()
	o := runContext(t.Context(), "", append(strings.Fields(line), more...)...)
	require.Zero(t, o.code, "larder %s\n%s", line, o.stderr)
	return o
}

// fails runs a command line that must exit with code, mention the words, and
// leave the files of the current folder as they were.
func fails(t *testing.T, code int, line string, words ...string) {
	t.Helper()
	before := files(t)
	o := runContext(t.Context(), "", strings.Fields(line)...)
	require.Equal(t, code, o.code, "larder %s\n%s", line, o.stderr)
	require.Empty(t, o.stdout, line)
	for _, word := range words {
		require.Contains(t, o.stderr, word, line)
	}
	require.NotContains(t, o.stderr, ".larder-tmp", line)
	require.Equal(t, before, files(t), "larder %s changed files", line)
}

// files returns all that is in the current folder, but for indexes, which any reader may save.
func files(t *testing.T) map[string]string {
	t.Helper()
	all := map[string]string{}
	require.NoError(t, filepath.WalkDir(".", func(path string, e fs.DirEntry, err error) error {
		if err == nil && filepath.Ext(path) != ".index" {
			if all[path] = ""; e.Type().IsRegular() {
				all[path] = read(t, path)
			}
		}
		return err
	}))
	return all
}

func scratch(t testing.TB) { t.Chdir(t.TempDir()) }

// scratchWith moves into a copy of a folder of foreign files.
func scratchWith(t *testing.T, shared string) {
	from := os.DirFS(testenv.Shared(t, shared))
	scratch(t)
	require.NoError(t, os.CopyFS(".", from))
}

func write(t testing.TB, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o666))
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// save writes a .npy file of one array, or a .npz file of several.
func save(t testing.TB, path string, arrays ...format.Array) {
	t.Helper()
	var out bytes.Buffer
	if filepath.Ext(path) == ".npz" {
		require.NoError(t, npy.WriteNPZ(&out, arrays, format.Options{Gradients: true, History: true}))
	} else {
		require.NoError(t, npy.Write(&out, arrays, format.Options{}))
	}
	write(t, path, out.String())
}

// ramp returns an array whose elements count up from first.
func ramp[T uint8 | int64 | float32](name string, first T, shape ...int) format.Array {
	n, _ := tensor.Count(shape)
	values := make([]T, n)
	for i := range values {
		values[i] = first + T(i)
	}
	return format.ArrayOf(name, tensor.New(values).Reshape(shape...), nil)
}

const animals = "name,legs,weight\ncat,4,3.5\nhen,2,1.25\nant,6,0.001\n"

// zoo makes zoo.bin, keyed by name, in a new current folder.
func zoo(t *testing.T) {
	scratch(t)
	write(t, "zoo.csv", animals)
	ok(t, "import zoo.csv zoo.bin --key name --metadata keeper=nobody")
}

func info(t *testing.T, line string) (sum inspect.Summary) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(ok(t, "info --json "+line).stdout), &sum))
	return sum
}

func fields(t *testing.T, path string) (described []string) {
	t.Helper()
	for _, f := range info(t, path).Fields {
		described = append(described, fmt.Sprintf("%s %v%v", f.Name, f.DType, f.Shape))
	}
	return described
}

// dump returns each of a dataset's records as text.
func dump(t *testing.T, path string) (lines []string) {
	t.Helper()
	ds, err := reader.Open(path)
	require.NoError(t, err)
	defer ds.Close()
	sorted := slices.Sorted(slices.Values(ds.Schema().Names()))
	for record, err := range ds.Scan("") {
		require.NoError(t, err)
		words := []string{record.Key}
		for _, name := range sorted {
			words = append(words, name+"="+strings.Join(inspect.Lines(record.Sample[name]), ";"))
		}
		lines = append(lines, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	return lines
}

// needTagFor ends the test if what the name holds is not built in.
func needTagFor(t testing.TB, name string) {
	t.Helper()
	if _, err := store.Lookup(store.LMDB); err != nil && strings.Contains(name, "lmdb") {
		testenv.Missing(t, "the build tag lmdb")
	}
	if !hdf5.Available && (strings.Contains(name, ".h5") || name == "hdf5") {
		testenv.Missing(t, "the build tag hdf5")
	}
}
