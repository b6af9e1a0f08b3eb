package tfrecord

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/arraytest"
	"github.com/larderdb/larder/internal/test/tabletest"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/kv"
)

func field(number protowire.Number, parts ...string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), strings.Join(parts, "")))
}

func entry(name, list string) string { return field(1, field(1, name), field(2, list)) }
func text(name, value string) string { return entry(name, field(1, field(1, value))) }
func floats(name, raw string) string { return entry(name, field(2, field(1, raw))) }
func ints(name, raw string) string   { return entry(name, field(3, field(1, raw))) }

func summed(data []byte) string {
	return string(binary.LittleEndian.AppendUint32(data, checksum(data)))
}
func header(size int) string   { return summed(binary.LittleEndian.AppendUint64(nil, uint64(size))) }
func frame(data string) string { return header(len(data)) + summed([]byte(data)) }

func example(entries ...string) string { return frame(field(1, entries...)) }

const one = "\x00\x00\x80\x3f"

var mixed = example(ints("n", "\x01"), text("s", "é"), text("b", "\xff"), floats("v", one+one), ints("r", "")) +
	// Numbers need not be packed, and of two features with one name the last counts.
	example(ints("n", "\x09"), entry("n", field(3, "\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")), text("s", ""), text("b", "a"),
		entry("v", field(2, "\x0d"+one+"\x0d"+one)), ints("r", "\x02\x03"))

func read(t *testing.T, data string, opts ReadOptions) (tabletest.Table, error) {
	return tabletest.Read(Open(tabletest.File(t, "data.tfrecord", data), opts))
}

func TestFeatures(t *testing.T) {
	var gzipped, deflated bytes.Buffer
	for _, w := range []io.WriteCloser{gzip.NewWriter(&gzipped), zlib.NewWriter(&deflated)} {
		_, _ = io.WriteString(w, mixed)
		require.NoError(t, w.Close())
	}
	for _, data := range []string{mixed, gzipped.String(), deflated.String()} {
		require.True(t, Sniff([]byte(data)))
		got, err := read(t, data, ReadOptions{})
		require.NoError(t, err)
		require.Equal(t, `"b" bytes[] "/w==" "YQ=="; "n" int64[] 1 -1; "r" int64[-1] [] [2,3]; "s" string[] "é" ""; "v" float32[2] [1.0,1.0] [1.0,1.0]`, got.String())
		_, err = read(t, data[:len(data)-1], ReadOptions{})
		require.ErrorContains(t, err, "truncated")
	}
	got, err := read(t, mixed, ReadOptions{Fields: []string{"s", "n"}, DTypes: map[string]tensor.DType{"n": tensor.Int8, "s": tensor.Bytes}})
	require.NoError(t, err)
	require.Equal(t, `"s" bytes[] "w6k=" ""; "n" int8[] 1 -1`, got.String())
}

func TestForeignFile(t *testing.T) {
	got, err := tabletest.Read(Open(testenv.Shared(t, "imports/data.tfrecord"), ReadOptions{Fields: []string{"label", "weights"}}))
	require.NoError(t, err)
	require.Equal(t, `"label" int64[] 0 1 2; "weights" float32[-1] [0.5] [0.5,0.5] [0.5,0.5,0.5]`, got.String())
}

func TestMissingFeatures(t *testing.T) {
	data := example(floats("f", one), ints("n", "\x05"), ints("v", "\x01\x02")) + example()
	_, err := read(t, data, ReadOptions{})
	require.ErrorContains(t, err, `field "n": 1 of 2 records lack it, and 0 may be a real value; --nulls mask`)
	_, err = read(t, data, ReadOptions{Fields: []string{"f"}})
	require.NoError(t, err)
	var notes []string
	got, err := read(t, data, ReadOptions{MaskNulls: true, Note: func(message string) { notes = append(notes, message) }})
	require.NoError(t, err)
	require.Equal(t, `"f" float32[] 1.0 "NaN"; "f.valid" bool[] true false; "n" int64[] 5 0; "n.valid" bool[] true false; "v" int64[-1] [1,2] []; "v.valid" bool[] true false`, got.String())
	require.Len(t, notes, 3)
}

func TestEveryChangedByteIsFound(t *testing.T) {
	for at := range len(mixed) {
		data := []byte(mixed)
		data[at] ^= 0x10
		_, err := read(t, string(data), ReadOptions{})
		require.Regexp(t, `data.tfrecord: (not a TFRecord|record \d, at byte \d+: damaged)`, err, at)
	}
}

func TestRefusals(t *testing.T) {
	for words, data := range map[string]string{
		"empty":                    "",
		"HTML":                     "<html><body>Not found",
		"SequenceExample":          frame(field(1) + field(2)),
		"not an Example":           frame("plain text"),
		"no features":              example(),
		"in earlier records int64": example(ints("x", "\x01")) + example(floats("x", one)),
	} {
		_, err := read(t, data, ReadOptions{})
		require.ErrorContains(t, err, words)
	}
	var wide []string
	for i := range 1<<16 + 1 {
		wide = append(wide, entry(fmt.Sprint(i), ""))
	}
	for _, data := range []string{header(1 << 40), example(wide...), example(text(strings.Repeat("n", 5000), ""))} {
		_, err := read(t, data, ReadOptions{})
		require.ErrorIs(t, err, kv.ErrTooLarge)
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(mixed)
	f.Add(field(1, ints("n", "\x01\x02"), text("s", "a"), floats("v", one)))
	f.Fuzz(func(t *testing.T, data string) {
		// Framing the input gets it past the checksums.
		for _, file := range []string{data, mixed + frame(data)} {
			if _, err := read(t, file, ReadOptions{MaskNulls: true}); err != nil {
				require.ErrorContains(t, err, "data.tfrecord")
			}
		}
	})
}

func BenchmarkLargeFile(b *testing.B) {
	const imageSize = 64 << 10
	path := tabletest.File(b, "large.tfrecord", "")
	file, err := os.Create(path)
	require.NoError(b, err)
	record := example(text("image", string(arraytest.Random(tensor.Uint8, imageSize).Bytes())), ints("label", "\x01"))
	for range arraytest.LargeSize / imageSize {
		_, err := file.WriteString(record)
		require.NoError(b, err)
	}
	require.NoError(b, file.Close())
	arraytest.PeakHeap(b, "read", func(b *testing.B) {
		src, err := Open(path, ReadOptions{})
		for err == nil {
			_, _, err = src.Next()
		}
		require.Equal(b, io.EOF, err)
		require.NoError(b, src.Close())
	})
}
