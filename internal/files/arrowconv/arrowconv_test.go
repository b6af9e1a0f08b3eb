package arrowconv_test

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/arrow"
	"github.com/larderdb/larder/format/parquet"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/tabletest"
)

var writers = map[string]tabletest.WriteFunc{"parquet": parquet.Write, "arrow": arrow.Write, "arrows": arrow.WriteStream}

func open(path string, fields ...string) (format.Source, error) {
	if strings.HasSuffix(path, ".parquet") {
		return parquet.Open(path, parquet.ReadOptions{Fields: fields})
	}
	return arrow.Open(path, arrow.ReadOptions{Fields: fields})
}

func read(path string, fields ...string) (tabletest.Table, error) {
	return tabletest.Read(open(path, fields...))
}

func everyKind(rows int) tabletest.Table {
	return tabletest.Random(1, rows, nil, []int{3}, []int{2, 3}, []int{-1}, []int{-1, -1}, []int{-1, 2}, []int{2, -1}, []int{0, 2}, []int{2, 0})
}

func TestSharedFiles(t *testing.T) {
	tabletest.Shared(t, func(path string) (format.Source, error) { return open(path) }, "tensors.parquet", "tensors.arrow")
}

func TestRoundTrip(t *testing.T) {
	for ext, write := range writers {
		for _, rows := range []int{0, 1, 30} {
			for _, opts := range []format.Options{{}, {Level: 2, ChunkSize: 20000}} {
				want := everyKind(rows)
				want.Metadata, opts.Metadata = map[string]string{"a": "1", "b": "2"}, map[string]string{"b": "3"}
				file := want.Encode(t, write, opts)
				require.Equal(t, ext == "parquet", parquet.Sniff(file))
				require.Equal(t, ext != "parquet", arrow.Sniff(file))
				got, err := read(tabletest.File(t, "t."+ext, file))
				require.NoError(t, err, ext)
				tabletest.RequireEqual(t, want, got)
				require.Equal(t, map[string]string{"a": "1", "b": "3"}, got.Metadata)
			}
		}
	}
}

// The table spans pages and batches, and outgrows Parquet's dictionaries.
func TestLongTable(t *testing.T) {
	want := tabletest.Random(2, 700, []int{300})
	want.Schema = format.Schema{want.Schema[0], want.Schema[4], want.Schema[9], want.Schema[14]}
	for i, all := range want.Samples {
		want.Samples[i] = format.Sample{}
		for _, f := range want.Schema {
			want.Samples[i][f.Name] = all[f.Name]
		}
	}
	for ext, write := range writers {
		got, err := read(tabletest.File(t, "t."+ext, want.Encode(t, write, format.Options{})))
		require.NoError(t, err)
		tabletest.RequireEqual(t, want, got)
	}
}

func TestOptionsHaveAnEffect(t *testing.T) {
	table := tabletest.Table{Schema: format.Schema{{Name: "x", DType: tensor.Float32, Shape: []int{256}}}}
	for range 50 {
		table.Samples = append(table.Samples, format.Sample{"x": tensor.New(make([]float32, 256))})
	}
	for ext, write := range writers {
		size := func(opts format.Options) int { return len(table.Encode(t, write, opts)) }
		require.Less(t, size(format.Options{Level: 1}), size(format.Options{})/4, ext)
		require.Less(t, size(format.Options{Level: 9}), size(format.Options{Level: 1}), ext)
		require.Greater(t, size(format.Options{ChunkSize: 1}), size(format.Options{}), ext)
	}
}

func TestWhatCannotBeWritten(t *testing.T) {
	for want, table := range map[string]tabletest.Table{
		"--whole":     {Schema: format.Schema{{Name: "x"}}},
		"not UTF-8":   {Schema: format.Schema{{Name: "x", DType: tensor.String}}, Samples: []format.Sample{{"x": tensor.Text("\xff")}}},
		"empty shape": {Schema: format.Schema{{Name: "x", DType: tensor.Int8, Shape: []int{-1, -1}}}, Samples: []format.Sample{{"x": tensor.New([]int8{}, 0, 5)}}},
	} {
		for _, write := range writers {
			err := write(io.Discard, table.Source(), format.Options{})
			require.ErrorContains(t, err, want)
			require.ErrorContains(t, err, `"x"`)
		}
	}
}

