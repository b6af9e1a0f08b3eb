//go:build !amd64 || purego

package simd

func withEachKernel(f func()) { f() }
