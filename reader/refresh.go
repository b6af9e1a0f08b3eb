package reader

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// parallelOpens is how many shards are opened or fetched at once.
const parallelOpens = 8

// Refresh moves the Dataset on to the records and shards that have been written
// since, and drops the shards that have been removed. In a folder this changes
// the records' numbers; epochs under way and pinned datasets keep theirs. It costs
// one listing, and a look at each shard that is new or may have grown. After an
// error the Dataset is as it was.
//
// Only log backends can grow under a reader. To see new records in a bbolt, Badger
// or LMDB store, open it again.
func (d *Dataset) Refresh(ctx context.Context) error {
	if d.pinned {
		return fmt.Errorf("%s: a pinned dataset cannot be refreshed: %w", d.source.path, errors.ErrUnsupported)
	}
	select {
	case d.source.turn <- struct{}{}:
		defer func() { <-d.source.turn }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	old, err := d.acquire()
	if err != nil {
		return err
	}
	defer old.release()

	var list []store.Shard
	if d.source.folder {
		list, _, err = shards.List(ctx, d.source.path, d.source.config.backend)
	} else {
		list = []store.Shard{old.parts[0].listing}
	}
	if err != nil {
		return err
	}
	next, err := old.advance(ctx, list)
	if err != nil {
		return err
	}
	d.view.Swap(next).release()
	return nil
}

// Wait refreshes the Dataset until it has gained n records. Shards that are pruned
// meanwhile do not count against that.
func (d *Dataset) Wait(ctx context.Context, n int) error {
	start := d.view.Load()
	pause, longest := 2*time.Millisecond, 100*time.Millisecond
	if strings.Contains(d.source.path, "://") {
		pause, longest = 100*time.Millisecond, 2*time.Second
	}
	for ; ; pause = min(2*pause, longest) {
		began := time.Now()
		if err := d.Refresh(ctx); err != nil {
			return err
		}
		if d.view.Load().added-start.added >= n {
			return nil
		}
		if !d.source.folder {
			p := start.parts[0]
			if _, live := p.shard.contents.Load().store.(kv.Refresher); !live || p.shard.lazy() {
				return fmt.Errorf("%s: this %s store cannot grow while it is read: %w", p.shard.path, p.shard.backend, errors.ErrUnsupported)
			}
		}
		// A large folder is listed less often, so that waiting takes little of a core.
		select {
		case <-time.After(max(pause, 4*time.Since(began))):
		case <-ctx.Done():
			return ctx.Err()
		case <-d.source.ctx.Done():
			return d.source.errClosed()
		}
	}
}

// open returns the first view.
func (s *source) open(ctx context.Context) (*view, error) {
	list, folder, err := shards.List(ctx, s.path, s.config.backend)
	if err != nil {
		return nil, err
	}
	s.folder = folder
	return (&view{source: s}).advance(ctx, list)
}

// advance returns the view of a listing. It shares v's shards where it can.
func (v *view) advance(ctx context.Context, list []store.Shard) (*view, error) {
	known := make(map[string]*part, len(v.parts))
	for i := range v.parts {
		known[v.parts[i].shard.path] = &v.parts[i]
	}
	parts := make([]part, len(list))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelOpens)
	for i, listing := range list {
		p, old := &parts[i], known[listing.Path]
		if old != nil && (listing.Closed || listing.ID != "") && old.listing == listing {
			*p = *old
			p.shard.views.Add(1)
			continue
		}
		if listing.ID != "" {
			*p = part{shard: newShard(v.source, listing), listing: listing, id: listing.ID, records: listing.Records, bytes: max(listing.Size, 0)}
			p.shard.views.Add(1)
			continue
		}
		group.Go(func() (err error) {
			*p, err = v.source.look(groupCtx, listing, old)
			if v.source.folder && errors.Is(err, fs.ErrNotExist) {
				return nil // pruned since the listing
			}
			return err
		})
	}
	err := group.Wait()
	next := v.derive(slices.DeleteFunc(parts, func(p part) bool { return p.shard == nil }))
	if err == nil {
		err = next.settleSchema(ctx)
	}
	if err != nil {
		next.release()
		return nil, err
	}
	for _, p := range next.parts {
		next.added += p.records
		if old := known[p.shard.path]; old != nil && old.id == p.id {
			next.added -= old.records
		}
	}
	return next, nil
}

// look refreshes a shard that is known, or opens one that is not. The caller gets
// a hold on it.
func (s *source) look(ctx context.Context, listing store.Shard, old *part) (part, error) {
	var (
		sh  *shard
		c   *contents
		err error
	)
	if old != nil && !old.shard.lazy() {
		sh = old.shard
		c, err = sh.refresh(ctx)
	}
	// In a folder, a new store may have taken the name of one that was removed.
	if sh == nil || s.folder && errors.Is(err, fs.ErrNotExist) {
		sh = newShard(s, listing)
		c, err = sh.open(ctx)
	}
	if err != nil {
		return part{}, err
	}
	sh.views.Add(1)
	return part{shard: sh, listing: listing, id: c.info.ID, records: c.records, bytes: c.info.Bytes, described: true}, nil
}

// settleSchema finds a new view's schema and checks the open shards against it. A
// lazy shard is checked when it is first read.
func (v *view) settleSchema(ctx context.Context) error {
	if !v.settled || !slices.ContainsFunc(v.parts, func(p part) bool { return p.described }) {
		for i, p := range slices.Backward(v.parts) {
			if p.shard.lazy() && (p.records > 0 || v.len() == 0) {
				if _, err := p.shard.open(ctx); err == nil {
					v.parts[i].described = true
					break
				} else if !errors.Is(err, fs.ErrNotExist) || i == 0 {
					return err
				}
			}
		}
	}
	for _, p := range v.parts {
		if !p.described {
			continue
		}
		switch b := p.shard.contents.Load().book; {
		case b == nil:
		case !v.settled && (p.records > 0 || v.schema == nil):
			v.schema, v.schemaPath, v.settled = b, p.shard.path, p.records > 0
		case p.records > 0 && !v.fits(b):
			return v.mismatch(p.shard.path, b)
		}
	}
	return nil
}
