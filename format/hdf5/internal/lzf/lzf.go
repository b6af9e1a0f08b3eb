// Package lzf decodes LZF, the compression that h5py adds to HDF5.
//
// The data is a run of tokens. A first byte below 32 announces that many literal
// bytes, plus one. Otherwise its top 3 bits are the length of a match less 2,
// with the next byte added if they are 7, and its low 5 bits and one more byte
// are the distance less 1.
package lzf

import "errors"

var errDamaged = errors.New("damaged LZF data")

// Decode decodes src into dst and returns the decoded size. If that is more
// than len(dst), the contents of dst mean nothing: a nil dst asks for the size.
func Decode(dst, src []byte) (int, error) {
	n := 0
	for len(src) > 0 {
		control := int(src[0])
		src = src[1:]
		if control < 32 {
			length := control + 1
			if length > len(src) {
				return 0, errDamaged
			}
			if n+length <= len(dst) {
				copy(dst[n:], src[:length])
			}
			n, src = n+length, src[length:]
			continue
		}
		length := control>>5 + 2
		if length == 9 && len(src) > 0 {
			length, src = length+int(src[0]), src[1:]
		}
		if len(src) == 0 {
			return 0, errDamaged
		}
		from := n - (control&31<<8 | int(src[0])) - 1
		if src = src[1:]; from < 0 {
			return 0, errDamaged
		}
		// A match may overlap its own output.
		for at, end := n, n+length; at < end && end <= len(dst); {
			at += copy(dst[at:end], dst[from:at])
		}
		n += length
	}
	return n, nil
}
