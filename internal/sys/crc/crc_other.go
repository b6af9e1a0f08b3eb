//go:build !amd64 || purego

package crc

import "hash/crc32"

func update(sum uint32, p []byte) uint32 { return crc32.Update(sum, crc32.IEEETable, p) }
