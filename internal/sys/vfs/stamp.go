package vfs

import "io/fs"

// Stamp is a file's identity and state on disk. While it stays equal the file is
// taken to be unchanged. It can be compared, and saved in a cache.
type Stamp struct {
	// Inode tells a file from one that took its name. It is 0 where the file system
	// has no such number, and may be used again once the file is gone.
	Inode uint64
	// Size is in bytes, and Modified in Unix nanoseconds.
	Size, Modified int64
}

// StampOf returns the Stamp of the file that info describes.
func StampOf(info fs.FileInfo) Stamp {
	return Stamp{Inode: inode(info), Size: info.Size(), Modified: info.ModTime().UnixNano()}
}
