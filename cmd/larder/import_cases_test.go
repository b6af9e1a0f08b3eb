package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/files/tensorjson"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/reader"
)

// column returns a field's values as JSON would give them, flat for each record.
func column(t *testing.T, path, field string) (values []any) {
	t.Helper()
	ds, err := reader.Open(path)
	require.NoError(t, err)
	defer ds.Close()
	require.Contains(t, ds.Schema().Names(), field)
	for record, err := range ds.Scan("") {
		require.NoError(t, err)
		value := record.Sample[field]
		if len(value.Shape()) > 0 {
			value = value.Reshape(value.Len())
		}
		text, err := tensorjson.AppendNested(nil, value)
		require.NoError(t, err)
		values = append(values, nil)
		require.NoError(t, json.Unmarshal(text, &values[len(values)-1]))
	}
	return values
}

// tablesScript runs testdata/tables.py in the current folder, with no network and no telemetry.
func tablesScript(t *testing.T, modules string, args ...string) {
	t.Helper()
	script := filepath.Join(testenv.Root(), "cmd", "larder", "testdata", "tables.py")
	cmd := exec.Command(testenv.Python(t, strings.Fields(modules)...), append([]string{script}, args...)...)
	cmd.Env = append(os.Environ(), "HF_HUB_OFFLINE=1", "HF_DATASETS_OFFLINE=1", "HF_HUB_DISABLE_TELEMETRY=1", "HF_HOME="+t.TempDir())
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestDatasetsAsPeopleHaveThem(t *testing.T) {
	scratchWith(t, "imports")
	var cases []struct {
		About       string
		Args        []string
		Records     int
		Values      map[string][]any
		Says, Fails string
		OrSays      string `json:"or_says"`
		RoundTrip   bool   `json:"round_trip"`
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, "expected.json")), &cases))
	require.NotEmpty(t, cases)
	for _, c := range cases {
		t.Run(c.About, func(t *testing.T) {
			needTagFor(t, c.Args[0])
			dest := filepath.Join(t.TempDir(), "out.bin")
			o := runContext(t.Context(), "", append(append([]string{"import"}, c.Args...), dest)...)
			if c.Fails != "" {
				require.Equal(t, exitFailure, o.code)
				require.Contains(t, o.stderr, c.Fails)
				require.NoFileExists(t, dest)
				return
			}
			require.Zero(t, o.code, o.stderr)
			require.Contains(t, o.stderr, c.Says)
			if c.OrSays != "" && o.stderr != "" {
				require.Contains(t, o.stderr, c.OrSays)
				return
			}
			if c.Records > 0 {
				require.Equal(t, c.Records, info(t, dest).Records)
			}
			for field, want := range c.Values {
				require.Equal(t, want, column(t, dest, field), field)
			}
			if c.RoundTrip {
				ok(t, "export", dest, dest+".parquet")
				tablesScript(t, "pyarrow", "same", c.Args[0], dest+".parquet")
			}
		})
	}
}

func TestUnusualParquetFiles(t *testing.T) {
	shared := testenv.Shared(t, "unusual")
	scratch(t)
	for name, want := range map[string]struct {
		field string
		first any
		says  string
	}{
		"hadoop_lz4_compressed": {"v11", 42.0, ""},
		"i128":                  {"x", 1.0, "128-bit"},
		"int96":                 {"t", 1577934245e6, "microseconds"},
		"unknown-logical-type":  {"column with known type", "known string 1", ""},
	} {
		require.Contains(t, ok(t, "import", filepath.Join(shared, name+".parquet"), name+".bin").stderr, want.says)
		require.Equal(t, want.first, column(t, name+".bin", want.field)[0], name)
	}
}

// Each table has random types and nulls, and comes in parts that each lack some of that.
func TestNestedTablesGoBackAsTheyCame(t *testing.T) {
	scratch(t)
	tablesScript(t, "pyarrow", "write-random")
	folders, err := filepath.Glob("random-*")
	require.NoError(t, err)
	require.NotEmpty(t, folders)
	for _, folder := range folders {
		ok(t, "import --nulls mask", folder, folder+".bin")
		ok(t, "export", folder+".bin", folder+".parquet")
		ok(t, "export --tensors lists", folder+".bin", folder+".arrow")
	}
	tablesScript(t, "pyarrow", "check-random")
}

func TestHuggingFaceBothWays(t *testing.T) {
	scratch(t)
	const modules = "datasets PIL"
	tablesScript(t, modules, "write-hub")
	for _, source := range []string{"saved", "hub.parquet"} {
		ok(t, "import --force --nulls mask", source, "hub.bin")
		require.Subset(t, fields(t, "hub.bin"), []string{"image.bytes bytes[]", "chat.role string[-1]", "grid float32[2 3]"})
		ok(t, "export hub.bin", "from-"+strings.TrimSuffix(source, ".parquet")+".parquet")
	}
	fails(t, exitFailure, "import splits x.bin", `"train" "test"`)
	require.Contains(t, ok(t, "import linked.parquet linked.bin").stderr, "such files are not imported")

	save(t, "own.npz", ramp[uint8]("image", 0, 2, 2, 3), ramp[int64]("label", 0, 2))
	ok(t, `import own.npz own.bin --metadata classes=["cat","dog"]`)
	ok(t, "export own.bin own.parquet --tensors lists")
	tablesScript(t, modules, "check-hub")
}
