package hdfs

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	mathrand "math/rand/v2"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/larderdb/larder/internal/store/netio"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// An HDFS lease cannot serve as the lock: it covers only a file that is open,
// and outlives a killed writer by a minute. So a writer puts a token, an empty
// directory with a random name, in the directory NAME.lock, and has the lock if
// it then finds no other. It keeps touching its token. Whoever finds a token
// that has gone stale removes it and recovers the file's lease, after which
// HDFS itself refuses the old writer, should it only have been paused.
const (
	beatEvery  = 2 * time.Second
	staleAfter = 10 * time.Second
)

var errLockLost = fmt.Errorf("%w: this one was silent for %v, and another took over", kv.ErrLocked, staleAfter)

type lock struct {
	cluster    *cluster
	name       string // of the store
	dir, token string
	stop       chan struct{}
	once       sync.Once

	mu sync.Mutex
	// made is the NameNode's time when the local clock said madeAt. Tokens carry
	// the NameNode's time, so that the writers' clocks need not agree.
	made, madeAt time.Time
	lastBeat     time.Time
}

func (c *cluster) Lock(url string) (io.Closer, error) {
	_, name, err := splitURL(url)
	if err != nil {
		return nil, err
	}
	l := &lock{cluster: c, name: name, dir: name + vfs.LockSuffix, token: rand.Text(), stop: make(chan struct{})}
	if _, held := c.locks.LoadOrStore(name, l); held {
		return nil, fmt.Errorf("%s: %w", url, kv.ErrLocked)
	}
	if err = c.do("lock", url, func(string) error { return l.acquire() }); err == nil {
		go l.keep()
		err = c.recoverLease(url)
	}
	if err != nil {
		_ = l.Close()
		if errors.Is(err, kv.ErrLocked) {
			err = fmt.Errorf("%s: %w", url, kv.ErrLocked)
		}
		return nil, err
	}
	return l, nil
}

func (l *lock) path() string { return l.dir + "/" + l.token }

func (l *lock) now() time.Time { return l.made.Add(time.Since(l.madeAt)) }

func (l *lock) acquire() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The first tries are counted, so that a pause of this process is not taken for another writer.
	for try, deadline := 0, time.Now().Add(3*staleAfter); try < 3 || time.Now().Before(deadline); try++ {
		others, err := l.offer()
		if err != nil || len(others) == 0 {
			return err
		}
		if err := l.cluster.hdfs.RemoveAll(l.path()); err != nil {
			return err
		}
		for _, other := range others {
			if err := l.outwait(other); err != nil {
				return err
			}
		}
		time.Sleep(mathrand.N(100 * time.Millisecond)) // or two that came together would again
	}
	return kv.ErrLocked
}

// offer puts the token in place, and returns the others that are there.
func (l *lock) offer() (others []fs.FileInfo, err error) {
	client, began := l.cluster.hdfs, time.Now()
	if err := client.MkdirAll(l.path(), 0o777&^l.cluster.umask); err != nil {
		return nil, err
	}
	tokens, err := client.ReadDir(l.dir)
	if err != nil {
		return nil, err
	}
	for _, token := range tokens {
		if token.Name() != l.token {
			others = append(others, token)
		} else if l.made.IsZero() {
			l.made, l.madeAt = token.ModTime(), time.Now()
		}
	}
	if len(others) == len(tokens) {
		return nil, errLockLost
	}
	l.lastBeat = began
	return others, nil
}

// outwait returns once another's token is gone, or kv.ErrLocked if it is touched.
func (l *lock) outwait(token fs.FileInfo) error {
	name := l.dir + "/" + token.Name()
	for began := time.Now(); l.now().Sub(token.ModTime()) < staleAfter && time.Since(began) < staleAfter; {
		time.Sleep(beatEvery / 10)
		switch info, err := l.cluster.hdfs.Stat(name); {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case !info.ModTime().Equal(token.ModTime()):
			return kv.ErrLocked
		}
	}
	return l.cluster.hdfs.RemoveAll(name)
}

func (l *lock) keep() {
	for {
		select {
		case <-l.stop:
			return
		case <-time.After(beatEvery):
			if errors.Is(l.beat(0), errLockLost) {
				return
			}
		}
	}
}

// beat touches the token, unless that was done within fresh.
func (l *lock) beat(fresh time.Duration) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	began := time.Now()
	if began.Sub(l.lastBeat) < fresh {
		return nil
	}
	err := l.cluster.hdfs.Chtimes(l.path(), l.now(), l.now())
	if err == nil {
		l.lastBeat = began
	} else if errors.Is(err, fs.ErrNotExist) {
		return errLockLost
	}
	return err
}

func (l *lock) Close() error {
	l.once.Do(func() {
		close(l.stop)
		// A token that cannot be removed goes stale.
		if l.cluster.hdfs.RemoveAll(l.path()) == nil {
			_ = l.cluster.hdfs.Remove(l.dir) // fails if the next writer is there
		}
		l.cluster.locks.CompareAndDelete(l.name, l)
	})
	return nil
}

// change is like do, but first makes sure that this process has not lost its
// lock on the store that url is, or is a sidecar of.
func (c *cluster) change(op, url string, request func(name string) error) error {
	return c.do(op, url, func(name string) error {
		for store := name; ; {
			if l, ok := c.locks.Load(store); ok {
				if err := l.(*lock).beat(staleAfter / 2); err != nil {
					return err
				}
				break
			}
			dot := strings.LastIndexAny(store, "./")
			if store[dot] == '/' {
				break
			}
			store = store[:dot]
		}
		return request(name)
	})
}

// recoverLease closes a file that a dead writer left open, and waits until its
// length is final.
func (c *cluster) recoverLease(url string) error {
	_, name, _ := splitURL(url)
	// The DataNodes get the order with a heartbeat, and each request restarts the
	// recovery, so the requests are spaced ever wider.
	pause := 500 * time.Millisecond
	err := netio.Retry(context.Background(), c.timeout, passing, func() error {
		if info, err := c.hdfs.Stat(name); err != nil || info.IsDir() {
			return err
		}
		closed, err := c.hdfs.RecoverLease(name)
		// This exception says that DataNodes have yet to report the last blocks.
		var java hdfs.Error
		if errors.As(err, &java) && path.Ext(java.Exception()) == ".AlreadyBeingCreatedException" {
			return errPending
		}
		if err != nil || closed {
			return err
		}
		time.Sleep(pause)
		pause = min(2*pause, 8*time.Second)
		return errPending
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return pathError("recover", url, err)
}
