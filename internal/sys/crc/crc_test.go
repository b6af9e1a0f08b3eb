package crc

import (
	"hash/crc32"
	"math/rand/v2"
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
