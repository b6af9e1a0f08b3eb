package reader

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/region"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// fetcher keeps close the remote shards that a by-shard epoch is reading and will
// read next, and lets each go once it is read.
type fetcher struct {
	epoch  *epoch
	ctx    context.Context
	cancel context.CancelFunc
	group  sync.WaitGroup
	turns  chan struct{}

	mu sync.Mutex
	// stops follows the order's route. Those from kept up to started are held, or on their way.
	stops         []stop
	kept, started int
}

type stop struct {
	part    int
	arrived chan struct{} // closed once release or err is set
	release func()
	err     error
}

// newFetcher returns nil if the dataset is local.
func newFetcher(ctx context.Context, e *epoch) *fetcher {
	if vfs.Scheme(e.version.source.path) == "" {
		return nil
	}
	var parts []int // the order counts only the shards with records
	for i := range e.version.parts {
		if e.version.parts[i].records > 0 {
			parts = append(parts, i)
		}
	}
	route := e.order.Route()
	stops := make([]stop, len(route))
	for i, shard := range route {
		stops[i].part = parts[shard]
	}
	f := &fetcher{epoch: e, stops: stops, turns: make(chan struct{}, parallelOpens)}
	f.ctx, f.cancel = context.WithCancel(ctx)
	f.kept, _ = e.order.Reach(e.state.Batch)
	f.started = f.kept
	return f
}

// need returns once the shards of a batch are close. It starts on the next ones.
func (f *fetcher) need(ctx context.Context, batch int) error {
	first, last := f.epoch.order.Reach(batch)
	mix := min(f.epoch.state.Mix, len(f.stops))
	f.mu.Lock()
	for ; f.started < min(max(last, first+2*mix), len(f.stops)); f.started++ {
		s := &f.stops[f.started]
		s.arrived = make(chan struct{})
		f.group.Go(func() {
			defer close(s.arrived)
			s.release, s.err = f.fetch(s.part)
		})
	}
	f.mu.Unlock()

	for i := first; i < last; i++ {
		select {
		case <-f.stops[i].arrived:
			if err := f.stops[i].err; err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (f *fetcher) fetch(part int) (release func(), err error) {
	select {
	case f.turns <- struct{}{}:
		defer func() { <-f.turns }()
	case <-f.ctx.Done():
		return nil, f.ctx.Err()
	}
	prefetch := func(r store.Reader) (err error) {
		if remote, ok := r.(store.Prefetcher); ok && release == nil {
			release, err = remote.Prefetch(f.ctx)
		}
		return err
	}
	// Fetching comes before the schema is read, which would take requests of its own.
	v := f.epoch.version
	at := v.parts[part].place
	if h, err := at.shard.open(f.ctx, prefetch); err == nil {
		defer h.Unref()
	} else if !isGone(err) {
		return release, err
	}
	err = v.read(f.ctx, at, func(h *handle, _ int) error {
		if err := prefetch(h.store); err != nil || release == nil {
			return err
		}
		// The store stays open for as long as it stays close.
		h.Ref()
		releaseCopy := release
		release = func() {
			releaseCopy()
			h.Unref()
		}
		return nil
	})
	return release, err
}

// passed lets go of the shards that no batch after this one reads. All batches up
// to this one must have been read. A nil fetcher does nothing.
func (f *fetcher) passed(batch int) {
	if f != nil && batch+1 < f.epoch.order.Batches() {
		first, _ := f.epoch.order.Reach(batch + 1)
		f.releaseBefore(first)
	}
}

func (f *fetcher) releaseBefore(end int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for ; f.kept < min(end, f.started); f.kept++ {
		if s := &f.stops[f.kept]; s.release != nil {
			s.release()
		}
	}
}

func (f *fetcher) close() {
	f.cancel()
	f.group.Wait()
	f.releaseBefore(len(f.stops))
}

// maxOpenedAhead is the most shards that are kept open before they are read. More may not
// fit in Linux's usual limit on mappings.
const maxOpenedAhead = 16 << 10

// openAll opens the shards of a local folder while there is room, so that they stay
// readable if they are pruned. Whatever is wrong with one shows when it is read.
func (v *version) openAll(ctx context.Context) {
	if len(v.parts) > maxOpenedAhead || vfs.Scheme(v.source.path) != "" {
		return
	}
	var group errgroup.Group
	group.SetLimit(parallelOpens)
	for i := 0; i < len(v.parts) && ctx.Err() == nil && !region.Crowded(); i++ {
		if s := v.parts[i].shard; s.handle.Load() == nil {
			group.Go(func() error {
				if h, err := s.open(ctx, nil); err == nil {
					h.Unref()
				}
				return nil
			})
		}
	}
	_ = group.Wait()
}
