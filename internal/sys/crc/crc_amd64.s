//go:build !purego

#include "textflag.h"

// Loaded at r, this shuffle moves bytes up by 16-r places; at 16+r, down by r.
DATA slide<>+0(SB)/8, $0x8080808080808080
DATA slide<>+8(SB)/8, $0x8080808080808080
DATA slide<>+16(SB)/8, $0x0706050403020100
DATA slide<>+24(SB)/8, $0x0f0e0d0c0b0a0908
DATA slide<>+32(SB)/8, $0x8080808080808080
DATA slide<>+40(SB)/8, $0x8080808080808080
GLOBL slide<>(SB), RODATA|NOPTR, $48

// FOLD moves each 16 bytes of sum on by the distance of pair, and adds next.
#define FOLD(pair, next, sum, spare) \
	VPCLMULQDQ $0x00, pair, sum, spare \
	VPCLMULQDQ $0x11, pair, sum, sum   \
	VPXOR      next, spare, spare      \
	VPXOR      spare, sum, sum

// FOLD4 moves the four sums X0 to X3 on by 64 bytes, and adds the next 64.
#define FOLD4(a, b, c, d) \
	FOLD(X4, a, X0, X6) \
	FOLD(X4, b, X1, X7) \
	FOLD(X4, c, X2, X6) \
	FOLD(X4, d, X3, X7)

// func fold(state uint32, dst, p *byte, n int, factors *[10]uint64) uint32
// SI is the first byte that is not in the sums, and CX counts those left.
TEXT ·fold(SB), NOSPLIT, $0-44
	MOVL    state+0(FP), AX
	MOVQ    dst+8(FP), DI
	MOVQ    p+16(FP), SI
	MOVQ    n+24(FP), CX
	MOVQ    factors+32(FP), BX
	VMOVD   AX, X0
	VMOVDQU 32(BX), X5
	CMPQ    CX, $64
	JAE     blocks
	VPXOR   (SI), X0, X0
	ADDQ    $16, SI
	SUBQ    $16, CX
	JMP     narrow

blocks:
	CMPB ·useWide(SB), $0
	JNE  wide
	VPXOR   (SI), X0, X0
	VMOVDQU 16(SI), X1
	VMOVDQU 32(SI), X2
	VMOVDQU 48(SI), X3
	VMOVDQU (BX), X4
	JMP     nextSum

sum:
	FOLD4((SI), 16(SI), 32(SI), 48(SI))

nextSum:
	ADDQ $64, SI
	SUBQ $64, CX
	CMPQ CX, $64
	JAE  sum
	FOLD(X5, X1, X0, X6)
	FOLD(X5, X2, X0, X6)
	FOLD(X5, X3, X0, X6)
	JMP narrow

wide:
	VPXOR          (SI), Y0, Y0
	VMOVDQU        32(SI), Y1
	VBROADCASTI128 (BX), Y4
	TESTQ          DI, DI
	JZ             advance
	JMP            nextCopy

	// The processor's own prefetching stops at the end of each page. The stores go
	// past the cache, so that it need not first read the lines that they replace.
copy:
	PREFETCHT0 2048(SI)
	VMOVDQU    (SI), Y8
	VMOVDQU    32(SI), Y9
	VMOVNTDQ   Y8, (DI)
	VMOVNTDQ   Y9, 32(DI)
	FOLD(Y4, Y8, Y0, Y2)
	FOLD(Y4, Y9, Y1, Y3)

nextCopy:
	ADDQ $64, SI
	ADDQ $64, DI
	SUBQ $64, CX
	CMPQ CX, $64
	JAE  copy
	SFENCE
	JMP  join

sixtyFour:
	FOLD(Y4, (SI), Y0, Y2)
	FOLD(Y4, 32(SI), Y1, Y3)

advance:
	ADDQ $64, SI
	SUBQ $64, CX
	CMPQ CX, $64
	JAE  sixtyFour

join:
	VBROADCASTI128 16(BX), Y4
	FOLD(Y4, Y1, Y0, Y2)
	VEXTRACTI128   $1, Y0, X1
	FOLD(X5, X1, X0, X2)
	VZEROUPPER

narrow:
	CMPQ CX, $16
	JB   tail
	FOLD(X5, (SI), X0, X2)
	ADDQ $16, SI
	SUBQ $16, CX
	JMP  narrow

	// Zeros in front change nothing, so the sum and the last bytes make two whole blocks.
tail:
	TESTQ     CX, CX
	JZ        reduce
	LEAQ      slide<>(SB), DX
	VMOVDQU   16(DX)(CX*1), X3
	VPSHUFB   X3, X0, X1
	VPBLENDVB X3, -16(SI)(CX*1), X1, X1
	VPSHUFB   (DX)(CX*1), X0, X0
	FOLD(X5, X1, X0, X2)

	// From 128 bits to 96, to 64, and by Barrett's method to 32.
reduce:
	VPXOR      X3, X3, X3
	VPCLMULQDQ $0x10, X5, X0, X1
	VPSRLDQ    $8, X0, X0
	VPXOR      X1, X0, X0
	VPBLENDD   $1, X0, X3, X1
	VPCLMULQDQ $0x00, 48(BX), X1, X1
	VPSRLDQ    $4, X0, X0
	VPXOR      X1, X0, X0
	VPBLENDD   $1, X0, X3, X1
	VPCLMULQDQ $0x10, 64(BX), X1, X1
	VPBLENDD   $1, X1, X3, X1
	VPCLMULQDQ $0x00, 64(BX), X1, X1
	VPXOR      X1, X0, X0
	VPEXTRD    $1, X0, AX
	MOVL       AX, ret+40(FP)
	RET

// func hasWideMultiply() bool
TEXT ·hasWideMultiply(SB), NOSPLIT, $0-1
	MOVL  $7, AX
	XORL  CX, CX
	CPUID
	BTL   $10, CX
	SETCS ret+0(FP)
	RET
