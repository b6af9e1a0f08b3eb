// Package hdfs lets a store's path be a URL of the form hdfs://NAMENODE/PATH.
// Import it for its side effect:
//
//	import _ "github.com/larderdb/larder/backends/hdfs"
//
// A store on HDFS is the same BinFile as on a local disk, written in place, and
// a dataset may be a folder of them. Flush is Hadoop's hsync. NAMENODE is a host
// with an optional port, a nameservice, or empty for fs.defaultFS. Hadoop's
// configuration is found through HADOOP_CONF_DIR or HADOOP_HOME.
//
// A store has one writer. A second gets kv.ErrLocked within about two seconds.
// If the first was killed, the second waits for up to ten, then recovers the
// file's lease and its torn tail.
//
// Readers fetch much-used stores into a local cache; see package remote for its
// settings and for timeouts. Concurrency and the lifetime of buffers are as
// package kv states. A process keeps one connection to each cluster that it has used.
package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/larderdb/larder/backends/remote"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/shardcache"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"

	_ "github.com/larderdb/larder/backends/binfile" // the stores' format
)

func init() {
	vfs.Register("hdfs", func(ctx context.Context, url string) (vfs.FS, error) {
		c, err := connect(ctx, url)
		if err != nil {
			return nil, err
		}
		return session{c, ctx}, nil
	})
}

// Cache puts the shard cache in front of far, which it takes over.
func (c *cluster) Cache(far store.Reader, opts kv.ReadOptions) (store.Reader, error) {
	src := shardcache.Source{Info: far.Info(), Records: far.Len(), Far: far}
	f := &file{cluster: c, url: src.Info.Path}
	settings, err := remote.Current()
	if err == nil {
		err = c.do("open", f.url, f.reopen)
	}
	if err != nil {
		_ = far.Close()
		return nil, err
	}
	src.Tag = strconv.FormatUint(f.id, 10)
	if src.Info.ID == "" { // nothing else tells that a plain file has been rewritten
		src.Tag += " " + strconv.FormatInt(f.in.Stat().ModTime().UnixMilli(), 10)
	}
	// The client finds a file's blocks by name at its first read, which may be long
	// from now. Opening it again then shows whether it is still this file.
	f.in = nil
	src.Copy = func(ctx context.Context, w io.Writer, from, to int64) error {
		for buf := make([]byte, min(to-from, 8<<20)); from < to; from += int64(len(buf)) {
			if err := ctx.Err(); err != nil {
				return context.Cause(ctx)
			}
			buf = buf[:min(int64(len(buf)), to-from)]
			if n, err := f.read(ctx, buf, from); errors.Is(err, io.EOF) {
				return &kv.CorruptError{Path: f.url, Offset: from + int64(n), Cause: fmt.Sprintf("it ends here, but had %d bytes", to)}
			} else if err != nil {
				return err
			}
			if _, err := w.Write(buf); err != nil {
				return err
			}
		}
		return nil
	}
	return shardcache.NewReader(src, opts, settings), nil
}
