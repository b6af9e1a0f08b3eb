package simd

import (
	"encoding/binary"
	"slices"
)

// In this file elements are integers of 1, 2, 4 or 8 bytes, and arithmetic wraps.

// Difference sets each element of dst to that of src less the one lag elements
// before it, if there is one. The two must not overlap.
func Difference(dst, src []byte, width, lag int) {
	dst = slices.Clip(dst)[:len(src)]
	first := copy(dst, src[:min(lag, len(src)/width)*width])
	dst, later := dst[first:], src[first:]
	n := subtractKernel(dst, later, src, width)
	switch dst, later, src = dst[n:], later[n:], src[n:]; width {
	case 1:
		subtract(dst, later, src)
	case 2:
		subtract(Words[uint16](dst), Words[uint16](later), Words[uint16](src))
	case 4:
		subtract(Words[uint32](dst), Words[uint32](later), Words[uint32](src))
	default:
		subtract(Words[uint64](dst), Words[uint64](later), Words[uint64](src))
	}
}

func subtract[T Word](dst, a, b []T) {
	dst, b = dst[:len(a)], b[:len(a)]
	for i, v := range a {
		dst[i] = v - b[i]
	}
}

// PrefixSum sets each element of dst to the sum of those of src up to and
// including it. The two may be the same.
func PrefixSum(dst, src []byte, width int) {
	dst = slices.Clip(dst)[:len(src)]
	prefixSumPlain(dst, src, width, prefixSumKernel(dst, src, width))
}

// prefixSumPlain goes on from the first bytes of dst, which are done.
func prefixSumPlain(dst, src []byte, width, done int) {
	switch width {
	case 1:
		prefixSum(dst, src, done)
	case 2:
		prefixSum(Words[uint16](dst), Words[uint16](src), done/2)
	case 4:
		prefixSum(Words[uint32](dst), Words[uint32](src), done/4)
	default:
		prefixSum(Words[uint64](dst), Words[uint64](src), done/8)
	}
}

func prefixSum[T Word](dst, src []T, done int) {
	var sum T
	if done > 0 {
		sum = dst[done-1]
	}
	dst = dst[done:len(src)]
	for i, v := range src[done:] {
		sum += v
		dst[i] = sum
	}
}

// RunningSum undoes [Difference], in place.
func RunningSum(data []byte, width, lag int) {
	if lag == 1 {
		PrefixSum(data, data, width)
	} else if lag < len(data)/width {
		lag *= width
		done := max(runningSumKernel(data, width, lag), lag)
		runningSumPlain(data[done-lag:], width, lag)
	}
}

// runningSumPlain takes a lag in bytes.
func runningSumPlain(data []byte, width, lag int) {
	switch width {
	case 1:
		for ; lag >= 8 && len(data) >= lag+8; data = data[8:] {
			binary.LittleEndian.PutUint64(data[lag:], addBytes(binary.LittleEndian.Uint64(data), binary.LittleEndian.Uint64(data[lag:])))
		}
		runningSum(data, lag)
	case 2:
		runningSum(Words[uint16](data), lag/2)
	case 4:
		runningSum(Words[uint32](data), lag/4)
	default:
		runningSum(Words[uint64](data), lag/8)
	}
}

func runningSum[T Word](data []T, lag int) {
	later := data[lag:]
	for i := range later {
		later[i] += data[i]
	}
}

// addBytes adds eight pairs of bytes, keeping each carry out of the next byte.
func addBytes(a, b uint64) uint64 {
	const top = 0x80 * ones
	return (a&^top + b&^top) ^ (a^b)&top
}
