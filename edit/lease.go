package edit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

const (
	// looksPerLease is how often a waiting edit reads the ledger meanwhile.
	looksPerLease = 40
	// lockPause is the time between tries for a lock.
	lockPause = 20 * time.Millisecond
	// noticeAfter keeps a short wait quiet.
	noticeAfter = time.Second
)

// ErrTakenOver means that an edit on HDFS or S3 was silent for so long that another
// went on in its place. The dataset is whole, and the edit can be tried again.
var ErrTakenOver = errors.New("another edit has taken this one for dead")

// lease is an edit's right to write the ledger. Each step makes the next number
// exclusively, so an edit that has been taken for dead can take no further step.
type lease struct {
	folder *shards.Folder
	token  string
	// drafted is set once the edit may have made a file.
	drafted atomic.Bool
	// cancel ends the renewals, and renewing is done when they have ended.
	cancel   context.CancelFunc
	renewing sync.WaitGroup

	mu    sync.Mutex // held for a whole step
	state ledger.Ledger
}

// newLease goes on from a ledger: with its edit if it has one, and else with a new one.
func newLease(folder *shards.Folder, from ledger.Ledger) *lease {
	l := &lease{folder: folder, token: seal.NewID()[:ledger.TokenSize], state: from, cancel: func() {}}
	if from.Edit != nil {
		l.token = from.Edit.Token
	}
	return l
}

func (l *lease) current() ledger.Ledger {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}

func (l *lease) owns(state ledger.Ledger) bool {
	return state.Edit != nil && state.Edit.Token == l.token
}

// begin announces the edit, unless that has been done.
func (l *lease) begin(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state.Edit != nil {
		return nil
	}
	if err := l.stepLocked(ctx, func(state ledger.Ledger) ledger.Ledger { return state.Begin(l.token) }); err != nil {
		return err
	}
	l.keepAlive(ctx)
	return nil
}

// step writes the next ledger. After an error it may or may not have been written.
func (l *lease) step(ctx context.Context, next func(ledger.Ledger) ledger.Ledger) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stepLocked(ctx, next)
}

func (l *lease) stepLocked(ctx context.Context, next func(ledger.Ledger) ledger.Ledger) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// An interrupt does not cut a step short, which would leave its outcome unknown.
	ctx = context.WithoutCancel(ctx)
	for {
		want := next(l.state)
		err := l.folder.WriteLedger(ctx, want)
		if !errors.Is(err, fs.ErrExist) {
			if err == nil {
				l.state = want
			}
			return err
		}
		// The number may have been taken by a request of our own whose answer was lost.
		found, err := l.folder.Ledger(ctx)
		switch {
		case err != nil:
			return err
		case bytes.Equal(found.Encode(), want.Encode()):
			l.state = want
			return nil
		case bytes.Equal(found.Encode(), l.state.Renew().Encode()):
			l.state = found
		default:
			return fmt.Errorf("%s: %w", l.folder.Path, ErrTakenOver)
		}
	}
}

// keepAlive renews the lease until stop, where no lock shows that the edit is alive.
func (l *lease) keepAlive(ctx context.Context) {
	if !shards.IsObjectStore(l.folder.Path) {
		return
	}
	ctx, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	l.renewing.Go(func() {
		for sleep(ctx, ledger.RenewEvery) == nil {
			if errors.Is(l.renew(ctx), ErrTakenOver) {
				return // the next step will tell
			}
		}
	})
}

func (l *lease) renew(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state.Edit == nil {
		return nil
	}
	return l.stepLocked(ctx, ledger.Ledger.Renew)
}

// stop ends the renewals, and reports whether the edit is unfinished.
func (l *lease) stop() bool {
	l.cancel()
	l.renewing.Wait()
	return l.current().Edit != nil
}

// awaitLease returns a folder's ledger once it shows no edit, or one that has been silent
// for too long. Only this machine's clock is asked, so clocks need not agree.
func awaitLease(ctx context.Context, folder *shards.Folder, c *config) (last ledger.Ledger, err error) {
	notice := waitNotice(folder.Path, c)
	for since := time.Now(); ; notice() {
		asked := time.Now()
		l, err := folder.Ledger(ctx)
		if err != nil || l.Edit == nil || l.Number == last.Number && asked.Sub(since) >= ledger.StaleAfter {
			return l, err
		}
		if l.Number != last.Number {
			last = l
			since = time.Now()
		}
		if err := sleep(ctx, ledger.StaleAfter/looksPerLease); err != nil {
			return l, err
		}
	}
}

// awaitTurn waits for the lock, by the given name, that the edits of a dataset share.
func awaitTurn(ctx context.Context, path, name string, c *config) (io.Closer, error) {
	return awaitLock(ctx, ctx, name, waitNotice(path, c))
}

// awaitLock tries for a lock until it has it or patience ends, and calls waiting between tries.
func awaitLock(ctx, patience context.Context, name string, waiting func()) (io.Closer, error) {
	fsys, err := vfs.Resolve(ctx, name)
	if err != nil {
		return nil, err
	}
	for ; ; waiting() {
		if lock, err := fsys.Lock(name); !errors.Is(err, kv.ErrLocked) {
			return lock, err
		}
		if sleep(patience, lockPause) != nil {
			return nil, context.Cause(patience)
		}
	}
}

// waitNotice returns a function that, once a wait has grown long, says why.
func waitNotice(path string, c *config) func() {
	began := time.Now()
	notify := sync.OnceFunc(func() { c.notify(path + ": waiting for another edit to end") })
	return func() {
		if time.Since(began) > noticeAfter {
			notify()
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
