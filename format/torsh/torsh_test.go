package torsh

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/test/arraytest"
)

func fixture(t testing.TB, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return data
}

// payload returns what follows a .trsh file's metadata.
func payload(file []byte) []byte { return file[headerSize+binary.LittleEndian.Uint64(file[8:]):] }

// assemble returns a .trsh file with the right sizes and checksum.
func assemble(encoded, data []byte) []byte {
	le, body := binary.LittleEndian, append(bytes.Clone(encoded), data...)
	header := le.AppendUint64(le.AppendUint64([]byte("TRSH\x01\x00\x00\x00"), uint64(len(encoded))), uint64(len(data)))
	return append(le.AppendUint32(header, crc32.ChecksumIEEE(body)), body...)
}

func TestRoundTrip(t *testing.T) {
	arraytest.RoundTrip(t, Open, Write, arraytest.DTypes(tensor.Uint16, tensor.String, tensor.Bytes), arraytest.Shapes[:3])
	arraytest.RoundTrip(t, Open, WriteJSON, arraytest.DTypes(tensor.Uint16, tensor.String, tensor.Bytes), arraytest.Shapes[:2])
}

func TestFilesOfTheCrate(t *testing.T) {
	cycle, runs := make([]int16, 70000), []uint8{}
	for i := range cycle {
		cycle[i] = int16(i%7 - 3)
	}
	for i := range 1500 {
		runs = append(runs, bytes.Repeat([]byte{byte(i * i % 251 % (3 + i/400))}, 1+i%5)...)
	}
	for stem, want := range map[string]tensor.Tensor{
		"f32":        tensor.New([]float32{1.5, -2, 0.1, 3e-9, 1e30, 0}, 2, 3),
		"u64-scalar": tensor.Scalar(uint64(math.MaxUint64)),
		"bool":       tensor.New([]bool{true, false, true}),
		"f16":        tensor.New([]tensor.F16{tensor.ToF16(1.5), tensor.ToF16(-2)}),
		"bf16":       tensor.New([]tensor.BF16{tensor.ToBF16(1.5), tensor.ToBF16(-2)}),
		"i16-zstd":   tensor.New(cycle),
		"u8-zstd":    tensor.New(runs),
	} {
		paths, err := filepath.Glob("testdata/" + stem + ".*")
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			arraytest.Equal(t, want, arraytest.Open(t, Open, path).Arrays()[0])
			data := fixture(t, filepath.Base(path))
			require.Equal(t, strings.HasSuffix(path, ".json"), SniffJSON(data))
			if Sniff(data) {
				m, err := decodeMetadata(data[headerSize:])
				require.NoError(t, err)
				require.Equal(t, data, assemble(m.encode(), payload(data)))
			}
		}
	}
}

func TestMetadataSurvives(t *testing.T) {
	want := map[string]string{"layer": "fc1 é", format.DeviceKey: "cuda:300", format.RequiresGradKey: "true"}
	for name, write := range map[string]arraytest.WriteFunc{"f32.trsh": Write, "f32.json": WriteJSON} {
		archive := arraytest.Open(t, Open, "testdata/"+name)
		require.Equal(t, want, archive.Metadata())
		info := format.InfoOf(archive.Arrays()[0])
		require.Equal(t, []any{"cuda:300", true, "0.1.2", int64(1798202049)}, []any{info.Device, info.RequiresGrad, info.Writer, info.Time.Unix()})

		for _, metadata := range []map[string]string{want, {format.DeviceKey: "tpu:1"}} {
			data := arraytest.Encode(t, write, arraytest.One("", tensor.Scalar(1.5)), format.Options{Metadata: metadata})
			require.Equal(t, metadata, arraytest.Open(t, Open, arraytest.Save(t, data)).Metadata())
		}
	}
}