type fullDisk struct{ room int }

var errFull = errors.New("disk full")

func (d *fullDisk) Write(b []byte) (int, error) {
	if d.room -= len(b); d.room < 0 {
		return 0, errFull
	}
	return len(b), nil
}

func TestFailedWrite(t *testing.T) {
	table := tabletest.Random(3, 4, nil)
	for ext, write := range writers {
		size := len(table.Encode(t, write, format.Options{}))
		for _, room := range []int{0, size / 4, size / 2, size - 1} {
			require.ErrorContains(t, write(&fullDisk{room}, table.Source(), format.Options{}), errFull.Error(), "%s %d", ext, room)
		}
	}
}

func TestTruncatedFile(t *testing.T) {
	for ext, write := range writers {
		file := tabletest.Random(4, 40, nil).Encode(t, write, format.Options{})
		for _, size := range []int{0, 3, 100, len(file) / 2, len(file) - 9} {
			_, err := read(tabletest.File(t, "cut."+ext, file[:size]))
			require.ErrorContains(t, err, "cut."+ext, size)
			require.NotEqual(t, io.EOF, err)
		}
	}
}

// A count that the library believed would have it ask for tens of gigabytes.
func TestArrowCountsAreChecked(t *testing.T) {
	for _, ext := range []string{"arrow", "arrows"} {
		table := tabletest.Table{Schema: format.Schema{{Name: "a", DType: tensor.Uint8, Shape: []int{1, 2}}}}
		table.Samples = []format.Sample{{"a": tensor.New([]uint8{1, 2}, 1, 2)}}
		file, refused := table.Encode(t, writers[ext], format.Options{}), 0
		for at := 3; at < len(file); at += 4 {
			changed := slices.Clone(file)
			changed[at] = 0x7f
			if _, err := read(tabletest.File(t, "t."+ext, changed)); err != nil && strings.Contains(err.Error(), "a count is larger") {
				refused++
			}
		}
		require.GreaterOrEqual(t, refused, 5, "fields, children, metadata, nodes and buffers")
	}
}

func FuzzArrow(f *testing.F)   { fuzz(f, "arrow", "arrows") }
func FuzzParquet(f *testing.F) { fuzz(f, "parquet") }

func fuzz(f *testing.F, exts ...string) {
	table := tabletest.Table{
		Schema: format.Schema{{Name: "a", DType: tensor.Uint8, Shape: []int{1, 2}}, {Name: "b", DType: tensor.String, Shape: []int{-1}}},
		Samples: []format.Sample{
			{"a": tensor.New([]uint8{1, 2}, 1, 2), "b": tensor.Texts([]string{"x", "yz"})},
			{"a": tensor.New([]uint8{3, 4}, 1, 2), "b": tensor.Texts(nil)},
		},
	}
	for _, ext := range exts {
		for _, level := range []int{0, 1, 5} {
			f.Add(table.Encode(f, writers[ext], format.Options{Level: level}))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, err := read(tabletest.File(t, "f."+exts[0], data))
		require.NotErrorIs(t, err, tabletest.ErrBroken)
	})
}

func TestParquetSchemaIsChecked(t *testing.T) {
	// Each element is a name and a number of children, in Thrift's compact form.
	footer := func(children ...int64) []byte {
		b := binary.AppendUvarint([]byte("\x15\x02\x19\xfc"), uint64(len(children)))
		for _, n := range children {
			b = append(binary.AppendVarint(append(b, "\x48\x01a\x15"...), n), 0)
		}
		return append(b, "\x16\x00\x19\x0c\x00"...)
	}
	for want, b := range map[string][]byte{
		"2147483647 members": footer(1, math.MaxInt32, 0),
		"nesting":            footer(append(slices.Repeat([]int64{1}, 300), 0)...),
	} {
		file := slices.Concat([]byte("PAR1"), binary.LittleEndian.AppendUint32(b, uint32(len(b))), []byte("PAR1"))
		_, err := read(tabletest.File(t, "t.parquet", file))
		require.ErrorContains(t, err, want)
	}
}
