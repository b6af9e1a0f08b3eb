package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/cmd/larder/internal/formats"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/writer"
)

func TestSourcesMustMeanTheSameByTheirValues(t *testing.T) {
	scratch(t)
	write(t, "t.csv", "t,v\n1,2\n")
	for _, unit := range []string{"ms", "ns"} {
		ok(t, "import t.csv "+unit+".bin --metadata arrow.type.t=timestamp["+unit+"]")
		ok(t, "export "+unit+".bin "+unit+".parquet")
	}
	for _, line := range []string{
		"import ms.parquet ns.parquet out.bin", "import t.csv ms.parquet ns.bin out.bin", "import ns.parquet ms.bin --append",
	} {
		fails(t, exitFailure, line, "arrow.type.t", "timestamp[ms]", "timestamp[ns]")
	}
	ok(t, "import ms.bin ns.bin v.bin --fields v")
	ok(t, "import ms.parquet t.csv ms.bin --append")
	require.Equal(t, 3, info(t, "ms.bin").Records)

	ok(t, "import t.csv a.bin --metadata classes=a")
	ok(t, "import t.csv b.bin --metadata classes=b")
	fails(t, exitFailure, "import t.csv a.bin b.bin out.bin", "a.bin and b.bin", "classes")
}

func TestAnEmptySourceReplacesNothing(t *testing.T) {
	zoo(t)
	write(t, "download", "")
	write(t, "none.bin", "")
	fails(t, exitFailure, "import - zoo.bin --force", "stdin", "nothing came")
	fails(t, exitFailure, "import - new.bin", "stdin", "nothing came")
	fails(t, exitFailure, "import download new.bin", "download", "empty")
	fails(t, exitFailure, "import none.bin zoo.bin --force", "none.bin", "empty")
	ok(t, "import none.bin new.bin")
	ok(t, "import download new.bin --from binfile --force")
}

func TestAppendedShardsComeLast(t *testing.T) {
	scratch(t)
	for _, n := range []string{"1", "2", "3"} {
		write(t, n+".csv", "v\n"+n+"\n")
	}
	ok(t, "import 1.csv folder/")
	ok(t, "import 2.csv folder --append --shard-size 1MB")
	ok(t, "import 3.csv folder --append")
	require.Equal(t, []string{"v=1", "v=2", "v=3"}, dump(t, "folder"))
}

func TestFlagsThatCannotApply(t *testing.T) {
	zoo(t)
	for _, flag := range []string{"--shape 2,2", "--decimal x", "--delimiter é", "--encoding none", "--bucket b"} {
		fails(t, exitUsage, "import zoo.csv out.bin "+flag, strings.Fields(flag)[0])
	}
	ok(t, "import zoo.bin folder --shard-size 1")
	fails(t, exitFailure, "import folder out.bin --bucket b", "--bucket", "folder is binfile")
	fails(t, exitFailure, "info zoo.bin --bucket b", "--bucket", "zoo.bin is binfile")
	fails(t, exitFailure, "verify zoo.bin --bucket b", "zoo.bin", "no buckets")
	fails(t, exitFailure, "repair zoo.bin out.bin --bucket b", "zoo.bin", "no buckets")
	fails(t, exitFailure, "verify folder --bucket b", "folder", "no buckets")
	ok(t, "import zoo.bin zoo.badger")
	fails(t, exitFailure, "verify zoo.badger --bucket b", "zoo.badger", "a bucket was named")
	fails(t, exitFailure, "repair zoo.badger out.bin --bucket b", "zoo.badger", "a bucket was named")
	fails(t, exitFailure, "import folder zoo.bin --append --backend bolt", "zoo.bin is binfile, not bolt")
}

