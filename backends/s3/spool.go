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

// newSpool makes a locked folder, and removes those that killed writers left.
func newSpool(cacheDir string) (dir string, lock io.Closer, err error) {
	parent := filepath.Join(cacheDir, "uploads")
	if err := shardcache.MakeDir(parent); err != nil {
		return "", nil, err
	}
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), "spool-") {
			continue
		}
		other := filepath.Join(parent, entry.Name())
		if lock, err := vfs.OS.Lock(other); err == nil {
			_, _ = os.RemoveAll(other), lock.Close()
		}
	}
	dir = filepath.Join(parent, "spool-"+rand.Text())
	if lock, err = vfs.OS.Lock(dir); err != nil {
		return "", nil, err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", nil, errors.Join(err, lock.Close())
	}
	return dir, lock, nil
}
