//go:build hdf5 && cgo

package hdf5

// #include "shim.h"
import "C"

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/kv"
)

const (
	maxTypeDepth = 32
	// maxReadSize bounds one read. The file's size cannot, since chunks that were
	// never written take no room.
	maxReadSize = 4 << 30
)

var errSequences = errors.New("it holds sequences of variable length, which can be read only as one sequence of numbers in each row; save it padded, or as Parquet")

// leaf is a part of a datatype that has one dtype: all of it, unless the type is
// a compound.
type leaf struct {
	name    string
	members []C.uint // the way to it through compounds
	shape   []int    // from array types
	dtype   tensor.DType
	err     error // why dtype is zero
	class   C.H5T_class_t
	size    int // of an element in memory
	// variable is set for a string of variable length, and pad for the others.
	variable bool
	pad      C.H5T_str_t
	ascii    bool
	// ragged is set for sequences of numbers, whose dtype is their elements'.
	ragged bool
}

// leaves returns the leaves of a type that is reached by way of parent.
func (c *call) leaves(t C.hid_t, parent leaf, depth int) (all []leaf) {
	l := parent
	switch l.class = C.H5Tget_class(t); {
	case !c.ok(C.int(l.class)):
		return nil
	case depth > maxTypeDepth:
		l.err = &kv.LimitError{What: "depth of nested types", Size: int64(depth), Limit: maxTypeDepth}
	case l.class == C.H5T_ARRAY:
		var e extent
		if rank := C.H5Tget_array_ndims(t); rank <= C.H5S_MAX_RANK && c.ok(C.H5Tget_array_dims2(t, &e[0])) {
			l.shape = slices.Concat(l.shape, e.shape(rank))
			return c.leaves(c.hold(C.H5Tget_super(t)), l, depth+1)
		}
		l.err = errors.New("its array type is damaged")
	case l.class == C.H5T_COMPOUND:
		for i := C.uint(0); C.int(i) < C.H5Tget_nmembers(t) && len(all) <= format.MaxFields; i++ {
			l.name, l.members = parent.name+"/"+memberName(t, i), append(slices.Clip(parent.members), i)
			all = append(all, c.leaves(c.hold(C.H5Tget_member_type(t, i)), l, depth+1)...)
		}
		return all
	default:
		if l.dtype, l.err = c.classify(t, &l); l.err == nil {
			l.size = int(C.H5Tget_size(c.elementType(t, l)))
		}
	}
	return []leaf{l}
}

func memberName(t C.hid_t, i C.uint) string {
	p := C.H5Tget_member_name(t, i)
	defer C.H5free_memory(unsafe.Pointer(p))
	return C.GoString(p)
}

func (c *call) classify(t C.hid_t, l *leaf) (tensor.DType, error) {
	size := int(C.H5Tget_size(t))
	switch l.class {
	case C.H5T_INTEGER, C.H5T_BITFIELD:
		first := tensor.Uint8
		if l.class == C.H5T_INTEGER && C.H5Tget_sign(t) == C.H5T_SGN_2 {
			first = tensor.Int8
		}
		for _, dtype := range []tensor.DType{first, first + 1, first + 2, first + 3} {
			if size <= dtype.Size() {
				return dtype, nil
			}
		}
		return 0, fmt.Errorf("it holds %d-byte integers, which Larder does not", size)
	case C.H5T_ENUM:
		if isBool(t) {
			return tensor.Bool, nil
		}
		return c.classify(c.hold(C.H5Tget_super(t)), &leaf{class: C.H5T_INTEGER})
	case C.H5T_FLOAT:
		var sign, exponentAt, exponent, mantissaAt, mantissa C.size_t
		c.ok(C.H5Tget_fields(t, &sign, &exponentAt, &exponent, &mantissaAt, &mantissa))
		for _, f := range floats {
			if exponent <= f.exponent && mantissa <= f.mantissa && C.H5Tget_ebias(t) == 1<<(exponent-1)-1 {
				return f.dtype, nil
			}
		}
		return 0, fmt.Errorf("it holds %d-byte floats of a kind that Larder does not; save it as float32 or float64", size)
	case C.H5T_STRING:
		l.variable, l.pad, l.ascii = C.H5Tis_variable_str(t) > 0, C.H5Tget_strpad(t), C.H5Tget_cset(t) != C.H5T_CSET_UTF8
		return tensor.String, nil
	case C.H5T_OPAQUE:
		return tensor.Bytes, nil
	case C.H5T_VLEN:
		base := c.hold(C.H5Tget_super(t))
		class := C.H5Tget_class(base)
		if class != C.H5T_INTEGER && class != C.H5T_FLOAT {
			return 0, errSequences
		}
		dtype, err := c.classify(base, &leaf{class: class})
		if dtype == tensor.Uint8 { // which is how h5py's users keep files
			return tensor.Bytes, nil
		}
		l.ragged = true
		return dtype, err
	}
	return 0, errors.New("it holds references or another type that Larder does not")
}