func TestErrorsNameTheCauseAndTheWayOut(t *testing.T) {
	zoo(t)
	for _, name := range []string{"cut.csv.gz", "cut.jsonl.gz"} {
		ok(t, "export zoo.bin "+name)
		whole := read(t, name)
		for _, n := range []int{5, len(whole) / 2, len(whole) - 1} {
			write(t, name, whole[:n])
			fails(t, exitFailure, "import "+name+" out.bin", name, "truncated")
		}
	}

	fails(t, exitFailure, "info zoo.bin.index", "the store is zoo.bin\n")

	write(t, "numbered.csv", "name,legs,weight\n7,4,0.5\n")
	fails(t, exitFailure, "import zoo.csv numbered.csv out.bin", "--dtype")
	ok(t, "import zoo.csv numbered.csv out.bin --dtype name=string")
	fails(t, exitFailure, "import numbered.csv out.bin --append", "--dtype")
}

func TestAnAppendTellsOfAnUnfinishedWrite(t *testing.T) {
	zoo(t)
	whole := read(t, "zoo.bin")
	write(t, "cut.bin", whole[:len(whole)-3])
	write(t, "more.csv", "name,legs,weight\ndog,4,0.5\n")
	require.Contains(t, ok(t, "import more.csv cut.bin --append --key name").stderr, "unfinished write")

	ok(t, "import zoo.csv plain.bin --from singa-text")
	write(t, "none.bin", "")
	whole = read(t, "plain.bin")
	write(t, "torn.bin", whole[:len(whole)-3])
	require.Contains(t, ok(t, "import none.bin torn.bin --append").stderr, "unfinished write")
}

func TestAFileBesideAStoreInKeyOrderGetsANote(t *testing.T) {
	zoo(t)
	save(t, "y.npy", ramp[int64]("", 0, 3))
	ok(t, "import zoo.bin keyed.bolt")
	ok(t, "import zoo.csv keyless.bolt")
	require.Contains(t, ok(t, "import y.npy keyed.bolt a.bin").stderr, "keyed.bolt gives its records in the order of their keys")
	require.Empty(t, ok(t, "import keyless.bolt y.npy b.bin").stderr)
	require.Empty(t, ok(t, "import zoo.bin y.npy c.bin").stderr)
}

func TestAStoreIsNotNamedLikeAFileByMistake(t *testing.T) {
	scratch(t)
	for _, f := range formats.All {
		for _, ext := range f.Extensions {
			// A CSV file can be a store, and the first release made stores with the other names.
			if slices.Contains([]string{".csv", ".zarr", ".tar", ".tfrecord", ".tfrecords", ".tfrec"}, ext) {
				continue
			}
			_, err := writer.Open("x"+ext, kv.Create)
			require.ErrorContains(t, err, "a store is not a "+ext+" file")
			require.NoFileExists(t, "x"+ext)

			for _, options := range [][]writer.Option{{writer.Backend("binfile")}, nil} {
				w, err := writer.Open("x"+ext, kv.Append, options...)
				require.NoError(t, err)
				require.NoError(t, w.Close())
			}
		}
	}
	write(t, "download.parquet", "")
	fails(t, exitFailure, "verify download.parquet", "download.parquet")
	fails(t, exitFailure, "info download.parquet", "download.parquet")
}

func TestHuggingFaceLabelsMustAgree(t *testing.T) {
	scratch(t)
	write(t, "t.csv", "label,v\n1,2\n")
	for name, names := range map[string]string{"a": `"cat","dog"`, "b": `"dog","cat"`, "c": `"cat","dog"`} {
		features := `{"label":{"names":[` + names + `],"_type":"ClassLabel"},"v":[{"_type":"Value"}]}`
		ok(t, "import t.csv "+name+`.bin --metadata huggingface={"fingerprint":"`+name+`","info":{"features":`+features+`}}`)
		ok(t, "export "+name+".bin "+name+".parquet")
	}
	fails(t, exitFailure, "import a.parquet b.parquet out.bin", "a.parquet and b.parquet", `"label"`, `["dog" "cat"]`)
	fails(t, exitFailure, "import b.parquet a.bin --append", `"label"`)
	ok(t, "import a.parquet c.parquet out.bin")
	ok(t, "import a.parquet b.parquet v.bin --fields v")
}
