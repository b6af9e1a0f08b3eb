package blosc

// Unshuffle interleaves planes: src holds the first byte of every element, then
// the second, and so on. Bytes past the last whole element are copied.
func Unshuffle(dst, src []byte, elementSize int) {
	count := len(src) / elementSize
	for plane := 0; plane < elementSize && count > 0; plane++ {
		for i, b := range src[plane*count:][:count] {
			dst[i*elementSize+plane] = b
		}
	}
	copy(dst[count*elementSize:], src[count*elementSize:])
}

// unshuffleBits is Unshuffle with a plane for each bit. Blosc leaves a block as it
// is unless its elements come in eights.
func unshuffleBits(dst, src []byte, elementSize int) {
	count := len(src) / elementSize
	if count%8 != 0 {
		copy(dst, src)
		return
	}
	planeSize := count / 8
	for place := range elementSize {
		planes := src[place*count:][:count]
		for group := range planeSize {
			// A byte from each of eight planes gives a byte of each of eight elements.
			var square uint64
			for bit := range 8 {
				square |= uint64(planes[bit*planeSize+group]) << (8 * bit)
			}
			square = transposeBits(square)
			for i := range 8 {
				dst[(8*group+i)*elementSize+place] = byte(square >> (8 * i))
			}
		}
	}
	copy(dst[count*elementSize:], src[count*elementSize:])
}

// transposeBits transposes a square of 8 by 8 bits, by exchanging the corners of
// its squares of 2, then of 4, then of 8.
func transposeBits(x uint64) uint64 {
	exchange := func(mask uint64, distance int) {
		differ := (x ^ x>>distance) & mask
		x ^= differ | differ<<distance
	}
	exchange(0x00AA00AA00AA00AA, 7)
	exchange(0x0000CCCC0000CCCC, 14)
	exchange(0x00000000F0F0F0F0, 28)
	return x
}
