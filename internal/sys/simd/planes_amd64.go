//go:build !purego

package simd

func joinKernel(data []byte, planes *Planes, width, turn int) int {
	n := whole(len(data)/width, 32)
	switch {
	case n == 0:
	case width == 2:
		join16AVX2(&data[0], planes, n, turn)
	case width == 4:
		join32AVX2(&data[0], planes, n, turn)
	case width == 8:
		join64AVX2(&data[0], planes, n, turn)
	}
	return n
}

func splitKernel(data []byte, planes *Planes, width, turn int) int {
	n := whole(len(data)/width, 32)
	switch {
	case n == 0:
	case width == 2:
		split16AVX2(&data[0], planes, n, turn)
	case width == 4:
		split32AVX2(&data[0], planes, n, turn)
	case width == 8:
		split64AVX2(&data[0], planes, n, turn)
	}
	return n
}

// lookUpKernel may load 64 bytes past the last that it needs of rest.
func lookUpKernel(low, high, codes, bitmap, rest []byte, list *List) (n, used int) {
	if n = len(codes) &^ 63; n == 0 || !useAVX512 {
		return 0, 0
	}
	return n, lookUpAVX512(&low[0], &high[0], &codes[0], &bitmap[0], &rest[0], n, list)
}

//go:noescape
func join16AVX2(data *byte, planes *Planes, n, turn int)

//go:noescape
func join32AVX2(data *byte, planes *Planes, n, turn int)

//go:noescape
func join64AVX2(data *byte, planes *Planes, n, turn int)

//go:noescape
func split16AVX2(data *byte, planes *Planes, n, turn int)

//go:noescape
func split32AVX2(data *byte, planes *Planes, n, turn int)

//go:noescape
func split64AVX2(data *byte, planes *Planes, n, turn int)

//go:noescape
func lookUpAVX512(low, high, codes, bitmap, rest *byte, n int, list *List) int
