// Package cast converts long runs of elements to another dtype, into reused
// memory. Its results are those of tensor.Tensor.Convert.
package cast

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/sys/simd"
)

// Caster converts from one dtype to another, and may divide. It is safe for
// concurrent use.
type Caster struct {
	from, to tensor.DType
	divisor  float64
	// table has the result for every element of one or two bytes, if all have one.
	table []byte
}

// New returns a Caster. A divisor of zero means none.
func New(from, to tensor.DType, divisor float64) (*Caster, error) {
	switch narrow := float64(float32(divisor)); {
	case from.Size() == 0 || to.Size() == 0:
		return nil, fmt.Errorf("cannot convert %v to %v", from, to)
	case divisor != 0 && !to.IsFloat():
		return nil, fmt.Errorf("dividing needs a float dtype, not %v", to)
	case math.IsNaN(divisor) || math.IsInf(narrow, 0) || narrow == 0 && divisor != 0:
		return nil, fmt.Errorf("cannot divide by %v", divisor)
	}
	c := &Caster{from: from, to: to, divisor: divisor}
	if width := from.Size(); width <= 2 {
		count := 1 << (8 * width)
		if from == tensor.Bool {
			count = 2
		}
		all := make([]byte, 0, count*width)
		for v := range count {
			all = append(all, []byte{byte(v), byte(v >> 8)}[:width]...)
		}
		c.table, _ = c.compute(nil, all) // without a table, Cast finds the values that fail
	}
	return c, nil
}

// Resize returns size bytes that are aligned for any dtype: buf's, if it came from
// here and has room. Their content is not defined.
func Resize(buf []byte, size int) []byte {
	if size <= cap(buf) {
		return buf[:size]
	}
	words := make([]uint64, (max(size, cap(buf)+cap(buf)/4)+7)/8)
	return unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), 8*len(words))[:size]
}

// Room returns n elements that are aligned for any dtype, and whose content is not
// defined. They lie in what memory gives, if it is not nil and that suits. Otherwise
// they lie in *own, as by [Resize].
func Room[T tensor.Element](memory func(bytes int) []byte, own *[]byte, n int) []T {
	size := n * int(unsafe.Sizeof(*new(T)))
	if memory != nil && size > 0 {
		if given := memory(size); len(given) >= size && uintptr(unsafe.Pointer(&given[0]))%8 == 0 {
			return view[T](given[:size])
		}
	}
	*own = Resize(*own, size)
	return view[T](*own)
}

// Cast returns the converted elements of src, in dst if there is room. Both are
// aligned for their dtypes.
func (c *Caster) Cast(dst, src []byte) ([]byte, error) {
	if c.table == nil {
		return c.compute(dst, src)
	}
	dst = Resize(dst, len(src)/c.from.Size()*c.to.Size())
	switch {
	case c.from == tensor.Uint8 && c.to == tensor.Float32 && c.divisor == 255:
		simd.Uint8ToFloat32(view[float32](dst), src)
	case c.from.Size() == 1:
		lookUp(dst, src, c.table, c.to.Size())
	default:
		lookUp(dst, view[uint16](src), c.table, c.to.Size())
	}
	return dst, nil
}

func lookUp[S uint8 | uint16](dst []byte, src []S, table []byte, width int) {
	switch width {
	case 1:
		translate(dst, src, table)
	case 2:
		translate(view[uint16](dst), src, view[uint16](table))
	case 4:
		translate(view[uint32](dst), src, view[uint32](table))
	default:
		translate(view[uint64](dst), src, view[uint64](table))
	}
}

func translate[D any, S uint8 | uint16](dst []D, src []S, table []D) {
	dst = dst[:len(src)]
	for i, v := range src {
		dst[i] = table[v]
	}
}

// compute is the general way. It allocates when the dtype changes.
func (c *Caster) compute(dst, src []byte) ([]byte, error) {
	t, err := tensor.FromBytes(c.from, src, len(src)/c.from.Size())
	if err == nil && c.divisor != 0 {
		if c.to == tensor.Float64 {
			t, dst, err = divide(t, dst, c.divisor)
		} else {
			t, dst, err = divide(t, dst, float32(c.divisor))
		}
	}
	if err == nil {
		t, err = t.Convert(c.to)
	}
	if err != nil {
		return nil, err
	}
	dst = Resize(dst, len(t.Bytes()))
	copy(dst, t.Bytes())
	return dst, nil
}

// divide returns t/divisor as a tensor of F over buf, and buf.
func divide[F float32 | float64](t tensor.Tensor, buf []byte, divisor F) (tensor.Tensor, []byte, error) {
	t, err := t.Convert(tensor.DTypeOf[F]())
	if err != nil {
		return t, buf, err
	}
	buf = Resize(buf, len(t.Bytes()))
	out := view[F](buf)
	for i, v := range view[F](t.Bytes()) {
		out[i] = v / divisor
	}
	return tensor.New(out), buf, nil
}

func view[T any](data []byte) []T {
	var zero T
	if len(data) == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&data[0])), len(data)/int(unsafe.Sizeof(zero)))
}