// isBool reports whether an enum is the one that h5py makes for bool.
func isBool(t C.hid_t) bool {
	if C.H5Tget_nmembers(t) != 2 || C.H5Tget_size(t) != 1 {
		return false
	}
	values := map[string]uint8{}
	for i := range C.uint(2) {
		var value uint8
		C.H5Tget_member_value(t, i, unsafe.Pointer(&value))
		values[memberName(t, i)] = value + 1
	}
	return values["FALSE"] == 1 && values["TRUE"] == 2
}

// floats are in order of size, with the bits in their fields.
var floats = []struct {
	dtype              tensor.DType
	exponent, mantissa C.size_t
}{{tensor.Float16, 5, 10}, {tensor.BFloat16, 8, 7}, {tensor.Float32, 8, 23}, {tensor.Float64, 11, 52}}

// typeOf returns the type that a dtype is written as, and that numbers are read as.
func (c *call) typeOf(dtype tensor.DType) C.hid_t {
	switch dtype {
	case tensor.Bool:
		t := c.hold(C.H5Tenum_create(C.H5T_STD_I8LE))
		for value, name := range []string{"FALSE", "TRUE"} {
			c.ok(C.H5Tenum_insert(t, c.text(name), pointer([]int8{int8(value)})))
		}
		return t
	case tensor.Float16, tensor.BFloat16:
		f, t := floats[dtype-tensor.Float16], c.hold(C.H5Tcopy(C.H5T_IEEE_F32LE))
		c.ok(C.H5Tset_fields(t, 15, f.mantissa, f.exponent, 0, f.mantissa))
		c.ok(C.H5Tset_size(t, 2))
		c.ok(C.H5Tset_ebias(t, 1<<(f.exponent-1)-1))
		return t
	case tensor.String:
		t := c.hold(C.H5Tcopy(C.H5T_C_S1))
		c.ok(C.H5Tset_size(t, ^C.size_t(0))) // H5T_VARIABLE
		c.ok(C.H5Tset_cset(t, C.H5T_CSET_UTF8))
		return t
	case tensor.Bytes:
		return c.hold(C.H5Tvlen_create(C.H5T_STD_U8LE))
	}
	return map[tensor.DType]C.hid_t{
		tensor.Int8: C.H5T_STD_I8LE, tensor.Int16: C.H5T_STD_I16LE, tensor.Int32: C.H5T_STD_I32LE, tensor.Int64: C.H5T_STD_I64LE,
		tensor.Uint8: C.H5T_STD_U8LE, tensor.Uint16: C.H5T_STD_U16LE, tensor.Uint32: C.H5T_STD_U32LE, tensor.Uint64: C.H5T_STD_U64LE,
		tensor.Float32: C.H5T_IEEE_F32LE, tensor.Float64: C.H5T_IEEE_F64LE,
	}[dtype]
}

