package crc

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryLengthAndAlignmentMatchesTheStandardLibrary(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	data := make([]byte, 2<<20)
	_, _ = source.Read(data)
	check := func(p []byte) {
		sum := uint32(source.Uint64())
		require.Equal(t, crc32.Update(sum, crc32.IEEETable, p), Update(sum, p), "%d bytes", len(p))

		// A part is copied, and nothing around it.
		var c Copier
		c.Begin(sum, p)
		part := p[len(p)/8 : len(p)-len(p)/16]
		dst := make([]byte, len(part)+2)
		c.copyLarge(dst[1:][:len(part)], part)
		require.True(t, bytes.Equal(slices.Concat([]byte{0}, part, []byte{0}), dst), "%d bytes", len(p))
		require.Equal(t, crc32.Update(sum, crc32.IEEETable, p), c.End(), "%d bytes", len(p))
	}
	for n := range 600 {
		for at := range 33 {
			check(data[at : at+n])
		}
	}
	for n := 1 << 10; n < len(data); n *= 2 {
		check(data[:n-1])
		check(data[:n])
		check(data[:n+1])
	}
}

func FuzzUpdate(f *testing.F) {
	f.Add(uint32(1), make([]byte, 150))
	f.Fuzz(func(t *testing.T, sum uint32, p []byte) {
		require.Equal(t, crc32.Update(sum, crc32.IEEETable, p), Update(sum, p))
	})
}

func TestCopiesOutOfOrderAndFromElsewhere(t *testing.T) {
	p := []byte("0123456789")
	dst := make([]byte, 3)
	var c Copier
	c.Begin(0, p)
	for _, src := range [][]byte{p[5:8], p[1:4], p[6:9], []byte("abc")} {
		c.copyLarge(dst, src)
		require.Equal(t, src, dst)
	}
	require.Equal(t, crc32.ChecksumIEEE(p), c.End())
	(*Copier)(nil).copyLarge(dst, p[:3])
	require.Equal(t, p[:3], dst)
}

// BenchmarkUpdate sets this package beside hash/crc32, on a key and on records.
func BenchmarkUpdate(b *testing.B) {
	for _, size := range []int{8, 14, 60, 170, 460, 786, 4001, 110_001} {
		p := make([]byte, size)
		b.Run(fmt.Sprint(size, "/crc"), func(b *testing.B) {
			for b.Loop() {
				Update(0, p)
			}
		})
		b.Run(fmt.Sprint(size, "/stdlib"), func(b *testing.B) {
			for b.Loop() {
				crc32.Update(0, crc32.IEEETable, p)
			}
		})
	}
}