func TestStandardZstd(t *testing.T) {
	values := arraytest.Random(tensor.Uint8, 3*maxBlockSize)
	clear(values.Bytes()[100 : 2*maxBlockSize+100])
	ours := arraytest.Encode(t, Write, arraytest.One("", values), format.Options{Level: 1})
	require.Less(t, len(ours), maxBlockSize+200)
	unpacked, err := zstd.DecodeTo(nil, payload(ours))
	require.NoError(t, err)
	require.Equal(t, values.Bytes(), unpacked)

	copy(values.Bytes(), strings.Repeat("text that repeats, ", 999))
	theirs := assemble(ours[headerSize:len(ours)-len(payload(ours))], zstd.EncodeTo(nil, values.Bytes()))
	arraytest.Equal(t, values, arraytest.Open(t, Open, arraytest.Save(t, theirs)).Arrays()[0])
}

func TestDamage(t *testing.T) {
	for _, name := range []string{"f32.trsh", "i16-zstd.trsh", "f32.json"} {
		arraytest.RefusesBadDownloads(t, Open, fixture(t, name))
	}
	for i := range fixture(t, "i16-zstd.trsh") {
		data := fixture(t, "i16-zstd.trsh")
		if data[i] ^= 1; i >= headerSize-4 {
			arraytest.Refuses(t, Open, data, "checksum")
		} else {
			arraytest.Refuses(t, Open, data)
		}
	}
	// A frame that is wrong under a right CRC fails its own checksum.
	data := fixture(t, "i16-zstd.trsh")
	payload(data)[15] ^= 1
	arraytest.Refuses(t, Open, assemble(data[headerSize:len(data)-len(payload(data))], payload(data)), "damaged zstd frame")
}

func TestJSONAsPeopleSaveIt(t *testing.T) {
	const metadata = `"metadata":{"dtype_name":"i8","custom_metadata":{"data":"]\"}"},"shape":{"dims":[2]}}`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(`{` + metadata + `,"data":[1,-2]}`)
	require.NoError(t, err)
	for _, text := range []string{utf16, "\ufeff{\r\n\t" + metadata + ",\r\n\"data\" : [ 1 ,\r\n-2 ]}\r\n", `{"data":[1,-2],` + metadata + `}`} {
		arraytest.Equal(t, tensor.New([]int8{1, -2}), arraytest.Open(t, Open, arraytest.Save(t, []byte(text))).Arrays()[0])
	}
	for data, words := range map[string]string{"[1]": "data ends", "[1,2,3]": "goes on past", "[1,200]": "element 1", "[1 2]": "comma", "[1,2]}{": "more follows"} {
		arraytest.Refuses(t, Open, []byte(`{`+metadata+`,"data":`+data+`}`), words)
	}
	arraytest.Refuses(t, Open, fixture(t, "nan.json"), "element 1", "null", ".trsh")
	arraytest.Refuses(t, Open, []byte(`{"x":1}`), "not a ToRSh file")
}

func TestWriteRefuses(t *testing.T) {
	require.ErrorContains(t, WriteJSON(io.Discard, arraytest.One("x", tensor.New([]float64{1, math.Inf(-1)})), format.Options{}), `field "x", element 1`)
	require.ErrorContains(t, Write(io.Discard, arraytest.One("x", tensor.New([]uint16{1})), format.Options{}), "cannot hold uint16")
	require.ErrorContains(t, Write(io.Discard, arraytest.One("x", tensor.New([]int8{})), format.Options{}), "no elements")
}

func FuzzOpen(f *testing.F) {
	arraytest.Fuzz(f, Open, SniffJSON, fixture(f, "f32.trsh"), fixture(f, "f32.json"), fixture(f, "i16-zstd.trsh"))
}

// FuzzFrame reaches the decoders, which the CRC hides from FuzzOpen.
func FuzzFrame(f *testing.F) {
	f.Add(payload(fixture(f, "i16-zstd.trsh")))
	f.Add(payload(fixture(f, "u8-zstd.trsh")))
	f.Fuzz(func(t *testing.T, frame []byte) {
		const size = 140000
		stream := arrayio.Stream{Size: size, Start: unpacker(arrayio.NewFile(bytes.NewReader(frame), int64(len(frame))), size)}
		if data, err := stream.Append(nil, 0, size); err == nil {
			require.Len(t, data, size)
		}
	})
}
