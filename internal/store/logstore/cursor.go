package logstore

import (
	"errors"
	"runtime/debug"
	"sync"

	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/sys/region"
)

// cursor is the working memory of one read.
type cursor struct {
	Frame
	stored  []byte // the value with its checksum, if that is still to be checked
	window  window
	matches []int64
	found   int64 // the offset of the record that find left in Frame
	disk    region.Watch
	sample  [markIDSize]byte

	held    []heldView // the views that the read has a reference to
	current int        // which of them it is working on, and so is to blame for an error
	rows    [lendChunk]row
}

type heldView struct {
	*view
	reader *Reader
}

// row is one record of a batch.
type row struct {
	*view
	span
	held int    // its place in cursor.held
	hash uint32 // of its key, if it is looked up by that
}

// span is where a record starts, and about how long it is, or 0 if that is not known.
type span struct{ off, size int64 }

var cursors = sync.Pool{New: func() any { return new(cursor) }}

// withCursor calls read, which gets its views from [cursor.hold]. If an index proves
// damaged, it rebuilds that view and calls read again.
func withCursor(read func(c *cursor) error) error {
	for {
		blamed, err := cursors.Get().(*cursor).run(read)
		if err == nil || blamed.view == nil || blamed.base == nil || !errors.Is(err, logindex.ErrBad) {
			return err
		}
		if err := blamed.reader.rebuild(blamed.view); err != nil {
			return err
		}
	}
}

// with is withCursor for one reader's current view.
func (r *Reader) with(read func(v *view, c *cursor) error) error {
	return withCursor(func(c *cursor) error {
		v, err := c.hold(r)
		if err != nil {
			return err
		}
		return read(v, c)
	})
}

// hold returns a reader's current view, which stays valid until the read ends.
func (c *cursor) hold(r *Reader) (*view, error) {
	v := r.view.Ref()
	if v == nil {
		return nil, r.errClosed()
	}
	c.held = append(c.held, heldView{v, r})
	return v, nil
}

// run calls read, and then gives up c. It returns the view that an error is about.
func (c *cursor) run(read func(c *cursor) error) (blamed heldView, err error) {
	defer c.release(debug.SetPanicOnFault(true))
	defer func() {
		if recovered := recover(); recovered != nil {
			err = c.faultError(recovered)
		}
		if err != nil && len(c.held) > 0 {
			blamed = c.held[c.current]
		}
	}()
	err = read(c)
	// What was read counts only if the files still hold their stores afterwards.
	if changed := c.checkFiles(); changed != nil {
		err = changed
	}
	return blamed, err
}

// checkFiles returns an error if the file of a held view has been cut or overwritten.
func (c *cursor) checkFiles() error {
	for i, h := range c.held {
		if err := h.checkFile(c); err != nil {
			c.current = i
			return err
		}
	}
	return nil
}

// checkIndexes is the part of checkFiles that must come before rows are lent, since the
// read goes on once the index is rebuilt.
func (c *cursor) checkIndexes() error {
	for i, h := range c.held {
		if h.base != nil && h.base.Overwritten() {
			c.current = i
			return logindex.ErrBad
		}
	}
	return nil
}

// faultError returns the error for a fault in a held view's mappings, and passes any
// other panic on.
func (c *cursor) faultError(recovered any) error {
	for i, h := range c.held {
		c.current = i
		if off, ok := h.data.Fault(recovered); ok {
			return h.damaged(off, nil, causeCut)
		}
		if h.faultedInIndex(recovered) {
			return logindex.ErrBad
		}
	}
	panic(recovered)
}

func (c *cursor) release(panicOnFault bool) {
	debug.SetPanicOnFault(panicOnFault)
	for _, h := range c.held {
		h.Unref()
	}
	c.held, c.current = c.held[:0], 0
	c.Key, c.Value, c.stored, c.window.r = nil, nil, nil, nil
	if cap(c.Scratch)+cap(c.window.buf) <= scanChunk {
		cursors.Put(c)
	}
}
