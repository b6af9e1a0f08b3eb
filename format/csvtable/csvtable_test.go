package csvtable

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/tabletest"
	"github.com/larderdb/larder/kv"
)

func read(t testing.TB, text string, opts ReadOptions) (tabletest.Table, error) {
	return tabletest.Read(Open(tabletest.File(t, "t.csv", text), opts))
}

func TestSharedFiles(t *testing.T) {
	tabletest.Shared(t, func(path string) (format.Source, error) { return Open(path, ReadOptions{}) }, "plain.csv", "excel.csv", "uneven.csv")
}

const clean = "id,weight,name\n1,0.5,Zoë\n2,-1234.25,b c\n3,7,d\n"

func savedForms() map[string]string {
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		text, _ := unicode.UTF16(order, mark).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))
		return text
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(clean))
	w.Close()
	return map[string]string{
		"clean":               clean,
		"gzip":                packed.String(),
		"BOM":                 "\ufeff" + clean,
		"UTF-16":              utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16, big":         utf16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16, no mark":     utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"CR":                  strings.ReplaceAll(clean, "\n", "\r"),
		"CRLF, DOS end":       strings.ReplaceAll(clean, "\n", "\r\n") + "\x1a",
		"no last line end":    strings.TrimSpace(clean),
		"pipes":               strings.ReplaceAll(clean, ",", "|"),
		"spaces":              strings.ReplaceAll(clean, ",", " , "),
		"trailing commas":     strings.ReplaceAll(clean, "\n", ",,\n"),
		"trailing data comma": strings.Replace(strings.ReplaceAll(clean, "\n", ",\n"), ",\n", "\n", 1),
		"empty rows":          "\n" + strings.ReplaceAll(clean, "\n", "\n,,\n  \n\"\",\"\",\"\"\n"),
		"title":               "Weights\n" + clean,
		"padded title":        "Weights, 2024,\n,,\n" + clean,
		"notes":               "Report,,\nBy,Ann,\nRows,3,\n,,\n" + clean,
		"comments":            "# made by hand\n# in 2024\n" + clean,
		"sep line":            "sep=;\n" + strings.ReplaceAll(clean, ",", ";"),
		"decimal commas":      "Gewichte\nid;weight;name\n1;0,5;Zoë\n2;-1.234,25;b c\n3;7;d\n",
		"all quoted":          `"id","weight","name"` + "\n" + `"1","0.5","Zoë"` + "\n" + `"2", "−1,234.25", "b c"` + "\n" + `"3","7e0","d"`,
	}
}

func TestSavedForms(t *testing.T) {
	for name, text := range savedForms() {
		if got, err := read(t, text, ReadOptions{}); assert.NoError(t, err, name) {
			assert.Equal(t, `"id" int64[] 1 2 3; "weight" float64[] 0.5 -1234.25 7.0; "name" string[] "Zoë" "b c" "d"`, got.String(), name)
		}
	}
}

