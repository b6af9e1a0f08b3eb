package writer

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/larderdb/larder/kv"
)

// flushTimer flushes a Writer some time after a write. An idle Writer costs nothing.
type flushTimer struct {
	delay time.Duration
	timer *time.Timer
	// armed is set from a write until the flush that will cover it begins.
	armed atomic.Bool
	// failure is why the latest flush failed, or nil.
	failure atomic.Pointer[error]
}

func newFlushTimer(delay time.Duration, flush func() error) *flushTimer {
	t := &flushTimer{delay: delay}
	t.timer = time.AfterFunc(math.MaxInt64, func() {
		t.armed.Store(false)
		if err := flush(); err != nil && !errors.Is(err, kv.ErrClosed) {
			t.arm() // to try again
		}
	})
	return t
}

func (t *flushTimer) arm() {
	if !t.armed.Load() && t.armed.CompareAndSwap(false, true) {
		t.timer.Reset(t.delay)
	}
}

// The methods below do nothing on nil, which is the timer of a Writer that has none.

// around makes a write and sees that a flush follows it. While flushes fail it refuses
// the write, since nobody else would tell the caller.
func (t *flushTimer) around(write func() error) error {
	if t == nil {
		return write()
	}
	if failure := t.failure.Load(); failure != nil {
		return fmt.Errorf("the latest flush failed: %w", *failure)
	}
	defer t.arm()
	return write()
}

// note records the result of a flush.
func (t *flushTimer) note(err error) {
	switch {
	case t == nil:
	case err == nil:
		t.failure.Store(nil)
	default:
		t.failure.Store(new(err))
	}
}

func (t *flushTimer) stop() {
	if t != nil {
		t.timer.Stop()
	}
}
