package engine

import (
	"encoding/hex"
	"strconv"
	"unsafe"

	"github.com/larderdb/larder/format/tensor"
)

// An entry says where one named value lies in the shared memory. A request's layout is
// a list of them, and a reply's is a [replyLayout].
type entry struct {
	Name    string   `json:"name"`
	Form    string   `json:"form"`
	Tensors []placed `json:"tensors"`
}

// The forms of an entry. All but the first two and the last are fields, which have the user's names.
const (
	// formNumber is a scalar that an operation has named, which Python gives as a plain number.
	formNumber = "number"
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
}

// replyLayout is the entries of a reply, as JSON whose brackets are still open:
//
//	[[name in hexadecimal, form, [[dtype, shape, at, dtype that Python copies it as], ...]], ...]
//
// It is written as the values are sent, since json.Marshal would take as long as a
// small batch does to read.
type replyLayout []byte

// addEntry starts an entry.
func (l *replyLayout) addEntry(name, form string) {
	start := `]],["`
	if len(*l) == 0 {
		start = `[["`
	}
	text := hex.AppendEncode(append(*l, start...), []byte(name))
	*l = append(append(append(text, `","`...), form...), `",[`...)
}

// addTensor adds to the last entry.
func (l *replyLayout) addTensor(t tensor.Tensor, at int, as tensor.DType) {
	text := append(append(append(separate(*l), `["`...), t.DType().String()...), `",[`...)
	for _, length := range t.Shape() {
		text = strconv.AppendInt(separate(text), int64(length), 10)
	}
	text = strconv.AppendInt(append(text, "],"...), int64(at), 10)
	*l = append(append(append(text, `,"`...), as.String()...), `"]`...)
}

// separate adds the comma that comes before any item of a list but the first.
func separate(text []byte) []byte {
	if text[len(text)-1] == '[' {
		return text
	}
	return append(text, ',')
}

// closed returns the whole text, which is empty if there are no entries.
func (l replyLayout) closed() []byte {
	if len(l) == 0 {
		return nil
	}
	return append(l, "]]]"...)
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
