package logstore

import (
	"context"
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
	s := &salvage{ctx: ctx, identity: &f.identity, visit: visit}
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
	*identity
	ctx    context.Context
	visit  func(store.Piece) error
	count  tally
	unsure bool // damage since the last mark may hide records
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
		if s.count, s.unsure = m.tally, false; found != m.tally && !explained {
			return s.report(s.damaged(off, nil, miscount(m.tally, found)), false)
		}
		return nil
	}
	if seal.IsReserved(f.Key) {
		s.count.reserved++
	} else {
		s.count.records++
	}
	value := f.Value
	if s.checked {
		value, _ = seal.Strip(value)
	}
	return s.visit(store.Piece{Record: kv.Record{Key: f.Key, Value: value}, More: f.More})
}

func (s *salvage) gap(g gap) error {
	s.unsure = true
	cause := g.cause.Error()
	if errors.Is(g.cause, ErrShort) {
		cause = "a length reaches past the end of the file"
	}
	return s.report(s.damaged(g.off, g.key, fmt.Sprintf("%s (%d bytes)", cause, g.end-g.off)), false)
}
