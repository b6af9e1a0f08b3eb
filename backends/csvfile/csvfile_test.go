package csvfile_test

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/larderdb/larder/backends/csvfile"
	"github.com/larderdb/larder/internal/sys/printable"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/kv/kvtest"
	"github.com/stretchr/testify/require"
)

func TestConformance(t *testing.T) {
	kvtest.Run(t, kvtest.Backend{OpenReader: csvfile.OpenReader, OpenWriter: csvfile.OpenWriter})
}

type (
	openWriter func(string, kv.Mode, kv.WriteOptions) (kv.Writer, error)
	openReader func(string, kv.ReadOptions) (kv.Reader, error)
)

func write(t *testing.T, open openWriter, path string, checked bool, records []kv.Record) string {
	t.Helper()
	w, err := open(path, kv.Append, kv.WriteOptions{Checked: checked})
	require.NoError(t, err)
	require.NoError(t, w.WriteBatch(records))
	require.NoError(t, w.Close())
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func readAll(t *testing.T, open openReader, path string) (records []kv.Record) {
	t.Helper()
	r, err := open(path, kv.ReadOptions{})
	require.NoError(t, err)
	defer r.Close()
	for record, err := range r.Scan(nil) {
		require.NoError(t, err)
		records = append(records, record)
	}
	return records
}

func record(key, value string) kv.Record { return kv.Record{Key: []byte(key), Value: []byte(value)} }

func awkward() (records []kv.Record) {
	for _, s := range []string{
		"plain", "naïve 猫", `a,"b"`, "one\r\ntwo", `C:\new`, "\\\n", "=1+1", " @cmd", "-2", "'quoted", "base64:AA==",
		"escaped:\\n", "\x00\xff", "\x1b[2J", " padded ", "a;b", "\uFEFFmark", ",", `"`, "\t",
	} {
		records = append(records, record(s, s))
	}
	return records
}

func TestTextIsReadableAndNeverAFormula(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s.csv")
	text := write(t, csvfile.OpenWriter, path, false, awkward())
	require.Equal(t, awkward(), readAll(t, csvfile.OpenReader, path))
	require.True(t, strings.HasPrefix(text, `larder key,larder value,crc32,batch
plain,plain,,more
naïve 猫,naïve 猫,,more
"a,""b""","a,""b""",,more
escaped:one\r\ntwo,escaped:one\r\ntwo,,more
C:\new,C:\new,,more
escaped:\\\n,escaped:\\\n,,more
'=1+1,'=1+1,,more
`), text)

	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, 1+len(awkward()))
	for _, row := range rows {
		for _, cell := range row {
			require.False(t, printable.IsFormula(cell), cell)
			require.Equal(t, cell, printable.String(cell))
		}
	}
}

func TestOpensAndGrowsAfterAnEditorSavesIt(t *testing.T) {
	edits := map[string]func(string) string{
		"byte order mark": func(s string) string { return "\uFEFF" + s },
		"CRLF":            func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"both":            func(s string) string { return "\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n") },
		"no last newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
		"empty rows":      func(s string) string { return strings.ReplaceAll(s, "\n", "\n\n,,,\n") },
		"every cell quoted": func(s string) (out string) {
			rows, err := csv.NewReader(strings.NewReader(s)).ReadAll()
			require.NoError(t, err)
			for _, row := range rows {
				for i, cell := range row {
					row[i] = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
				}
				out += strings.Join(row, ",") + "\n"
			}
			return out
		},
	}
	for name, edit := range edits {
		for _, checked := range []bool{false, true} {
			t.Run(fmt.Sprint(name, checked), func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "s.csv")
				text := write(t, csvfile.OpenWriter, path, checked, awkward())
				require.NoError(t, os.WriteFile(path, []byte(edit(text)), 0o600))
				require.Equal(t, awkward(), readAll(t, csvfile.OpenReader, path))
				write(t, csvfile.OpenWriter, path, checked, []kv.Record{record("new", "row")})
				require.NoError(t, os.Remove(path+".index"))
				require.Equal(t, append(awkward(), record("new", "row")), readAll(t, csvfile.OpenReader, path))
			})
		}
	}
}

func TestDeletedRowIsNoticed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s.csv")
	lines := strings.SplitAfter(write(t, csvfile.OpenWriter, path, true, awkward()), "\n")
	require.NoError(t, os.WriteFile(path, []byte(strings.Join(append(lines[:5], lines[6:]...), "")), 0o600))
	_, err := csvfile.OpenReader(path, kv.ReadOptions{})
	require.ErrorIs(t, err, kv.ErrCorrupt)
	require.ErrorContains(t, err, "20 records were written before this place, but 19 are there")
}

func TestTableIsNoStore(t *testing.T) {
	path := filepath.Join(t.TempDir(), "table.csv")
	require.NoError(t, os.WriteFile(path, []byte("key,value\na,1\n"), 0o600))
	_, err := csvfile.OpenWriter(path, kv.Append, kv.WriteOptions{})
	require.ErrorContains(t, err, "table.csv: the first line is not")
}

func TestSingaFile(t *testing.T) {
	theirs := testenv.Shared(t, "singa/values.csv")
	want, err := os.ReadFile(theirs)
	require.NoError(t, err)
	records := readAll(t, csvfile.OpenSingaReader, theirs)
	require.Len(t, records, 20)
	for i, line := range bytes.Split(bytes.TrimSuffix(want, []byte("\n")), []byte("\n")) {
		require.Equal(t, record(fmt.Sprint(i), string(line)), records[i])
	}
	require.Equal(t, string(want), write(t, csvfile.OpenSingaWriter, filepath.Join(t.TempDir(), "v.csv"), false, records))
}

func TestSingaText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "v.txt")
	require.NoError(t, os.WriteFile(path, []byte("\uFEFFa,1\r\n\r\nb,2"), 0o600))
	write(t, csvfile.OpenSingaWriter, path, false, []kv.Record{record("dropped", "c,3")})
	require.Equal(t, []kv.Record{record("0", "a,1"), record("1", ""), record("2", "b,2"), record("3", "c,3")},
		readAll(t, csvfile.OpenSingaReader, path))

	r, err := csvfile.OpenSingaReader(path, kv.ReadOptions{})
	require.NoError(t, err)
	defer r.Close()
	value, err := r.Get([]byte("2"))
	require.NoError(t, err)
	require.Equal(t, "b,2", string(value))
	for _, key := range []string{"4", "02", "-1", "x"} {
		_, err = r.Get([]byte(key))
		require.ErrorIs(t, err, kv.ErrNotFound, key)
	}

	w, err := csvfile.OpenSingaWriter(path, kv.Append, kv.WriteOptions{})
	require.NoError(t, err)
	defer w.Close()
	require.ErrorContains(t, w.Write(nil, []byte("two\nlines")), "not one line")
}
