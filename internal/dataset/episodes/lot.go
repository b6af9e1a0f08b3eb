package episodes

import "hash/crc32"

// Mix is the output function of SplitMix64, on which the documented draws rest.
func Mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Fraction returns the top bits of a word as a number in [0, 1).
func Fraction(word uint64) float64 { return float64(word>>11) / (1 << 53) }

// Lot returns a number in [0, 1) that depends only on an episode's id.
func Lot(id []byte) float64 { return Fraction(Mix(uint64(crc32.ChecksumIEEE(id)))) }
