package logstore

import (
	"bytes"
	"errors"

	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/refs"
	"github.com/larderdb/larder/internal/sys/region"
)

// view is a reader's snapshot. It never changes, and is counted, so that Refresh
// and Close neither wait for readers nor unmap what one is reading.
type view struct {
	refs.Count
	data        *region.Region
	meanSize    int64 // of a record, rounded up
	verify      bool
	fingerprint fingerprint
	identity
	table
}

// newView takes over the references to data and to t's index.
func newView(d identity, t table, data *region.Region, fp fingerprint, verify bool) *view {
	v := &view{identity: d, table: t, data: data, fingerprint: fp, verify: verify}
	v.meanSize = t.end/int64(max(t.len(), 1)) + 1
	v.Init(func() {
		v.unrefIndex()
		v.data.Unref()
	})
	return v
}

// read leaves the record at s in c, with Value cut down to its payload.
func (v *view) read(c *cursor, s span, verify bool) error {
	var err error
	if data := v.data.Data; data != nil {
		err = v.framing.Parse(&c.Frame, data[s.off:v.end], true)
		// A record that is much longer than was guessed must not come page by page.
		if size := int64(c.Size); size > s.size+minRead && err == nil && v.data.Scattered() {
			v.data.Fetch(s.off, size)
		}
	} else {
		c.window = window{r: v.data, size: v.end, chunk: int(min(max(s.size, minRead), scanChunk)), buf: c.window.buf[:0]}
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
			c.stored = c.Value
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
	var damage error
	for _, off := range c.matches {
		v.prefetch(span{off: off})
		err := v.read(c, span{off: off}, v.verify)
		if err == nil && bytes.Equal(c.Key, key) {
			c.found = off
			return true, nil
		}
		if err == nil && !v.verify {
			err = v.read(c, span{off: off}, true)
		}
		if damage == nil {
			damage = err
		}
	}
	if damage == nil && v.lost {
		damage = v.damage
	}
	return false, damage
}
