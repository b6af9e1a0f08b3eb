package shuffle

// Split tells which records fall in a share of a dataset.
type Split struct {
	key   uint64
	share float64
}

// NewSplit returns the split of a share from 0 to 1. With one seed, a larger share
// has all the records of a smaller one.
func NewSplit(seed uint64, share float64) Split {
	return Split{key: deriveKey(seed, 0, splitStream, 0, 0), share: share}
}

// Has reports whether a record is in the share. Its key decides, and its number
// only if it has no key.
func (s Split) Has(key []byte, number int) bool {
	hash := draw(s.key, number)
	if len(key) > 0 {
		hash = s.key
		for _, c := range key {
			hash = mix((hash + golden) ^ uint64(c))
		}
	}
	const precision = 53 // the bits that a float64 holds exactly
	return float64(hash>>(64-precision)) < s.share*(1<<precision)
}
