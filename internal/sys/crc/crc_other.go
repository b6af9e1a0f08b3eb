//go:build !amd64 || purego

package crc

import "hash/crc32"

func update(sum uint32, p []byte) uint32 { return crc32.Update(sum, crc32.IEEETable, p) }

func updateCopy(sum uint32, dst, src []byte) uint32 {
	copy(dst, src)
	return update(sum, src)
}
