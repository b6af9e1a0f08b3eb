package prefetch

import "unsafe"

// Value starts loading what p points to, if anything.
func Value[T any](p *T) {
	if p != nil {
		lines((*byte)(unsafe.Pointer(p)), int(unsafe.Sizeof(*p)))
	}
}
