package hdfs

import (
	"context"
	"io/fs"
	"sync"

	"github.com/colinmarc/hdfs/v2"

	"github.com/larderdb/larder/internal/store/netio"
)

// writeFile is a vfs.WriteFile. Any failure to send or sync data is final.
type writeFile struct {
	cluster   *cluster
	url, name string

	mu     sync.Mutex
	out    *hdfs.FileWriter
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
	// The client copies and keeps whatever one call gives it.
	for w.failed == nil && n < len(p) {
		var sent int
		sent, err = w.out.Write(p[n:min(n+1<<20, len(p))])
		n, w.dirty, w.failed = n+sent, true, pathError("write", w.url, err)
	}
	return n, w.failed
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

// Close leaves a failed file open, for the next writer's lease recovery.
func (w *writeFile) Close() error {
	w.cluster.writing.CompareAndDelete(w.name, w)
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.failed
	if err == nil {
		err = pathError("close", w.url, netio.Retry(context.Background(), w.cluster.timeout, hdfs.IsErrReplicating, w.out.Close))
	}
	w.failed = pathError("write", w.url, fs.ErrClosed)
	return err
}
