package reader

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"

	"golang.org/x/sync/errgroup"

	"github.com/larderdb/larder/internal/dataset/ledger"
)

// Origin says where a run of records was first appended. No edit changes that, so ID and
// First+i name record Start+i for as long as it exists.
type Origin struct {
	// Start is the dataset's number for the first of them, and Records is how many.
	Start, Records int
	// ID is the id of the store to which they were appended, and First is the number
	// that the first had there.
	ID    string
	First int
	// Time is when that store was last written, in Unix nanoseconds.
	Time int64
}

// Origins returns the origins of all records, in order. Unless the dataset has been
// edited there is one for each shard with records. It opens no shard but those that edits
// made, and each of those once.
func (d *Dataset) Origins() ([]Origin, error) {
	v, err := d.acquire()
	if err != nil {
		return nil, err
	}
	defer v.Unref()
	ctx := d.source.ctx
	if err := v.readLineages(ctx); err != nil && !isGone(err) {
		return nil, err
	}
	origins := make([]Origin, 0, len(v.parts))
	for i := range v.parts {
		p := &v.parts[i]
		if p.records == 0 {
			continue
		}
		lineage, offset := p.shard.lineage.Load(), p.offset
		if lineage == nil && p.summary.Edited {
			// The shard went before it was opened. Its successor's lineage covers it.
			err := v.read(ctx, p.place, func(h *handle, at int) error {
				lineage, offset = h.shard.lineage.Load(), at
				return nil
			})
			if err != nil {
				return nil, err
			}
		}
		if lineage == nil {
			lineage = &ledger.Lineage{ID: p.id}
		}
		for _, piece := range lineage.Pieces(offset + p.records) {
			if skip := max(offset-piece.At, 0); skip < piece.Records {
				origins = append(origins, Origin{
					Start: v.starts[i] + piece.At + skip - offset, Records: piece.Records - skip,
					ID: piece.ID, First: piece.Start + skip, Time: cmp.Or(piece.Time, p.entry.Modified),
				})
			}
		}
	}
	return origins, nil
}

// readLineages opens each shard that an edit made, unless its lineage is known.
func (v *version) readLineages(ctx context.Context) error {
	var group errgroup.Group
	group.SetLimit(parallelOpens)
	for i := range v.parts {
		if p := &v.parts[i]; p.summary.Edited && p.shard.lineage.Load() == nil {
			group.Go(func() error {
				h, err := p.shard.open(ctx, nil)
				if err == nil {
					h.Unref()
				} else if isGone(err) {
					p.shard.markGone()
				}
				return err
			})
		}
	}
	return group.Wait()
}

// ownPlaces returns v's parts by their ids. A copy of a store has its id, so an id may
// stand for several in turn.
func (v *version) ownPlaces() map[string][]place {
	places := make(map[string][]place, len(v.parts))
	for i := range v.parts {
		places[v.parts[i].id] = append(places[v.parts[i].id], v.parts[i].place)
	}
	return places
}

// allPlaces is ownPlaces with the earlier stores that edits have put into the parts. Each
// place has a store's first records, up to any that was deleted. The caller must not
// change the result.
func (v *version) allPlaces(ctx context.Context) (map[string][]place, error) {
	v.placesMu.Lock()
	defer v.placesMu.Unlock()
	if v.places != nil {
		return v.places, nil
	}
	if err := v.readLineages(ctx); err != nil {
		return nil, err
	}
	places := make(map[string][]place, len(v.parts))
	for i := range v.parts {
		p := &v.parts[i]
		places[p.id] = append(places[p.id], p.place)
		lineage := p.shard.lineage.Load()
		if lineage == nil {
			continue
		}
		end := p.offset + p.records
		for _, earlier := range lineage.Places() {
			if earlier.ID != p.id && earlier.At >= p.offset && earlier.At <= end {
				at := place{shard: p.shard, offset: earlier.At, records: min(earlier.Records, end-earlier.At), part: i}
				places[earlier.ID] = append(places[earlier.ID], at)
			}
		}
	}
	v.places = places
	return places, nil
}

// follow returns where a run of records is now that its shard is gone. A run of no
// records asks only for the store that has what is left of the shard.
func (s *source) follow(ctx context.Context, at place) (place, error) {
	gone := at.shard
	gone.markGone()
	next := gone.successor.Load()
	if next == nil {
		var err error
		if next, err = s.findSuccessor(ctx, gone); err != nil {
			return at, err
		}
	}
	if at.records > 0 && at.offset+at.records > next.records {
		return at, &removedError{gone.listing.Path, "some of its records have been deleted"}
	}
	return place{shard: next.shard, offset: next.offset + at.offset, records: at.records}, nil
}

// findSuccessor looks for a shard's records in the latest version, and if that still has
// the shard, in a newer one.
func (s *source) findSuccessor(ctx context.Context, gone *shard) (*place, error) {
	if err := s.takeTurn(ctx); err != nil {
		return nil, err
	}
	defer s.endTurn()
	if next := gone.successor.Load(); next != nil {
		return next, nil
	}
	gone.mu.RLock()
	id := gone.summary.ID
	gone.mu.RUnlock()
	for listings := 0; ; listings++ {
		places, err := s.latest.allPlaces(ctx)
		if err == nil {
			switch found := places[id]; {
			case len(found) == 0 || id == "":
				return nil, &removedError{gone.listing.Path, "it has been pruned, deleted or replaced"}
			case listings > 0 && gone.listing.ID != "" && found[0].shard.listing.Path == gone.listing.Path:
				return nil, fmt.Errorf("%s: it is listed, but cannot be read: %w", gone.listing.Path, fs.ErrNotExist)
			case !found[0].shard.gone.Load():
				found[0].shard.Ref()
				gone.successor.Store(&found[0])
				return &found[0], nil
			}
		} else if !isGone(err) {
			return nil, err
		}
		if listings == maxListings {
			return nil, fmt.Errorf("%s: edits move its records faster than they can be found", gone.listing.Path)
		}
		s.folder.Forget()
		if err := s.advance(ctx); err != nil {
			return nil, err
		}
	}
}

// removedError means that records were removed before a dataset that had them read them.
type removedError struct{ path, cause string }

func (e *removedError) Error() string {
	return fmt.Sprintf("%s: %s since the dataset was opened or refreshed", e.path, e.cause)
}

func (e *removedError) Is(target error) bool {
	return target == ErrSnapshot || target == fs.ErrNotExist
}
