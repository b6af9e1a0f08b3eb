package shardcache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/store/netio"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// idleAfter is how long an unused copy stays mapped, and so keeps other
// processes from evicting it.
const idleAfter = time.Second

// localCopy is an open entry of the cache.
type localCopy struct {
	store.Reader
	path string
	pin  io.Closer

	mu     sync.Mutex
	users  int
	used   bool // since the timer was set
	closed bool
	timer  *time.Timer
}

var openCopies sync.Map // *localCopy → nil

func dropIdleCopies() {
	for c := range openCopies.Range {
		c.(*localCopy).drop()
	}
}

// hold keeps the copy open until release, and reports whether it still was.
func (c *localCopy) hold() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.users++
	}
	return !c.closed
}

func (c *localCopy) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.users--
	c.used = true
}

// drop closes the copy, unless it is held.
func (c *localCopy) drop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.users == 0 {
		c.shut()
	}
}

func (c *localCopy) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.users == 0 && !c.used {
		c.shut()
	} else if !c.closed {
		c.used = false
		c.timer.Reset(idleAfter)
	}
}

func (c *localCopy) shut() {
	if !c.closed {
		c.closed = true
		c.timer.Stop()
		openCopies.Delete(c)
		_, _ = c.Close(), c.pin.Close() // nothing was written
	}
}

// need says how far to go for a copy.
type need int

const (
	ifCached need = iota // only open one that is there
	ifRoom               // fetch it, if there is room and no one else is at it
	always               // wait for another's fetch, and go past the limit if all else is pinned
)

// indexSize is an upper estimate of the size of a store's sidecar index.
func indexSize(records int) int64 { return 16<<10 + 32*int64(records) }

// open returns the copy of a version of a shard, held. It returns errNoRoom if
// there is none and the need does not get one.
func (c cache) open(ctx context.Context, src Source, v version, need need, opts kv.ReadOptions) (*localCopy, error) {
	entry := c.entry(fmt.Sprintf("%q %q %q %d", v.Path, src.Tag, v.ID, v.Bytes))
	local := &localCopy{path: entry + dataSuffix, users: 1}
	if _, err := os.Stat(local.path); err != nil && (need == ifCached || v.Bytes+indexSize(v.records) > c.limit) {
		return nil, errNoRoom
	}
	var err error
	if local.pin, err = c.pin(ctx, entry); err != nil {
		if need == ifCached {
			return nil, errNoRoom
		}
		return nil, c.failed(v, err)
	}
	if local.Reader, err = openChecked(ctx, local.path, v, opts); err != nil && need != ifCached {
		local.Reader, err = c.fetch(ctx, src, v, local.path, need, opts)
	} else if err != nil {
		err = errNoRoom
	}
	if err != nil {
		_ = local.pin.Close()
		return nil, err
	}
	_ = os.Chtimes(entry+pinSuffix, time.Time{}, time.Now()) // only the order of eviction hangs on it
	local.mu.Lock()
	defer local.mu.Unlock()
	local.timer = time.AfterFunc(idleAfter, local.expire)
	openCopies.Store(local, nil)
	return local, nil
}

func (c cache) failed(v version, err error) error {
	return fmt.Errorf("%s: cannot use the cache in %s, which LARDER_CACHE_DIR can move: %w", v.Path, c.dir, err)
}

// openChecked opens a copy, if it is of that version.
func openChecked(ctx context.Context, path string, v version, opts kv.ReadOptions) (store.Reader, error) {
	backend, err := store.Lookup(v.Backend)
	if err != nil {
		return nil, err
	}
	r, err := backend.OpenReader(ctx, path, opts)
	if err != nil {
		return nil, rename(err, path, v.Path)
	}
	if err := Match(r, v.Path, v.ID, v.records); err != nil {
		_ = r.Close()
		return nil, err
	}
	return r, nil
}

// Verify reads every record of a copy of the shard, and leaves an index beside it.
func (s Source) Verify(ctx context.Context, path string) error {
	r, err := openChecked(ctx, path, version{s.Info, s.Records}, kv.ReadOptions{})
	if err != nil {
		return err
	}
	defer r.Close()
	for _, err := range r.Scan([]byte{0xff}) { // a prefix that spares copying the records
		if err != nil {
			return rename(err, path, s.Info.Path)
		}
	}
	return nil
}

// Match returns an error unless r has the id and length that the shard at url
// should have.
func Match(r store.Reader, url, id string, records int) error {
	if got := r.Info().ID; got != id || r.Len() != records {
		return &kv.CorruptError{Path: url, Offset: -1,
			Cause: fmt.Sprintf("it should be store %q with %d records, but is store %q with %d", id, records, got, r.Len())}
	}
	return nil
}

// fetch downloads a pinned entry and opens it, which also builds its index.
func (c cache) fetch(ctx context.Context, src Source, v version, path string, need need, opts kv.ReadOptions) (store.Reader, error) {
	name := path + ".fetch" // under the writer's lock, the reader would save no index
	lock, err := vfs.OS.Lock(name)
	for errors.Is(err, kv.ErrLocked) {
		if need != always {
			return nil, errNoRoom
		}
		if err := netio.Sleep(ctx, 10*time.Millisecond); err != nil {
			return nil, err
		}
		lock, err = vfs.OS.Lock(name)
	}
	if err != nil {
		return nil, c.failed(v, err)
	}
	defer lock.Close()
	if r, err := openChecked(ctx, path, v, opts); err == nil {
		return r, nil
	}
	// The download goes to one file while another holds the room for the index.
	tmp, room := path+".tmp", path+".tmp-room"
	defer os.Remove(tmp)
	defer os.Remove(room)
	discard(path)
	err = c.reserve(ctx, map[string]int64{tmp: v.Bytes, room: indexSize(v.records)}, need == always)
	if errors.Is(err, errNoRoom) {
		return nil, err
	} else if err != nil {
		return nil, c.failed(v, err)
	}
	if err := Download(ctx, src.Copy, tmp, 0, v.Bytes); err != nil {
		return nil, err
	}
	if err := c.betweenWalks(ctx, func() error { return os.Rename(tmp, path) }); err != nil {
		return nil, c.failed(v, err)
	}
	r, err := openChecked(ctx, path, v, opts)
	if err != nil {
		discard(path)
	}
	_ = c.betweenWalks(ctx, func() error { return os.Remove(room) }) // else it goes on return
	return r, err
}

// betweenWalks moves bytes from one name to another while no one counts the cache.
// A walk could miss both names, and the cache would then grow past its limit.
func (c cache) betweenWalks(ctx context.Context, move func() error) error {
	return c.account(ctx, func(usage int64) (int64, error) { return usage, move() })
}

func discard(path string) {
	_, _ = os.Remove(path), os.Remove(path+logindex.Suffix)
}

// Download fills in a local file from offset from to offset to, and syncs it.
func Download(ctx context.Context, copyRange CopyFunc, path string, from, to int64) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if err = copyRange(ctx, io.NewOffsetWriter(f, from), from, to); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}
