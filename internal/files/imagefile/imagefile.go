// Package imagefile decodes PNG and JPEG files to tensors of height x width x
// channels, with the channels and the depth that the file has.
package imagefile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"io"
	"path"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
)

// MaxPixels is the most pixels in an image.
const MaxPixels = 1 << 27

const pngMagic = "\x89PNG\r\n\x1a\n"

// extensions holds those of images, and whether they can be decoded here.
var extensions = map[string]bool{
	".png": true, ".jpg": true, ".jpeg": true, ".jpe": true, ".jfif": true,
	".avif": false, ".bmp": false, ".gif": false, ".heic": false, ".jp2": false, ".pbm": false,
	".pgm": false, ".ppm": false, ".tif": false, ".tiff": false, ".webp": false,
}

// ByName reports whether a file is named like an image, and like one that Decode takes.
func ByName(name string) (isImage, decodes bool) {
	decodes, isImage = extensions[strings.ToLower(path.Ext(name))]
	return isImage, decodes
}

// Layout describes the tensor that a file decodes to. Its channels are grey,
// grey and alpha, RGB, or RGB and alpha.
type Layout struct {
	DType                   tensor.DType
	Height, Width, Channels int
}

// Inspect reads as little of a file as tells its layout.
func Inspect(r io.ReaderAt) (Layout, error) {
	var head [26]byte
	n, err := r.ReadAt(head[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return Layout{}, err
	}
	var config image.Config
	l, all := Layout{DType: tensor.Uint8, Channels: 3}, io.NewSectionReader(r, 0, kv.MaxValueSize)
	switch {
	case bytes.HasPrefix(head[:n], []byte(pngMagic)):
		if config, err = png.DecodeConfig(all); err == nil {
			err = l.fromPNG(r, head[24], head[25])
		}
	case bytes.HasPrefix(head[:n], []byte("\xff\xd8")):
		if config, err = jpeg.DecodeConfig(all); config.ColorModel == color.GrayModel {
			l.Channels = 1
		}
	default:
		return l, errors.New("it is neither PNG nor JPEG")
	}
	if err != nil {
		return l, fmt.Errorf("cannot read the image's header: %w", err)
	}
	l.Height, l.Width = config.Height, config.Width
	if pixels := int64(l.Height) * int64(l.Width); pixels > MaxPixels {
		return l, &kv.LimitError{What: "pixel count", Size: pixels, Limit: MaxPixels}
	}
	return l, nil
}

// fromPNG sets what the library's color models do not tell apart.
func (l *Layout) fromPNG(r io.ReaderAt, depth, colorType byte) error {
	const hasColor, hasAlpha = 2, 4
	if depth == 16 {
		l.DType = tensor.Uint16
	}
	if colorType&hasColor == 0 {
		l.Channels = 1
	}
	alpha := colorType&hasAlpha != 0
	var chunk [8]byte
	for at := int64(len(pngMagic)); !alpha && string(chunk[4:]) != "IDAT"; {
		if _, err := r.ReadAt(chunk[:], at); err != nil {
			return io.ErrUnexpectedEOF
		}
		alpha = string(chunk[4:]) == "tRNS"
		at += 12 + int64(binary.BigEndian.Uint32(chunk[:]))
	}
	if alpha {
		l.Channels++
	}
	return nil
}

// Decode returns the pixels of a file. A palette is looked up, CMYK becomes RGB,
// and grey of fewer than 8 bits is scaled to 8. Alpha is not premultiplied.
func Decode(file []byte) (tensor.Tensor, error) {
	l, err := Inspect(bytes.NewReader(file))
	if err != nil {
		return tensor.Tensor{}, err
	}
	// Neither format packs a pixel into less than about a ten-thousandth of a byte.
	if l.Height*l.Width/16384 > len(file) {
		return tensor.Tensor{}, fmt.Errorf("%d bytes are too few for an image of %d x %d", len(file), l.Width, l.Height)
	}
	decode := jpeg.Decode
	if bytes.HasPrefix(file, []byte(pngMagic)) {
		decode = png.Decode
	}
	img, err := decode(bytes.NewReader(file))
	if err != nil {
		return tensor.Tensor{}, fmt.Errorf("cannot decode the image: %w", err)
	}
	channels := [][]int{1: {0}, 2: {0, 3}, 3: {0, 1, 2}, 4: {0, 1, 2, 3}}[l.Channels]
	data, at := make([]byte, 0, l.Height*l.Width*l.Channels*l.DType.Size()), pixels(img)
	for y := range l.Height {
		for x := range l.Width {
			rgba := at(x, y)
			for _, c := range channels {
				if l.DType == tensor.Uint16 {
					data = append(data, byte(rgba[c]))
				}
				data = append(data, byte(rgba[c]>>8))
			}
		}
	}
	return tensor.FromBytes(l.DType, data, l.Height, l.Width, l.Channels)
}

// pixels returns a function that gives 16-bit RGBA. The generic way premultiplies,
// which would change the color of whatever is not opaque.
func pixels(img image.Image) func(x, y int) [4]uint16 {
	wide := func(c color.NRGBA) [4]uint16 {
		return [4]uint16{uint16(c.R) << 8, uint16(c.G) << 8, uint16(c.B) << 8, uint16(c.A) << 8}
	}
	switch img := img.(type) {
	case *image.NRGBA:
		return func(x, y int) [4]uint16 { return wide(img.NRGBAAt(x, y)) }
	case *image.NRGBA64:
		return func(x, y int) [4]uint16 {
			c := img.NRGBA64At(x, y)
			return [4]uint16{c.R, c.G, c.B, c.A}
		}
	case *image.Paletted:
		return func(x, y int) [4]uint16 { return wide(color.NRGBAModel.Convert(img.At(x, y)).(color.NRGBA)) }
	}
	opaque := img.(image.RGBA64Image)
	return func(x, y int) [4]uint16 {
		c := opaque.RGBA64At(x, y)
		return [4]uint16{c.R, c.G, c.B, c.A}
	}
}

// Widen makes f fit an image of this dtype and shape too. Dimensions that
// differ become ragged, and if dtypes differ the field is left open. A field
// with no name has seen no image yet.
func Widen(f *format.Field, dtype tensor.DType, shape ...int) {
	switch {
	case f.Name == "":
		*f = format.Field{Name: "image", DType: dtype, Shape: shape}
	case f.DType != dtype:
		f.DType, f.Shape = 0, nil
	default:
		for i, d := range shape {
			if f.Shape[i] != d {
				f.Shape[i] = format.Ragged
			}
		}
	}
}
