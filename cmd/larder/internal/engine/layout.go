package engine

import (
	"unsafe"

	"github.com/larderdb/larder/format/tensor"
)

// An entry says where one named value lies in the shared memory. A call's layout is
// a list of them.
type entry struct {
	Name    string   `json:"name"`
	Form    string   `json:"form"`
	Tensors []placed `json:"tensors"`
}

// The forms of an entry. All but the first and the last are fields, which have the user's names.
const (
	// formArray is one tensor that an operation has named, such as "numbers".
	formArray = "array"
	// formTensor is one tensor: a field of one record, or of many along its first axis.
	formTensor = "tensor"
	// formRagged is the elements of many records end to end, and a row of int64 with
	// the shape of each.
	formRagged = "ragged"
	// formRows is a tensor for each record.
	formRows = "rows"
	// formPadded is a tensor of many records that were padded to one shape, and a row of
	// int64 with the shape that each had.
	formPadded = "padded"
	// formEnd is no value. It ends one part of a reply that has several.
	formEnd = "end"
)

// placed is a tensor in the shared memory, in C order. Text and bytes begin with an
// int64 offset for each element and one for the end.
type placed struct {
	DType tensor.DType `json:"dtype"`
	Shape []int        `json:"shape"`
	At    int          `json:"at"`
	// Loose is set if the user gave plain Python numbers, which have no dtype.
	Loose bool `json:"loose,omitempty"`
	// Widen, if set, is the dtype that Python gives it while copying it out.
	Widen tensor.DType `json:"widen,omitempty"`
}

// wordSize is the bytes in an int. The engine needs a 64-bit processor.
const wordSize = 8

// asInts returns aligned memory as the ints that it holds.
func asInts(data []byte) []int {
	return unsafe.Slice((*int)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/wordSize)
}

// intTensor returns an int64 tensor over values. With no shape it is a vector.
func intTensor(values []int, shape ...int) tensor.Tensor {
	return tensor.New(unsafe.Slice((*int64)(unsafe.Pointer(unsafe.SliceData(values))), len(values)), shape...)
}
