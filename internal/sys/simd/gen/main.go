// Command gen writes the assembly of package simd. Run it with go generate in
// that package. It is a module of its own, so that users do not depend on avo.
//
// Each kernel is declared and described in Go, in a file named *_amd64.go.
package main

import (
	"bytes"
	"flag"
	"log"
	"os"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// widths are the sizes of elements, in bytes.
var widths = []int{1, 2, 4, 8}

// Instructions by the width of their elements.
var (
	add      = map[int]func(...Op){1: VPADDB, 2: VPADDW, 4: VPADDD, 8: VPADDQ}
	subtract = map[int]func(...Op){1: VPSUBB, 2: VPSUBW, 4: VPSUBD, 8: VPSUBQ}
	zipLow   = map[int]func(...Op){1: VPUNPCKLBW, 2: VPUNPCKLWD, 4: VPUNPCKLDQ}
	zipHigh  = map[int]func(...Op){1: VPUNPCKHBW, 2: VPUNPCKHWD, 4: VPUNPCKHDQ}
)

func main() {
	ConstraintExpr("!purego")
	bitmapKernels()
	sumKernels()
	blockKernels()
	planeKernels()
	ransKernels()
	phaseKernels()
	dict()
	pad()
	Generate()
	if err := includeOffsets(flag.Lookup("out").Value.String()); err != nil {
		log.Fatal(err)
	}
}

// includeOffsets adds the header in which the compiler defines what field
// returns. avo has no call for that.
func includeOffsets(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	text = bytes.Replace(text, []byte("#include"), []byte("#include \"go_asm.h\"\n#include"), 1)
	return os.WriteFile(path, text, 0o666)
}

// field addresses a field of the struct at base. Its name is Type_field.
func field(base Register, name string) Mem {
	return Mem{Symbol: Symbol{Name: name}, Base: base}
}

// at addresses the memory that many bytes after a pointer.
func at(pointer Register, offset int) Mem { return Mem{Base: pointer, Disp: offset} }

// indexed addresses the memory index bytes after a pointer.
func indexed(pointer, index Register) Mem { return Mem{Base: pointer, Index: index, Scale: 1} }

// argument loads a pointer or an int.
func argument(name string) GPVirtual {
	r := GP64()
	Load(Param(name), r)
	return r
}

// load loads a pointer or an int from memory.
func load(m Mem) GPVirtual {
	r := GP64()
	MOVQ(m, r)
	return r
}

// splat fills a vector with a 64-bit pattern.
func splat(pattern uint64, v VecVirtual) VecVirtual {
	r := GP64()
	MOVQ(U64(pattern), r)
	VMOVQ(r, v.AsX())
	VPBROADCASTQ(v.AsX(), v)
	return v
}

// dwords defines a constant vector of 32-bit lanes.
func dwords(name string, lane func(i int) int) Mem {
	m := GLOBL(name, RODATA|NOPTR)
	for i := range 16 {
		DATA(4*i, U32(lane(i)))
	}
	return m
}

// zeroed clears a vector.
func zeroed(v VecVirtual) VecVirtual {
	if v.Size() == 64 {
		VPXORD(v, v, v)
	} else {
		VPXOR(v, v, v)
	}
	return v
}

// loop emits body for i = 0, step, 2*step and so on below n, which is positive.
func loop(n Op, step int, body func(i GPVirtual)) { namedLoop("loop", n, step, body) }

// namedLoop is loop for a kernel that has several.
func namedLoop(label string, n Op, step int, body func(i GPVirtual)) {
	i := GP64()
	XORL(i.As32(), i.As32())
	Label(label)
	body(i)
	ADDQ(U32(step), i)
	CMPQ(i, n)
	JLT(LabelRef(label))
}

// finish ends a kernel that has used vectors wider than 128 bits.
func finish() {
	VZEROUPPER()
	RET()
}
