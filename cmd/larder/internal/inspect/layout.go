package inspect

import (
	"math"

	"github.com/larderdb/larder/format/tensor"
)

// Layout says how a tensor's axes map onto pixels.
type Layout struct {
	Planes, Height, Width int
	Channels              int  // 1, 3 or 4
	Planar                bool // the channel axis comes first
}

// LayoutOf reads a shape as an image where it can, and else as a stack of planes.
func LayoutOf(dtype tensor.DType, shape []int) (l Layout, ok bool) {
	l = Layout{Planes: 1, Channels: 1}
	colour := func(n int) bool { return n == 1 || dtype != tensor.Bool && (n == 3 || n == 4) }
	switch len(shape) {
	case 1:
		side := int(math.Sqrt(float64(max(shape[0], 0))))
		l.Height, l.Width = side, side
		return l, side >= 8 && side*side == shape[0]
	case 2:
		l.Height, l.Width = shape[0], shape[1]
	case 3:
		switch {
		case colour(shape[2]) && (shape[0] != 3 || shape[2] != 4):
			l.Height, l.Width, l.Channels = shape[0], shape[1], shape[2]
		case colour(shape[0]) && shape[0] != 4:
			l.Channels, l.Height, l.Width, l.Planar = shape[0], shape[1], shape[2], true
		default:
			l.Planes, l.Height, l.Width = shape[0], shape[1], shape[2]
		}
	default:
		return l, false
	}
	return l, true
}
