package shards

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"time"

	"github.com/larderdb/larder/backends/remote"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// A cache saves what a reader has learned from a folder's shards. Like an index, it is
// no promise and can be deleted at any time. Its file is a value as package gob encodes it,
// and then the CRC-32 of that.

const (
	// cachePrefix starts the name of a cache that lies in its folder.
	cachePrefix = ".cache-"
	// maxCacheSize is more than the cache of a million shards takes.
	maxCacheSize = 512 << 20
	// cacheLifetime is how long a cache stays in the user's cache directory, where nothing
	// removes it with its folder.
	cacheLifetime = 30 * 24 * time.Hour
)

// cachePaths returns where a cache may be: in the folder if that is local, and in the
// user's cache directory. Either may be empty.
func (f *Folder) cachePaths(name string) (beside, apart string) {
	where := f.Path
	if vfs.Scheme(f.Path) == "" {
		beside = filepath.Join(f.Path, cachePrefix+name)
		where, _ = filepath.Abs(f.Path)
	}
	if settings, err := remote.Current(); err == nil && !f.objects {
		apart = filepath.Join(settings.CacheDir, "folders", fmt.Sprintf("%.16x-%s", sha256.Sum256([]byte(where)), name))
	}
	return beside, apart
}

// ReadCache decodes the folder's newest cache of that name into value, and reports
// whether there was a sound one.
func (f *Folder) ReadCache(ctx context.Context, name string, value any) bool {
	beside, apart := f.cachePaths(name)
	path := beside
	if modified(apart).After(modified(beside)) {
		path = apart
	}
	content, err := fileDriver{}.ReadFile(ctx, path, maxCacheSize)
	end := len(content) - crc32.Size
	if err != nil || end < 0 || crc32.ChecksumIEEE(content[:end]) != binary.LittleEndian.Uint32(content[end:]) {
		return false
	}
	return gob.NewDecoder(bytes.NewReader(content[:end])).Decode(value) == nil
}

// modified returns the time of a local file, or zero if there is none.
func modified(path string) time.Time {
	if info, err := os.Stat(path); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

// WriteCache saves a cache if it can: in the folder, unless that is remote or read-only or
// must be left untouched, and else in the user's cache directory.
func (f *Folder) WriteCache(name string, value any, untouched bool) {
	var encoded bytes.Buffer
	if gob.NewEncoder(&encoded).Encode(value) != nil || encoded.Len() > maxCacheSize-crc32.Size {
		return
	}
	content := binary.LittleEndian.AppendUint32(encoded.Bytes(), crc32.ChecksumIEEE(encoded.Bytes()))
	beside, apart := f.cachePaths(name)
	if beside != "" && !untouched && !vfs.OS.(vfs.ReadOnly).ReadOnly(f.Path) && replaceFile(beside, content) {
		return
	}
	dir := filepath.Dir(apart)
	if apart == "" || os.MkdirAll(dir, 0o700) != nil {
		return
	}
	others, _ := os.ReadDir(dir)
	for _, other := range others {
		if path := filepath.Join(dir, other.Name()); time.Since(modified(path)) > cacheLifetime {
			_ = os.Remove(path)
		}
	}
	replaceFile(apart, content)
}

// replaceFile writes a file in one step. It does not sync, since the content is checked.
func replaceFile(path string, content []byte) (done bool) {
	draft := path + ".tmp-" + rand.Text()
	if os.WriteFile(draft, content, 0o666) == nil && os.Rename(draft, path) == nil {
		return true
	}
	_ = os.Remove(draft)
	return false
}
