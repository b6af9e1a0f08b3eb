//go:build !purego

package simd

// withEachKernel runs f with and without AVX-512, if the processor has that.
func withEachKernel(f func()) {
	f()
	if useAVX512 {
		useAVX512 = false
		defer func() { useAVX512 = true }()
		f()
	}
}
