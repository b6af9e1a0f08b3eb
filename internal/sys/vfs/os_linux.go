package vfs

import "golang.org/x/sys/unix"

func (f osFile) OnNetwork() bool {
	var stat unix.Statfs_t
	return unix.Fstatfs(int(f.Fd()), &stat) == nil && isNetworkType(uint32(stat.Type))
}

func isNetworkType(magic uint32) bool {
	const lustre, gpfs, beeGFS, gfs2, panFS, weka = 0x0bd00bd0, 0x47504653, 0x19830326, 0x01161970, 0xaad7aaea, 0x18031977
	switch magic {
	case unix.NFS_SUPER_MAGIC, unix.SMB_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC,
		unix.AFS_SUPER_MAGIC, unix.AFS_FS_MAGIC, unix.V9FS_MAGIC, unix.OCFS2_SUPER_MAGIC, lustre, gpfs, beeGFS, gfs2, panFS, weka,
		unix.FUSE_SUPER_MAGIC: // GlusterFS, SSHFS and mounted buckets
		return true
	}
	return false
}

func exchangeAtomically(a, b string) bool {
	return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE) == nil
}

// minWriteback is the size of write after which the disk is set to work at once.
const minWriteback = 192 << 10

// Write starts writeback after a large write, so that the disk works while the
// next buffer fills and Sync has little left to wait for.
func (f guardedFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	if err == nil && n >= minWriteback {
		_ = unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE) // Sync reports any failure
	}
	return n, err
}

// Sync drops the file's cached pages if it fails. Linux marks them clean though
// the disk lacks them, and the next writer's recovery must not trust them.
func (f guardedFile) Sync() error {
	err := f.File.Sync()
	if err != nil {
		_ = unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED)
	}
	return err
}