func TestValues(t *testing.T) {
	type dtypes = map[string]tensor.DType
	for _, c := range []struct {
		text string
		opts ReadOptions
		want string
	}{
		{"zip\n12345\n00501\n", ReadOptions{}, `"zip" string[] "12345" "00501"`},
		{"n\n1\n18446744073709551616\n", ReadOptions{}, `"n" string[] "1" "18446744073709551616"`},
		{"n\n-1\n18446744073709551615\n", ReadOptions{}, `"n" string[] "-1" "18446744073709551615"`},
		{"n\n1\n18446744073709551615\n", ReadOptions{}, `"n" uint64[] 1 18446744073709551615`},
		{"tel\n+4915112345678\n", ReadOptions{}, `"tel" string[] "+4915112345678"`},
		{"x\n1\nnan\n-inf\n", ReadOptions{}, `"x" float64[] 1.0 "NaN" "-Infinity"`},
		{"ok,s\nTRUE,\nfalse,NA\n", ReadOptions{}, `"ok" bool[] true false; "s" string[] "" "NA"`},
		{"s\nNan\nAnn\nBob\n", ReadOptions{}, `"s" string[] "Nan" "Ann" "Bob"`},
		{"s\n5\" nail\na;b\nc\n", ReadOptions{}, `"s" string[] "5\" nail" "a;b" "c"`},
		{"1,2.5\n3,4\n", ReadOptions{}, `"column_1" int64[] 1 3; "column_2" float64[] 2.5 4.0`},
		{"1;0,5\n2;1,5\n", ReadOptions{}, `"column_1" int64[] 1 2; "column_2" float64[] 0.5 1.5`},
		{"5.1,setosa\n4.9,setosa\n", ReadOptions{}, `"column_1" float64[] 5.1 4.9; "column_2" string[] "setosa" "setosa"`},
		{",a\n0,x\n1,y\n", ReadOptions{}, `"column_1" int64[] 0 1; "a" string[] "x" "y"`},
		{"who,2020,2021\nx,1,5\ny,2,7\n", ReadOptions{Header: HeaderPresent}, `"who" string[] "x" "y"; "2020" int64[] 1 2; "2021" int64[] 5 7`},
		{"a,b\nc,d\n", ReadOptions{Header: HeaderAbsent}, `"column_1" string[] "a" "c"; "column_2" string[] "b" "d"`},
		{"\"x\n1,2\n3,4\n", ReadOptions{SkipLines: 1}, `"column_1" int64[] 1 3; "column_2" int64[] 2 4`},
		{"a;b\n1.234;x\n", ReadOptions{Decimal: ','}, `"a" int64[] 1234; "b" string[] "x"`},
		{"a;b\n1,234;0,5\n", ReadOptions{}, `"a" float64[] 1.234; "b" float64[] 0.5`},
		{"x\n0,5\n1,25\n", ReadOptions{Delimiter: ';'}, `"x" float64[] 0.5 1.25`},
		{" 1  2\n30 4\n", ReadOptions{Delimiter: ' '}, `"column_1" int64[] 1 30; "column_2" int64[] 2 4`},
		{"s\tn\n\"Hi\" he said\t1\n", ReadOptions{NoQuotes: true}, `"s" string[] "\"Hi\" he said"; "n" int64[] 1`},
		{"s\nZo\xeb\n", ReadOptions{Encoding: "windows-1252"}, `"s" string[] "Zoë"`},
		{"a,b,c\n1,,x\n2,3,y\n", ReadOptions{Fields: []string{"c", "a"}}, `"c" string[] "x" "y"; "a" int64[] 1 2`},
		{"a,b\n07, 1\n2.0,\n", ReadOptions{DTypes: dtypes{"a": tensor.Uint8, "b": tensor.String}}, `"a" uint8[] 7 2; "b" string[] " 1" ""`},
		{"3,0,255\n1,9,8\n", ReadOptions{LabelTensor: true}, `"label" int64[] 3 1; "image" uint8[2] [0,255] [9,8]`},
		{"3,0,0.5\n1,9,8\n", ReadOptions{LabelTensor: true}, `"label" int64[] 3 1; "image" float64[2] [0.0,0.5] [9.0,8.0]`},
		{"label,pixel0,pixel1\n3,0,256\n", ReadOptions{LabelTensor: true, Shape: []int{2, 1}}, `"label" int64[] 3; "image" int64[2 1] [[0],[256]]`},
		{"pixel0,pixel1\n3,0\n", ReadOptions{LabelTensor: true}, `"image" uint8[2] [3,0]`},
	} {
		if got, err := read(t, c.text, c.opts); assert.NoError(t, err, c.text) {
			assert.Equal(t, c.want, got.String(), c.text)
		}
	}
}

