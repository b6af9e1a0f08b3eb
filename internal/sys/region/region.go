// Package region shares the start of a file among readers: mapped into memory
// where the file system can do that, and through ReadAt elsewhere.
package region

import (
	"io"
	"math"
	"runtime/debug"
	"sync/atomic"
	"unsafe"

	"github.com/larderdb/larder/internal/sys/refs"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// Region is a counted reference to a file's bytes.
type Region struct {
	refs.Count
	// Data is the mapping, or nil. Touching it faults if the file has been cut:
	// see [Region.Fault].
	Data []byte

	file  vfs.File // nil if mapped, so that a region costs no descriptor
	unmap func() error
	reads atomic.Int64 // records expected so far, until they reach busyReads
	huge  atomic.Bool  // whether the kernel is advised to use huge pages
}

// New takes over f, and maps n bytes of it if it can.
func New(f vfs.File, n int64) *Region {
	r := Unmapped(f)
	if m, ok := f.(vfs.Mapper); ok && n <= math.MaxInt {
		if data, unmap, err := m.Map(max(int(n), 1)); err == nil {
			r.Data, r.unmap, r.file = data, unmap, nil
			mapped.Add(int64(len(data)))
			_ = f.Close() // it was only read
		}
	}
	return r
}

// Unmapped takes over f, and reads it through ReadAt.
func Unmapped(f vfs.File) *Region {
	r := &Region{file: f}
	r.Init(r.free)
	return r
}

func (r *Region) free() {
	if r.file != nil {
		_ = r.file.Close()
		return
	}
	mapped.Add(-int64(len(r.Data)))
	_ = r.unmap()
}

// ReadAt implements io.ReaderAt. A fault reads as the end of the file.
func (r *Region) ReadAt(p []byte, off int64) (n int, err error) {
	if r.file != nil {
		return r.file.ReadAt(p, off)
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recovered := recover(); recovered != nil {
			if _, ok := r.Fault(recovered); !ok {
				panic(recovered)
			}
			n, err = 0, io.EOF
		}
	}()
	if n = copy(p, r.Data[min(off, int64(len(r.Data))):]); n < len(p) {
		err = io.EOF
	}
	return n, err
}

// Fault reports whether a recovered panic is a fault in this mapping, and where.
// The goroutine must have called debug.SetPanicOnFault.
func (r *Region) Fault(recovered any) (offset int64, ok bool) {
	fault, ok := recovered.(interface{ Addr() uintptr })
	if !ok || r.Data == nil {
		return 0, false
	}
	at := fault.Addr() - uintptr(unsafe.Pointer(&r.Data[0]))
	return int64(at), at < uintptr(len(r.Data))
}
