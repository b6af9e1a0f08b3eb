package simd

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// agreeOnDict takes a code from each byte of data. The kernel's twin is in package entropy.
func agreeOnDict(t *testing.T, data []byte, in, out place) {
	rng := rand.New(rand.NewPCG(uint64(len(data)), 1))
	columns := make([]DictColumn, []int{1, 2, 7, 16, 26}[len(data)%5])
	var values []byte
	for j := range columns {
		bits := rng.Uint32N(13)
		columns[j] = DictColumn{First: uint32(len(values) / 4), Count: rng.Uint32N(1 << bits), Bits: bits, Mask: 1<<bits - 1}
		for range 1 << bits {
			values = binary.LittleEndian.AppendUint32(values, rng.Uint32())
		}
	}
	d := NewDict(columns, values)
	if d == nil {
		return
	}

	var codes bitString
	var want, spelled []byte
	for i, b := range data {
		c := columns[i%len(columns)]
		code := uint32(b) * 4099 % (1 << c.Bits)
		codes.add(uint64(code), int(c.Bits))
		if code < c.Count {
			want = append(want, values[4*(c.First+code):][:4]...)
		} else {
			spelled = binary.LittleEndian.AppendUint32(spelled, rng.Uint32())
			want = append(want, spelled[len(spelled)-4:]...)
		}
	}
	at := len(codes.data)
	src, got := append(codes.data, spelled...), out(dirty(len(want)))
	require.Equal(t, len(src), d.Decode(Words[uint32](got), in(src), at))
	same(t, "Dict.Decode", want, got)
	for cut := len(src) - 1; cut >= at; cut -= 1 + (cut-at)/2 {
		require.Greater(t, d.Decode(Words[uint32](got), in(src[:cut]), at), cut)
	}
}
