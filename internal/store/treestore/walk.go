package treestore

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

// walker is one walk through a store that may be damaged.
type walker struct {
	*view
	visit    func(store.Piece) error
	stopped  error // from visit
	reported map[kv.CorruptError]bool
}

func (d *Driver) walk(ctx context.Context, path string, opts kv.ReadOptions, visit func(store.Piece) error) (kv.Info, error) {
	info := d.infoAt(path)
	info.Bytes = DiskSize(path)
	w := walker{visit: visit, reported: map[kv.CorruptError]bool{}}
	opts.SkipChecksums = false
	var opening []*kv.CorruptError
	v, err := d.openView(path, opts, func(damage *kv.CorruptError) { opening = append(opening, damage) })
	if err == nil {
		defer v.Close()
	}
	for _, damage := range opening {
		_ = w.report(damage)
	}
	if err != nil {
		return info, w.report(err)
	}
	w.view = v
	refs, err := w.find(len(opening) > 0)
	info.ID = v.id
	for _, ref := range refs {
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			break
		}
		err = w.step(ref)
	}
	if err == nil {
		err = w.stopped
	}
	return info, err
}

// report visits damage, once. It returns any other error, or the visitor's.
func (w *walker) report(err error) error {
	if damage, ok := errors.AsType[*kv.CorruptError](err); ok && damage.Cause == causeBadSum && kindOf([]byte(damage.Key)) == reserved {
		return w.stopped // step reports it, with what is left of the record
	}
	return w.reportWith(err, nil)
}

// reportWith is report for a record of which something is left: see store.Piece.Was.
func (w *walker) reportWith(err error, was func(kv.Record) bool) error {
	damage, ok := errors.AsType[*kv.CorruptError](err)
	if err != nil && !ok {
		return err
	}
	if ok && w.stopped == nil && !w.reported[*damage] {
		w.reported[*damage] = true
		w.stopped = w.visit(store.Piece{Damage: damage, Was: was})
	}
	return w.stopped
}

// find returns a reference to every record that is left.
func (w *walker) find(damaged bool) (refs []uint64, err error) {
	err = guard(w.path, nil, func() error {
		if err := w.load(); err != nil {
			return err
		}
		return w.audit(func(_ []byte, ref uint64) { refs = append(refs, ref) })
	})
	if err == nil && !damaged {
		return refs, nil
	}
	// Until the header is found, a record with strange flags may be damage too.
	unsupported := errors.Is(err, errors.ErrUnsupported)
	if !unsupported {
		if err := w.report(err); err != nil {
			return nil, err
		}
	}
	salvageErr := guard(w.path, nil, func() error {
		sealed := false
		refs = w.Salvage(func(key, value []byte) bool {
			_, ok := seal.Open(key, value, false)
			sealed = sealed || ok
			return ok
		})
		var records []kv.Record
		for _, ref := range refs {
			if key, value, err := w.At(ref); err == nil && !kindOf(key).numbered() {
				records = append(records, clone(key, value))
			}
		}
		w.reserved = nil
		err := w.interpret(records)
		// Values that end in their checksums are a checked store's, header or no header.
		w.checked = w.checked || sealed
		if err == nil && w.checked && len(refs) < w.tally.entries() {
			err = w.damage(nil, "%d of its %d keys were found", len(refs), w.tally.entries())
		}
		return err
	})
	if unsupported {
		if err := w.report(w.explain(err)); err != nil {
			return nil, err
		}
	}
	return refs, w.report(salvageErr)
}

// step visits one record, or its damage.
func (w *walker) step(ref uint64) error {
	var lending bool
	var was func(kv.Record) bool
	err := guard(w.path, &lending, func() error {
		key, stored, err := w.At(ref)
		var value []byte
		if err == nil {
			if value, err = w.payload(key, stored); err != nil {
				was = proofIn(bytes.Clone(key), bytes.Clone(stored))
			}
		}
		if stale := w.Stale(); stale != nil {
			return stale
		}
		if err != nil || kindOf(key) == own {
			return withKey(w.explain(err), key)
		}
		lending = true
		w.stopped = w.visit(store.Piece{Record: kv.Record{Key: shown(key), Value: value}})
		return nil
	})
	return w.reportWith(err, was)
}

// proofIn returns store.Piece.Was for a record that does not check out: either its
// checksum or the rest must be the other record's.
func proofIn(key, stored []byte) func(kv.Record) bool {
	return func(r kv.Record) bool {
		payload, ok := seal.Strip(stored)
		return ok && (binary.LittleEndian.Uint32(stored[len(payload):]) == seal.Sum(r.Key, r.Value, false) ||
			bytes.Equal(key, r.Key) && bytes.Equal(payload, r.Value))
	}
}
