package logstore

import (
	"errors"
	"io"
	"strings"

	"github.com/larderdb/larder/internal/store/seal"
)

var (
	errChecksum = errors.New("the checksum does not match")
	errStray    = errors.New("a header or mark that does not belong here")
)

const causeJoined = "the file goes on with the bytes of another store"

// walker goes through a file batch by batch, and finds its way past damage.
type walker struct {
	*identity
	window
	frames []Frame // the batch in hand
	probe  Frame
	// endsStray is set once the file's last frame has been seen to be another store's.
	endsStray bool
}

func newWalker(d *identity, r io.ReaderAt, size int64) *walker {
	return &walker{identity: d, window: window{r: r, size: size, chunk: scanChunk}}
}

// gap is a stretch of a file that holds no intact frame.
type gap struct {
	off, end int64
	key      []byte // the damaged record's, if it seems to have one
	cause    error
	single   bool // it is exactly one frame long
	stray    stray
}

// stray says what a gap has of another store, as when two files were joined.
type stray int

const (
	noStray     stray = iota
	strayHeader       // that store starts in the gap
	strayMark         // it may have started before
)

// strayKind returns the kind of a frame that check refused with errStray.
func strayKind(f *Frame) stray {
	if string(f.Key) == seal.MarkKey {
		return strayMark
	}
	return strayHeader
}

// visitor receives what a walk finds. An error from it ends the walk.
type visitor interface {
	// frame is called for each intact frame of each batch that counts.
	frame(off int64, f *Frame) error
	// gap is called for each stretch of damage.
	gap(g gap) error
}

// walk visits the file from off on. It returns where the torn tail starts, and
// why it is one; if there is none, the end of the file and nil. With salvage it
// goes on past damage wherever an intact frame follows, not only before a mark.
func (w *walker) walk(off int64, v visitor, salvage bool) (end int64, torn, err error) {
	nextMark := int64(-1)
	for off < w.size && w.err == nil {
		bad, cause := w.batch(off)
		var g gap
		if cause != nil {
			g = w.gapAt(bad, cause)
			if !salvage && !w.checked {
				return off, cause, w.plainFault(g)
			}
			// It is a torn tail unless more of the store follows, or some of another.
			follows := g.end < w.size
			if follows && !salvage && nextMark < bad {
				_, nextMark, follows = w.markFrom(g.end)
			}
			switch joined := errors.Is(cause, errStray) || w.endsStray && !errors.Is(cause, ErrShort); {
			case w.err != nil, !follows && !joined:
				return off, cause, w.err
			case joined && !salvage:
				return off, nil, w.damaged(bad, nil, causeJoined)
			}
			// A new writer may have replaced a torn tail while it was being read.
			w.forget()
			again, stillBad := w.batch(off)
			if stillBad != nil && again != bad {
				continue
			}
			cause = stillBad
		}
		if w.err != nil {
			break
		}
		for i := range w.frames {
			if err := v.frame(off, &w.frames[i]); err != nil {
				return off, nil, err
			}
			off += int64(w.frames[i].Size)
		}
		if cause != nil {
			if err := v.gap(g); err != nil {
				return off, nil, err
			}
			off = g.end
		}
	}
	return off, nil, w.err
}

// plainFault returns nil if a plain file's first bad frame can be a torn tail.
// With no checksums, only a short tail or one that was never filled in can be.
func (w *walker) plainFault(g gap) error {
	if errors.Is(g.cause, ErrShort) || w.zerosFrom(g.off) || w.err != nil {
		return w.err
	}
	return w.damaged(g.off, nil, g.cause.Error())
}

