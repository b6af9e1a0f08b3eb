package logindex

import (
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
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

// Effort says how much of an older index may be written again, to leave fewer segments.
type Effort struct {
	// Added is how many records the caller has added, over all its saves. The work
	// is in proportion to that.
	Added int
	// Most, unless it is 0, is the most records to put in a merged segment, which
	// bounds the time that a save takes.
	Most int
}

const (
	// A segment is merged with those after it once they have a quarter of its records.
	// So there are few segments, and a record is written again only a few times.
	mergeRatio = 4
	// smallSegment is the records of a segment that costs next to nothing to write again.
	smallSegment = 4096
	// maxSegments is where Effort.Most gives way, since a lookup by key probes each segment.
	maxSegments = 128
)

// segmentsToKeep returns how many of x's segments stay as they are when fresh records are added.
func (x *Index) segmentsToKeep(fresh int, effort Effort) int {
	bounded := effort.Most > 0 && len(x.segments) < maxSegments
	keep, merged := len(x.segments), fresh
	for ; keep > 0; keep-- {
		records := x.segments[keep-1].records
		if records > max(mergeRatio*max(merged, effort.Added), smallSegment) || bounded && merged+records > effort.Most {
			break
		}
		merged += records
	}
	// A new file also sheds the pages of segments that were replaced.
	used := 0
	for _, s := range x.segments {
		used += s.leastEnd() - s.start + 1
	}
	if !bounded && x.pages > 2*used {
		return 0
	}
	return keep
}

// Save brings the index of the store at path up to c: by adding a segment, or else by
// writing the file draft and renaming that. It needs little memory, and syncs nothing,
// since pages are checked. It fails with ErrBad if c.Base is damaged.
func Save(fsys vfs.FS, path, draft string, c Content, effort Effort) error {
	path += Suffix
	if x := c.Base; x != nil {
		keep := x.segmentsToKeep(int(c.Cover.Records-x.Records), effort)
		if keep > 0 && x.isAt(fsys, path) {
			// Another user's index cannot be added to, but it can be replaced.
			if w, err := fsys.Append(path); err == nil {
				return errors.Join(write(w, c, keep), w.Close())
			}
		}
	}
	w, err := fsys.Create(draft)
	if err != nil {
		return err
	}
	if err = errors.Join(write(w, c, 0), w.Close()); err == nil {
		err = fsys.Rename(draft, path)
	}
	if err != nil {
		_ = fsys.Remove(draft)
	}
	return err
}

// isAt reports whether the file at path is still x, and ends with a whole page.
func (x *Index) isAt(fsys vfs.FS, path string) bool {
	info, err := fsys.Stat(path)
	return err == nil && vfs.StampOf(info) == x.stamp && info.Size()%pageSize == 0
}

// write writes the segment that follows the first keep of c.Base's, and replaces the rest.
func write(w io.Writer, c Content, keep int) error {
	c.Keys.lockSettled()
	defer c.Keys.mu.RUnlock()
	tables, keys := slotTables(c.Base, keep, c.Keys, c.Cover.End)
	h := header{Magic: firstMagic, Salt: rand.Uint32(), Reserved: int64(len(c.Reserved)), Keys: int64(keys), Bound: c.Bound, Cover: c.Cover}
	firstRecord := 0
	if keep > 0 {
		last := c.Base.segments[keep-1]
		h.Magic, h.Salt = laterMagic, c.Base.Salt
		h.Start, h.Previous = int64(c.Base.pages), int64(last.head)
		firstRecord = last.first + last.records
	}
	s := h.segment(0, firstRecord)
	p := &pager{w: w, salt: h.Salt, number: int(h.Start), buf: make([]byte, 0, min((s.leastEnd()-s.start+2)*pageSize, pagerBuffer))}

	if keep == 0 {
		p.writeHeader(&h)
	}
	if err := p.writeOffsets(c, keep); err != nil {
		return err
	}
	if err := p.writeSlots(tables, &s, h.End); err != nil {
		return err
	}
	// A later segment's header comes last, so that it counts only once it is whole.
	if keep > 0 {
		p.writeHeader(&h)
	}
	p.flush()
	return p.err
}

func (p *pager) writeHeader(h *header) {
	_, _ = binary.Encode(p.take(pageBody), binary.LittleEndian, h) // it fits
}

func (p *pager) writeOffsets(c Content, keep int) error {
	for _, off := range c.Reserved {
		putUint48(p.take(offsetSize), off)
	}
	fresh := int(c.Cover.Records)
	if c.Base != nil {
		fresh -= int(c.Base.Records)
		for _, s := range c.Base.segments[keep:] {
			if err := p.copyOffsets(c.Base, s); err != nil {
				return err
			}
		}
	}
	for _, off := range c.Offsets[:fresh] {
		putUint48(p.take(offsetSize), off)
	}
	p.left = 0
	return nil
}

func (p *pager) copyOffsets(x *Index, s segment) error {
	first, at := offsetPlace(s.entry)
	pages := pageStream{x: x, number: first}
	for left := s.records; left > 0; at = 0 {
		page := pages.next()
		if page == nil {
			return ErrBad
		}
		for ; at < pageBody && left > 0; at, left = at+offsetSize, left-1 {
			putUint48(p.take(offsetSize), uint48(page[at:]))
		}
	}
	return nil
}

func (p *pager) writeSlots(tables []slotStream, in *segment, end int64) error {
	if in.keys == 0 {
		return nil
	}
	at := 0
	skipTo := func(i int) {
		for ; at < i; at++ {
			p.take(slotSize)
		}
	}
	err := mergeSlots(tables, in.keys, end, func(run []slot) {
		for _, s := range run {
			skipTo(home(s.hash, in.homes))
			b := p.take(slotSize)
			binary.LittleEndian.PutUint32(b, s.hash)
			putUint48(b[4:], s.next)
			at++
		}
	})
	skipTo(max(at, in.homes) + 1)
	return err
}

// pager hands out zeroed room in pages, and writes them with their checksums.
type pager struct {
	w      io.Writer
	salt   uint32
	buf    []byte
	number int // of the first page of buf
	left   int // room in the last page of buf
	err    error
}

// pagerBuffer is large enough for the kernel to cache the file in huge pages.
const pagerBuffer = 2 << 20

func (p *pager) take(n int) []byte {
	if p.left < n {
		if len(p.buf) >= pagerBuffer {
			p.flush()
		}
		p.buf = append(p.buf, make([]byte, pageSize)...)
		p.left = pageBody
	}
	at := len(p.buf) - (pageSize - pageBody) - p.left
	p.left -= n
	return p.buf[at : at+n]
}

func (p *pager) flush() {
	for rest := p.buf; len(rest) > 0; rest = rest[pageSize:] {
		binary.LittleEndian.PutUint32(rest[pageBody:], pageSum((*[pageSize]byte)(rest), p.number, p.salt))
		p.number++
	}
	if p.err == nil {
		_, p.err = p.w.Write(p.buf)
	}
	p.buf = p.buf[:0]
}
