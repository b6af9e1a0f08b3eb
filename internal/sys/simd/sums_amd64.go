//go:build !purego

package simd

// The kernels by the width of their elements. Those in this file count in bytes.
var (
	prefixSums = [...]func(dst, src *byte, n int){1: prefixSum8AVX2, 2: prefixSum16AVX2, 4: prefixSum32AVX2, 8: prefixSum64AVX2}
	nearSums   = [...]func(data *byte, n int, shuffles *[4][16]byte){1: nearSum8AVX2, 2: nearSum16AVX2, 4: nearSum32AVX2, 8: nearSum64AVX2}
	adds       = [...]func(dst, a, b *byte, n int){1: add8AVX2, 2: add16AVX2, 4: add32AVX2, 8: add64AVX2}
	wideAdds   = [...]func(dst, a, b *byte, n int){1: addWide8AVX2, 2: addWide16AVX2, 4: addWide32AVX2, 8: addWide64AVX2}
	subtracts  = [...]func(dst, a, b *byte, n int){1: subtract8AVX2, 2: subtract16AVX2, 4: subtract32AVX2, 8: subtract64AVX2}
)

// nearShuffles has, for each lag of 2 to 16 bytes, the PSHUFB controls that move
// a vector up by one, two and four lags, and the one that repeats its last lag.
var nearShuffles = func() (table [17][4][16]byte) {
	for lag := 2; lag <= 16; lag++ {
		for i := range 16 {
			for k := range 3 {
				table[lag][k][i] = byte(max(i-lag<<k, -1)) // a negative one gives zero
			}
			table[lag][3][i] = byte(16 - lag + i%lag)
		}
	}
	return table
}()

func prefixSumKernel(dst, src []byte, width int) int {
	n := whole(len(src), 32)
	if n > 0 {
		prefixSums[width](&dst[0], &src[0], n)
	}
	return n
}

// runningSumKernel takes a lag of two or more bytes, and less than all of data.
func runningSumKernel(data []byte, width, lag int) int {
	if lag <= 16 {
		n := whole(len(data), 16)
		if n > 0 {
			nearSums[width](&data[0], n, &nearShuffles[lag])
		}
		return n
	}
	// A vector must not be longer than the lag.
	add, n := wideAdds[width], whole(len(data)-lag, 32)
	if lag < 32 {
		add, n = adds[width], whole(len(data)-lag, 16)
	}
	if n > 0 {
		add(&data[lag], &data[lag], &data[0], n)
	}
	return lag + n
}

func subtractKernel(dst, a, b []byte, width int) int {
	n := whole(len(a), 32)
	if n > 0 {
		subtracts[width](&dst[0], &a[0], &b[0], n)
	}
	return n
}

//go:noescape
func prefixSum8AVX2(dst, src *byte, n int)

//go:noescape
func prefixSum16AVX2(dst, src *byte, n int)

//go:noescape
func prefixSum32AVX2(dst, src *byte, n int)

//go:noescape
func prefixSum64AVX2(dst, src *byte, n int)

//go:noescape
func nearSum8AVX2(data *byte, n int, shuffles *[4][16]byte)

//go:noescape
func nearSum16AVX2(data *byte, n int, shuffles *[4][16]byte)

//go:noescape
func nearSum32AVX2(data *byte, n int, shuffles *[4][16]byte)

//go:noescape
func nearSum64AVX2(data *byte, n int, shuffles *[4][16]byte)

//go:noescape
func add8AVX2(dst, a, b *byte, n int)

//go:noescape
func add16AVX2(dst, a, b *byte, n int)

//go:noescape
func add32AVX2(dst, a, b *byte, n int)

//go:noescape
func add64AVX2(dst, a, b *byte, n int)

//go:noescape
func addWide8AVX2(dst, a, b *byte, n int)

//go:noescape
func addWide16AVX2(dst, a, b *byte, n int)

//go:noescape
func addWide32AVX2(dst, a, b *byte, n int)

//go:noescape
func addWide64AVX2(dst, a, b *byte, n int)

//go:noescape
func subtract8AVX2(dst, a, b *byte, n int)

//go:noescape
func subtract16AVX2(dst, a, b *byte, n int)

//go:noescape
func subtract32AVX2(dst, a, b *byte, n int)

//go:noescape
func subtract64AVX2(dst, a, b *byte, n int)
