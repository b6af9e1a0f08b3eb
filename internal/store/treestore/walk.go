package treestore

import (
	"context"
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
	damage, ok := errors.AsType[*kv.CorruptError](err)
	if err != nil && !ok {
		return err
	}
	if ok && w.stopped == nil && !w.reported[*damage] {
		w.reported[*damage] = true
		w.stopped = w.visit(store.Piece{Damage: damage})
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
	return w.report(guard(w.path, &lending, func() error {
		key, value, err := w.At(ref)
		if err == nil {
			value, err = w.payload(key, value)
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
	}))
}
