package hdfs

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"syscall"

	"github.com/larderdb/larder/internal/sys/vfs"
)

// session is a vfs.FS on a cluster.
type session struct {
	*cluster
	ctx context.Context
}

// context returns what may end a wait for the NameNode. Stores outlive the context
// that opened them, so one that has already ended ends nothing.
func (s session) context() context.Context {
	if s.ctx.Err() != nil {
		return context.Background()
	}
	return s.ctx
}

func (c *cluster) Open(url string) (vfs.File, error) {
	f := &file{cluster: c, url: url}
	if err := c.do("open", url, f.reopen); err != nil {
		return nil, err
	}
	return f, nil
}

func (c *cluster) Create(url string) (vfs.WriteFile, error) {
	return c.openForWriting("create", url, func(w *writeFile) error {
		// A new file takes on its directory's erasure coding.
		if _, err := c.statReplicated(path.Dir(w.name)); err != nil {
			return err
		}
		w.blockSize = c.blockSize
		for {
			var err error
			if w.out, err = c.hdfs.CreateFile(w.name, c.replication, c.blockSize, 0o666&^c.umask); !errors.Is(err, fs.ErrExist) {
				return err
			}
			if err := c.hdfs.Remove(w.name); err != nil {
				return err
			}
		}
	})
}

func (c *cluster) Append(url string) (vfs.WriteFile, error) {
	return c.openForWriting("append", url, func(w *writeFile) error {
		info, err := c.statReplicated(w.name)
		if err != nil {
			return err
		} else if info.IsDir() {
			return finalError{syscall.EISDIR}
		}
		w.size = info.Size()
		w.blockSize = int64(fileStatus(info).GetBlocksize()) //nolint:gosec // Java's long
		if w.size%w.blockSize != 0 {
			if err := c.awaitReplicas(w.name, int(fileStatus(info).GetBlockReplication())); err != nil {
				return err
			}
		}
		w.out, err = c.hdfs.Append(w.name)
		return err
	})
}

func (c *cluster) openForWriting(op, url string, open func(*writeFile) error) (vfs.WriteFile, error) {
	w := &writeFile{cluster: c, url: url}
	err := c.change(op, url, func(name string) error {
		w.name = name
		return open(w)
	})
	if err != nil {
		return nil, err
	}
	c.writing.Store(w.name, w)
	return w, nil
}

// Truncate repeats its request until the DataNodes have cut the last block.
func (c *cluster) Truncate(url string, size int64) error {
	return c.change("truncate", url, func(name string) error {
		done, err := c.hdfs.Truncate(name, size)
		if err == nil && !done {
			return errPending
		}
		return err
	})
}

// Stat gives, for a file that is being written, at least the length last synced.
func (s session) Stat(url string) (info fs.FileInfo, err error) {
	err = s.doContext(s.context(), "stat", url, func(name string) error {
		s.reveal(name)
		info, err = s.hdfs.Stat(name)
		return err
	})
	return info, err
}

func (s session) List(url string) (entries []fs.DirEntry, err error) {
	err = s.doContext(s.context(), "list", url, func(name string) error {
		dir, err := s.hdfs.Open(name)
		if err != nil {
			return err
		}
		if !dir.Stat().IsDir() {
			return syscall.ENOTDIR
		}
		infos, err := dir.Readdir(0)
		for _, info := range infos {
			entries = append(entries, fs.FileInfoToDirEntry(info))
		}
		return err
	})
	return entries, err
}

// Mkdir also makes missing parents, as Hadoop's own clients do.
func (c *cluster) Mkdir(url string) error {
	return c.do("mkdir", url, func(name string) error {
		mode := 0o777 &^ c.umask
		err := c.hdfs.Mkdir(name, mode)
		if errors.Is(err, fs.ErrNotExist) {
			err = cmp.Or(c.hdfs.MkdirAll(path.Dir(name), mode), c.hdfs.Mkdir(name, mode))
		}
		return err
	})
}

func (c *cluster) Rename(from, to string) error {
	_, target, err := splitURL(to)
	if err != nil {
		return err
	}
	return c.change("rename", from, func(name string) error {
		if err := c.hdfs.Rename(name, target); err != nil {
			return err
		}
		if w, ok := c.writing.LoadAndDelete(name); ok {
			w.(*writeFile).moved(to, target)
		}
		return nil
	})
}

func (c *cluster) Remove(url string) error { return c.change("remove", url, c.hdfs.Remove) }

// SyncDir does nothing: the NameNode logs each change before it answers.
func (*cluster) SyncDir(string) error { return nil }

// ReadOnly keeps readers from saving indexes.
func (*cluster) ReadOnly(string) bool { return true }
