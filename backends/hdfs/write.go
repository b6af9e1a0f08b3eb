package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/colinmarc/hdfs/v2"

	"github.com/larderdb/larder/internal/store/netio"
)

// maxWrite bounds one call of the client's, which copies and keeps all that it is given.
const maxWrite = 1 << 20

// writeFile is a vfs.WriteFile. Any failure to send or sync data is final.
type writeFile struct {
	cluster   *cluster
	blockSize int64

	mu     sync.Mutex // guards the fields below; unexported methods but moved need it held
	url    string
	name   string
	out    *hdfs.FileWriter
	size   int64 // of the file, with all that out has taken
	dirty  bool
	failed error
}

// reveal syncs what this process has written to a file, since HDFS shows nothing
// before that, even to the writer.
func (c *cluster) reveal(name string) {
	if w, ok := c.writing.Load(name); ok {
		_ = w.(*writeFile).Sync() // its next call reports a failure
	}
}

func (w *writeFile) Write(p []byte) (n int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.failed == nil && n < len(p) {
		var sent int
		sent, err = w.send(p[n:])
		n += sent
		w.failed = pathError("write", w.url, err)
	}
	return n, w.failed
}

// send writes some of p, within one block.
func (w *writeFile) send(p []byte) (int, error) {
	used := w.size % w.blockSize
	// A later sync would reach only the block that is open then.
	if used == 0 && w.dirty {
		if err := w.out.Sync(); err != nil {
			return 0, err
		}
	}
	n, err := w.out.Write(p[:min(int64(len(p)), maxWrite, w.blockSize-used)])
	w.size += int64(n)
	w.dirty = true

	// The NameNode puts off a new block while DataNodes have not reported the earlier ones.
	// The client forgets its last block on asking, so it cannot ask again.
	var java hdfs.Error
	if errors.As(err, &java) && java.Method() == "addBlock" && passing(err) {
		if err = w.closeByRecovery(); err == nil {
			err = w.reopen()
		}
	}
	return n, err
}

// closeByRecovery has the NameNode close a file of which the DataNodes have every byte.
func (w *writeFile) closeByRecovery() error {
	return w.cluster.change("close", w.url, func(name string) error {
		if err := w.cluster.recoverLease(w.url); err != nil {
			return finalError{err} // it has been waited for already
		}
		info, err := w.cluster.hdfs.Stat(name)
		if err == nil && info.Size() != w.size {
			return finalError{fmt.Errorf("it has %d bytes after the recovery of its lease, but %d were written", info.Size(), w.size)}
		}
		return err
	})
}

// reopen goes on at the end of the closed file.
func (w *writeFile) reopen() error {
	return w.cluster.change("append", w.url, func(name string) error {
		out, err := w.cluster.hdfs.Append(name)
		if err == nil {
			w.out = out
		}
		return err
	})
}

// Sync is Hadoop's hsync: the DataNodes write through to their disks, and the
// NameNode logs the new length. Only the second part may be repeated.
func (w *writeFile) Sync() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failed == nil && w.dirty {
		if w.failed = pathError("sync", w.url, w.out.Sync()); w.failed == nil {
			w.failed = w.cluster.do("sync", w.url, func(string) error { return w.out.Hsync() })
		}
		w.dirty = false
	}
	return w.failed
}

// ChunkSize implements vfs.Chunked. A DataNode has one checksum for each 512 bytes,
// and writes it after them. If it dies in between, it drops the whole chunk when it starts.
func (*writeFile) ChunkSize() int { return 512 }

// Movable implements vfs.Movable: the NameNode knows an open file by its id. Closing and
// appending each move the last replica on its disk, and a DataNode can drop a replica
// that is read just then (HDFS-17342).
func (*writeFile) Movable() {}

// moved takes note of the file's new URL and path.
func (w *writeFile) moved(url, name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.url, w.name = url, name
	w.cluster.writing.Store(name, w)
}

// Close leaves a failed file open, for the next writer's lease recovery.
func (w *writeFile) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cluster.writing.CompareAndDelete(w.name, w)
	err := w.failed
	if err == nil {
		// Only the first try names the last block. If that one came too early for the
		// NameNode to take note, no later one can succeed.
		err = netio.Retry(context.Background(), reportDelay, hdfs.IsErrReplicating, w.out.Close)
		if errors.Is(err, hdfs.ErrReplicating) {
			err = w.closeByRecovery()
		}
		err = pathError("close", w.url, err)
	}
	w.failed = pathError("write", w.url, fs.ErrClosed)
	return err
}