func TestErrorsNameThePlaceAndTheWayOut(t *testing.T) {
	for text, words := range map[string][]string{
		"":                                 {"empty"},
		"a,b\n":                            {"no rows"},
		"a,b\n1,x\n,y\n":                   {"line 3", `"a"`, "empty cell"},
		"a\n1\n\"\"\n":                     {"line 3", "empty cell"},
		"a,b\n1,\"x\ny\"\n2,z\nn/a,z\n":    {"line 5", `"n/a"`, "--nulls mask", "--dtype"},
		"a,b\ntrue,x\n,y\n":                {"line 3", "--nulls mask"},
		"a\n0.5\n9007199254740993\n":       {"line 3", "lose digits"},
		"a\n1.5\n1e999\n":                  {"line 3", "does not fit"},
		"a;b\n1.234;x\n":                   {"line 2", `"1.234"`, "--decimal"},
		"a,b\n\"1,234\",x\n":               {"line 2", `"1,234"`, "--decimal"},
		"a,b\n\"3,12\",x\n":                {"line 2", "list", "--decimal"},
		"a;b\n0,5;x\n0.5;y\n":              {"line 2", "line 3", "--decimal"},
		"x\n0,5\n1,25\n":                   {"line 2", "--delimiter"},
		"a,b;c\nd,e;f\n":                   {"--delimiter"},
		"1 2 3\n4 5 6\n":                   {"--delimiter"},
		"0,1\n0.5,1.5\n2.5,3.5\n":          {"line 1", "--header"},
		"who,2020,2021\nx,1,5\ny,2,7\n":    {"line 1", "--header"},
		"Title\n1,2\n3,4\n":                {"line 2", "--skip-lines"},
		"a,b\nm,kg\n1,2\n3,4\n":            {"line 2", "units"},
		"s,n\nx,1\ny,2\nTotal,3\n":         {"line 4", "totals"},
		"a,b\n1,2\n3\n4,5\n":               {"line 3", "1 cells"},
		"a,b\n1,2\n3,4,\n5,6\n":            {"line 3", "3 cells"},
		"a,a\n1,2\n":                       {"line 1", "twice"},
		"a,b\n1,\"x\n2,y\n":                {"line 2", "never closed"},
		"a,b\n1,\"x\" y\n":                 {"line 2", "--no-quotes"},
		"s\nZo\xeb\n":                      {"line 2", "--encoding"},
		"x[0]:int8[3],x[1]\n1,2\n":         {"line 1", "shape [3]"},
		"x[0]:int8[2],y,x[1]\n1,2,3\n":     {"line 1", `"x[1]"`},
		"PK\x03\x04":                       {"workbook"},
		"\x1f\x8b\x08\x00\x00\x00\x00\x00": {"EOF"},
	} {
		_, err := read(t, text, ReadOptions{})
		for _, word := range append(words, "t.csv") {
			assert.ErrorContains(t, err, word, text)
		}
	}
}

func TestNulls(t *testing.T) {
	masks := ReadOptions{MaskNulls: true}
	for _, c := range []struct {
		text string
		opts ReadOptions
		want string
	}{
		{"x,s\n1.5,a\n,\"\"\nNA,c\n", ReadOptions{}, `"x" float64[] 1.5 "NaN"; "x.valid" bool[] true false; "s" string[] "a" "c"`},
		{"n,s\n1,\n,\"\"\n,\n", masks, `"n" int64[] 1 0 0; "n.valid" bool[] true false false; "s" string[] "" "" ""; "s.valid" bool[] false true false`},
		{"ok\ntrue\n\"\"\n", masks, `"ok" bool[] true false; "ok.valid" bool[] true false`},
		{"n,s\n1,a\n,b\n", ReadOptions{DTypes: map[string]tensor.DType{"n": tensor.Float32}}, `"n" float32[] 1.0 "NaN"; "n.valid" bool[] true false; "s" string[] "a" "b"`},
		{"3,0.5,1\n4,,2\n", ReadOptions{LabelTensor: true}, `"label" int64[] 3 4; "image" float64[2] [0.5,1.0] ["NaN",2.0]; "image.valid" bool[2] [true,true] [false,true]`},
		{"w\nnull\neins\nnan\n", ReadOptions{}, `"w" string[] "null" "eins" "nan"`},
	} {
		got, err := read(t, c.text, c.opts)
		require.NoError(t, err, c.text)
		require.Equal(t, c.want, got.String())
		again, err := read(t, string(got.Encode(t, Write, format.Options{})), ReadOptions{MaskNulls: true, DTypes: c.opts.DTypes})
		require.NoError(t, err, c.text)
		require.Equal(t, c.want, again.String(), "written back")
	}
}

