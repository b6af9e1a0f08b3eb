package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"

	"github.com/colinmarc/hdfs/v2"

	"github.com/larderdb/larder/internal/store/netio"
)

var errReplaced = fmt.Errorf("another file has replaced the one that is open: %w", fs.ErrNotExist)

func fileStatus(info fs.FileInfo) *hdfs.FileStatus { return info.Sys().(*hdfs.FileStatus) }

func fileID(info fs.FileInfo) uint64 { return fileStatus(info).GetFileId() }

// file is a vfs.File. Between reads it holds no connection to a DataNode, each of
// which would take one of the DataNode's few thousand threads.
type file struct {
	cluster *cluster
	url     string
	ahead   netio.ReadAhead

	mu sync.Mutex
	id uint64
	in *hdfs.FileReader // knows the file's length and blocks; nil if they must be asked for
}

func (f *file) reopen(name string) error {
	f.cluster.reveal(name)
	in, err := f.cluster.hdfs.Open(name)
	if err != nil {
		return err
	}
	if f.id != 0 && f.id != fileID(in.Stat()) {
		return errReplaced
	}
	if err := checkReplicated(in.Stat()); err != nil && !in.Stat().IsDir() {
		return err
	}
	f.in = in
	f.id = fileID(in.Stat())
	return nil
}

func (f *file) Stat() (fs.FileInfo, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.cluster.do("stat", f.url, f.reopen); err != nil {
		return nil, err
	}
	return f.in.Stat(), nil
}

func (f *file) ReadAt(p []byte, off int64) (int, error) {
	return f.ahead.ReadAt(p, off, func(p []byte, off int64) (int, error) { return f.read(context.Background(), p, off) })
}

func (f *file) read(ctx context.Context, p []byte, off int64) (n int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	suspected := false
	err = f.cluster.doContext(ctx, "read", f.url, func(name string) (err error) {
		if f.in == nil || off+int64(len(p)) > f.in.Stat().Size() {
			if err := f.reopen(name); err != nil {
				return err
			}
		}
		want := min(int64(len(p)), f.in.Stat().Size()-off)
		if n = 0; want <= 0 {
			return nil
		}
		if n, err = f.in.ReadAt(p[:want], off); err != nil {
			_ = f.in.Close()
			f.in = nil
			if awaitsRecovery(err) {
				// A file that was cut or replaced since it was opened fails in the same way,
				// and may have a live writer. That shows when it is opened again.
				if suspected {
					_, _ = f.cluster.hdfs.RecoverLease(name) // without the right to write, a reader can only wait
				}
				suspected = true
				return errUnrecovered
			}
			if errors.Is(err, io.EOF) { // which the caller would take for the end of the file
				return errors.New("the DataNode has less of the file than the NameNode lists")
			}
			return err
		}
		_, err = f.in.Seek(0, io.SeekStart) // hangs up
		return err
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

var errUnrecovered = errors.New("the DataNodes restarted while the file was being written, and its lease is not yet recovered")

// awaitsRecovery reports whether a read failed on a block that was being written
// when its DataNodes went down. No one can read or write such a block until the
// lease is recovered, which the NameNode would leave for twenty minutes. The
// client shows this only in its text, and in a second way past the first block.
func awaitsRecovery(err error) bool {
	return strings.Contains(err.Error(), "ReplicaWaitingToBeRecovered") || err.Error() == "invalid offset"
}

func (f *file) Close() error { return nil }
