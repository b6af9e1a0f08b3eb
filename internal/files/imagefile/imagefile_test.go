package imagefile

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/jpeg"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/files/tensorjson"
	"github.com/larderdb/larder/kv"
)

// pngOf returns a file of one row. Chunks are a type followed by data.
func pngOf(width uint32, depth, colorType byte, row string, chunks ...string) []byte {
	var pixels bytes.Buffer
	w := zlib.NewWriter(&pixels)
	_, _ = w.Write([]byte("\x00" + row))
	w.Close()
	header := append(binary.BigEndian.AppendUint32([]byte("IHDR"), width), 0, 0, 0, 1, depth, colorType, 0, 0, 0)
	file := []byte(pngMagic)
	for _, chunk := range append(append([]string{string(header)}, chunks...), "IDAT"+pixels.String(), "IEND") {
		file = append(binary.BigEndian.AppendUint32(file, uint32(len(chunk)-4)), chunk...)
		file = binary.BigEndian.AppendUint32(file, crc32.ChecksumIEEE([]byte(chunk)))
	}
	return file
}

func files() map[string][]byte {
	var grey, red bytes.Buffer
	_ = jpeg.Encode(&grey, &image.Gray{Pix: []byte{128}, Stride: 1, Rect: image.Rect(0, 0, 1, 1)}, nil)
	_ = jpeg.Encode(&red, &image.Paletted{Pix: []byte{0}, Stride: 1, Rect: image.Rect(0, 0, 1, 1), Palette: color.Palette{color.RGBA{254, 0, 0, 255}}}, &jpeg.Options{Quality: 100})
	const palette = "PLTE\x01\x02\x03\xc8\x64\x32"
	return map[string][]byte{
		"uint8 [[[7],[200]]]":                  pngOf(2, 8, 0, "\x07\xc8"),
		"uint8 [[[255],[0]]]":                  pngOf(2, 1, 0, "\x80"),
		"uint8 [[[7,0],[200,255]]]":            pngOf(2, 8, 0, "\x07\xc8", "tRNS\x00\x07"),
		"uint8 [[[201,3]]]":                    pngOf(1, 8, 4, "\xc9\x03"),
		"uint8 [[[1,2,3]]]":                    pngOf(1, 8, 2, "\x01\x02\x03"),
		"uint8 [[[201,2,3,0]]]":                pngOf(1, 8, 6, "\xc9\x02\x03\x00"),
		"uint8 [[[200,100,50],[1,2,3]]]":       pngOf(2, 8, 3, "\x01\x00", palette),
		"uint8 [[[200,100,50,255],[1,2,3,9]]]": pngOf(2, 8, 3, "\x01\x00", palette, "tRNS\x09"),
		"uint16 [[[258]]]":                     pngOf(1, 16, 0, "\x01\x02"),
		"uint16 [[[1,2,259]]]":                 pngOf(1, 16, 2, "\x00\x01\x00\x02\x01\x03"),
		"uint16 [[[1,2,259,4]]]":               pngOf(1, 16, 6, "\x00\x01\x00\x02\x01\x03\x00\x04"),
		"uint8 [[[128]]]":                      grey.Bytes(),
		"uint8 [[[254,0,0]]]":                  red.Bytes(),
	}
}

func TestDecodeKeepsChannelsAndDepth(t *testing.T) {
	for want, file := range files() {
		got, err := Decode(file)
		require.NoError(t, err, want)
		text, _ := tensorjson.AppendNested([]byte(got.DType().String()+" "), got)
		require.Equal(t, want, string(text))
		_, err = Decode(file[:len(file)-15])
		require.Error(t, err)
	}
}

func TestLimits(t *testing.T) {
	_, err := Decode(pngOf(MaxPixels+1, 8, 0, ""))
	require.ErrorIs(t, err, kv.ErrTooLarge)
	_, err = Decode(pngOf(MaxPixels, 8, 0, ""))
	require.ErrorContains(t, err, "too few")
}

func FuzzDecode(f *testing.F) {
	for _, file := range files() {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if got, err := Decode(file); err == nil {
			l, err := Inspect(bytes.NewReader(file))
			require.NoError(t, err)
			require.Equal(t, []int{l.Height, l.Width, l.Channels}, got.Shape())
		}
	})
}
