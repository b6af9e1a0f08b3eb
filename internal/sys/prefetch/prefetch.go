// Package prefetch asks the processor to load memory before it is needed.
package prefetch

// Bytes starts loading b into the cache. It is only a hint and never faults.
func Bytes(b []byte) {
	if len(b) > 0 {
		lines(&b[0], len(b))
	}
}

// Ends starts loading the first and last byte of b, and so finding their pages.
func Ends(b []byte) {
	if len(b) > 0 {
		pair(&b[0], &b[len(b)-1])
	}
}
