package vfs

import (
	"errors"
	"io/fs"
	"os"
)

// DraftSuffix ends the name of a draft that is made under its destination's lock.
// Whoever holds the lock may remove one, so no user's file should have that name.
const DraftSuffix = ".tmp-larder"

// PublishOptions say how [Publish] treats what is at the destination.
type PublishOptions struct {
	// Replace lets the draft take the place, and the permissions, of what is there.
	// Without it the error for a name that is taken matches fs.ErrExist.
	Replace bool
	// Writable keeps the draft's permissions for its owner, who goes on writing it.
	Writable bool
	// Sidecar ends the name of a cache that lies beside the file, if it can have one.
	// The old one is removed, and the draft's comes along.
	Sidecar string
}

// Publish gives a draft the name dest in one step, and makes that durable. The
// draft is a synced file, or a local directory of them, on the same file system.
// Without Replace, only an [ExclusiveRenamer] settles a race for the name; on any
// other FS the caller must hold dest's lock.
func Publish(fsys FS, draft, dest string, opts PublishOptions) error {
	if _, err := fsys.Stat(dest); err == nil && !opts.Replace {
		return &fs.PathError{Op: "publish", Path: dest, Err: fs.ErrExist}
	}
	dir, _ := Split(dest)
	// The old cache goes first, so that no crash leaves it beside the new file.
	if opts.Sidecar != "" {
		err := fsys.Remove(dest + opts.Sidecar)
		if err == nil {
			err = fsys.SyncDir(dir)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := move(fsys, draft, dest, opts); err != nil {
		return err
	}
	if opts.Sidecar != "" {
		_ = fsys.Rename(draft+opts.Sidecar, dest+opts.Sidecar) // there may be none
	}
	return fsys.SyncDir(dir)
}

func move(fsys FS, draft, dest string, opts PublishOptions) error {
	if renamer, ok := fsys.(ExclusiveRenamer); ok && !opts.Replace {
		return renamer.RenameExclusive(draft, dest)
	}
	if fsys != OS {
		return fsys.Rename(draft, dest)
	}
	info, err := statAndSync(draft)
	if err != nil {
		return err
	}
	old, err := os.Lstat(dest)
	if err != nil {
		return os.Rename(draft, dest)
	}
	if mode := old.Mode(); mode.Type() == info.Mode().Type() {
		if opts.Writable || info.IsDir() {
			mode |= info.Mode() & 0o700
		}
		_ = os.Chmod(draft, mode) // not every file system has modes
		_ = os.Chmod(draft+opts.Sidecar, mode)
	}
	if !old.IsDir() && !info.IsDir() {
		return os.Rename(draft, dest)
	}
	// A rename cannot replace a directory. The old one goes once the swap is durable.
	if err := Exchange(draft, dest); err != nil {
		return err
	}
	dir, _ := Split(dest)
	if err := OS.SyncDir(dir); err != nil {
		return err
	}
	return os.RemoveAll(draft)
}

// RenameExclusive implements [ExclusiveRenamer]. A link fails if the name is taken.
// Where links do not work, as for a directory, the look that Publish took has to do.
func (osFS) RenameExclusive(from, to string) error {
	if _, err := statAndSync(from); err != nil {
		return err
	}
	switch err := os.Link(from, to); {
	case err == nil:
		return os.Remove(from)
	case errors.Is(err, fs.ErrExist) && !IsSymlink(to): // a link to nothing is replaced
		return err
	}
	return os.Rename(from, to)
}

// statAndSync describes a local draft, and makes its entries durable if it is a directory.
func statAndSync(draft string) (fs.FileInfo, error) {
	info, err := os.Stat(draft)
	if err == nil && info.IsDir() {
		err = OS.SyncDir(draft)
	}
	return info, err
}
