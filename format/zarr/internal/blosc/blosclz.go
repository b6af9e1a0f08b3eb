package blosc

import "errors"

// A BloscLZ token has a length in its top three bits, and in the other five the
// high part of a distance or, if the length is 0, a count of literals.
const (
	lengthShift = 5
	lowBits     = 1<<lengthShift - 1
	longLength  = 7         // more bytes add to the length
	farDistance = 1<<13 - 1 // two more bytes add to the distance
)

var errBloscLZ = errors.New("its BloscLZ stream is damaged")

func decodeBloscLZ(dst, src []byte) (written int, _ error) {
	at := 0
	next := func() int { // past the end it gives zeros, which the checks of at catch
		at++
		if at > len(src) {
			return 0
		}
		return int(src[at-1])
	}
	for at < len(src) {
		token := next()
		length := token >> lengthShift
		if length == 0 || at == 1 { // the first token's top bits are a marker
			n := token&lowBits + 1
			if n > len(src)-at || n > len(dst)-written {
				return 0, errBloscLZ
			}
			written += copy(dst[written:], src[at:at+n])
			at += n
			continue
		}
		for more := length == longLength; more; {
			extra := next()
			length += extra
			more = extra == 0xFF
		}
		distance := (token&lowBits)<<8 | next()
		if distance == farDistance {
			distance += next() << 8
			distance += next()
		}
		start, end := written-distance-1, written+length+2
		if at > len(src) || start < 0 || end > len(dst) {
			return 0, errBloscLZ
		}
		for written < end { // a match may overlap what it writes
			written += copy(dst[written:end], dst[start:written])
		}
	}
	return written, nil
}
