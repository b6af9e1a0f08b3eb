package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/reader"
)

type expectedTensor struct {
	DType  string
	Shape  []int
	Base64 []byte
	Text   string
}

func requireSample(t *testing.T, want map[string]expectedTensor, got format.Sample) {
	require.Len(t, got, len(want))
	for name, w := range want {
		require.Equal(t, fmt.Sprintf("%s%v", w.DType, w.Shape), got[name].String(), name)
		require.Equal(t, string(w.Base64)+w.Text, string(got[name].Bytes()), name)
	}
}

func TestFilesThatOtherProgramsWrote(t *testing.T) {
	scratchWith(t, "files")
	var cases []struct {
		Args          []string
		Records       []map[string]expectedTensor
		ByKey         map[string]expectedTensor `json:"by_key"`
		ErrorMentions []string                  `json:"error_mentions"`
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, "expected.json")), &cases))
	require.NotEmpty(t, cases)
	for _, c := range cases {
		t.Run(strings.Join(c.Args, " "), func(t *testing.T) {
			needTagFor(t, c.Args[0])
			dir := t.TempDir()
			dest := filepath.Join(dir, "out.bin")
			o := runContext(t.Context(), "", append(append([]string{"import"}, c.Args...), dest)...)
			if c.Args[0] == "nulls.parquet" { // a null list is told from an empty one by a mask
				require.Contains(t, o.stderr, `"tokens" has nulls`)
				require.Equal(t, []string{"tokens int64[-1]", "tokens.valid bool[]"}, fields(t, dest))
				return
			}
			if c.ErrorMentions != nil {
				require.Equal(t, exitFailure, o.code)
				for _, word := range c.ErrorMentions {
					require.Contains(t, strings.ToLower(o.stderr), strings.ToLower(word))
				}
				left, err := os.ReadDir(dir)
				require.NoError(t, err)
				require.Empty(t, left)
				return
			}
			require.Zero(t, o.code, o.stderr)
			ds, err := reader.Open(dest)
			require.NoError(t, err)
			defer ds.Close()
			require.Equal(t, len(c.Records)+len(c.ByKey), ds.Len())
			for i, want := range c.Records {
				got, err := ds.At(i)
				require.NoError(t, err)
				requireSample(t, want, got.Sample)
			}
			for key, want := range c.ByKey {
				got, err := ds.Get(key)
				require.NoError(t, err)
				requireSample(t, map[string]expectedTensor{"tensor": want}, got)
			}
		})
	}
}

func TestFashionMNIST(t *testing.T) {
	set, records, pixels := "train", 60000, "2e487a6c89124f78f2d7521542223cafe96f7123c3ca13d447772ac6ecbb3012"
	if testing.Short() {
		set, records, pixels = "t10k", 10000, "c867c93ff95360594e8ec3287995350b824dd110b11595c0e13d5423f621867a"
	}
	images, labels := testenv.FashionMNIST(t, set+"-images-idx3-ubyte.gz"), testenv.FashionMNIST(t, set+"-labels-idx1-ubyte.gz")
	for _, chain := range []string{"raw", "delta+zstd"} {
		t.Run(chain, func(t *testing.T) {
			scratch(t)
			args := []string{images, labels, "train.bin"}
			if chain != "raw" {
				args = append(args, "--codec", "image="+chain)
			}
			ok(t, "import", args...)
			sum := info(t, "train.bin")
			require.Equal(t, records, sum.Records)
			require.Equal(t, chain, sum.Fields[0].Codec)
			require.Equal(t, chain != "raw", sum.Ratio > 1.4)
			require.Equal(t, []string{"image uint8[28 28]", "label uint8[]"}, fields(t, "train.bin"))
			require.Contains(t, ok(t, "get train.bin --index 0 --json").stdout, `"label":{"dtype":"uint8","shape":[],"data":[9]}`)

			const header = 16
			idx := ok(t, "export train.bin - --to idx --fields image").stdout
			require.Equal(t, pixels, fmt.Sprintf("%x", sha256.Sum256([]byte(idx[header:]))))

			var result benchResult
			require.NoError(t, json.Unmarshal([]byte(ok(t, "bench train.bin --json --time 10ms").stdout), &result))
			require.InEpsilon(t, 785, result.BytesPerSecond/result.RecordsPerSecond, 1e-9)
		})
	}
}

