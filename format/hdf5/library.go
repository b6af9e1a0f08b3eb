//go:build hdf5 && cgo

package hdf5

// #cgo pkg-config: hdf5
// #include "shim.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"runtime/cgo"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/larderdb/larder/format/hdf5/internal/lzf"
	"github.com/larderdb/larder/internal/sys/printable"
)

const available = true

// library serialises calls: libhdf5 is often built without thread safety.
var library sync.Mutex

// call is a series of calls into the library. It remembers the first failure,
// and releases at its end all that it was given to hold. The library refuses the
// negative identifier that a failure leaves, so a series needs one check.
type call struct {
	err     error
	ids     []C.hid_t
	buffers []unsafe.Pointer
}

// do runs f with the library to itself, on one thread, since errors are kept by
// thread.
func do(f func(c *call) error) error {
	library.Lock()
	defer library.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if C.larder_enter() < 0 {
		return errors.New("libhdf5 cannot be initialised")
	}
	return nested(f)
}

// nested runs f within do, with failures and resources of its own.
func nested(f func(c *call) error) error {
	var c call
	err := f(&c)
	for _, id := range slices.Backward(c.ids) {
		c.ok(C.H5Idec_ref(id))
	}
	for _, p := range c.buffers {
		C.free(p)
	}
	return cmp.Or(c.err, err)
}

// ok notes a failure, and reports whether all has gone well so far.
func (c *call) ok(status C.int) bool {
	if status < 0 && c.err == nil {
		var buf [512]C.char
		C.larder_cause(&buf[0], C.size_t(len(buf)))
		c.err = explain(cmp.Or(C.GoString(&buf[0]), "a call failed"))
	}
	return c.err == nil
}

// explain returns the error for a message of the library.
func explain(message string) error {
	if message = printable.String(message); strings.HasPrefix(message, "bad version number") {
		return fmt.Errorf(`libhdf5: %s, so a later HDF5 than this %d.%d may have written it; build with a later libhdf5, or save the file without libver="latest"`,
			message, C.H5_VERS_MAJOR, C.H5_VERS_MINOR)
	}
	return errors.New("libhdf5: " + message)
}

// kept checks an identifier that outlives the call.
func (c *call) kept(id C.hid_t) C.hid_t {
	c.ok(C.int(min(id, 0)))
	return id
}

// hold checks an identifier, and closes it at the end of the call.
func (c *call) hold(id C.hid_t) C.hid_t {
	if c.kept(id) >= 0 {
		c.ids = append(c.ids, id)
	}
	return id
}

// release closes an identifier that was kept, if it is open.
func (c *call) release(id *C.hid_t) {
	if *id > 0 {
		c.ok(C.H5Idec_ref(*id))
	}
	*id = 0
}

// alloc returns zeroed C memory that lasts to the end of the call.
func (c *call) alloc(size int) []byte {
	p := C.malloc(C.size_t(size + 1))
	c.buffers = append(c.buffers, p)
	b := unsafe.Slice((*byte)(p), size+1)
	clear(b)
	return b[:size]
}

func (c *call) text(s string) *C.char {
	p := C.CString(s)
	c.buffers = append(c.buffers, unsafe.Pointer(p))
	return p
}

// space returns a dataspace of a shape.
func (c *call) space(shape []int) C.hid_t {
	if len(shape) == 0 {
		return c.hold(C.H5Screate(C.H5S_SCALAR))
	}
	return c.hold(C.H5Screate_simple(C.int(len(shape)), dims(shape), nil))
}

// selectRows returns the dataspaces, in memory and in the file, of some rows.
func (c *call) selectRows(dataset C.hid_t, shape []int, from, to int) (memory, file C.hid_t) {
	if len(shape) == 0 {
		return C.H5S_ALL, C.H5S_ALL
	}
	start, count := make([]int, len(shape)), slices.Clone(shape)
	start[0], count[0] = from, to-from
	file = c.hold(C.H5Dget_space(dataset))
	c.ok(C.H5Sselect_hyperslab(file, C.H5S_SELECT_SET, dims(start), nil, dims(count), nil))
	return c.space(count), file
}

// chunkCache returns access properties whose cache holds that many bytes.
func (c *call) chunkCache(size int64) C.hid_t {
	const slots, dropFinishedFirst = 10007, 1
	access := c.hold(C.H5Pcreate(C.H5P_DATASET_ACCESS))
	c.ok(C.H5Pset_chunk_cache(access, slots, C.size_t(max(size, 1<<20)), dropFinishedFirst))
	return access
}

// extent is the dimensions of a dataspace, a chunk or an array type.
type extent [C.H5S_MAX_RANK]C.hsize_t

func (e *extent) shape(rank C.int) []int {
	shape := make([]int, max(rank, 0))
	for i := range shape {
		shape[i] = int(e[i])
	}
	return shape
}

func dims(shape []int) *C.hsize_t {
	d := make([]C.hsize_t, len(shape)+1)
	for i, n := range shape {
		d[i] = C.hsize_t(n)
	}
	return &d[0]
}

func pointer[T any](s []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(s)) }

// visitor is given each name in a walk, and a link's type. False ends the walk.
type visitor func(name string, kind C.int) bool

func (c *call) walk(start func(C.uintptr_t) C.herr_t, v visitor) {
	handle := cgo.NewHandle(v)
	defer handle.Delete()
	c.ok(start(C.uintptr_t(handle)))
}

//export larderVisit
func larderVisit(handle C.uintptr_t, name *C.char, kind C.int) C.int {
	if cgo.Handle(handle).Value().(visitor)(C.GoString(name), kind) {
		return 0
	}
	return 1
}

// larderDecodeLZF returns the decoded size, or 0 if the data is damaged.
//
//export larderDecodeLZF
func larderDecodeLZF(dst unsafe.Pointer, dstSize C.size_t, src unsafe.Pointer, srcSize C.size_t) C.size_t {
	n, _ := lzf.Decode(unsafe.Slice((*byte)(dst), dstSize), unsafe.Slice((*byte)(src), srcSize))
	return C.size_t(n)
}
