package arrowconv_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/tabletest"
	"github.com/larderdb/larder/internal/test/testenv"
)

func pyarrow(t *testing.T, verb, dir string) {
	out, err := exec.Command(testenv.Python(t, "pyarrow", "numpy"), "testdata/interop.py", verb, dir).CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestPyarrowReadsOurFiles(t *testing.T) {
	table, dir := everyKind(8), t.TempDir()
	type column struct {
		format.Field
		Rows [][][]byte `json:"rows"`
	}
	var want []column
	for _, f := range table.Schema {
		c := column{Field: f}
		for _, sample := range table.Samples {
			v, items := sample[f.Name], [][]byte{}
			if f.DType == tensor.BFloat16 {
				v, _ = v.Convert(tensor.Float32)
			}
			for i := 0; f.DType.IsVariable() && i < v.Len(); i++ {
				items = append(items, v.Item(i))
			}
			if !f.DType.IsVariable() {
				items = append(items, append([]byte{}, v.Bytes()...))
			}
			c.Rows = append(c.Rows, items)
		}
		want = append(want, c)
	}
	text, err := json.Marshal(want)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "want.json"), text, 0o600))
	levels := map[string]int{"parquet": 9, "arrow": 1, "arrows": 5}
	for ext, write := range writers {
		file := table.Encode(t, write, format.Options{Level: levels[ext], Metadata: map[string]string{"source": "test"}})
		require.NoError(t, os.WriteFile(filepath.Join(dir, "ours."+ext), file, 0o600))
	}
	pyarrow(t, "check", dir)
	for ext := range writers {
		got, err := read(filepath.Join(dir, "theirs."+ext))
		require.NoError(t, err)
		tabletest.RequireEqual(t, table, got)
	}
}

func TestWeReadPyarrowsFiles(t *testing.T) {
	dir := t.TempDir()
	pyarrow(t, "write", dir)
	const texts, blobs = `string[] "a" "" "longer than twelve bytes"`, `bytes[] "YQ==" "" "bG9uZ2VyIHRoYW4gdHdlbHZlIGJ5dGVz"`
	const first, second, third = `[[[0,3]],[[1,4]],[[2,5]]]`, `[[[6,9]],[[7,10]],[[8,11]]]`, `[[[12,15]],[[13,16]],[[14,17]]]`
	values := map[string]string{
		"large_string": texts, "string_view": texts, "large_binary": blobs, "binary_view": blobs,
		"fixed_binary":   `bytes[] "YWI=" "Y2Q=" "ZWY="`,
		"dictionary":     `string[] "x" "y" "x"`,
		"int_dictionary": `int64[] 7 7 9`,
		"large_list":     `int8[-1] [1,2] [] [3]`,
		"list_view":      `int8[-1] [1,2] [] [3]`,
		"runs":           `string[] "r" "r" "s"`,
		"nested":         `int8[-1 -1] [[1],[2]] [] [[3,4]]`,
		"pairs":          `int8[-1 2] [[1,2]] [] [[3,4]]`,
		"permuted":       `int8[3 1 2] ` + first + " " + second + " " + third,
		"swapped":        `int8[2 2] [[0,2],[1,3]] [[4,6],[5,7]] [[8,10],[9,11]]`,
		"frames":         `int8[-1 3 1 2] [` + first + "] [] [" + second + "," + third + "]",
		"point.x":        `int64[] 0 1 2`,
		"point.in.y":     `float64[] 0.0 0.5 1.0`,
		"boxes.id":       `int64[-1] [1,2] [] [3]`,
		"map.key":        `string[-1] ["k"] [] ["l"]`,
		"time":           `int64[] 1 2 3`,
		"day":            `int32[] 0 1 2`,
		"wait":           `int64[] 1 2 3`,
		"money":          `string[] "12345678901234567890123456.78" "-0.05" "0.00"`,
		"uuid":           `bytes[] "AAAAAAAAAAAAAAAAAAAAAA==" "AQEBAQEBAQEBAQEBAQEBAQ==" "AgICAgICAgICAgICAgICAg=="`,
		"json":           `string[] "1" "{}" "[]"`,
		"null_list":      `int64[-1] [1] [] []; "null_list.valid" bool[] true true false`,
		"null_category":  `string[] "x" "y" ""; "null_category.valid" bool[] true true false`,
		"null_type":      `float64[] "NaN" "NaN" "NaN"; "null_type.valid" bool[] false false false`,
		"uneven":         `int64[-1] [1] [2] [1,2,3]; "uneven.lengths" int64[-1] [1] [1] [1,2]`,
	}
	failures := map[string]string{
		"null_value": "row 2", "null_element": "row 2", "null_struct.a": "row 2",
		"union": "no dtype holds",
	}
	for _, name := range strings.Fields("none.parquet snappy.parquet gzip.parquet brotli.parquet lz4.parquet zstd.parquet none.arrow lz4.arrow zstd.arrows") {
		path := filepath.Join(dir, name)
		lacks := func(field string) bool {
			return strings.HasSuffix(name, "parquet") && (field == "list_view" || field == "runs" || field == "union")
		}
		for field, want := range values {
			if got, err := read(path, field); !lacks(field) && assert.NoError(t, err) {
				assert.Equal(t, `"`+field+`" `+want, got.String(), name)
			}
		}
		for field, want := range failures {
			if _, err := read(path, field); !lacks(field) {
				for _, word := range []string{name, field, want, "--fields"} {
					assert.ErrorContains(t, err, word)
				}
			}
		}
		got, err := read(path, "time", "wait")
		require.NoError(t, err)
		assert.Equal(t, map[string]string{"arrow.type.time": "timestamp[us, tz=Europe/Paris]", "arrow.type.wait": "duration[s]"}, got.Metadata)
		for ext, write := range writers {
			again, err := read(tabletest.File(t, "again."+ext, got.Encode(t, write, format.Options{})))
			require.NoError(t, err)
			assert.Equal(t, got, again)
		}
	}
	for _, name := range []string{"hub.parquet", "hub.arrows"} {
		got, err := read(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Equal(t, `"image.bytes" `+blobs+`; "label" int64[] 0 1 0`, got.String())
		assert.Equal(t, "{}", got.Metadata["huggingface"])
		assert.NotContains(t, got.Metadata, "pandas")
	}
}
