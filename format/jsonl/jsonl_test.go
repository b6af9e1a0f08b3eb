package jsonl

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/tabletest"
	"github.com/larderdb/larder/kv"
)

func read(t testing.TB, text string, opts ReadOptions) (tabletest.Table, error) {
	return tabletest.Read(Open(tabletest.File(t, "t.jsonl", text), opts))
}

func TestRoundTrip(t *testing.T) {
	want := tabletest.Random(1, 30, nil, []int{2, 3}, []int{-1}, []int{-1, -1}, []int{-1, 2}, []int{2, -1}, []int{0, 2})
	want.Schema = append(want.Schema, format.Field{Name: "any"}, format.Field{Name: "word", DType: tensor.String})
	for i, sample := range want.Samples {
		sample["any"], sample["word"] = sample[want.Schema[3*i].Name], tensor.Text("NaN")
	}
	text := want.Encode(t, Write, format.Options{})
	require.True(t, Sniff(text))
	for line := range bytes.Lines(text) {
		require.True(t, json.Valid(line))
	}
	got, err := read(t, string(text), ReadOptions{})
	require.NoError(t, err)
	tabletest.RequireEqual(t, want, got)
}

// values maps the lines' values of the field x to what is read.
var values = map[string]string{
	`1 -9223372036854775808`:      `"x" int64[] 1 -9223372036854775808`,
	`1 18446744073709551615`:      `"x" uint64[] 1 18446744073709551615`,
	`1 18446744073709551616`:      `"x" string[] "1" "18446744073709551616"`,
	`1 2.5 1E3`:                   `"x" float64[] 1.0 2.5 1000.0`,
	`NaN -Infinity "Infinity" 1`:  `"x" float64[] "NaN" "-Infinity" "Infinity" 1.0`,
	`"NaN" "\ud83d\ude00\""`:      `"x" string[] "\u004eaN" "😀\""`,
	`true false`:                  `"x" bool[] true false`,
	`[] [1,2] [3]`:                `"x" int64[-1] [] [1,2] [3]`,
	`[] [[1,2]] [[3,4],[5,6]]`:    `"x" int64[-1 2] [] [[1,2]] [[3,4],[5,6]]`,
	`{"a":1,"b":{"c":"d"}}`:       `"x.a" int64[] 1; "x.b.c" string[] "d"`,
	`{"dtype":"cotton","data":1}`: `"x.dtype" string[] "cotton"; "x.data" int64[] 1`,
	`[{"a":1,"b":[2]},{"b":[4],"a":3}] [] [{"a":5,"b":[6]}]`: `"x.a" int64[-1] [1,3] [] [5]; "x.b" int64[-1 1] [[2],[4]] [] [[6]]`,
	`[] [{"m":{"role":"user"}}]`:                             `"x.m.role" string[-1] [] ["user"]`,
	`{"data":[7],"shape":[],"dtype":"int8"} 3`:               `"x" int8[] 7 3`,
	`1.5 null`:                            `"x" float64[] 1.5 "NaN"; "x.valid" bool[] true false`,
	`null [1]`:                            `"x" int64[-1] [] [1]; "x.valid" bool[] false true`,
	`["a",null] null`:                     `"x" string[-1] ["a",""] []; "x.valid" bool[] true false; "x.valid1" bool[-1] [true,false] []`,
	`[[1],[2,3]] [[4]]`:                   `"x" int64[-1] [1,2,3] [4]; "x.lengths" int64[-1] [1,2] [1]`,
	`[[[1,2]],[]]`:                        `"x" int64[-1 2] [[1,2]]; "x.lengths" int64[-1] [1,0]`,
	`null {"a":"b"} {}`:                   `"x.a" string[] "" "b" ""; "x.a.valid" bool[] false true false`,
	`[{"a":1},{"a":2}] [{"a":3,"b":"c"}]`: `"x.a" int64[-1] [1,2] [3]; "x.b" string[-1] ["",""] ["c"]; "x.b.valid" bool[-1] [false,false] [true]`,
	`[{"c":[]},{"c":[{"f":1}]}]`:          `"x.c.f" int64[-1] [1]; "x.c.f.lengths" int64[-1] [0,1]`,
}

func lines(values string) (text string) {
	for value := range strings.FieldsSeq(values) {
		text += `{"x": ` + value + "}\n"
	}
	return text
}

func TestValues(t *testing.T) {
	for in, want := range values {
		for _, text := range []string{lines(in), "\ufeff" + strings.ReplaceAll(lines(in), "\n", "\r\n \r")} {
			if got, err := read(t, text, ReadOptions{}); assert.NoError(t, err, in) {
				assert.Equal(t, want, got.String())
			}
		}
	}
}

