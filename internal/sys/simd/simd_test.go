package simd

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

// place returns a copy of data, perhaps next to memory that must not be touched.
type place func(data []byte) []byte

// agree checks every function against its plain twin and its definition.
func agree(t *testing.T, data []byte, in, out place) {
	n := len(data)
	floats, plainFloats := asFloats(out(dirty(4*n))), make([]float32, n)
	Uint8ToFloat32(floats, in(data))
	uint8ToFloat32Plain(plainFloats, data)
	bitmap, bools := make([]byte, (n+7)/8), make([]byte, n)
	var values []byte
	for i, b := range data {
		if want := float32(b) / 255; floats[i] != want || plainFloats[i] != want {
			t.Fatalf("%d became %v and %v", b, floats[i], plainFloats[i])
		}
		if b != 0 {
			bitmap[i/8] |= 1 << (i % 8)
			bools[i], values = 1, append(values, b)
		}
	}
	require.True(t, AllBools(in(bools)))
	require.Equal(t, bytes.Equal(bools, data), AllBools(in(data)))

	got, plain := out(dirty(len(bitmap))), dirty(len(bitmap))
	PackBits(got, in(data))
	packBitsPlain(plain, data)
	same(t, "PackBits", bitmap, got, plain)

	got, plain = out(dirty(n)), dirty(n)
	UnpackBits(got, in(bitmap))
	unpackBitsPlain(plain, bitmap)
	same(t, "UnpackBits", bools, got, plain)

	squeezed := append(bytes.Clone(bitmap), values...)
	same(t, "Squeeze", squeezed, Squeeze(out(dirty(len(bitmap) + n))[:0], in(data)))
	same(t, "squeezePlain", values, plain[:squeezePlain(plain, data)])

	got = out(dirty(n))
	require.True(t, Expand(got, in(squeezed)))
	require.True(t, expandPlain(plain, bitmap, values))
	same(t, "Expand", data, got, plain)
	require.False(t, Expand(got, in(append(squeezed, 1))))
	for cut := len(squeezed) - 1; cut >= 0; cut -= 1 + cut/4 {
		require.False(t, Expand(got, in(squeezed[:cut])))
	}
	require.Equal(t, expandPlain(plain, data, data[len(bitmap):]), Expand(got, in(data)))

	agreeOnCodes(t, data, in, out)
	agreeOnDict(t, data, in, out)
	agreeOnPadding(t, data, in, out)
	withEachKernel(func() { agreeOnList(t, data, in, out) })
	for _, width := range []int{1, 2, 4, 8} {
		data := data[:n/width*width]
		agreeOnSums(t, data, width, in, out)
		withEachKernel(func() { agreeOnBlocks(t, data, width, in, out) })
		agreeOnPlanes(t, data, width, in, out)
	}
}

func dirty(n int) []byte { return bytes.Repeat([]byte{0xa5}, n) }

func same(t *testing.T, what string, want []byte, got ...[]byte) {
	for _, g := range got {
		if !bytes.Equal(want, g) {
			t.Helper()
			t.Fatalf("%s:\nwant %x\n got %x", what, want, g)
		}
	}
}

func inputs() (all [][]byte) {
	rng := rand.New(rand.NewPCG(1, 2))
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	for n := range 200 {
		for _, sparsity := range []int{1, 2, 30} {
			data := make([]byte, n)
			for i := range data {
				if rng.IntN(sparsity) == 0 {
					data[i] = byte(rng.Uint32())
				}
			}
			all = append(all, data)
		}
	}
	// Blocks of every class, for every width.
	for _, width := range []int{1, 2, 4, 8} {
		for range 12 {
			var data []byte
			for range 1000 / width / blockLen {
				shift := 64 - rng.IntN(8*width+1)
				for range blockLen {
					data = binary.LittleEndian.AppendUint64(data, uint64(int64(rng.Uint64())>>shift))[:len(data)+width]
				}
			}
			all = append(all, data[:len(data)-rng.IntN(40)])
		}
	}
	return append(all, every)
}

func TestKernelsAgreeWithPlainGo(t *testing.T) {
	for _, data := range inputs() {
		agree(t, data, bytes.Clone, bytes.Clone)
	}
}

func TestPrefixSumWraps(t *testing.T) {
	data := []byte{0xff, 0xff, 2, 0, 0, 1}
	PrefixSum(data, data, 2)
	require.Equal(t, []byte{0xff, 0xff, 1, 0, 1, 1}, data)
}

func FuzzKernels(f *testing.F) {
	all := inputs()
	for i := 0; i < len(all); i += 50 {
		f.Add(all[i])
	}
	f.Fuzz(func(t *testing.T, data []byte) { agree(t, data, bytes.Clone, bytes.Clone) })
}

// BenchmarkKernels runs each function, in cache, beside its plain twin.
func BenchmarkKernels(b *testing.B) {
	const n = 8192
	rng := rand.New(rand.NewPCG(1, 2))
	src, dst, floats := make([]byte, n), make([]byte, 2*n), make([]float32, n)
	for i := range src {
		src[i] = byte(rng.Uint32()) * byte(i/14%2)
	}
	squeezed := Squeeze(nil, src)
	pair := func(name string, fast, plain func()) {
		for i, f := range []func(){fast, plain} {
			b.Run(name+[]string{"/simd", "/plain"}[i], func(b *testing.B) {
				b.SetBytes(n)
				for b.Loop() {
					f()
				}
			})
		}
	}
	for _, w := range []int{1, 2, 4} {
		pair(fmt.Sprint("PrefixSum", 8*w), func() { PrefixSum(dst, src, w) }, func() { prefixSumPlain(dst, src, w, 0) })
	}
	pair("Uint8ToFloat32", func() { Uint8ToFloat32(floats, src) }, func() { uint8ToFloat32Plain(floats, src) })
	pair("PackBits", func() { PackBits(dst, src) }, func() { packBitsPlain(dst, src) })
	pair("UnpackBits", func() { UnpackBits(dst[:n], src) }, func() { unpackBitsPlain(dst[:n], src) })
	var planes Planes
	planes.Cut(src, 4)
	pair("Join32", func() { planes.Join(dst[:n], 4, 1) }, func() { planes.joinPlain(dst[:n], 4, 1, 0) })
	for _, w := range []int{1, 2, 4} {
		packed := PackBlocks(nil, src, w)
		pair(fmt.Sprint("UnpackBlocks", 8*w), func() { UnpackBlocks(dst[:n], packed, w) }, func() { unpackBlocksPlain(dst[:n], packed, w, 0, 0) })
	}
	pair("Squeeze", func() { Squeeze(dst[:0], src) }, func() { packBitsPlain(dst, src); squeezePlain(dst[n/8:], src) })
	pair("Expand", func() { Expand(dst[:n], squeezed) }, func() { expandPlain(dst[:n], squeezed, squeezed[n/8:]) })
}

func asFloats(data []byte) []float32 {
	if len(data) == 0 {
		return nil
	}
	return unsafe.Slice((*float32)(unsafe.Pointer(&data[0])), len(data)/4)
}

func TestAllBelow(t *testing.T) {
	const limit = 1880
	for n := range 20 {
		values := make([]uint32, n)
		for i := range values {
			values[i] = limit - 1
		}
		require.True(t, AllBelow(values, limit))
		for i := range values {
			for _, large := range []uint32{limit, 1<<31 - 1, 1 << 31, 1<<31 + limit, 1<<32 - 1} {
				values[i] = large
				require.False(t, AllBelow(values, limit), values)
			}
			values[i] = 0
		}
	}
}
