package logstore

import (
	"bytes"
	"errors"
	"runtime/debug"
	"sync"

	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/refs"
	"github.com/larderdb/larder/internal/sys/region"
)

// view is a reader's snapshot. It never changes, and is counted, so that Refresh
// and Close neither wait for readers nor unmap what one is reading.
type view struct {
	refs.Count
	identity
	table
	data   *region.Region
	verify bool

	meanSize int64 // of a record, rounded up
}

// newView takes over the references to data and to t's index.
func newView(d identity, t table, data *region.Region, verify bool) *view {
	v := &view{identity: d, table: t, data: data, verify: verify, meanSize: t.end/int64(max(t.len(), 1)) + 1}
	v.Init(func() {
		v.table.unref()
		v.data.Unref()
	})
	return v
}

// cursor is the working memory of one read.
type cursor struct {
	Frame
	window  window
	matches []int64
	spans   [lendChunk]span
	hashes  [lendChunk]uint32
	probed  byte // keeps the compiler from dropping a load
}

type span struct{ off, size int64 }

var cursors = sync.Pool{New: func() any { return new(cursor) }}

// run calls fn and then drops a reference to v. A fault in a mapping becomes an error.
func (v *view) run(fn func(v *view, c *cursor) error) (err error) {
	c := cursors.Get().(*cursor)
	faults := debug.SetPanicOnFault(true)
	defer func() {
		debug.SetPanicOnFault(faults)
		defer v.Unref()
		if recovered := recover(); recovered == nil {
			c.Key, c.Value, c.window.r = nil, nil, nil
			if cap(c.Scratch)+cap(c.window.buf) <= scanChunk {
				cursors.Put(c)
			}
		} else if off, ok := v.data.Fault(recovered); ok {
			err = v.damaged(off, nil, "the file was cut, or could not be read, while it was open")
		} else {
			err = v.indexFault(recovered)
		}
	}()
	return fn(v, c)
}

// read leaves the record at s in c, with Value cut down to its payload.
func (v *view) read(c *cursor, s span, verify bool) error {
	var err error
	if data := v.data.Data; data != nil {
		err = v.framing.Parse(&c.Frame, data[s.off:v.end], true)
	} else {
		c.window = window{r: v.data, size: v.end, chunk: int(min(max(s.size, 4096), scanChunk)), buf: c.window.buf[:0]}
		if err = c.window.frame(v.framing, &c.Frame, s.off); c.window.err != nil {
			return c.window.err
		}
	}
	if err == nil && c.Blank {
		err = errors.New("no record is here")
	}
	if err != nil {
		return v.damaged(s.off, nil, err.Error())
	}
	if v.checked {
		var ok bool
		if verify {
			c.Value, ok = seal.Open(c.Key, c.Value, c.More)
		} else {
			c.Value, ok = seal.Strip(c.Value)
		}
		if !ok {
			return v.damaged(s.off, c.Key, errChecksum.Error())
		}
	}
	return nil
}

// find leaves the first record with this key in c. A damaged record that might
// be the one is an error, not a miss.
func (v *view) find(c *cursor, key []byte, hash uint32) (found bool, err error) {
	if c.matches, err = v.appendMatches(c.matches[:0], hash); err != nil {
		return false, err
	}
	var doubt error
	for _, off := range c.matches {
		v.prefetch(span{off: off})
		err := v.read(c, span{off: off}, v.verify)
		if err == nil && bytes.Equal(c.Key, key) {
			return true, nil
		}
		if err == nil && !v.verify {
			err = v.read(c, span{off: off}, true)
		}
		if doubt == nil {
			doubt = err
		}
	}
	if doubt == nil && v.lost {
		doubt = v.damage
	}
	return false, doubt
}
