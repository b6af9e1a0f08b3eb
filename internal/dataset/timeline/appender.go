package timeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// MaxClockStep is the most by which a restarted writer's times run ahead of its
// clock. Without a bound, a clock that was once wrong would keep this worker's
// episodes newer than all others for ever.
const MaxClockStep = time.Hour

// Appender stores whole episodes, and gives them ids and times. It is safe for
// concurrent use.
type Appender struct {
	*writer.Writer
	Path string
	// Now is the clock, which tests replace.
	Now  func() time.Time
	kind episodes.Kind

	// mu is held from stamping an episode until it is stored, so that times rise in
	// the order of the records.
	mu    sync.Mutex
	clock episodes.Clock
	ids   episodes.IDs
}

// OpenAppender opens the dataset at path for Steps or Games, and marks it with the
// metadata, unless accept finds fault with what is there.
func OpenAppender(ctx context.Context, path string, mode kv.Mode, kind episodes.Kind, metadata map[string]string,
	accept func(*writer.Writer) error, options []writer.Option,
) (*Appender, error) {
	records, err := writer.OpenContext(ctx, path, mode, options...)
	if err != nil {
		return nil, err
	}
	info, stored := records.Store()
	switch err = accept(records); {
	case err == nil:
		err = records.AddMetadata(metadata)
	case stored == 0 && vfs.Scheme(path) == "":
		err = fmt.Errorf("%s: %w; %s has no records, so remove it to start afresh", path, err, info.Path)
	default:
		err = fmt.Errorf("%s: %w", path, err)
	}
	if err != nil {
		return nil, errors.Join(err, records.Close())
	}
	a := &Appender{Writer: records, Path: path, Now: time.Now, kind: kind, ids: episodes.NewIDs()}
	if info.Backend == store.BinFile && !shards.IsObjectStore(path) && stored > 0 {
		a.resume(ctx, info.Path)
	}
	return a, nil
}

// resume goes on from the last episode of the store being written. Times then rise
// across a restart even if the clock has gone back, and so do made-up ids, which
// spares the search of earlier shards for each new key. Nothing else depends on
// it, so it passes over errors.
func (a *Appender) resume(ctx context.Context, path string) {
	records, err := reader.OpenContext(ctx, path)
	if err != nil {
		return
	}
	defer records.Close()
	f := OfKind(path, records, a.kind).Finder()
	if last, err := f.At(records.Len() - 1); err == nil {
		if last.Time <= a.Now().Add(MaxClockStep).UnixNano() {
			a.clock.Last = last.Time
		}
		a.ids.Follow(f.LastID())
	}
}

// Append stores the steps, to which it adds the header's column, under an id, or
// under a new one if that is empty. h gives the Steps, Generation and Flags. A zero
// time means now. If the id is taken it returns the id and [kv.ErrKeyExists].
func (a *Appender) Append(id string, at time.Time, h episodes.Header, steps writer.Columns) (string, error) {
	// All of the header is in the first step.
	offsets := slices.Repeat([]int{episodes.HeaderSize}, h.Steps+1)
	offsets[0] = 0

	a.mu.Lock()
	defer a.mu.Unlock()
	if id == "" {
		id = a.ids.Next()
	}
	if h.Time = at.UnixNano(); at.IsZero() {
		h.Time = a.clock.Next(a.Now().UnixNano())
	}
	a.clock.Stamp(&h)
	header := h.Values()
	steps[a.kind.HeaderField().Name] = writer.Column{Values: tensor.New(header[:]), Offsets: offsets}
	switch err := a.PutColumns(episodes.Keys(id, h.Steps), steps); {
	case errors.Is(err, kv.ErrKeyExists):
		return id, fmt.Errorf("%s: %s %q is already stored: %w", a.Path, a.kind.Unit(), id, kv.ErrKeyExists)
	case err != nil:
		return "", fmt.Errorf("%s %q: %w", a.kind.Unit(), id, err)
	}
	a.clock.Advance(h)
	return id, nil
}
