// Package chaintest shows that backends are interchangeable: a real dataset is
// copied through each in turn, and reads the same from all. It holds only tests.
// Build with the tag lmdb to include LMDB.
package chaintest
