//go:build !amd64 || purego

package simd

func uint8ToFloat32Kernel([]float32, []byte) int      { return 0 }
func packBitsKernel(_, _ []byte) int                  { return 0 }
func unpackBitsKernel(_, _ []byte) int                { return 0 }
func prefixSumKernel(_, _ []byte, _ int) int          { return 0 }
func unshuffleKernel(_, _ []byte, _ int) int          { return 0 }
func squeezeKernel(_, _, _ []byte) (n, used int)      { return 0, 0 }
func expandKernel(_, _ []byte, at int) (n, newAt int) { return 0, at }
