package treestore

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/refs"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// view is a snapshot and what its own records say of it. Its methods must run
// under guard.
type view struct {
	refs.Count
	Snapshot
	path     string
	id       string
	checked  bool
	skipSums bool
	tally    tally
	reserved []kv.Record
	// header is the header's value, as the snapshot lends it, and headerCopy as it first was.
	header, headerCopy []byte
}

// openView opens the engine. The caller closes the view.
func (d *Driver) openView(path string, opts kv.ReadOptions, damage func(*kv.CorruptError)) (*view, error) {
	if opts.Bucket != "" && !d.Buckets {
		return nil, fmt.Errorf("%s: a bucket was named, but the %s backend has none", path, d.Info.Backend)
	}
	if err := d.checkLocal(path); err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.IsDir() && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: not a file or a directory", path)
	}
	v := &view{path: path, skipSums: opts.SkipChecksums}
	return v, guard(path, nil, func() (err error) {
		v.Snapshot, err = d.Read(path, opts.Bucket, damage)
		return err
	})
}

func (d *Driver) checkLocal(path string) error {
	if vfs.Scheme(path) != "" {
		return fmt.Errorf("%s: the %s backend works on local paths only", path, d.Info.Backend)
	}
	return nil
}

func (v *view) damage(key []byte, format string, args ...any) error {
	return withKey(Damage(v.path, -1, format, args...), key)
}

// payload returns the caller's part of a stored value.
func (v *view) payload(key, value []byte) ([]byte, error) {
	ok := true
	switch {
	case !v.checked:
	case v.skipSums && kindOf(key).numbered():
		value, ok = seal.Strip(value)
	default:
		value, ok = seal.Open(key, value, false)
	}
	if !ok {
		return nil, v.badSum(key)
	}
	return value, nil
}

const causeBadSum = "the checksum does not match"

func (v *view) badSum(key []byte) error {
	if kindOf(key) == keyless {
		return v.damage(nil, "the checksum of keyless record %d does not match", serial(key))
	}
	return v.damage(key, causeBadSum)
}

// load reads the header, the tally and the reserved records.
func (v *view) load() error {
	var records []kv.Record
	collect := func(key, value []byte) bool {
		if !seal.IsReserved(key) || kindOf(key) == keyless {
			return false
		}
		records = append(records, clone(key, value))
		v.checked = v.checked || kindOf(key) == own
		return true
	}
	if err := v.Range([]byte(kv.ReservedPrefix), collect); err != nil {
		return v.explain(err)
	}
	for len(records) > 0 && string(records[len(records)-1].Key) >= pastKeyless {
		records = records[:len(records)-1] // the next range reads them again
	}
	if err := v.Range([]byte(pastKeyless), collect); err != nil {
		return v.explain(err)
	}
	if err := v.interpret(records); err != nil || !v.checked {
		return err
	}
	header, _, err := v.Get([]byte(seal.HeaderKey))
	v.header, v.headerCopy = header, bytes.Clone(header)
	return err
}

// Stale also notices another store being written over a mapped file.
func (v *view) Stale() error {
	if err := v.Snapshot.Stale(); err != nil || bytes.Equal(v.header, v.headerCopy) {
		return err
	}
	return v.damage(nil, "other bytes were written over the store while it was open")
}

// interpret takes in the records under the reserved prefix.
func (v *view) interpret(records []kv.Record) error {
	witness := v.Witness()
	v.checked = witness.Checked
	for _, r := range records {
		v.checked = v.checked || string(r.Key) == seal.HeaderKey || string(r.Key) == tallyKey
	}
	var counted bool
	var failed error
	for i, r := range records {
		payload, err := v.payload(r.Key, r.Value)
		switch {
		case err != nil:
		case i > 0 && bytes.Compare(records[i-1].Key, r.Key) >= 0:
			err = v.damage(r.Key, "the key is out of order")
		case string(r.Key) == seal.HeaderKey:
			if v.id, err = seal.ParseHeader(payload); errors.Is(err, kv.ErrVersion) {
				return fmt.Errorf("%s: %w", v.path, err)
			} else if err != nil {
				err = v.damage(r.Key, "%v", err)
			}
		case string(r.Key) == tallyKey:
			v.tally, counted = decodeTally(payload)
		case kindOf(r.Key) == reserved:
			v.reserved = append(v.reserved, kv.Record{Key: r.Key, Value: payload})
		}
		if failed == nil {
			failed = err
		}
	}
	switch once := max(witness.Entries, witness.EverEntries); {
	case failed != nil || !v.checked:
		return failed
	case v.id == "":
		return v.damage(nil, "the header is missing")
	case !counted:
		return v.damage(nil, "the record count is missing")
	case v.tally.entries() < once:
		return v.damage(nil, "the last commits are lost: it has %d keys and once had %d", v.tally.entries(), once)
	case v.tally.reserved != len(v.reserved):
		return v.damage(nil, "%d of its %d reserved records were found", len(v.reserved), v.tally.reserved)
	}
	return nil
}

// audit passes every key to fn. If it succeeds, no key is lost or changed, as
// far as the store can tell, and so a key that a search misses is absent.
func (v *view) audit(fn func(key []byte, ref uint64)) error {
	var found tally
	entries := 0
	err := v.Keys(func(key []byte, ref uint64) {
		entries++
		found.add(key)
		fn(key, ref)
	})
	switch want := v.Witness().Entries; {
	case err != nil:
		return v.explain(err)
	case v.checked:
		return v.compare(found)
	case entries < want:
		return v.damage(nil, "%d of its %d keys were found", entries, want)
	}
	v.tally = found
	return nil
}

// compare checks the keys that were found against the stored tally.
func (v *view) compare(found tally) error {
	switch {
	case found.records != v.tally.records:
		return v.damage(nil, "%d of its %d records were found", found.records, v.tally.records)
	case found != v.tally:
		return v.damage(nil, "its keys do not match their checksum")
	}
	return nil
}

// explain takes an engine's feature that Larder never uses for damage, if it
// turns up in a checked store.
func (v *view) explain(err error) error {
	if err != nil && v.checked && errors.Is(err, errors.ErrUnsupported) {
		return v.damage(nil, "a record's flags are not valid")
	}
	return err
}

// clone copies a record in one allocation.
func clone(key, value []byte) kv.Record {
	data := append(append(make([]byte, 0, len(key)+len(value)), key...), value...)
	if len(key) == 0 {
		return kv.Record{Value: data}
	}
	return kv.Record{Key: data[:len(key):len(key)], Value: data[len(key):]}
}
