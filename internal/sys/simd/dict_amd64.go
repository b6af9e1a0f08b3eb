//go:build !purego

package simd

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

func hasDictKernel() bool { return useAVX512 && cpu.X86.HasBMI2 }

func dictKernel(dst []uint32, src []byte, at int, d *Dict) int {
	return dictAVX512(&dst[0], len(dst), unsafe.SliceData(src), len(src), at, d)
}

// n is any positive count.
//
//go:noescape
func dictAVX512(dst *uint32, n int, src *byte, size, at int, d *Dict) int
