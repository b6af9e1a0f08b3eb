package reader

import (
	"context"
	"errors"
	"fmt"
)

// Snapshot names the records of a dataset at one moment, and so fixes their
// numbers. It holds no path, and it can be sent to other ranks as JSON.
type Snapshot []Extent

// Extent is the first records of one store.
type Extent struct {
	// ID is the store's id.
	ID string `json:"id"`
	// Records is how many.
	Records int `json:"records"`
}

// Snapshot returns the shards that have records, in order. It is never nil.
func (d *Dataset) Snapshot() Snapshot { return d.current.Load().snapshot() }

func (v *version) snapshot() Snapshot {
	s := make(Snapshot, 0, len(v.parts))
	for i := range v.parts {
		if p := &v.parts[i]; p.records > 0 {
			s = append(s, Extent{ID: p.id, Records: p.records})
		}
	}
	return s
}

// Pin returns a Dataset of just a snapshot's records, or of d's present records if
// snapshot is nil. It shares d's open shards and never changes, and it can read a
// local shard that has been pruned. Close it to let such shards go. Records that an
// edit has moved are found where they are now, and keep the snapshot's numbers.
//
// If d lacks some of the records, Pin refreshes it once. If it lacks them still,
// the error matches [ErrSnapshot].
//
// The pin holds for all that goes by record number. Get, Lookup, and Scan with a
// prefix ask the pinned shards, and may find newer records in them.
func (d *Dataset) Pin(ctx context.Context, snapshot Snapshot) (*Dataset, error) {
	v, err := d.pin(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	pinned := &Dataset{source: d.source, pinned: true}
	pinned.current.Set(v)
	return pinned, nil
}

// pin returns the version of a snapshot, with a reference.
func (d *Dataset) pin(ctx context.Context, snapshot Snapshot) (*version, error) {
	for refreshes := 0; ; refreshes++ {
		v, err := d.acquire()
		if err != nil || snapshot == nil {
			return v, err
		}
		restricted, err := v.restrict(ctx, snapshot)
		v.Unref()
		// The records may be newer than v, or an edit may have moved them just now.
		behind := errors.Is(err, ErrSnapshot) && refreshes == 0 || isGone(err) && refreshes < maxListings
		if d.pinned || !behind {
			return restricted, err
		}
		if err := d.Refresh(ctx); err != nil {
			return nil, err
		}
	}
}

// restrict returns the version of a snapshot whose records v has.
func (v *version) restrict(ctx context.Context, snapshot Snapshot) (*version, error) {
	// Lineages are read only if the shards themselves will not do.
	parts, err := v.findExtents(snapshot, v.ownPlaces())
	if errors.Is(err, ErrSnapshot) {
		var places map[string][]place
		if places, err = v.allPlaces(ctx); err == nil {
			parts, err = v.findExtents(snapshot, places)
		}
	}
	if err != nil {
		return nil, err
	}
	for i := range parts {
		parts[i].shard.Ref()
	}
	restricted := v.derive(parts)
	restricted.single = v.single && len(parts) == 1
	restricted.fallback = v.descriptions(true)
	return restricted, nil
}

// findExtents returns a part for each extent that has records.
func (v *version) findExtents(snapshot Snapshot, places map[string][]place) ([]part, error) {
	parts := make([]part, 0, len(snapshot))
	mentions := make(map[string]int, len(snapshot))
	for _, e := range snapshot {
		if e.Records < 0 {
			return nil, fmt.Errorf("%s: the snapshot gives store %.64q %d records", v.source.path, e.ID, e.Records)
		}
		if e.Records == 0 {
			continue
		}
		if mentions[e.ID] == len(places[e.ID]) {
			return nil, fmt.Errorf("%s: %w: store %.64q, with %d records, is gone", v.source.path, ErrSnapshot, e.ID, e.Records)
		}
		at := places[e.ID][mentions[e.ID]]
		mentions[e.ID]++
		p := v.parts[at.part]
		switch {
		case p.id != e.ID && at.records < e.Records:
			return nil, fmt.Errorf("%s: %w: it needs %d records of store %.64q, and number %d of them has been deleted",
				v.source.path, ErrSnapshot, e.Records, e.ID, at.records)
		case at.records < e.Records, p.summary.KeyOrder && at.records != e.Records:
			// In a store that is in key order, new records shift the numbers.
			return nil, fmt.Errorf("%s: %w: the store has %d records, not %d", p.entry.Path, ErrSnapshot, at.records, e.Records)
		case p.id != e.ID:
			p.bytes = int64(float64(p.bytes) * float64(e.Records) / float64(p.records))
		}
		p.id = e.ID
		p.offset = at.offset
		p.records = e.Records
		parts = append(parts, p)
	}
	return parts, nil
}