func TestFetch(t *testing.T) {
	dir := filepath.Dir(testenv.FashionMNIST(t, "t10k-images-idx3-ubyte.gz"))
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer server.Close()
	scratch(t)
	require.NoError(t, os.Mkdir("data", 0o777))
	fails(t, exitFailure, "fetch fashion-mnist data --base-url "+server.URL+"/nothing", "404")
	fails(t, exitUsage, "fetch cifar data --base-url "+server.URL, "cifar", "fashion-mnist")

	ok(t, "fetch fashion-mnist data --base-url "+server.URL)
	ok(t, "import data/t10k-images-idx3-ubyte.gz data/t10k-labels-idx1-ubyte.gz test.bin")
	require.Equal(t, 10000, info(t, "test.bin").Records)
}

func TestSINGAStoresPassThroughEveryBackend(t *testing.T) {
	scratchWith(t, "singa")
	require.Contains(t, ok(t, "info keyed.bin").stdout, "plain keys and values")
	require.Equal(t, "00000090\n00000091\n", ok(t, "ls keyed.bin --prefix 0000009").stdout[:18])
	require.Equal(t, "\x00", ok(t, "get keyed.bin 00000000 --raw").stdout)
	require.JSONEq(t, `{"key":"","fields":{"value":{"dtype":"bytes","shape":[],"data":"AA=="}}}`, ok(t, "get keyless.bin --index 0 --json").stdout)
	fails(t, exitFailure, "import keyed.bin new.bin --level 3", "no schema", "--level")
	fails(t, exitFailure, "export keyed.bin new.npy", "no schema")

	for _, ext := range []string{"bin", "csv", "bolt", "badger", "lmdb"} {
		t.Run(ext, func(t *testing.T) {
			needTagFor(t, ext)
			for _, name := range []string{"keyed", "keyless"} {
				ok(t, fmt.Sprintf("import %s.bin copy.%s --force", name, ext))
				ok(t, fmt.Sprintf("import copy.%s back.bin --force", ext))
				require.Equal(t, read(t, name+".bin"), read(t, "back.bin"))
			}
		})
	}

	fails(t, exitFailure, "ls values.csv", "--from singa-text")
	require.Equal(t, 20, info(t, "values.csv --from singa-text").Records)
	ok(t, "import values.csv lines.bin --from singa-text")
	require.Contains(t, ok(t, "import lines.bin lines.txt --backend singa-text").stderr, "no keys")
	require.Equal(t, read(t, "values.csv"), read(t, "lines.txt"))
}

func TestKZero(t *testing.T) {
	scratchWith(t, "selfplay")
	fails(t, exitFailure, "import chess.json chess.bin --force", "chess.bin")
	ok(t, "import chess.json games.bin --level 1")
	stats := info(t, "games.bin").Games
	require.Equal(t, []int{254, 30111, 19, 200}, []int{stats.Games, stats.Positions, stats.Shortest, stats.Longest})
	require.Contains(t, ok(t, "info games.bin").stdout, "shortest 19, mean 117.5, longest 200")

	// Both ways of copying a store must end a shard only between games.
	for folder, flags := range map[string]string{"copied": "", "recoded": "--level 0"} {
		ok(t, "import games.bin "+folder+" --shard-size 2MB "+flags)
		shards, err := filepath.Glob(folder + "/*.bin")
		require.NoError(t, err)
		require.Greater(t, len(shards), 2)
		for _, shard := range shards {
			require.Regexp(t, `^key: .*/000\n`, ok(t, "get --index 0", shard).stdout)
		}
	}
	ok(t, "export recoded out --to kzero")
	require.True(t, read(t, "chess.bin") == read(t, "out.bin") && read(t, "chess.off") == read(t, "out.off"))
	fails(t, exitFailure, "export games.bin out --to kzero", "--force")
	fails(t, exitFailure, "export games.bin games --to kzero --force", "games.bin is both")

	ok(t, "import older.off older.json few.bin")
	require.Equal(t, 3, info(t, "few.bin").Games.Games)
	require.Contains(t, ok(t, "import few.bin planes.bin --fields planes").stderr, "no longer games")
	require.Nil(t, info(t, "planes.bin").Games)
	ok(t, "export few.bin few.parquet --key id")
	ok(t, "import few.parquet again.bin --key id")
	require.Equal(t, info(t, "few.bin").Games, info(t, "again.bin").Games)
	require.Contains(t, ok(t, "preview few.bin planes.png").stdout, "drew 9 records")
}
