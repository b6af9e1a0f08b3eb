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

// func fold(state uint32, p *byte, n int, factors *[10]uint64) uint32
// SI is the first byte that is not in the sums, and CX counts those left.
TEXT ·fold(SB), NOSPLIT, $0-36
	MOVL    state+0(FP), AX
	MOVQ    p+8(FP), SI
	MOVQ    n+16(FP), CX
	MOVQ    factors+24(FP), BX
	VMOVD   AX, X0
	VMOVDQU 32(BX), X5
	CMPQ    CX, $64
	JAE     wide
	VPXOR   (SI), X0, X0
	ADDQ    $16, SI
	SUBQ    $16, CX
	JMP     narrow

wide:
	VPXOR          (SI), Y0, Y0
	VMOVDQU        32(SI), Y1
	VBROADCASTI128 (BX), Y4
	JMP            advance

sixtyFour:
	FOLD(Y4, (SI), Y0, Y2)
	FOLD(Y4, 32(SI), Y1, Y3)

advance:
	ADDQ           $64, SI
	SUBQ           $64, CX
	CMPQ           CX, $64
	JAE            sixtyFour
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
	MOVL       AX, ret+32(FP)
	RET

// func hasWideMultiply() bool
TEXT ·hasWideMultiply(SB), NOSPLIT, $0-1
	MOVL  $7, AX
	XORL  CX, CX
	CPUID
	BTL   $10, CX
	SETCS ret+0(FP)
	RET
