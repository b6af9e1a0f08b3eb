// Package region shares the start of a file among readers: mapped into memory
// where that is safe and there is room, and through ReadAt elsewhere. It also tells
// the kernel how to read a file that is not in memory.
package region

import (
	"io"
	"runtime/debug"
	"sync/atomic"
	"unsafe"

	"github.com/larderdb/larder/internal/sys/refs"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// Region is a counted reference to a file's bytes. It holds one mapping, or one
// descriptor, or neither if it is a copy.
type Region struct {
	// Data is the mapping or the copy, or nil. Touching a mapping faults if the file
	// has been cut: see [Region.Fault].
	Data   []byte
	advice atomic.Int32 // what the kernel was last told of the mapping
	reads  atomic.Int32 // records expected so far, until they reach busyReads

	refs.Count
	file  vfs.File     // nil if there is Data
	unmap func() error // nil unless Data is a mapping
}

// New takes over f, and maps n bytes of it if it can.
func New(f vfs.File, n int64) *Region {
	n = max(n, 1)
	if m, ok := f.(vfs.Mapper); ok && mayMap(n) && !onNetwork(f) {
		if data, unmap, err := m.Map(int(n)); err == nil {
			_ = f.Close() // it was only read
			held.mappings.Add(1)
			held.bytes.Add(n)
			return newRegion(&Region{Data: data, unmap: unmap})
		}
	}
	return Unmapped(f)
}

// onNetwork reports whether another host can remove f. A mapping of it would then
// fault, where a read fails with an error that says why.
func onNetwork(f vfs.File) bool {
	networked, ok := f.(vfs.Networked)
	return ok && networked.OnNetwork()
}

// Unmapped takes over f, and reads it through ReadAt.
func Unmapped(f vfs.File) *Region {
	held.files.Add(1)
	return newRegion(&Region{file: f})
}

// FromBytes returns a region that holds a copy of a file, which is cheaper than a
// mapping if the file is small.
func FromBytes(data []byte) *Region { return newRegion(&Region{Data: data}) }

func newRegion(r *Region) *Region {
	r.Init(r.free)
	assumeCold()
	return r
}

func (r *Region) free() {
	switch {
	case r.file != nil:
		held.files.Add(-1)
		_ = r.file.Close()
	case r.unmap != nil:
		held.mappings.Add(-1)
		held.bytes.Add(-int64(len(r.Data)))
		_ = r.unmap()
	}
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
	if !ok || r.unmap == nil {
		return 0, false
	}
	at := fault.Addr() - uintptr(unsafe.Pointer(&r.Data[0]))
	return int64(at), at < uintptr(len(r.Data))
}
