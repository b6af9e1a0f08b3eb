//go:build !purego

package crc

import (
	"encoding/binary"
	"hash/crc32"
	"math/bits"

	"golang.org/x/sys/cpu"
)

var (
	useKernel = cpu.X86.HasAVX2 && cpu.X86.HasPCLMULQDQ
	// useWide has the kernel multiply 32 bytes at a time, not 16.
	useWide = useKernel && hasWideMultiply()
)

// block is the bytes that the kernel takes in one round.
const block = 64

// maxFolded is the size from which hash/crc32's fixed costs no longer count.
const maxFolded = 2048

// maxKernel bounds one call of the kernel, which the scheduler cannot interrupt.
const maxKernel = 256 << 10

func update(sum uint32, p []byte) uint32 {
	if len(p) < 16 {
		return short(sum, p)
	}
	if !useKernel || len(p) >= maxFolded {
		return crc32.Update(sum, crc32.IEEETable, p)
	}
	return ^fold(^sum, nil, &p[0], len(p), &factors)
}

func updateCopy(sum uint32, dst, src []byte) uint32 {
	for useWide && len(src) >= 2*block {
		// The kernel stores whole cache lines, and leaves its first block to the caller.
		head := int(-address(dst) % block)
		n := min(len(src)-head, maxKernel) &^ (block - 1)
		copy(dst[:head+block], src)
		sum = update(sum, src[:head])
		sum = ^fold(^sum, &dst[head:][:n][0], &src[head], n, &factors)
		dst, src = dst[head+n:], src[head+n:]
	}
	copy(dst, src)
	return update(sum, src)
}

// factors holds the pairs that move 16 bytes on by 64, 32 and 16 bytes, and then
// those that reduce 16 bytes to the state: x^64, the polynomial, and x^64 over it.
var factors = [10]uint64{
	power(512 + 32), power(512 - 32), power(256 + 32), power(256 - 32), power(128 + 32), power(128 - 32),
	power(64), 0, crc32.IEEE<<1 | 1, bits.Reverse64(0x104d101df) >> 31,
}

// power returns x^n modulo the polynomial, with its bits as the kernel multiplies them.
func power(n int) uint64 {
	state := uint32(1 << 31)
	for range n {
		state = state>>1 ^ crc32.IEEE&-(state&1)
	}
	return uint64(state) << 1
}

// fold needs n to be at least 16. Unless dst is nil, it also copies the whole blocks
// after the first to their places there, which needs useWide and dst aligned to a block.
//
//go:noescape
func fold(state uint32, dst, p *byte, n int, factors *[10]uint64) uint32

// hasWideMultiply reports VPCLMULQDQ, which package cpu does only beside AVX-512.
func hasWideMultiply() bool

// tables[n][b] is what byte b adds to the state when n more bytes follow it.
var tables = func() (t [8][256]uint32) {
	t[0] = *crc32.IEEETable
	for n := 1; n < len(t); n++ {
		for b, state := range t[n-1] {
			t[n][b] = t[0][byte(state)] ^ state>>8
		}
	}
	return t
}()

// short is Update for a few bytes, such as a key.
func short(sum uint32, p []byte) uint32 {
	state, t := ^sum, &tables
	for ; len(p) >= 8; p = p[8:] {
		w := state ^ binary.LittleEndian.Uint32(p)
		state = t[3][p[4]] ^ t[2][p[5]] ^ t[1][p[6]] ^ t[0][p[7]] ^ t[7][byte(w)] ^ t[6][byte(w>>8)] ^ t[5][byte(w>>16)] ^ t[4][w>>24]
	}
	if len(p) >= 4 {
		w := state ^ binary.LittleEndian.Uint32(p)
		state, p = t[3][byte(w)]^t[2][byte(w>>8)]^t[1][byte(w>>16)]^t[0][w>>24], p[4:]
	}
	for _, b := range p {
		state = t[0][byte(state)^b] ^ state>>8
	}
	return ^state
}