func TestOneArrayOfObjects(t *testing.T) {
	for _, text := range []string{`[{"x":"]}"},{"x":"\\\""}]`, "\ufeff[\r\n {\r\n  \"x\": \"]}\"\r\n },\r\n {\"x\":\n\"\\\\\\\"\"}\r\n]\r\n"} {
		require.True(t, Sniff([]byte(text)))
		got, err := read(t, text, ReadOptions{})
		require.NoError(t, err)
		require.Equal(t, `"x" string[] "]}" "\\\""`, got.String())
	}
}

func TestOptions(t *testing.T) {
	text := `{"a":1,"b":null,"c":[[1],[2,3]],"d":"4"}` + "\n" + `{"d":"5","c":[],"a":2,"e":1}`
	got, err := read(t, text, ReadOptions{
		Fields: []string{"d", "c", "a"},
		DTypes: map[string]tensor.DType{"a": tensor.Float16, "c": tensor.String, "d": tensor.Uint8},
	})
	require.NoError(t, err)
	require.Equal(t, `"d" uint8[] 4 5; "c" string[] "[[1],[2,3]]" "[]"; "a" float16[] 1.0 2.0`, got.String())
	_, err = read(t, text, ReadOptions{Fields: []string{"z"}})
	require.ErrorContains(t, err, `no field "z"`)
}

func TestErrorsNameThePlace(t *testing.T) {
	for text, words := range map[string][]string{
		"":                                  {"empty"},
		lines(`[1] [null]`):                 {"line 2", "null"},
		lines(`[{"a":1},{"b":1}]`):          {"line 1", "x.a", "null"},
		lines(`[{"a":1},{"a":1,"a":1},{}]`): {"line 1", "twice"},
		lines(`[{"a":1},2]`):                {"line 1"},
		lines(`1 "a"`):                      {"line 1", "line 2", "--dtype"},
		lines(`1 true`):                     {"line 2", "true or false"},
		lines(`9007199254740993 0.5`):       {"line 1", "lose digits"},
		lines(`1e999`):                      {"line 1", "does not fit"},
		lines(`[1,[2]]`):                    {"line 1", "depth"},
		lines(`[[],2]`):                     {"line 1", "depth"},
		lines(`1 [2]`):                      {"line 2", "deep"},
		lines(`01`):                         {"line 1", "a value"},
		lines(`"\ud83d"`):                   {"line 1", "surrogate"},
		lines("\"\xff\""):                   {"line 1", "UTF-8"},
		lines(`{"dtype":"int8","shape":[2],"data":[1]}`):  {"line 1", "shape [2]"},
		lines(`{"dtype":"int8","shape":[],"data":[128]}`): {"line 1", "does not fit"},
		lines(`1`) + `{"x": 2`:                            {"line 2", "cut short"},
		lines(`1`) + `{}`:                                 {"line 2", "missing"},
		lines(`1`) + `{"x":1,"y":2}`:                      {"line 1", `"y"`, "--nulls mask"},
		"[\n{\"x\":1},\n{\"x\":2}":                        {"line 3", "cut short"},
		`[{"x":1},2]`:                                     {"line 1", "an object"},
		`[{"x":1}]` + "\n" + `[{"x":2}]`:                  {"line 2", "follows the end"},
		`{"x":1,"x":2}`:                                   {"line 1", "twice"},
		`{"x":1}{"x":2}`:                                  {"line 1", "end of the line"},
		"{\n\"x\":1}":                                     {"line 1", "jq"},
	} {
		_, err := read(t, text, ReadOptions{})
		for _, word := range append(words, "t.jsonl") {
			assert.ErrorContains(t, err, word, text)
		}
	}
}

func TestLimits(t *testing.T) {
	for _, text := range []string{strings.Repeat("[", 1000), lines("[" + strings.Repeat(`""`, maxParts)), lines(strings.Repeat("[", 1000)), strings.Repeat(`{"a":`, 1000), `{"` + strings.Repeat("n", 5000) + `":1}`} {
		_, err := read(t, text, ReadOptions{})
		require.ErrorIs(t, err, kv.ErrTooLarge)
	}
}

// Whatever is read can be written and read again, unchanged.
func FuzzOpen(f *testing.F) {
	for in := range values {
		f.Add(lines(in))
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, err := read(t, text, ReadOptions{})
		require.NotErrorIs(t, err, tabletest.ErrBroken)
		if err == nil {
			got, err := read(t, string(want.Encode(t, Write, format.Options{})), ReadOptions{})
			require.NoError(t, err)
			require.ElementsMatch(t, want.Schema.Names(), got.Schema.Names())
			got.Schema = want.Schema // only samples are written, so what could vary may not
			tabletest.RequireEqual(t, want, got)
		}
	})
}
