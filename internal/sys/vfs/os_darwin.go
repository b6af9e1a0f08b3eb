package vfs

import "golang.org/x/sys/unix"

func (f osFile) OnNetwork() bool {
	var stat unix.Statfs_t
	return unix.Fstatfs(int(f.Fd()), &stat) == nil && stat.Flags&unix.MNT_LOCAL == 0
}

func exchangeAtomically(a, b string) bool { return unix.RenamexNp(a, b, unix.RENAME_SWAP) == nil }
