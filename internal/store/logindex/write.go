package logindex

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"math/rand/v2"

	"github.com/larderdb/larder/internal/store"
)

// Content is what an index is written from: an older index and what came since.
type Content struct {
	// Cover says how much to cover. Anything past it is left out.
	Cover Cover
	// Reserved is the offsets of all the reserved records.
	Reserved []int64
	// Bound bounds the keys of the numbered records.
	Bound store.KeyBound
	// Base is the older index, or nil.
	Base *Index
	// Offsets and Keys hold the records after those of Base.
	Offsets []int64
	Keys    *Keys
}

// Write writes an index in one pass and in constant memory. It fails with
// ErrBad if Base is damaged.
func Write(w io.Writer, c Content) error {
	c.Keys.lockSettled()
	defer c.Keys.mu.RUnlock()
	if c.Base == nil {
		c.Base = new(Index)
	}
	h := header{Magic: magic, Salt: rand.Uint32(), Reserved: int64(len(c.Reserved)), Keys: c.Base.Keys, Bound: c.Bound, Cover: c.Cover}
	for _, s := range c.Keys.slots {
		if s.next != 0 && s.next <= h.End {
			h.Keys++
		}
	}
	pages := h.firstSlotPage() + h.homes()/slotsPerPage + 2
	p := pager{w: w, salt: h.Salt, buf: make([]byte, 0, min(pages*pageSize, pagerBuffer))}
	if _, err := binary.Encode(p.take(pageBody), binary.LittleEndian, &h); err != nil {
		return err
	}
	if err := p.writeOffsets(c); err != nil {
		return err
	}
	if err := p.writeSlots(c, &h); err != nil {
		return err
	}
	p.flush()
	return p.err
}

func (p *pager) writeOffsets(c Content) error {
	for _, off := range c.Reserved {
		putUint48(p.take(offsetSize), off)
	}
	for i := range c.Base.Records {
		off, err := c.Base.offset(uint(c.Base.Reserved + i))
		if err != nil {
			return err
		}
		putUint48(p.take(offsetSize), off)
	}
	for _, off := range c.Offsets[:c.Cover.Records-c.Base.Records] {
		putUint48(p.take(offsetSize), off)
	}
	p.left = 0
	return nil
}

// writeSlots merges the two sorted tables.
func (p *pager) writeSlots(c Content, h *header) error {
	if h.Keys == 0 {
		return nil
	}
	at, homes := 0, h.homes()
	skipTo := func(i int) {
		for ; at < i; at++ {
			p.take(slotSize)
		}
	}
	put := func(s slot) {
		skipTo(home(s.hash, homes))
		b := p.take(slotSize)
		binary.LittleEndian.PutUint32(b, s.hash)
		putUint48(b[4:], s.next)
		at++
	}
	fresh := c.Keys.slots
	putFreshBelow := func(hash uint64) {
		for ; len(fresh) > 0 && (fresh[0].next == 0 || uint64(fresh[0].hash) < hash); fresh = fresh[1:] {
			if s := fresh[0]; s.next != 0 && s.next <= h.End {
				put(s)
			}
		}
	}
	for i, left := uint(0), c.Base.Keys; left > 0; i++ {
		s, err := c.Base.slot(i)
		if err != nil {
			return err
		}
		if s.next != 0 {
			putFreshBelow(uint64(s.hash))
			put(s)
			left--
		}
	}
	putFreshBelow(1 << 32)
	skipTo(max(at, homes) + 1)
	return nil
}

func putUint48(b []byte, v int64) {
	binary.LittleEndian.PutUint32(b, uint32(v))
	binary.LittleEndian.PutUint16(b[4:], uint16(v>>32))
}

// pager hands out zeroed room in pages, and writes them with their checksums.
type pager struct {
	w       io.Writer
	salt    uint32
	buf     []byte
	left    int // room in the last page of buf
	written int // pages
	err     error
}

// pagerBuffer is large enough for the kernel to cache the file in huge pages.
const pagerBuffer = 2 << 20

func (p *pager) take(n int) []byte {
	if p.left < n {
		if len(p.buf) >= pagerBuffer {
			p.flush()
		}
		p.buf, p.left = append(p.buf, make([]byte, pageSize)...), pageBody
	}
	at := len(p.buf) - 4 - p.left
	p.left -= n
	return p.buf[at : at+n]
}

func (p *pager) flush() {
	for page := p.buf; len(page) > 0; page, p.written = page[pageSize:], p.written+1 {
		seed := p.salt + uint32(p.written)
		if p.written == 0 {
			seed = 0
		}
		binary.LittleEndian.PutUint32(page[pageBody:], crc32.Update(seed, crc32.IEEETable, page[:pageBody]))
	}
	if p.err == nil {
		_, p.err = p.w.Write(p.buf)
	}
	p.buf = p.buf[:0]
}
