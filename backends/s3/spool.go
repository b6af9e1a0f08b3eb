package s3

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/larderdb/larder/internal/store/shardcache"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// spool is a locked local folder in which objects are built.
type spool struct {
	dir  string
	lock io.Closer
}

func (s spool) Close() error { return errors.Join(os.RemoveAll(s.dir), s.lock.Close()) }

// newSpool makes a spool, and removes those that killed writers left.
func newSpool(cacheDir string) (spool, error) {
	parent := filepath.Join(cacheDir, "uploads")
	if err := shardcache.MakeDir(parent); err != nil {
		return spool{}, err
	}
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), "spool-") {
			continue
		}
		other := filepath.Join(parent, entry.Name())
		if lock, err := vfs.OS.Lock(other); err == nil {
			_ = spool{other, lock}.Close()
		}
	}
	dir := filepath.Join(parent, "spool-"+rand.Text())
	lock, err := vfs.OS.Lock(dir)
	if err != nil {
		return spool{}, err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return spool{}, errors.Join(err, lock.Close())
	}
	return spool{dir, lock}, nil
}
