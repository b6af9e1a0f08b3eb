//go:build linux || darwin

package simd

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// fenced returns a page between two that fault when touched.
func fenced(t *testing.T) []byte {
	size := os.Getpagesize()
	pages, err := unix.Mmap(-1, 0, 3*size, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(pages)) })
	page := pages[size : 2*size : 2*size]
	require.NoError(t, unix.Mprotect(page, unix.PROT_READ|unix.PROT_WRITE))
	return page
}

func TestKernelsStayInsideTheirSlices(t *testing.T) {
	atStart := func(page []byte) place {
		return func(data []byte) []byte { return page[:copy(page, data):len(data)] }
	}
	atEnd := func(page []byte) place {
		return func(data []byte) []byte { return append(page[len(page)-len(data):][:0], data...) }
	}
	in, out := fenced(t), fenced(t)
	for _, data := range inputs() {
		agree(t, data, atStart(in), atStart(out))
		agree(t, data, atEnd(in), atEnd(out))
	}
}