func TestGuessesAreNotedUntilTheyAreSettled(t *testing.T) {
	notes := func(text string, opts ReadOptions) string {
		src, err := Open(tabletest.File(t, "t.csv", text), opts)
		require.NoError(t, err, text)
		defer src.Close()
		return strings.Join(format.Notes(src), "\n")
	}
	for _, c := range []struct {
		text, says string
		settled    ReadOptions
	}{
		{"token\ttag\n\"\tO\nOslo\tLOC\n\n\"\tO\n", "--no-quotes", ReadOptions{NoQuotes: true}},
		{"text\tlabels\na\t3,17\nb\t4,20\n", `2 cells of "labels"`, ReadOptions{Decimal: ','}},
		{"a\tb\n0.5\t1,100,200\n", "thousands", ReadOptions{Decimal: '.'}},
		{"hello,bonjour\ncat,chat\n", "--header no", ReadOptions{Header: HeaderAbsent}},
		{"0,1,2\n9,200,31\n", "--header yes", ReadOptions{Header: HeaderPresent}},
		{"id,text\n0, blue\n", "spaces around 1 cell", ReadOptions{Verbatim: true}},
		{"id,text\n0,'=1\n", "apostrophe", ReadOptions{Verbatim: true}},
		{"Weights\n" + clean, "--skip-lines 1", ReadOptions{SkipLines: 1}},
	} {
		assert.Contains(t, notes(c.text, ReadOptions{}), c.says, c.text)
		assert.Empty(t, notes(c.text, c.settled), c.text)
	}
	assert.Contains(t, notes("x,y\n1.5,2\n,\n,\n", ReadOptions{}), "2 rows (first on line 3)")
	assert.Contains(t, notes("x\n1.5\n\n2\n\n", ReadOptions{}), "1 line (first on line 3)")
	for _, text := range []string{clean, clean + "\n", "1,2.5\n3,4\n", "question,answer\nWhy?,\"Since\nthen\"\n"} {
		assert.Empty(t, notes(text, ReadOptions{}), text)
	}
}

func TestBadOptions(t *testing.T) {
	for want, opts := range map[string]ReadOptions{
		"delimiter":        {Delimiter: '"'},
		"decimal mark":     {Decimal: ';'},
		"--label-tensor":   {Shape: []int{2}},
		"unknown encoding": {Encoding: "klingon"},
		`no field "x"`:     {Fields: []string{"x"}},
		`no field "y"`:     {DTypes: map[string]tensor.DType{"y": tensor.Int8}},
		"does not fit":     {DTypes: map[string]tensor.DType{"weight": tensor.Int8}},
		"shape [3]":        {LabelTensor: true, Shape: []int{3}},
		"is not a number":  {LabelTensor: true},
	} {
		_, err := read(t, clean, opts)
		assert.ErrorContains(t, err, want)
	}
}

func TestLateRow(t *testing.T) {
	early := "n\n" + strings.Repeat("1\n", 5000)
	got, err := read(t, early+"2.5\n", ReadOptions{})
	require.NoError(t, err)
	require.Equal(t, tensor.Float64, got.Schema[0].DType)
	_, err = read(t, early+"many\n", ReadOptions{})
	require.ErrorContains(t, err, "line 5002")
}

func TestLimits(t *testing.T) {
	for _, text := range []string{strings.Repeat("x", 101), `"` + strings.Repeat("\n", 101), strings.Repeat(",", maxColumns)} {
		_, err := (&scanner{in: bufio.NewReader(strings.NewReader(text)), delimiter: ',', maxSize: 100}).next()
		require.ErrorIs(t, err, kv.ErrTooLarge)
	}
}

func TestALongLineIsMeasuredWithoutBeingHeld(t *testing.T) {
	require.ErrorIs(t, checkLines(bufio.NewReader(strings.NewReader(strings.Repeat(";", 2*maxColumns))), delimiters), kv.ErrTooLarge)
	require.NoError(t, checkLines(bufio.NewReader(strings.NewReader(strings.Repeat(";\n", 2*maxColumns))), delimiters))
}

func FuzzOpen(f *testing.F) {
	for _, text := range savedForms() {
		f.Add(text, false)
	}
	f.Add("x[0]:int8[2],x[1],b:bytes\n1,2,AA==\n", false)
	f.Add("1,2,3\n4,5,6\n", true)
	f.Fuzz(func(t *testing.T, text string, labelTensor bool) {
		_, err := read(t, text, ReadOptions{LabelTensor: labelTensor, MaskNulls: len(text)%2 == 0})
		require.NotErrorIs(t, err, tabletest.ErrBroken)
		if err != nil {
			require.NotContains(t, err.Error(), "changed while")
		}
	})
}
