package main

import (
	"encoding/json"
	"image/png"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWrongUsage(t *testing.T) {
	zoo(t)
	for line, word := range map[string]string{
		"":                                     "name a command",
		"improt":                               "; try import\n",
		"import zoo.csv":                       "missing STORE",
		"import zoo.csv s.bin --speed 3":       "--speed",
		"import zoo.csv s.bin --level 10":      "0 to 9",
		"import zoo.csv s.bin --preset tiny":   "compact",
		"import zoo.csv s.bin --backend sql":   "badger",
		"import zoo.csv s.bin --from xlsx":     "parquet",
		"import zoo.csv s.bin --codec legs":    "FIELD=CHAIN",
		"import zoo.csv s.bin --codec legs=xz": "zstd",
		"import zoo.csv s.bin --transpose":     "idx",
		"import zoo.csv s.bin --fields=":       "field names",
		"import zoo.csv s.bin --chunk-size x":  "64MB",
		"import zoo.csv s --force --append":    "not both",
		"import zoo.csv s --precision a=int8":  "bfloat16",
		"export zoo.bin out.xlsx":              "parquet",
		"export zoo.bin out --to images":       "parquet",
		"export zoo.bin out.npy.gz":            "gzipped",
		"info":                                 "missing STORE",
		"info zoo.bin zoo.csv":                 "unexpected",
		"get zoo.bin":                          "KEY",
		"get zoo.bin cat --index 0":            "not both",
		"get zoo.bin --index -1":               "at least 0",
		"get zoo.bin cat --json --raw":         "not both",
		"bench zoo.bin --batch 0":              "from 1",
		"preview zoo.bin sheet.jpg":            ".png",
		"prune folder":                         "--keep",
		"sync zoo.bin folder":                  "s3://",
		"help nothing":                         "nothing",
		"completion nothing":                   "nothing",
	} {
		fails(t, exitUsage, line, word, "--help")
	}
}

func TestWrongPaths(t *testing.T) {
	zoo(t)
	save(t, "x.npy", ramp[uint8]("", 0, 3))
	write(t, "blob", "\x00\x01\x02")
	write(t, "notes/todo.md", "nothing")
	for _, command := range []string{"info @", "verify @", "repair @ out.bin", "ls @", "get @ k", "bench @", "export @ out.npy", "preview @ out.png"} {
		for path, word := range map[string]string{"missing.bin": "missing.bin", "x.npy": "larder import", "zoo.csv": "table", "blob": "neither", "notes": "no store"} {
			fails(t, exitFailure, strings.Replace(command, "@", path, 1), path, word)
		}
	}
	fails(t, exitFailure, "import missing.npy out.bin", "missing.npy")
	fails(t, exitFailure, "import blob out.bin", "larder formats")
	fails(t, exitFailure, "get zoo.bin dog", `"dog"`, "not found")
	fails(t, exitFailure, "get zoo.bin 1", "--index 1")
	fails(t, exitFailure, "get zoo.bin --index 3", "among 3 records")
	fails(t, exitFailure, "get zoo.bin !larder/schema --raw", "not found")
	fails(t, exitFailure, "preview zoo.bin out.png", "none of the fields")
}

func TestInfoAndGet(t *testing.T) {
	scratch(t)
	write(t, "t.jsonl", `{"k":"a","text":"Zoë","v":[[1.5,"NaN"],["Infinity","-Infinity"]],"n":9007199254740993}`)
	ok(t, "import --key k t.jsonl s.bin")
	require.Equal(t, `{"key":"a","fields":{"text":{"dtype":"string","shape":[],"data":"Zoë"},`+
		`"v":{"dtype":"float64","shape":[2,2],"data":[1.5,"NaN","Infinity","-Infinity"]},`+
		`"n":{"dtype":"int64","shape":[],"data":[9007199254740993]}}}`+"\n", ok(t, "get s.bin a --json").stdout)
	require.Equal(t, `key: a
text: string = "Zoë"
v: float64[2 2]
        1.5       NaN
   Infinity -Infinity
n: int64 = 9007199254740993
`, ok(t, "get --index 0 s.bin").stdout)
	require.Contains(t, ok(t, "get s.bin a --raw").stdout, "Zoë")

	var got map[string]any
	require.NoError(t, json.Unmarshal([]byte(ok(t, "info s.bin --json").stdout), &got))
	require.Subset(t, got, map[string]any{"backend": "binfile", "records": 1.0, "bytes": float64(len(read(t, "s.bin"))), "tensor_bytes": 44.0})
	require.Contains(t, got["fields"], map[string]any{"name": "n", "dtype": "int64", "shape": []any{}, "codec": "raw"})
	require.Empty(t, ok(t, "ls s.bin --prefix !larder/").stdout)
}

func TestAnEmptyDataset(t *testing.T) {
	scratch(t)
	save(t, "x.npy", ramp[uint8]("", 0, 0, 8, 8))
	ok(t, "import x.npy s.bin --level 9")
	require.Equal(t, []string{"x uint8[8 8]"}, fields(t, "s.bin"))
	ok(t, "export s.bin out.npy")
	require.Equal(t, read(t, "x.npy"), read(t, "out.npy"))
	ok(t, "export s.bin out.parquet")
	fails(t, exitFailure, "bench s.bin", "no records")
	fails(t, exitFailure, "preview s.bin out.png", "among 0 records")
}

func TestPreview(t *testing.T) {
	scratch(t)
	save(t, "t.npz", ramp[uint8]("image", 0, 100, 7, 7), ramp[int64]("label", 0, 100))
	ok(t, "import t.npz s.bin")
	require.Equal(t, "drew 4 records in sheet.png\n", ok(t, "preview s.bin sheet.png --start 96").stdout)
	img, err := png.Decode(strings.NewReader(read(t, "sheet.png")))
	require.NoError(t, err)
	grey, _, _, _ := img.At(10, 35).RGBA()
	require.EqualValues(t, 96*49%256, grey>>8, "the first pixel of record 96")
}

func TestHelpVersionAndCompletion(t *testing.T) {
	for _, cmd := range new(app).root().Commands() {
		require.Contains(t, ok(t, cmd.Name()+" --help").stdout, "Examples:\n  larder "+cmd.Name())
	}
	version := ok(t, "--version").stdout
	require.Regexp(t, `^larder \d+\.\d+\.\d+ .*\nbackends: binfile, csv, .*badger`, version)
	require.Regexp(t, `optional.*hdf5`, version)
	require.Contains(t, ok(t, "completion bash").stdout, "__start_larder")
	require.Contains(t, ok(t, "__complete export a b --to", "").stdout, "parquet\n")
	require.Regexp(t, `\nparquet +\.parquet.* application/vnd.apache.parquet`, ok(t, "formats").stdout)
}

// The examples in the help use only flags and values that exist.
func TestExamplesParse(t *testing.T) {
	for _, cmd := range append(new(app).root().Commands(), new(app).root()) {
		for example := range strings.Lines(cmd.Example) {
			example, _, _ = strings.Cut(example[strings.LastIndex(example, "|")+1:], ">")
			found, args, err := new(app).root().Find(strings.Fields(example)[1:])
			require.NoError(t, err, example)
			require.NoError(t, found.ParseFlags(args), example)
			require.NoError(t, found.ValidateArgs(found.Flags().Args()), example)
		}
	}
}
