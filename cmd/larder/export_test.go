package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/cmd/larder/internal/formats"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/hdf5"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/writer"
)

// Each file loses its name on the way back, so only its content can tell its format.
func TestEveryFormatRoundTrips(t *testing.T) {
	scratch(t)
	save(t, "label.npy", ramp[float32]("", 0.5, 5))
	ok(t, "import label.npy first.bin")
	for _, f := range formats.All {
		if len(f.Extensions) == 0 || !f.Exports() || f.Name == formats.Zarr { // a folder has its own test
			continue
		}
		t.Run(f.Name, func(t *testing.T) {
			needTagFor(t, f.Name)
			file := "out" + f.Extensions[0]
			ok(t, "export first.bin "+file)
			require.NoError(t, os.Rename(file, "label"))
			ok(t, "import label back.bin --force")
			require.Equal(t, dump(t, "first.bin"), dump(t, "back.bin"))

			piped := ok(t, "export first.bin - --to "+f.Name).stdout
			require.Zero(t, runContext(t.Context(), piped, "import", "-", "piped.bin", "--force", "--from", f.Name).code)
			require.Equal(t, 5, info(t, "piped.bin").Records)
		})
	}
}

func TestKeysAndMetadataRoundTrip(t *testing.T) {
	zoo(t)
	for file, holdsMetadata := range map[string]bool{
		"z.parquet": true, "z.arrow": true, "z.h5": true, "z.onnx": true,
		"z.npz": false, "z.npy": false, "z.jsonl": false, "z.jsonl.gz": false, "z.csv.gz": false, "z.tsv": false,
	} {
		t.Run(file, func(t *testing.T) {
			needTagFor(t, file)
			require.Contains(t, ok(t, "export zoo.bin "+file).stderr, "keys of zoo.bin were left out")
			require.Empty(t, ok(t, "export zoo.bin --force --key id --metadata more=yes "+file).stderr)
			require.Equal(t, strings.HasSuffix(file, ".gz"), strings.HasPrefix(read(t, file), "\x1f\x8b"))
			ok(t, "import --force --key id "+file+" back.bin")
			require.Equal(t, dump(t, "zoo.bin"), dump(t, "back.bin"))
			if holdsMetadata {
				require.Subset(t, info(t, "back.bin").Metadata, map[string]string{"keeper": "nobody", "more": "yes"})
			}
		})
	}
	fails(t, exitFailure, "export zoo.bin out.csv --key legs", `already has a field "legs"`)
	ok(t, "import zoo.csv keyless.bin")
	fails(t, exitFailure, "export keyless.bin out.csv --key id", "no keys")
}

func TestAttributesRoundTrip(t *testing.T) {
	needTagFor(t, "hdf5")
	scratch(t)
	array := format.ArrayOf("train/x", tensor.New([]uint8{1, 2}), map[string]string{"unit": "cm"})
	require.NoError(t, hdf5.Write("in.h5", []format.Array{array}, format.Options{}))
	ok(t, "import in.h5 s.bin")
	require.Equal(t, map[string]string{"train/x/unit": "cm"}, info(t, "s.bin").Metadata)
	ok(t, "export s.bin out.h5")
	archive, err := hdf5.Open("out.h5")
	require.NoError(t, err)
	defer archive.Close()
	require.Empty(t, archive.Metadata())
	require.Equal(t, array.Metadata(), archive.Arrays()[0].Metadata())
}

func TestWhatAFormatCannotHold(t *testing.T) {
	scratch(t)
	w, err := writer.Open("s.bin", kv.Create, writer.Schema(format.Schema{
		{Name: "tokens", DType: tensor.Int32, Shape: []int{format.Ragged}}, {Name: "brain", DType: tensor.BFloat16},
	}))
	require.NoError(t, err)
	for key, tokens := range map[string][]int32{"\xff": {1}, "b": {2, 3}} {
		require.NoError(t, w.Put(key, writer.Sample{"tokens": tensor.New(tokens), "brain": tensor.Scalar(tensor.ToBF16(1.5))}))
	}
	require.NoError(t, w.Close())

	fails(t, exitFailure, "export s.bin out.safetensors", "out.safetensors", "tokens")
	fails(t, exitFailure, "export s.bin out.npy --fields brain", "brain", "--precision")
	ok(t, "export s.bin brain.npy --fields brain --precision brain=float32")
	ok(t, "import brain.npy brain.bin")
	require.Equal(t, []string{"brain=1.5", "brain=1.5"}, dump(t, "brain.bin"))

	ok(t, "export s.bin out.parquet --key id")
	ok(t, "import out.parquet back.bin --key id")
	require.Equal(t, dump(t, "s.bin"), dump(t, "back.bin"))
}

func TestLevelCompressesAFile(t *testing.T) {
	scratch(t)
	save(t, "x.npy", format.ArrayOf("", tensor.New(make([]uint8, 100*1024), 100, 1024), nil))
	ok(t, "import x.npy s.bin")
	for _, ext := range []string{".npz", ".arrow", ".trsh", ".idx"} {
		ok(t, "export s.bin raw"+ext)
		ok(t, "export s.bin --preset compact small"+ext)
		require.Less(t, len(read(t, "small"+ext)), len(read(t, "raw"+ext))/4, ext)
	}
	require.Contains(t, ok(t, "export s.bin out.npy --level 9").stderr, "not compressed")
}
