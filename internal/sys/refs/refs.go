// Package refs counts references, so that a snapshot can be replaced or closed
// without waiting for its readers, and is freed when the last of them has left.
package refs

import "sync/atomic"

// Count counts the references to the value that embeds it. It is safe for
// concurrent use.
type Count struct {
	n    atomic.Int64
	free func()
}

// Init gives the caller the first reference. The last Unref calls free.
func (c *Count) Init(free func()) {
	c.n.Store(1)
	c.free = free
}

// Ref adds a reference. The caller must have one already.
func (c *Count) Ref() { c.n.Add(1) }

// TryRef adds a reference, unless the last one has gone.
func (c *Count) TryRef() bool {
	for n := c.n.Load(); n > 0; n = c.n.Load() {
		if c.n.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

// Unref drops a reference.
func (c *Count) Unref() {
	if c.n.Add(-1) == 0 {
		c.free()
	}
}

// Counted is a pointer to a T that embeds [Count].
type Counted[T any] interface {
	*T
	TryRef() bool
	Unref()
}

// Current holds one reference to the newest of a series of views. Load and Ref need
// no lock. Set must not run beside Set or Close, or after Close.
type Current[T any, V Counted[T]] struct {
	view   atomic.Pointer[T]
	closed atomic.Bool
}

// Set takes over the caller's reference to v, and drops that to the view before.
func (c *Current[T, V]) Set(v V) {
	if old := c.view.Swap(v); old != nil {
		V(old).Unref()
	}
}

// Load returns the view with no reference, also after Close. The caller may use
// only what freeing it leaves intact.
func (c *Current[T, V]) Load() V { return c.view.Load() }

// Ref returns the view with a reference, which the caller drops, or nil after Close.
func (c *Current[T, V]) Ref() V {
	for !c.closed.Load() {
		if v := c.Load(); v.TryRef() {
			return v
		}
	}
	return nil
}

// Close drops the reference to the view. It is safe to call twice.
func (c *Current[T, V]) Close() {
	if !c.closed.Swap(true) {
		c.Load().Unref()
	}
}

// Closed reports whether Close has been called.
func (c *Current[T, V]) Closed() bool { return c.closed.Load() }