// elementType returns the type in memory of a leaf whose own type is t.
func (c *call) elementType(t C.hid_t, l leaf) C.hid_t {
	switch {
	case l.class == C.H5T_STRING, l.class == C.H5T_OPAQUE, l.dtype == tensor.Bool:
		return t
	case l.ragged:
		return c.hold(C.H5Tvlen_create(c.typeOf(l.dtype)))
	case l.class == C.H5T_BITFIELD:
		return []C.hid_t{C.H5T_STD_B8LE, C.H5T_STD_B16LE, C.H5T_STD_B32LE, C.H5T_STD_B64LE}[l.dtype-tensor.Uint8]
	}
	return c.typeOf(l.dtype)
}

// memoryType returns t cut down to one leaf. Reading with it has the library
// pick the leaf out, and leaves its elements packed in C order.
func (c *call) memoryType(t C.hid_t, l leaf) C.hid_t {
	switch C.H5Tget_class(t) {
	case C.H5T_ARRAY:
		var e extent
		rank := C.H5Tget_array_dims2(t, &e[0])
		return c.hold(C.H5Tarray_create2(c.memoryType(c.hold(C.H5Tget_super(t)), l), C.uint(rank), &e[0]))
	case C.H5T_COMPOUND:
		i := l.members[0]
		l.members = l.members[1:]
		member := c.memoryType(c.hold(C.H5Tget_member_type(t, i)), l)
		compound := c.hold(C.H5Tcreate(C.H5T_COMPOUND, C.H5Tget_size(member)))
		c.ok(C.H5Tinsert(compound, c.text(memberName(t, i)), 0, member))
		return compound
	}
	return c.elementType(t, l)
}

// read has fill put a leaf's elements in *buf, and returns them as a tensor.
func (c *call) read(l leaf, shape []int, buf *[]byte, fill func(unsafe.Pointer) C.herr_t) (tensor.Tensor, error) {
	size, err := arrayio.ByteSize(shape, l.size)
	if err != nil {
		return tensor.Tensor{}, err
	}
	if size > maxReadSize {
		return tensor.Tensor{}, &kv.LimitError{What: "size of one read", Size: size, Limit: maxReadSize}
	}
	*buf = slices.Grow((*buf)[:0], int(size))[:size]
	clear(*buf) // the library skips what was never written, if there is no fill value
	if c.err != nil || size > 0 && !c.ok(fill(pointer(*buf))) {
		return tensor.Tensor{}, c.err
	}
	if !l.dtype.IsVariable() && !l.ragged {
		return tensor.FromBytes(l.dtype, *buf, shape...)
	}
	data, offsets := []byte{}, []int{0}
	for rest := *buf; len(rest) > 0; rest = rest[l.size:] {
		data = l.appendItem(data, rest[:l.size])
		offsets = append(offsets, len(data))
	}
	if l.ragged { // there is at most one
		return tensor.FromBytes(l.dtype, data, shape[0], len(data)/l.dtype.Size())
	}
	return tensor.FromOffsets(l.dtype, data, offsets, shape...)
}

// appendItem appends a string or a sequence, and frees the library's copy.
func (l leaf) appendItem(dst, item []byte) []byte {
	switch {
	case l.class == C.H5T_VLEN:
		v := (*C.hvl_t)(pointer(item))
		defer C.H5free_memory(v.p)
		item = unsafe.Slice((*byte)(v.p), int(v.len)*max(l.dtype.Size(), 1))
	case l.variable:
		p := *(**C.char)(pointer(item))
		defer C.H5free_memory(unsafe.Pointer(p))
		return append(dst, C.GoString(p)...)
	case l.class == C.H5T_OPAQUE:
	case l.pad == C.H5T_STR_NULLTERM:
		item, _, _ = bytes.Cut(item, []byte{0})
	case l.pad == C.H5T_STR_SPACEPAD:
		item = bytes.TrimRight(item, " ")
	default:
		item = bytes.TrimRight(item, "\x00")
	}
	return append(dst, item...)
}
