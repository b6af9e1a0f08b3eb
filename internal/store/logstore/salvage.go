package logstore

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// Walk implements store.Backend.Walk. It reads the data itself, and asks the
// index only whether the file has lost its end.
func Walk(ctx context.Context, fsys vfs.FS, format *Format, path string, visit func(store.Piece) error) (kv.Info, error) {
	x := openIndex(fsys, path)
	if x != nil {
		defer x.Region.Unref()
	}
	f, handle, err := openFile(fsys, format, path)
	if handle != nil {
		defer handle.Close()
	}
	var damage *kv.CorruptError
	if err != nil && !errors.As(err, &damage) {
		return kv.Info{}, err
	}
	size := f.stat.Size()
	info := f.info(format, size)
	s := &salvage{ctx: ctx, file: f, visit: visit}
	// The walk meets a damaged header by itself, but not a damaged preamble.
	if damage != nil && damage.Offset < f.start {
		if err := s.report(damage, false); err != nil {
			return info, err
		}
	}
	end, torn, err := newWalker(&f.identity, handle, size).walk(f.start, s, true)
	if err != nil {
		return info, err
	}
	if loss := f.checkLoss(x, s.count, end); errors.As(loss, &damage) && (!s.unsure || end < x.End) {
		return info, s.report(damage, false)
	}
	if now, err := fsys.Stat(path); torn == nil || err == nil && now.Size() != size {
		return info, nil // a live writer was in the middle of a batch
	}
	cause := fmt.Sprintf("the last %d bytes are not a whole batch (%v): a write was cut short or the file was; the next append sets them aside", size-end, torn)
	return info, s.report(f.damaged(end, nil, cause), true)
}

// salvage is the visitor that turns frames and gaps into pieces.
type salvage struct {
	*file
	ctx    context.Context
	visit  func(store.Piece) error
	count  tally
	unsure bool // damage since the last mark may hide records
	// unproven counts the records since the last mark, or if there has been damage
	// since then, those after the first. They may yet turn out to be another store's.
	unproven int
}

func (s *salvage) report(damage *kv.CorruptError, torn bool) error {
	return s.visit(store.Piece{Damage: damage, Torn: torn})
}

func (s *salvage) frame(off int64, f *Frame) error {
	if err := s.ctx.Err(); err != nil || f.Blank {
		return err
	}
	if seal.IsOwn(f.Key) {
		m, ok := parseMark(f)
		if !ok {
			return nil
		}
		found, explained := s.count, s.unsure
		s.count, s.unsure, s.unproven = m.tally, false, 0
		if found != m.tally && !explained {
			return s.report(s.damaged(off, nil, miscount(m.tally, found)), false)
		}
		return nil
	}
	if seal.IsReserved(f.Key) {
		s.count.reserved++
	} else {
		s.count.records++
	}
	s.unproven++
	value := f.Value
	if s.checked {
		value, _ = seal.Strip(value)
	}
	return s.visit(store.Piece{Record: kv.Record{Key: f.Key, Value: value}, More: f.More})
}

func (s *salvage) gap(g gap) error {
	// Files that are joined inside a record leave a gap there, so the first gap is
	// taken for the joint. If all checks out up to a stray mark, it may be anywhere.
	if !s.unsure && !errors.Is(g.cause, errStray) {
		s.unproven = 0
	}
	s.unsure = true

	var p store.Piece
	cause := g.cause.Error()
	switch {
	case g.stray != noStray && s.checked:
		cause, g.key = causeJoined, nil
	case errors.Is(g.cause, ErrShort):
		cause = "a length reaches past the end of the file"
	}
	cause = fmt.Sprintf("%s (%d bytes)", cause, g.end-g.off)
	if g.stray == strayMark && s.unproven > 0 {
		p.Retract, s.unproven = s.unproven, 0
		cause += fmt.Sprintf("; the %d records before this place may be that store's too", p.Retract)
	}
	if g.stray == noStray && s.checked {
		p.Was = func(r kv.Record) bool { return s.held(g, r) }
	}
	p.Damage = s.damaged(g.off, g.key, cause)
	return s.visit(p)
}

// held reports whether a gap starts or ends with what is left of a record: either its
// checksum, or all that comes before that, is in its place.
func (s *salvage) held(g gap, r kv.Record) bool {
	has := func(off int64, want []byte) bool {
		got := make([]byte, len(want))
		n, _ := s.r.ReadAt(got, off) // what cannot be read proves nothing
		return off >= g.off && off+int64(n) <= g.end && bytes.Equal(got[:n], want)
	}
	for _, more := range []bool{false, true} {
		frame := func(sum uint32) []byte {
			return s.framing.Append(nil, r.Key, r.Value, binary.LittleEndian.AppendUint32(nil, sum), more)
		}
		// Two frames that differ only in their checksums show where a framing puts that.
		sum := seal.Sum(r.Key, r.Value, more)
		whole, other := frame(sum), frame(^sum)
		sumAt := 0
		for whole[sumAt] == other[sumAt] {
			sumAt++
		}
		for _, start := range []int64{g.off, g.end - int64(len(whole))} {
			if has(start+int64(sumAt), whole[sumAt:]) || has(start, whole[:sumAt]) {
				return true
			}
		}
	}
	return false
}