// batch puts the batch at off into w.frames. If it is not whole, those are the
// frames before the bad one, whose offset and fault it returns. The frames always
// come from one read, so they cannot mix a torn tail with what replaced it.
func (w *walker) batch(off int64) (bad int64, cause error) {
	for need := 1; ; {
		data, last := w.from(off, need)
		w.frames = w.frames[:0]
		at := 0
		for more := true; more; {
			n := len(w.frames)
			if n == cap(w.frames) {
				w.frames = append(w.frames, Frame{})
			}
			f := &w.frames[:n+1][n]
			if cause = w.framing.Parse(f, data[at:], last); cause == nil {
				cause = w.check(f)
			}
			if cause != nil {
				w.frames, need = w.frames[:n], at+f.Size
				break
			}
			w.frames, at, more = w.frames[:n+1], at+f.Size, f.More || f.Blank && n > 0
		}
		if !errors.Is(cause, ErrShort) || last || off+int64(need) > w.size {
			return off + int64(at), cause
		}
		need = max(need, 2*len(data))
	}
}

// check returns an error unless a parsed frame is intact and belongs here.
func (w *walker) check(f *Frame) error {
	if f.Blank {
		return nil
	}
	if w.checked {
		if _, ok := seal.Open(f.Key, f.Value, f.More); !ok {
			return errChecksum
		}
	}
	if !seal.IsOwn(f.Key) {
		return nil
	}
	if m, ok := parseMark(f); w.checked && ok && (w.id == "" || strings.HasPrefix(w.id, m.id)) {
		return nil
	}
	if w.checked && string(f.Key) == seal.HeaderKey && strings.Contains(string(f.Value), w.id) {
		return nil
	}
	return errStray
}

// gapAt measures the damage that starts at off.
func (w *walker) gapAt(off int64, cause error) gap {
	g := gap{off: off, cause: cause}
	claimed := int64(-1)
	if w.frame(w.framing, &w.probe, off) == nil {
		g.key, claimed = append(g.key, w.probe.Key...), off+int64(w.probe.Size)
	}
	if errors.Is(cause, errStray) {
		g.stray = strayKind(&w.probe)
	}
	var passed stray
	g.end, passed = w.resync(off)
	switch {
	case g.stray != noStray:
	case passed != noStray && claimed >= g.end && w.intactAt(claimed) == nil:
		g.end = claimed // the damaged value itself holds a store
	default:
		g.stray = passed
	}
	// Another store's records check out too, so only a mark shows where this one goes on.
	if g.stray != noStray && w.checked {
		_, next, ok := w.markFrom(g.end)
		if g.end = next; !ok {
			g.end = w.size
		}
	}
	g.single = g.end == claimed && g.stray == noStray
	return g
}

// resync returns the first intact frame after off, or the end of the file, and the
// first of another store's own frames that came before it.
func (w *walker) resync(off int64) (at int64, passed stray) {
	for off < w.size && w.err == nil {
		data, last := w.from(off, 4*Lookaround)
		i := w.framing.Next(data)
		if i < 0 {
			if last {
				break
			}
			off += int64(len(data) - Lookaround)
			continue
		}
		off += int64(i)
		err := w.intactAt(off)
		if err == nil {
			return off, passed
		}
		if passed == noStray && errors.Is(err, errStray) {
			passed = strayKind(&w.probe)
		}
	}
	return w.size, passed
}

// intactAt leaves the frame at off in w.probe, and returns nil if it is intact.
// In a plain file the best evidence is that another frame, or the end, follows.
func (w *walker) intactAt(off int64) error {
	if err := w.frame(w.framing, &w.probe, off); err != nil {
		return err
	}
	if w.probe.Blank {
		return ErrShort
	}
	if err := w.check(&w.probe); err != nil || w.checked {
		if errors.Is(err, errStray) && off+int64(w.probe.Size) == w.size {
			w.endsStray = true
		}
		return err
	}
	var next Frame
	data, last := w.from(off+int64(w.probe.Size), Lookaround)
	if err := w.framing.Parse(&next, data, last); !errors.Is(err, ErrShort) {
		return err
	}
	return nil
}

// markFrom returns the first of this store's marks at or after off.
func (w *walker) markFrom(off int64) (m mark, at int64, ok bool) {
	for off < w.size && w.err == nil {
		if w.intactAt(off) != nil {
			off, _ = w.resync(off)
		} else if m, ok := parseMark(&w.probe); ok {
			return m, off, true
		} else {
			off += int64(w.probe.Size)
		}
	}
	return m, -1, false
}
