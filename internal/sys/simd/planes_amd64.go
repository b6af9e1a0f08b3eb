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

// lookUpKernel needs rest to end with the codes, so that a vector loaded from it stays inside.
func lookUpKernel(low, high, codes, bitmap, rest []byte, list *List) (n, used int) {
	if n = whole(len(codes), 64); useAVX512 && n > 0 {
		used = lookUpAVX512(&low[0], &high[0], &codes[0], &bitmap[0], &rest[0], n, list)
	} else if n = whole(len(codes), 32); n > 0 {
		used = lookUpAVX2(&low[0], &high[0], &codes[0], &bitmap[0], &rest[0], n, list, &spread)
	}
	return n, used
}

//go:noescape
func lookUpAVX2(low, high, codes, bitmap, rest *byte, n int, list *List, table *[257][8]byte) int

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
