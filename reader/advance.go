package reader

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
)

const (
	// parallelOpens is how many shards are opened or fetched at once.
	parallelOpens = 8
	// The cache is saved once one shard in staleShare has had to be opened for lack of it.
	staleShare = 32
	// maxListings bounds how often a folder is listed again because shards keep going.
	maxListings = 100
)

// maxEager is the most shards that are all opened with their dataset, and so stay
// readable if they are pruned. Beyond it that would take more than a moment.
var maxEager = 1024 // tests lower it

// advance makes latest the dataset as it is now. It needs the turn.
func (s *source) advance(ctx context.Context) error {
	base := s.latest
	base.Ref()
	defer func() { base.Unref() }()
	for listings := 1; ; listings++ {
		listing, err := s.folder.List(ctx)
		if err != nil {
			return err
		}
		next, err := base.apply(ctx, &listing)
		base.Unref()
		base = next

		// A shard that went after the listing may have been merged into one that is not
		// in it. The next try keeps what this one has opened.
		if isGone(err) && !listing.Single && listings < maxListings {
			continue
		}
		if err == nil && listing.Single {
			err = next.checkSuccessor(s.latest)
		}
		if err == nil {
			s.accept(next, listing.Ledger)
		}
		return err
	}
}

// apply returns the version of a listing, which shares v's shards where it can. With an
// error it returns one of the shards that could be opened.
func (v *version) apply(ctx context.Context, listing *shards.Listing) (*version, error) {
	s := v.source
	var cached map[fileVersion]*summary
	added := len(listing.Shards) - len(v.parts)
	if added > maxEager {
		cached = s.loadSummaries(ctx)
	}
	parts := make([]part, len(listing.Shards))
	missing := make([]error, len(parts))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelOpens)
	rest := v.parts // sorted by name, as the listing is
	for i := range listing.Shards {
		e := &listing.Shards[i]
		for len(rest) > 0 && rest[0].entry.Name < e.Name {
			rest = rest[1:]
		}
		var old *part
		if len(rest) > 0 && rest[0].entry.Name == e.Name {
			old = &rest[0]
		}
		known := cached[fileVersion{e.Name, e.Stamp}]
		if e.ID != "" { // an object's name tells
			known = &summary{ID: e.ID, Records: e.Records, Bytes: e.Size, Clean: true, Edited: e.Output}
		}
		switch {
		case old != nil && old.isCurrent(e):
			old.shard.Ref()
			parts[i] = newPart(old.shard, e, old.summary)
		case known != nil:
			parts[i] = newPart(newShard(s, e.Shard, known), e, known)
		default:
			if old == nil {
				s.uncached++
			} else if old.entry.Stamp == e.Stamp {
				s.uncached += len(parts) // the cache may be what was wrong about it
			}
			group.Go(func() (err error) {
				if parts[i], err = s.look(groupCtx, e, old); isGone(err) {
					missing[i] = err
					return nil
				}
				// Only its summary is needed yet, and so many open stores would take much memory.
				if err == nil && added > maxOpenedAhead && old == nil && parts[i].summary.reopenable() {
					parts[i].shard.close()
				}
				return err
			})
		}
	}
	err := group.Wait()

	next := v.derive(slices.DeleteFunc(parts, func(p part) bool { return p.shard == nil }))
	next.single = listing.Single
	if err == nil {
		err = errors.Join(missing...)
	}
	if err == nil {
		err = next.checkWhole(ctx)
	}
	if err == nil {
		err = next.settleSchema(ctx)
	}
	return next, err
}

func newPart(s *shard, e *shards.Entry, now *summary) part {
	return part{place: place{shard: s, records: now.Records}, id: now.ID, bytes: now.Bytes, entry: e, summary: now}
}

// isCurrent reports whether p stands for a file as it is now listed.
func (p *part) isCurrent(e *shards.Entry) bool {
	if p.shard.gone.Load() || p.entry.Backend != e.Backend {
		return false
	}
	if !store.IsLog(e.Backend) { // it cannot grow under a reader, but it can be replaced
		return p.entry.Stamp.Inode == e.Stamp.Inode
	}
	return p.entry.Stamp == e.Stamp
}

