package preview

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	_ "image/jpeg" // fields of bytes may hold JPEG
	_ "image/png"  // or PNG files
	"math"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
)

// Limits on what is drawn of one record.
const (
	maxPixels = 1 << 26
	maxPlanes = 256
)

// layout says how a tensor's axes map onto pixels.
type layout struct {
	planes, height, width int
	channels              int  // 1, 3 or 4
	planar                bool // the channel axis comes first
}

// layoutOf reads a shape as an image where it can, and else as a stack of planes.
func layoutOf(dtype tensor.DType, shape []int) (l layout, ok bool) {
	l = layout{planes: 1, channels: 1}
	colour := func(n int) bool { return n == 1 || dtype != tensor.Bool && (n == 3 || n == 4) }
	switch len(shape) {
	case 1:
		side := int(math.Sqrt(float64(max(shape[0], 0))))
		l.height, l.width = side, side
		return l, side >= 8 && side*side == shape[0]
	case 2:
		l.height, l.width = shape[0], shape[1]
	case 3:
		switch {
		case colour(shape[2]) && (shape[0] != 3 || shape[2] != 4):
			l.height, l.width, l.channels = shape[0], shape[1], shape[2]
		case colour(shape[0]) && shape[0] != 4:
			l.channels, l.height, l.width, l.planar = shape[0], shape[1], shape[2], true
		default:
			l.planes, l.height, l.width = shape[0], shape[1], shape[2]
		}
	default:
		return l, false
	}
	return l, true
}

// pictures returns the one image, or the several planes, that t holds.
func pictures(t tensor.Tensor) ([]image.Image, error) {
	if t.DType() == tensor.Bytes && t.Len() == 1 {
		img, err := decode(t.Item(0))
		return []image.Image{img}, err
	}
	l, ok := layoutOf(t.DType(), t.Shape())
	switch {
	case !ok || t.DType().IsVariable():
		return nil, fmt.Errorf("%v is neither an image nor a stack of planes", t)
	case t.Len() == 0:
		return nil, nil
	case t.Len() > maxPixels:
		return nil, &kv.LimitError{What: "element count", Size: int64(t.Len()), Limit: maxPixels}
	}
	shades, err := shade(t)
	if err != nil {
		return nil, err
	}
	area := l.height * l.width
	pixelStep, channelStep := l.channels, 1
	if l.planar {
		pixelStep, channelStep = 1, area
	}
	images := make([]image.Image, min(l.planes, maxPlanes))
	for p := range images {
		img := image.NewNRGBA(image.Rect(0, 0, l.width, l.height))
		for i := range area {
			at := shades[p*area+i*pixelStep:]
			c := color.NRGBA{at[0], at[0], at[0], 255}
			if l.channels > 1 {
				c.G, c.B = at[channelStep], at[2*channelStep]
			}
			if l.channels > 3 {
				c.A = at[3*channelStep]
			}
			img.SetNRGBA(i%l.width, i/l.width, c)
		}
		images[p] = img
	}
	return images, nil
}

func decode(file []byte) (image.Image, error) {
	config, _, err := image.DecodeConfig(bytes.NewReader(file))
	if err != nil {
		return nil, fmt.Errorf("the bytes are not a PNG or JPEG file: %w", err)
	}
	if n := int64(config.Width) * int64(config.Height); n > maxPixels {
		return nil, &kv.LimitError{What: "pixel count", Size: n, Limit: maxPixels}
	}
	img, _, err := image.Decode(bytes.NewReader(file))
	return img, err
}

// shade maps values to 0-255. Bytes stay as they are unless they are a mask of 0
// and 1, values within 0-1 are scaled, and any others are stretched to their range.
func shade(t tensor.Tensor) ([]byte, error) {
	wide, err := t.Convert(tensor.Float64)
	if err != nil {
		return nil, err
	}
	values, err := tensor.Values[float64](wide)
	if err != nil {
		return nil, err
	}
	low, high := 0.0, 1.0
	for _, v := range values {
		if !math.IsNaN(v) && !math.IsInf(v, 0) {
			low, high = min(low, v), max(high, v)
		}
	}
	if t.DType() == tensor.Uint8 && high > 1 {
		return t.Bytes(), nil
	}
	shades := make([]byte, len(values))
	for i, v := range values {
		if v > low {
			shades[i] = byte(min(1, (v/2-low/2)/(high/2-low/2))*255 + 0.5)
		}
	}
	return shades, nil
}
