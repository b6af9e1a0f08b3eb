package codec

import (
	"encoding/binary"

	"github.com/larderdb/larder/internal/sys/simd"
)

// subtract sets each element of dst to that of src less the one lag before it.
func subtract(dst, src []byte, width, lag int) {
	switch width {
	case 1:
		subtractWords(dst, src, lag)
	case 2:
		subtractWords(simd.Words[uint16](dst), simd.Words[uint16](src), lag)
	case 4:
		subtractWords(simd.Words[uint32](dst), simd.Words[uint32](src), lag)
	default:
		subtractWords(simd.Words[uint64](dst), simd.Words[uint64](src), lag)
	}
}

func subtractWords[T simd.Word](dst, src []T, lag int) {
	lag = copy(dst, src[:min(lag, len(src))])
	dst, earlier := dst[lag:len(src)], src[:len(src)-lag]
	for i, v := range src[lag:] {
		dst[i] = v - earlier[i]
	}
}

// addRows undoes subtract, in place.
func addRows(data []byte, width, lag int) {
	switch width {
	case 1:
		// Add eight bytes at once, keeping each carry out of the next byte.
		const top = 0x8080808080808080
		for ; lag >= 8 && len(data) >= lag+8; data = data[8:] {
			a, b := binary.LittleEndian.Uint64(data), binary.LittleEndian.Uint64(data[lag:])
			binary.LittleEndian.PutUint64(data[lag:], (a&^top+b&^top)^(a^b)&top)
		}
		addWords(data, lag)
	case 2:
		addWords(simd.Words[uint16](data), lag)
	case 4:
		addWords(simd.Words[uint32](data), lag)
	default:
		addWords(simd.Words[uint64](data), lag)
	}
}

func addWords[T simd.Word](data []T, lag int) {
	later := data[min(lag, len(data)):]
	for i := range later {
		later[i] += data[i]
	}
}

// splitPlanes writes every element's first byte, then every second byte, and so on.
func splitPlanes(dst, src []byte, width int) {
	n := len(src) / width
	for j := range width {
		plane := dst[j*n : (j+1)*n]
		for i := range plane {
			plane[i] = src[i*width+j]
		}
	}
}
