package simd

import (
	"bytes"
	"testing"
)

// agreeOnPadding cuts data into rows, whose first bytes give their lengths.
func agreeOnPadding(t *testing.T, data []byte, in, out place) {
	const fill = 0x07070707
	data = data[:min(len(data), 400)&^3]
	for _, width := range []int{1, 3, 8, 9, 30} {
		offsets, want := []int{0}, []byte{}
		for at := 0; at < len(data) && len(offsets) <= 30; {
			size := min(4*((int(data[at])+len(offsets))%(width+1)), len(data)-at)
			want = append(append(want, data[at:at+size]...), bytes.Repeat([]byte{7}, 4*width-size)...)
			at += size
			offsets = append(offsets, at/4)
		}
		src, got, plain := Words[uint32](in(data[:4*offsets[len(offsets)-1]])), out(dirty(len(want))), dirty(len(want))
		Pad(Words[uint32](got), src, offsets, width, fill)
		padPlain(Words[uint32](plain), src, offsets, width, fill)
		same(t, "Pad", want, got, plain)
	}
	Pad(nil, nil, []int{0, 0, 0}, 0, fill)
}
