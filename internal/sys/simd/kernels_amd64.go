//go:build !purego

package simd

import "golang.org/x/sys/cpu"

var (
	useAVX2   = cpu.X86.HasAVX2 && cpu.X86.HasPOPCNT
	useAVX512 = useAVX2 && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL &&
		cpu.X86.HasAVX512VBMI && cpu.X86.HasAVX512VBMI2
)

// For each bitmap byte, the PSHUFB control that spreads its values over eight
// bytes, and the one that gathers them. The spare entry lets the last be loaded
// as 16 bytes.
var spread, gather = func() (spread, gather [257][8]byte) {
	for mask := range 256 {
		n := byte(0)
		for i := range byte(8) {
			spread[mask][i] = 0x80
			if mask>>i&1 != 0 {
				spread[mask][i], gather[mask][n] = n, i
				n++
			}
		}
	}
	return spread, gather
}()

// whole rounds n down to what a kernel with that step takes.
func whole(n, step int) int {
	if !useAVX2 {
		return 0
	}
	return n &^ (step - 1)
}

func uint8ToFloat32Kernel(dst []float32, src []byte) int {
	n := whole(len(src), 16)
	if n > 0 {
		uint8ToFloat32AVX2(&dst[0], &src[0], n)
	}
	return n
}

func packBitsKernel(dst, src []byte) int {
	n := whole(len(src), 32)
	if n > 0 {
		packBitsAVX2(&dst[0], &src[0], n)
	}
	return n
}

func unpackBitsKernel(dst, src []byte) int {
	n := whole(len(dst), 32)
	if n > 0 {
		unpackBitsAVX2(&dst[0], &src[0], n)
	}
	return n
}

// squeezeKernel needs values to be as long as src.
func squeezeKernel(values, src, bitmap []byte) (n, used int) {
	if n = whole(len(src), 8); n > 0 {
		used = squeezeAVX2(&values[0], &src[0], &bitmap[0], n/8, &gather)
	}
	return n, used
}

// expandKernel takes values from src[at:], and returns where it stopped, which
// is past the end if there were too few.
func expandKernel(dst, src []byte, at int) (n, newAt int) {
	if n = whole(len(dst), 8); n == 0 || len(src) < 8 {
		return 0, at
	}
	return n, expandAVX2(&dst[0], &src[0], len(src), at, n/8, &spread)
}

// padKernel returns how many rows it did. It stores whole vectors, which may reach into the
// rows that follow, so it leaves the last few.
func padKernel(dst, src []uint32, offsets []int, width int, fill uint32) (rows int) {
	const lanes = 8
	if !useAVX2 || len(src) == 0 || len(dst) < width+lanes {
		return 0
	}
	rows = (len(dst) - lanes) / width
	padAVX2(&dst[0], &src[0], &offsets[0], rows, width, int(fill))
	return rows
}

// In the assembly, every count is positive and a multiple of its loop's step.

//go:noescape
func uint8ToFloat32AVX2(dst *float32, src *byte, n int)

//go:noescape
func packBitsAVX2(dst, src *byte, n int)

//go:noescape
func unpackBitsAVX2(dst, src *byte, n int)

//go:noescape
func squeezeAVX2(values, src, bitmap *byte, groups int, table *[257][8]byte) int

// size is at least 8.
//
//go:noescape
func expandAVX2(dst, src *byte, size, at, groups int, table *[257][8]byte) int

// rows and width are any positive counts.
//
//go:noescape
func padAVX2(dst, src *uint32, offsets *int, rows, width, fill int)
