//go:build torshcrate

package torsh

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/arraytest"
	"github.com/larderdb/larder/internal/test/testenv"
)

// TestThroughTheCrate has ToRSh load what this package writes and save it again,
// and reads that back. testdata/README.md says how to run it.
func TestThroughTheCrate(t *testing.T) {
	peer, dir := testenv.Env(t, "LARDER_TORSH_PEER"), t.TempDir()
	metadata := map[string]string{format.DeviceKey: "cuda:1", format.RequiresGradKey: "true", "layer": "fc1 é"}
	want := map[string]tensor.Tensor{}
	args := []string{}
	for _, dtype := range arraytest.DTypes(tensor.Uint16, tensor.String, tensor.Bytes) {
		for i, values := range samples(t, dtype) {
			for level := range 2 {
				for extension, write := range map[string]arraytest.WriteFunc{"trsh": Write, "json": WriteJSON} {
					if extension == "json" && values.Len() > 1000 {
						continue
					}
					path := filepath.Join(dir, fmt.Sprintf("%v-%d-%d.%s", dtype, i, level, extension))
					data := arraytest.Encode(t, write, arraytest.One("", values), format.Options{Level: level, Metadata: metadata})
					require.NoError(t, os.WriteFile(path, data, 0o600))
					want[path], args = values, append(args, path)
				}
			}
		}
	}
	out, err := exec.Command(peer, args...).CombinedOutput()
	require.NoError(t, err, string(out))
	for path, values := range want {
		saved, err := filepath.Glob(path + ".*")
		require.NoError(t, err)
		require.Len(t, saved, 5)
		for _, path := range saved {
			archive, err := Open(path)
			require.NoError(t, err)
			got, err := format.ReadAll(archive.Arrays()[0])
			require.NoError(t, err)
			require.True(t, values.Equal(got), path)
			require.Equal(t, "cuda:1", archive.Metadata()[format.DeviceKey], path)
			require.NoError(t, archive.Close())
		}
	}
	t.Logf("the crate loaded %d files and saved %d", len(want), 5*len(want))
}

// samples returns a scalar, a small tensor, and one of several zstd blocks that
// has noise, runs and repeats. Floats are finite, as JSON needs.
func samples(t *testing.T, dtype tensor.DType) (all []tensor.Tensor) {
	for _, shape := range [][]int{{}, {5, 3, 2}, {3, maxBlockSize / dtype.Size()}} {
		values := arraytest.Random(dtype, shape...)
		if dtype.IsFloat() {
			var err error
			values, err = arraytest.Random(tensor.Int16, shape...).Convert(dtype)
			require.NoError(t, err)
		}
		if data := values.Bytes(); len(data) > maxBlockSize {
			clear(data[4000:40000])
			for at := 50000; at < 2*maxBlockSize; at += 8 * (1 + at%97) {
				copy(data[at:], data[at%512:][:64+at%200])
			}
		}
		all = append(all, values)
	}
	return all
}
