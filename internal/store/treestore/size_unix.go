//go:build unix

package treestore

import (
	"io/fs"
	"syscall"
)

// allocated returns the bytes of a file that are not holes.
func allocated(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Blocks * 512 }
