package store

// KeyFinder is a Reader that can say cheaply which keys it lacks.
type KeyFinder interface {
	// Has reports whether the store has the key.
	Has(key []byte) (bool, error)
	// KeyBound bounds the keys of the numbered records.
	KeyBound() KeyBound
}

// KeyHasher is a Reader that can list its keys' hashes without reading its records.
type KeyHasher interface {
	// KeyHashes appends logindex.Hash of each key, reserved or not, in any order. It
	// fails if damage hides a key.
	KeyHashes(dst []uint32) ([]uint32, error)
}

// KeyNumberer is a Reader that can tell a key's record number.
type KeyNumberer interface {
	// Number returns the number of the record with key, or kv.ErrNotFound. A reserved
	// record has none.
	Number(key []byte) (int, error)
}

// KeyBound is the start of the greatest of some keys, padded with zeros. Keys
// often rise with time, and then a new one is known to be new without a lookup.
type KeyBound [32]byte

// Below reports whether key is greater than every key that b bounds.
func (b *KeyBound) Below(key []byte) bool {
	n := min(len(key), len(b))
	return string(key[:n]) > string(b[:n])
}

// Raise makes b bound key too.
func (b *KeyBound) Raise(key []byte) {
	if b.Below(key) {
		clear(b[copy(b[:], key):])
	}
}