// look refreshes a shard that has changed, or opens one that is new. The part has a
// reference to it.
func (s *source) look(ctx context.Context, e *shards.Entry, old *part) (part, error) {
	if old != nil && store.IsLog(e.Backend) && old.entry.Backend == e.Backend && !shards.IsObjectStore(e.Path) {
		now, err := old.shard.refresh(ctx)
		if err == nil {
			old.shard.Ref()
			return newPart(old.shard, e, now), nil
		} else if !isGone(err) {
			return part{}, err
		}
		// Another store may have taken the name.
	}
	sh := newShard(s, e.Shard, nil)
	now, err := sh.refresh(ctx)
	if err != nil {
		sh.Unref()
		return part{}, err
	}
	return newPart(sh, e, now), nil
}

// checkWhole returns an error if a shard that was closed has since lost its end, as in
// a folder that is half copied.
func (v *version) checkWhole(ctx context.Context) error {
	for i := range v.parts {
		p := &v.parts[i]
		if !p.summary.Clean {
			if err := shards.CheckUnclean(ctx, p.entry.Shard); err != nil {
				return err
			}
		}
		// One that is cut where it was once flushed ends cleanly, but the next one knows.
		if i+1 < len(v.parts) {
			if closed := v.parts[i+1].summary.Previous; closed.Records > p.records && closed.ID == p.id {
				return errCut(p.entry.Path, p.summary, closed.Records)
			}
		}
	}
	return nil
}

// settleSchema finds a new version's schema and checks the shards against it. One in an
// object store is checked when it is first read.
func (v *version) settleSchema(ctx context.Context) error {
	if !v.settled || v.descriptions(false) == nil {
		for i := len(v.parts) - 1; i >= 0; i-- {
			if p := &v.parts[i]; p.summary.description == nil && (p.records > 0 || v.len() == 0) {
				asked, err := p.shard.refresh(ctx)
				if err != nil {
					return err
				}
				p.summary = asked
				break
			}
		}
	}
	for i := range v.parts {
		p := &v.parts[i]
		switch d := p.summary.description; {
		case d == nil || d.schema == nil:
			// It has not been asked, or has nothing to say yet.
		case !v.settled && (p.records > 0 || v.schema == nil):
			v.schema = d.schema
			v.schemaPath = p.entry.Path
			v.settled = p.records > 0
		case p.records > 0 && !v.fits(d.schema):
			return v.mismatch(p.entry.Path, d.schema)
		}
	}
	return nil
}

// checkSuccessor returns an error unless v, which is one store, is the store that old
// was or what an edit has made of it.
func (v *version) checkSuccessor(old *version) error {
	if !old.single {
		return nil
	}
	was, is := &old.parts[0], &v.parts[0]
	if is.shard == was.shard {
		return nil
	}
	if is.id == was.id && is.id != "" {
		if is.records < was.records {
			return errCut(is.entry.Path, is.summary, was.records)
		}
		return nil
	}
	if l := is.shard.lineage.Load(); l != nil {
		if was.records == 0 || slices.ContainsFunc(l.Places(), func(p ledger.Place) bool { return p.ID == was.id }) {
			return nil
		}
	}
	return fmt.Errorf("%s: another store has replaced the one that is open: %w", is.entry.Path, fs.ErrNotExist)
}

// accept makes next the latest version. It needs the turn.
func (s *source) accept(next *version, l ledger.Ledger) {
	old := s.latest

	// The ledger knows what edits removed. Counting what each store has gained as well
	// keeps Produced from falling when shards are removed by hand.
	gained := map[string]int{}
	rest := old.parts
	drop := func() {
		gained[rest[0].id] -= rest[0].records
		evictable.remove(rest[0].shard) // closing it would lose it to those who still read it
		rest = rest[1:]
	}
	for i := range next.parts {
		p := &next.parts[i]
		for len(rest) > 0 && rest[0].shard != p.shard && rest[0].entry.Name <= p.entry.Name {
			drop()
		}
		had := 0
		if len(rest) > 0 && rest[0].shard == p.shard {
			had = rest[0].records
			rest = rest[1:]
		}
		if p.records != had && !p.summary.Edited {
			gained[p.id] += p.records - had
		}
	}
	for len(rest) > 0 {
		drop()
	}
	for _, n := range gained {
		next.produced += max(n, 0)
	}
	removed := l.Removed
	if next.single {
		if lineage := next.parts[0].shard.lineage.Load(); lineage != nil {
			removed = lineage.Deleted
		}
	}
	next.produced = max(next.produced, next.len()+removed)

	if len(next.parts) > maxEager && s.uncached > len(next.parts)/staleShare {
		next.saveSummaries()
		s.uncached = 0
	}
	next.Ref()
	s.latest = next
	old.Unref()
}
