//go:build !amd64 || purego

package simd

func uint8ToFloat32Kernel([]float32, []byte) int                  { return 0 }
func packBitsKernel(_, _ []byte) int                              { return 0 }
func unpackBitsKernel(_, _ []byte) int                            { return 0 }
func squeezeKernel(_, _, _ []byte) (n, used int)                  { return 0, 0 }
func expandKernel(_, _ []byte, at int) (n, newAt int)             { return 0, at }
func padKernel(_, _ []uint32, _ []int, _ int, _ uint32) int       { return 0 }
func prefixSumKernel(_, _ []byte, _ int) int                      { return 0 }
func runningSumKernel(_ []byte, _, _ int) int                     { return 0 }
func subtractKernel(_, _, _ []byte, _ int) int                    { return 0 }
func unpackBlocksKernel(_, _, _ []byte, _ int) (blocks, used int) { return 0, 0 }
func unpackCodesKernel(_, _ []byte, _ int, _ byte) int            { return 0 }
func joinKernel(_ []byte, _ *Planes, _, _ int) int                { return 0 }
func splitKernel(_ []byte, _ *Planes, _, _ int) int               { return 0 }
func lookUpKernel(_, _, _, _, _ []byte, _ *List) (n, used int)    { return 0, 0 }
func transposeKernel(_ *Tile, _ *[TileRows]Row, _, _, _ int) bool { return false }

func hasDictKernel() bool                                  { return false }
func dictKernel(_ []uint32, _ []byte, at int, _ *Dict) int { return at }

func stepKernel(_ *Lanes, _ *Tables, _ int, _, _, _ *Row) bool { return false }

// MinLanes returns the fewest streams that are faster in lockstep than one by one.
func MinLanes() int { return minPlainLanes }
