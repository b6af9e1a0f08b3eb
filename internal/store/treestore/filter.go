package treestore

import "hash/maphash"

// filter is a Bloom filter of a store's keys, which spares a load in no order
// most searches for repeats. Its size is fixed: past some ten million keys it
// rules out fewer and fewer, and is never wrong.
type filter struct {
	seed  maphash.Seed
	words *[1 << 19]uint64
}

// probe returns the key's four bits, all in one word so as to miss the cache once.
func (f *filter) probe(key []byte) (word *uint64, bits uint64) {
	if f.words == nil {
		f.seed, f.words = maphash.MakeSeed(), new([1 << 19]uint64)
	}
	h := maphash.Bytes(f.seed, key)
	return &f.words[h>>45], 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63)
}

func (f *filter) add(key []byte) {
	word, bits := f.probe(key)
	*word |= bits
}

func (f *filter) mayHave(key []byte) bool {
	word, bits := f.probe(key)
	return *word&bits == bits
}
