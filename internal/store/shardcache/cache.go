// Package shardcache reads remote shards: in place while little of one is
// wanted, and from a copy in a local folder of bounded size once much is.
//
// Processes share the folder. An entry is the files whose names start with one
// hash: the copy, its index, and a pin file. Whoever has a copy mapped holds a
// shared lock on the pin, and eviction needs the exclusive one, so a removed
// copy is mapped by no one and its space is really free.
package shardcache

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/larderdb/larder/backends/remote"
	"github.com/larderdb/larder/internal/store/netio"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

const (
	hashLength = 32
	dataSuffix = ".bin"
	pinSuffix  = ".pin"
	// usageFile holds an upper bound on the bytes in the cache, which spares most
	// fetches a walk through the folder.
	usageFile = "usage"
)

// errNoRoom means that the shard is to be read in place for now.
var errNoRoom = errors.New("no room in the cache")

type cache struct {
	dir     string
	limit   int64
	timeout time.Duration
}

func newCache(s remote.Settings) cache {
	return cache{dir: filepath.Join(s.CacheDir, "shards"), limit: s.CacheSize, timeout: s.Timeout}
}

// MakeDir makes a folder within the cache's top folder. If that is missing too, it
// is made for this user alone, since it will hold what others may not read.
func MakeDir(dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	return os.MkdirAll(dir, 0o777)
}

// entry returns the path, less a suffix, of the entry for key. Being a hash, it
// has nothing of a remote name in it.
func (c cache) entry(key string) string {
	sum := sha256.Sum256([]byte(key))
	return filepath.Join(c.dir, hex.EncodeToString(sum[:hashLength/2]))
}

// pin keeps an entry, which need not exist yet, from eviction until it is closed.
func (c cache) pin(ctx context.Context, entry string) (pin io.Closer, err error) {
	if err := MakeDir(c.dir); err != nil {
		return nil, err
	}
	err = c.await(ctx, func() error {
		pin, err = lockPin(entry, false)
		return err
	})
	return pin, err
}

func lockPin(entry string, exclusive bool) (io.Closer, error) {
	f, err := openPin(entry+pinSuffix, exclusive)
	if err != nil {
		return nil, err
	}
	if err = tryLock(f, exclusive); err == nil {
		// An eviction may have removed the file between the open and the lock.
		held, _ := f.Stat()
		if named, err := os.Stat(f.Name()); err == nil && os.SameFile(held, named) {
			return pinFile{f}, nil
		}
		err = kv.ErrLocked
	}
	_ = f.Close()
	return nil, err
}

// openPin opens a pin as its lock needs: NFS gives an exclusive one only on a file that is
// open for writing. A local disk gives it on any, such as another user's in a shared cache.
func openPin(path string, exclusive bool) (*os.File, error) {
	if exclusive {
		if f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666); !errors.Is(err, fs.ErrPermission) {
			return f, err
		}
	}
	return os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o666)
}

// await repeats lock while another process briefly holds what it wants.
func (c cache) await(ctx context.Context, lock func() error) error {
	for deadline := time.Now().Add(c.timeout); ; {
		if err := lock(); !errors.Is(err, kv.ErrLocked) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("another process has held the cache's lock for %v", c.timeout)
		}
		if err := netio.Sleep(ctx, time.Millisecond); err != nil {
			return err
		}
	}
}

// account runs change on the cache's usage, under the cache's lock. The usage is
// past the limit if it is not known.
func (c cache) account(ctx context.Context, change func(usage int64) (int64, error)) error {
	name := filepath.Join(c.dir, usageFile)
	var lock io.Closer
	err := c.await(ctx, func() (err error) {
		lock, err = vfs.OS.Lock(name)
		return err
	})
	if err != nil {
		return err
	}
	defer lock.Close()
	text, _ := os.ReadFile(name)
	usage, err := strconv.ParseInt(string(text), 10, 62)
	if err != nil || usage < 0 {
		usage = c.limit + 1
	}
	// If the process dies from here on, the next one counts afresh.
	if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	usage, err = change(usage)
	return errors.Join(err, os.WriteFile(name, strconv.AppendInt(nil, usage, 10), 0o666))
}

// reserve makes room for files, and creates them at their sizes so that others
// count them. If pinned entries leave no room, it returns errNoRoom, unless the
// caller insists.
func (c cache) reserve(ctx context.Context, files map[string]int64, insist bool) error {
	var size int64
	for _, n := range files {
		size += n
	}
	return c.account(ctx, func(usage int64) (int64, error) {
		if usage+size > c.limit {
			// Some slack keeps a cache of many small shards from a walk at each fetch.
			usage = c.evict(c.limit-size, c.limit/16)
		}
		if usage+size > c.limit && !insist {
			return usage, errNoRoom
		}
		var err error
		for name, n := range files {
			err = errors.Join(err, os.WriteFile(name, nil, 0o666), os.Truncate(name, n))
		}
		return usage + size, err
	})
}

// trim brings the cache back within its limit, as far as pins allow.
func (c cache) trim() {
	_ = c.account(context.Background(), func(usage int64) (int64, error) { // the next fetch tries again
		if usage > c.limit {
			usage = c.evict(c.limit, 0)
		}
		return usage, nil
	})
}

type entryFiles struct {
	hash  string
	names []string
	size  int64
	used  time.Time
	whole bool
}

// evict counts the cache and, if it holds more than target bytes, removes the
// entries that were used longest ago, until it is slack below that. It returns
// the bytes that are left.
func (c cache) evict(target, slack int64) int64 {
	entries, usage := c.walk()
	if usage > target {
		target -= slack
		dropIdleCopies()
	}
	for _, e := range entries {
		if usage <= target && e.whole {
			continue
		}
		pin, err := lockPin(filepath.Join(c.dir, e.hash), true)
		if err != nil {
			continue
		}
		usage -= e.size
		for _, name := range e.names {
			if !strings.HasSuffix(name, pinSuffix) {
				_ = os.Remove(filepath.Join(c.dir, name)) // what stays is counted by the next walk
			}
		}
		pin.(pinFile).remove()
	}
	return usage
}

// walk returns the entries, least recently used first, and their total size.
// Files with other names are not the cache's, and are left alone.
func (c cache) walk() ([]*entryFiles, int64) {
	files, _ := os.ReadDir(c.dir)
	byHash, total := map[string]*entryFiles{}, int64(0)
	for _, file := range files {
		hash, _, _ := strings.Cut(file.Name(), ".")
		if _, err := hex.DecodeString(hash); err != nil || len(hash) != hashLength {
			continue
		}
		info, err := file.Info()
		if err != nil {
			continue
		}
		e := byHash[hash]
		if e == nil {
			e = &entryFiles{hash: hash}
			byHash[hash] = e
		}
		e.names, e.size, total = append(e.names, file.Name()), e.size+info.Size(), total+info.Size()
		e.whole = e.whole || file.Name() == hash+dataSuffix
		if file.Name() == hash+pinSuffix {
			e.used = info.ModTime()
		}
	}
	return slices.SortedFunc(maps.Values(byHash), func(a, b *entryFiles) int { return a.used.Compare(b.used) }), total
}

// pinFile is an entry's pin, locked.
type pinFile struct{ file *os.File }
