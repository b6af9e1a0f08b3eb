package csvtable

import (
	"bytes"
	"encoding/csv"
	"io"
	"math/rand/v2"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/sys/printable"
	"github.com/larderdb/larder/internal/test/tabletest"
)

func roundTrip(t *testing.T, want tabletest.Table) {
	t.Helper()
	for name, write := range map[string]tabletest.WriteFunc{"t.csv": Write, "t.tsv": WriteTSV} {
		text := want.Encode(t, write, format.Options{})
		got, err := tabletest.Read(Open(tabletest.File(t, name, text), ReadOptions{}))
		require.NoError(t, err, "%.300q", text)
		require.Equal(t, want.Schema.Names(), got.Schema.Names(), "%.300q", text)
		for i, f := range want.Schema {
			if len(f.Shape) > 0 || f.DType.IsVariable() {
				continue
			}
			got.Schema[i].DType = f.DType // numeric scalars come back wider
			for _, sample := range got.Samples {
				sample[f.Name], err = sample[f.Name].Convert(f.DType)
				require.NoError(t, err)
			}
		}
		tabletest.RequireEqual(t, want, got)
	}
}

func TestEveryDTypeRoundTrips(t *testing.T) {
	for _, rows := range []int{0, 1, 2, 40} {
		roundTrip(t, tabletest.Random(1, rows, nil, []int{1}, []int{2, 3}))
	}
}

func textTable(names []string, rows ...[]string) (table tabletest.Table) {
	for _, name := range names {
		table.Schema = append(table.Schema, format.Field{Name: name, DType: tensor.String})
	}
	for _, row := range rows {
		sample := format.Sample{}
		for i, name := range names {
			sample[name] = tensor.Text(row[i])
		}
		table.Samples = append(table.Samples, sample)
	}
	return table
}

func TestTextRoundTrips(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pool := append([]string{"1 2", "Total", "2020", "x:int8", "sep=;", "1.234", " "}, tabletest.Texts...)
	for range 400 {
		pick := func() []string {
			random.Shuffle(len(pool), func(i, j int) { pool[i], pool[j] = pool[j], pool[i] })
			return append([]string{}, pool[:4]...)
		}
		var names []string
		for _, name := range pick()[:2+random.IntN(3)] {
			if name != "" {
				names = append(names, name)
			}
		}
		rows := [][]string{pick(), pick(), pick(), pick(), pick()}
		roundTrip(t, textTable(names, rows[:1+random.IntN(5)]...))
	}
}

// One column is the hardest: an empty cell looks like an empty row, and any row like a title.
func TestEveryShortColumnRoundTrips(t *testing.T) {
	cells := []string{"", "word", "2"}
	for n := range 3 * 3 * 3 * 3 * 3 {
		var rows [][]string
		for ; len(rows) < 5; n /= 3 {
			rows = append(rows, []string{cells[n%3]})
		}
		roundTrip(t, textTable([]string{"name"}, rows...))
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add("name", "=1", "", "2", true)
	f.Add("0", "", "0A", "2", false) // an empty cell below the header is no gap below a title
	f.Fuzz(func(t *testing.T, name, a, b, c string, wide bool) {
		names := []string{name}
		if wide {
			names = append(names, name+c+"2")
		}
		table := textTable(names, []string{a, b}, []string{b, c}, []string{c, a}, []string{c, c})
		if table.Schema.Validate() == nil && utf8.ValidString(a+" "+b+" "+c) {
			roundTrip(t, table)
		}
	})
}

func TestTextNeverRunsAsAFormula(t *testing.T) {
	table := textTable([]string{"=name"}, []string{"=1+1"}, []string{"+1"}, []string{"-x"}, []string{"@a"}, []string{"\t=1"}, []string{" =1"})
	table.Schema = append(table.Schema, format.Field{Name: "n", DType: tensor.Int8}, format.Field{Name: "b", DType: tensor.Bytes})
	for _, sample := range table.Samples {
		sample["n"], sample["b"] = tensor.Scalar(int8(-5)), tensor.Blob([]byte{0xf8})
	}
	rows, err := csv.NewReader(bytes.NewReader(table.Encode(t, Write, format.Options{}))).ReadAll()
	require.NoError(t, err)
	require.Equal(t, []string{"'=name", "n", "b:bytes"}, rows[0])
	for _, row := range rows[1:] {
		require.False(t, printable.IsFormula(row[0]), row[0])
		require.Equal(t, []string{"-5", "'+A=="}, row[1:])
	}
}

func TestWhatCannotBeWritten(t *testing.T) {
	for _, f := range []format.Field{{Name: "x"}, {Name: "x", DType: tensor.Int8, Shape: []int{-1}}, {Name: "x", DType: tensor.Int8, Shape: []int{0}}, {Name: "x", DType: tensor.Int8, Shape: []int{maxColumns + 1}}} {
		err := Write(io.Discard, tabletest.Table{Schema: format.Schema{f}}.Source(), format.Options{})
		require.ErrorContains(t, err, `"x"`)
		require.ErrorContains(t, err, "Parquet")
	}
}
