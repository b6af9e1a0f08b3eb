package preview

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	_ "image/gif" // fields of bytes may hold files of these formats
	_ "image/jpeg"
	_ "image/png"
	"math"

	_ "golang.org/x/image/webp" // and of this one

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
)

// Limits on what is drawn of one record.
const (
	maxPixels = 1 << 26
	maxPlanes = 256
)

// pictures returns the one image, or the several planes, that t holds.
func pictures(t tensor.Tensor) ([]image.Image, error) {
	if t.DType() == tensor.Bytes && t.Len() == 1 {
		img, err := decode(t.Item(0))
		return []image.Image{img}, err
	}
	l, ok := inspect.LayoutOf(t.DType(), t.Shape())
	switch {
	case !ok || t.DType().IsVariable():
		return nil, fmt.Errorf("%v is neither an image nor a stack of planes", t)
	case t.Len() == 0:
		return nil, nil
	case t.Len() > maxPixels:
		return nil, &kv.LimitError{What: "element count", Size: int64(t.Len()), Limit: maxPixels}
	}
	shades := shade(t)
	area := l.Height * l.Width
	pixelStep, channelStep := l.Channels, 1
	if l.Planar {
		pixelStep, channelStep = 1, area
	}
	images := make([]image.Image, min(l.Planes, maxPlanes))
	for p := range images {
		img := image.NewNRGBA(image.Rect(0, 0, l.Width, l.Height))
		for i := range area {
			at := shades[p*area+i*pixelStep:]
			c := color.NRGBA{at[0], at[0], at[0], 255}
			if l.Channels > 1 {
				c.G, c.B = at[channelStep], at[2*channelStep]
			}
			if l.Channels > 3 {
				c.A = at[3*channelStep]
			}
			img.SetNRGBA(i%l.Width, i/l.Width, c)
		}
		images[p] = img
	}
	return images, nil
}

func decode(file []byte) (image.Image, error) {
	config, _, err := image.DecodeConfig(bytes.NewReader(file))
	if err != nil {
		return nil, fmt.Errorf("the bytes are not a PNG, JPEG, GIF or WebP file: %w", err)
	}
	if n := int64(config.Width) * int64(config.Height); n > maxPixels {
		return nil, &kv.LimitError{What: "pixel count", Size: n, Limit: maxPixels}
	}
	img, _, err := image.Decode(bytes.NewReader(file))
	return img, err
}

// shade maps values to 0-255. Bytes stay as they are unless they are a mask of 0
// and 1, values within 0-1 are scaled, and any others are stretched to their range.
func shade(t tensor.Tensor) []byte {
	values := inspect.Floats(t)
	low, high := 0.0, 1.0
	for _, v := range values {
		if !math.IsNaN(v) && !math.IsInf(v, 0) {
			low, high = min(low, v), max(high, v)
		}
	}
	if t.DType() == tensor.Uint8 && high > 1 {
		return t.Bytes()
	}
	shades := make([]byte, len(values))
	for i, v := range values {
		if v > low {
			shades[i] = byte(min(1, (v/2-low/2)/(high/2-low/2))*255 + 0.5)
		}
	}
	return shades
}
