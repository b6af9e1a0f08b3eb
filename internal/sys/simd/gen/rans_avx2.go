package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// AVX2's gathers are no faster than scalar loads. So its kernels do only the
// arithmetic of a step, on what Go has looked up.

// phase is one such kernel, at eight lanes.
type phase struct {
	rows, first    GPVirtual
	one, thirtyTwo VecVirtual
	low8, low12    VecVirtual
	high, low      VecVirtual
}

// ymm returns a new vector with the result of an instruction.
func ymm(instruction func(...Op), operands ...Op) VecVirtual {
	v := YMM()
	instruction(append(operands, v)...)
	return v
}

func shiftLeft(n, v Op) VecVirtual  { return ymm(VPSLLVD, n, v) }
func shiftRight(n, v Op) VecVirtual { return ymm(VPSRLVD, n, v) }

func and(a, b Op) VecVirtual {
	v := YMM()
	VPAND(a, b, v)
	return v
}

func (p *phase) field(name string) Mem { return field(p.rows, "laneRows_"+name).Idx(p.first, 4) }

func (p *phase) load(name string) VecVirtual {
	v := YMM()
	VMOVDQU(p.field(name), v)
	return v
}

func (p *phase) lowBits(v, n VecVirtual) VecVirtual {
	return and(v, ymm(VPSUBD, p.one, shiftLeft(n, p.one)))
}

// advance is [lanes.advance], without an unsigned comparison.
func (p *phase) advance(freq, offset VecVirtual) {
	precision := p.load("precisions")
	a := ymm(VPMULLD, freq, shiftRight(precision, p.high))
	b := ymm(VPMULLD, freq, p.lowBits(p.high, precision))
	c := ymm(VPADDD, offset, ymm(VPMULLD, freq, shiftRight(precision, p.low)))
	p.low = ymm(VPADDD, shiftLeft(ymm(VPSUBD, precision, p.thirtyTwo), b), c)
	carry := ymm(VPADDD, p.one, ymm(VPCMPEQD, p.low, ymm(VPMAXUD, p.low, c)))
	p.high = ymm(VPADDD, carry, ymm(VPADDD, shiftRight(precision, b), a))
}

// emitPhase has body change the states, and return the residuals if it completes
// them. The kernel returns a bit for each lane whose state is then below 1<<32.
func emitPhase(name string, body func(p *phase) (residuals VecVirtual)) {
	TEXT(name, NOSPLIT, "func(l *struct{}, out, predictor *[64]uint32, n int, elementMask uint32) uint64")
	const both = 1<<32 + 1
	p := phase{
		rows: argument("l"), one: splat(both, YMM()), thirtyTwo: splat(32*both, YMM()),
		low8: splat(0xff*both, YMM()), low12: splat(0xfff*both, YMM()),
	}
	out, predictor, zero, elementMask, set := argument("out"), argument("predictor"), zeroed(YMM()), YMM(), GP64()
	VMOVD(Load(Param("elementMask"), GP32()), elementMask.AsX())
	VPBROADCASTD(elementMask.AsX(), elementMask)
	XORL(set.As32(), set.As32())
	loop(argument("n"), 8, func(i GPVirtual) {
		p.first = i
		p.high, p.low = p.load("high"), p.load("low")
		if residuals := body(&p); residuals != nil {
			VMOVDQU(and(elementMask, ymm(VPADDD, at(predictor, 0).Idx(i, 4), residuals)), at(out, 0).Idx(i, 4))
		}
		VMOVDQU(p.high, p.field("high"))
		VMOVDQU(p.low, p.field("low"))
		isLow := GP64()
		VMOVMSKPS(ymm(VPCMPEQD, zero, p.high), isLow.As32())
		MOVQ(i, RCX)
		SHLQ(CL, isLow)
		ORQ(isLow, set)
	})
	Store(set, ReturnIndex(0))
	finish()
}

func phaseKernels() {
	emitPhase("takeBytesAVX2", func(p *phase) VecVirtual {
		entry := p.load("entries")
		p.advance(ymm(VPSRLD, U8(20), entry), and(p.low12, ymm(VPSRLD, U8(8), entry)))
		return entry
	})
	emitPhase("takeSymbolsAVX2", func(p *phase) VecVirtual {
		p.advance(ymm(VPSRLD, U8(16), p.load("details")), and(p.field("entries"), p.low12))
		return nil
	})
	emitPhase("takeExtrasAVX2", func(p *phase) VecVirtual {
		details := p.load("details")
		bits, shift := and(p.low8, details), and(p.low8, ymm(VPSRLD, U8(8), details))
		extra := shiftLeft(shift, p.lowBits(p.low, bits))
		p.low = ymm(VPADDD, shiftRight(bits, p.low), shiftLeft(ymm(VPSUBD, bits, p.thirtyTwo), p.high))
		p.high = shiftRight(bits, p.high)
		return ymm(VPADDD, p.field("bases"), extra)
	})
}
