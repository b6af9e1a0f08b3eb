//go:build !purego

#include "textflag.h"

// Every count is positive and a multiple of its loop's step.

// SPLAT fills a vector with a 64-bit pattern. It uses AX.
#define SPLAT(pattern, x, y) \
	MOVQ         $pattern, AX \
	VMOVQ        AX, x        \
	VPBROADCASTQ x, y

// func uint8ToFloat32AVX2(dst *float32, src *byte, n int)
// For every byte x, x*3 * float32(1/765) rounds as x/255 does.
TEXT ·uint8ToFloat32AVX2(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	SPLAT(0x4040000040400000, X2, Y2)
	SPLAT(0x3aab56013aab5601, X3, Y3)

loop:
	VPMOVZXBD (SI), Y0
	VPMOVZXBD 8(SI), Y1
	VCVTDQ2PS Y0, Y0
	VCVTDQ2PS Y1, Y1
	VMULPS    Y2, Y0, Y0
	VMULPS    Y2, Y1, Y1
	VMULPS    Y3, Y0, Y0
	VMULPS    Y3, Y1, Y1
	VMOVUPS   Y0, (DI)
	VMOVUPS   Y1, 32(DI)
	ADDQ      $16, SI
	ADDQ      $64, DI
	SUBQ      $16, CX
	JNZ       loop
	VZEROUPPER
	RET

// func packBitsAVX2(dst, src *byte, n int)
TEXT ·packBitsAVX2(SB), NOSPLIT, $0-24
	MOVQ  dst+0(FP), DI
	MOVQ  src+8(FP), SI
	MOVQ  n+16(FP), CX
	VPXOR Y1, Y1, Y1

loop:
	VPCMPEQB  (SI), Y1, Y0
	VPMOVMSKB Y0, AX
	NOTL      AX
	MOVL      AX, (DI)
	ADDQ      $32, SI
	ADDQ      $4, DI
	SUBQ      $32, CX
	JNZ       loop
	VZEROUPPER
	RET

DATA eightEach<>+0(SB)/8, $0x0000000000000000
DATA eightEach<>+8(SB)/8, $0x0101010101010101
DATA eightEach<>+16(SB)/8, $0x0202020202020202
DATA eightEach<>+24(SB)/8, $0x0303030303030303
GLOBL eightEach<>(SB), RODATA|NOPTR, $32

// func unpackBitsAVX2(dst, src *byte, n int)
TEXT ·unpackBitsAVX2(SB), NOSPLIT, $0-24
	MOVQ    dst+0(FP), DI
	MOVQ    src+8(FP), SI
	MOVQ    n+16(FP), CX
	VMOVDQU eightEach<>(SB), Y1
	SPLAT(0x8040201008040201, X2, Y2)
	SPLAT(0x0101010101010101, X3, Y3)

loop:
	VPBROADCASTD (SI), Y0
	VPSHUFB      Y1, Y0, Y0
	VPAND        Y2, Y0, Y0
	VPMINUB      Y3, Y0, Y0
	VMOVDQU      Y0, (DI)
	ADDQ         $4, SI
	ADDQ         $32, DI
	SUBQ         $32, CX
	JNZ          loop
	VZEROUPPER
	RET

// The prefix sums keep the running total in every element of Y4, zero in Y5,
// and in Y6 a shuffle that spreads each half's last element over that half.
#define SUM_BEGIN(last) \
	SPLAT(last, X6, Y6) \
	VPXOR Y4, Y4, Y4    \
	VPXOR Y5, Y5, Y5

#define SUM_STEP(ADD, bytes) \
	VPSLLDQ $bytes, Y0, Y1 \
	ADD     Y1, Y0, Y0

// SUM_END joins the halves of Y0, each summed by itself, and stores it. Only
// one addition waits for the previous vector.
#define SUM_END(ADD) \
	VPSHUFB    Y6, Y0, Y1        \
	VPERM2I128 $1, Y1, Y1, Y2    \
	VPBLENDD   $0xf0, Y2, Y5, Y3 \
	ADD        Y4, Y0, Y0        \
	ADD        Y3, Y0, Y0        \
	VMOVDQU    Y0, (DI)          \
	ADD        Y2, Y1, Y1        \
	ADD        Y1, Y4, Y4        \
	ADDQ       $32, SI           \
	ADDQ       $32, DI

// func prefixSum8AVX2(dst, src *byte, n int)
TEXT ·prefixSum8AVX2(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	SUM_BEGIN(0x0f0f0f0f0f0f0f0f)

loop:
	VMOVDQU (SI), Y0
	SUM_STEP(VPADDB, 1)
	SUM_STEP(VPADDB, 2)
	SUM_STEP(VPADDB, 4)
	SUM_STEP(VPADDB, 8)
	SUM_END(VPADDB)
	SUBQ $32, CX
	JNZ  loop
	VZEROUPPER
	RET

// func prefixSum16AVX2(dst, src *byte, n int)
TEXT ·prefixSum16AVX2(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	SUM_BEGIN(0x0f0e0f0e0f0e0f0e)

loop:
	VMOVDQU (SI), Y0
	SUM_STEP(VPADDW, 2)
	SUM_STEP(VPADDW, 4)
	SUM_STEP(VPADDW, 8)
	SUM_END(VPADDW)
	SUBQ $32, CX
	JNZ  loop
	VZEROUPPER
	RET

// func prefixSum32AVX2(dst, src *byte, n int)
TEXT ·prefixSum32AVX2(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	SUM_BEGIN(0x0f0e0d0c0f0e0d0c)

loop:
	VMOVDQU (SI), Y0
	SUM_STEP(VPADDD, 4)
	SUM_STEP(VPADDD, 8)
	SUM_END(VPADDD)
	SUBQ $32, CX
	JNZ  loop
	VZEROUPPER
	RET

// func unshuffle16AVX2(dst, src *byte, plane, n int)
TEXT ·unshuffle16AVX2(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ plane+16(FP), BX
	MOVQ n+24(FP), CX

loop:
	VMOVDQU    (SI), X0
	VMOVDQU    (SI)(BX*1), X1
	VPUNPCKLBW X1, X0, X2
	VPUNPCKHBW X1, X0, X3
	VMOVDQU    X2, (DI)
	VMOVDQU    X3, 16(DI)
	ADDQ       $16, SI
	ADDQ       $32, DI
	SUBQ       $16, CX
	JNZ        loop
	RET

// func unshuffle32AVX2(dst, src *byte, plane, n int)
TEXT ·unshuffle32AVX2(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ plane+16(FP), BX
	MOVQ n+24(FP), CX
	LEAQ (BX)(BX*2), DX

loop:
	VMOVDQU    (SI), X0
	VMOVDQU    (SI)(BX*1), X1
	VMOVDQU    (SI)(BX*2), X2
	VMOVDQU    (SI)(DX*1), X3
	VPUNPCKLBW X1, X0, X4
	VPUNPCKHBW X1, X0, X5
	VPUNPCKLBW X3, X2, X6
	VPUNPCKHBW X3, X2, X7
	VPUNPCKLWD X6, X4, X0
	VPUNPCKHWD X6, X4, X1
	VPUNPCKLWD X7, X5, X2
	VPUNPCKHWD X7, X5, X3
	VMOVDQU    X0, (DI)
	VMOVDQU    X1, 16(DI)
	VMOVDQU    X2, 32(DI)
	VMOVDQU    X3, 48(DI)
	ADDQ       $16, SI
	ADDQ       $64, DI
	SUBQ       $16, CX
	JNZ        loop
	RET

// func squeezeAVX2(values, src, bitmap *byte, groups int, table *[257][8]byte) int
// Each store of eight bytes starts no further into values than its load did into src.
TEXT ·squeezeAVX2(SB), NOSPLIT, $0-48
	MOVQ values+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ bitmap+16(FP), BX
	MOVQ groups+24(FP), CX
	MOVQ table+32(FP), R8
	XORL DX, DX

loop:
	MOVBLZX (BX), AX
	VMOVQ   (SI), X0
	VPSHUFB (R8)(AX*8), X0, X0
	VMOVQ   X0, (DI)(DX*1)
	POPCNTL AX, AX
	ADDQ    AX, DX
	ADDQ    $8, SI
	INCQ    BX
	DECQ    CX
	JNZ     loop
	MOVQ    DX, ret+40(FP)
	RET

// SPREAD places the values in X0 as bitmap byte i says, and advances DX past them.
#define SPREAD(i) \
	MOVBLZX i(BX), AX          \
	VPSHUFB (R8)(AX*8), X0, X0 \
	VMOVQ   X0, (8*i)(DI)      \
	POPCNTL AX, AX             \
	ADDQ    AX, DX

// func expandAVX2(dst, src *byte, size, at, groups int, table *[257][8]byte) int
// size is at least 8.
TEXT ·expandAVX2(SB), NOSPLIT, $0-56
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ size+16(FP), R9
	MOVQ at+24(FP), DX
	MOVQ groups+32(FP), R11
	MOVQ table+40(FP), R8
	MOVQ SI, BX
	LEAQ -32(R9), R10
	SUBQ $8, R9

four:
	CMPQ  R11, $4
	JLT   one
	CMPQ  DX, R10
	JGT   one
	VMOVQ (SI)(DX*1), X0
	SPREAD(0)
	VMOVQ (SI)(DX*1), X0
	SPREAD(1)
	VMOVQ (SI)(DX*1), X0
	SPREAD(2)
	VMOVQ (SI)(DX*1), X0
	SPREAD(3)
	ADDQ  $4, BX
	ADDQ  $32, DI
	SUBQ  $4, R11
	JMP   four

	// Near the end, load no later than the last eight bytes and shift.
one:
	TESTQ   R11, R11
	JZ      done
	MOVQ    DX, AX
	CMPQ    DX, R9
	CMOVQGT R9, AX
	MOVQ    DX, CX
	SUBQ    AX, CX
	SHLL    $3, CX
	MOVQ    (SI)(AX*1), AX
	SHRQ    CX, AX
	VMOVQ   AX, X0
	SPREAD(0)
	INCQ    BX
	ADDQ    $8, DI
	DECQ    R11
	JMP     one

done:
	MOVQ DX, ret+48(FP)
	RET
