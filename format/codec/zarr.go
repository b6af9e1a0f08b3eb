package codec

import (
	"bytes"
	"fmt"
	"slices"
	"unsafe"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/sys/simd"
)

// EncodeZarrDelta applies Zarr's delta filter: it keeps the first element and
// replaces each other with its difference from the one before, in memory order.
// The result is a new tensor with t's dtype, shape and strides.
//
// t must hold integers, float16, float32 or float64, contiguous in C or Fortran
// order. Integers wrap. Floats round at each step, so unlike a [Chain] this
// loses information; stores never use it.
func EncodeZarrDelta(t tensor.Tensor) (tensor.Tensor, error) {
	return zarrDelta(t, func(data []byte) {
		switch t.DType() {
		case tensor.Float16:
			halves := floats[tensor.F16](data)
			for i := len(halves) - 1; i > 0; i-- {
				halves[i] = tensor.ToF16(halves[i].Float32() - halves[i-1].Float32())
			}
		case tensor.Float32:
			differences(floats[float32](data))
		case tensor.Float64:
			differences(floats[float64](data))
		default:
			simd.Difference(data, t.Memory(), t.DType().Size(), 1)
		}
	})
}

// DecodeZarrDelta returns the running sum, which undoes [EncodeZarrDelta].
func DecodeZarrDelta(t tensor.Tensor) (tensor.Tensor, error) {
	return zarrDelta(t, func(data []byte) {
		switch t.DType() {
		case tensor.Float16:
			halves := floats[tensor.F16](data)
			for i := 1; i < len(halves); i++ {
				halves[i] = tensor.ToF16(halves[i-1].Float32() + halves[i].Float32())
			}
		case tensor.Float32:
			sums(floats[float32](data))
		case tensor.Float64:
			sums(floats[float64](data))
		default:
			simd.PrefixSum(data, data, t.DType().Size())
		}
	})
}

// zarrDelta returns a copy of t whose memory has been through change.
func zarrDelta(t tensor.Tensor, change func(data []byte)) (tensor.Tensor, error) {
	if err := t.Err(); err != nil {
		return tensor.Tensor{}, err
	}
	dtype := t.DType()
	if !dtype.IsInteger() && !dtype.IsFloat() || dtype == tensor.BFloat16 {
		return tensor.Tensor{}, fmt.Errorf("zarr delta does not apply to dtype %v", dtype)
	}
	if t.Len() > 0 && !inCOrder(t) && !inCOrder(t.Transpose()) {
		return tensor.Tensor{}, fmt.Errorf("zarr delta needs C or Fortran order, not strides %v for shape %v", t.Strides(), t.Shape())
	}
	data := bytes.Clone(t.Memory())
	change(data)
	return tensor.FromStrides(dtype, data, slices.Clone(t.Shape()), t.Strides())
}

// inCOrder ignores the strides of axes of length 1, as NumPy does.
func inCOrder(t tensor.Tensor) bool {
	strides, step := t.Strides(), 1
	for axis, d := range slices.Backward(t.Shape()) {
		if d != 1 && strides[axis] != step {
			return false
		}
		step *= d
	}
	return true
}

func floats[T tensor.F16 | float32 | float64](data []byte) []T {
	if len(data) == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&data[0])), len(data)/int(unsafe.Sizeof(T(0))))
}

func differences[T float32 | float64](values []T) {
	for i := len(values) - 1; i > 0; i-- {
		values[i] -= values[i-1]
	}
}

func sums[T float32 | float64](values []T) {
	for i := 1; i < len(values); i++ {
		values[i] = values[i-1] + values[i]
	}
}
