// Package crc is CRC-32 (IEEE), with the values of hash/crc32. It is faster on
// inputs of a record's size, where that package's fixed costs weigh most, and it
// can sum a large record while copying it.
package crc

// Update returns the checksum of p, going on from sum, which is 0 at the start.
func Update(sum uint32, p []byte) uint32 { return update(sum, p) }
