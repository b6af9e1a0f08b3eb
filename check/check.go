// Package check finds the damage in a store or a folder of shards, and copies
// what is intact to a new one. Neither changes the store that it is given, and
// both work on stores that readers refuse. docs/durability.md says what each
// backend allows.
package check

import (
	"context"

	_ "github.com/larderdb/larder/backends/binfile" // the default backend
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// Options are the settings of [Verify] and [Repair]. The zero value is the default.
type Options struct {
	// Backend names the store's backend. If it is empty, the content tells, which
	// heavy damage can prevent.
	Backend string
	// Bucket is as in [kv.ReadOptions].
	Bucket string
	// Overwrite lets Repair replace a store at its destination.
	Overwrite bool
	// Progress, if set, is called now and then with the number of records read.
	Progress func(records int)
}

// Report says what was found.
type Report struct {
	// Stores is how many stores were read, and Plain how many of them have no
	// checksums, so that a changed value there goes unnoticed.
	Stores int `json:"stores"`
	Plain  int `json:"plain"`
	// Records is how many records are sound. Repair has copied these.
	Records int `json:"records"`
	// Unusable is how many more have intact bytes, but cannot be decoded or belong
	// to an episode or game that is not whole. Repair leaves these out.
	Unusable int `json:"unusable"`
	// Problems are in the order of the stores and their records.
	Problems []Problem `json:"problems"`
	// Repeated is how many records have the key of an earlier one, as they may in
	// different shards or in another program's file. It is no damage. Repeats has
	// the first thousand.
	Repeated int      `json:"repeated"`
	Repeats  []Repeat `json:"repeats"`
}

// OK reports whether there are no problems.
func (r *Report) OK() bool { return len(r.Problems) == 0 }

// Problem is one damaged place.
type Problem struct {
	// Path is the damaged file or directory.
	Path string `json:"path"`
	// Offset is the position in that file, or -1 if it is not known.
	Offset int64 `json:"offset"`
	// Key is the record's key, or empty if it is not known.
	Key string `json:"key"`
	// Cause says what is wrong.
	Cause string `json:"cause"`
	// Torn is set for an unfinished write at the end of a store. A crash leaves
	// one and the next append sets it aside, but a file cut short looks the same.
	Torn bool `json:"torn"`
}

// String names the file, the place and the cause.
func (p Problem) String() string {
	return (&kv.CorruptError{Path: p.Path, Offset: p.Offset, Key: p.Key, Cause: p.Cause}).Error()
}

// Repeat is a record whose key an earlier record has.
type Repeat struct {
	Key string `json:"key"`
	// Path is the store with the record, and First the one with the earliest,
	// which is the one that Get returns.
	Path  string `json:"path"`
	First string `json:"first"`
}

// Verify reads every record of the store or folder at path. It checks the
// checksums, and in a dataset that each record decodes, that each episode or game
// is whole and that the shards have one schema. It keeps 8 bytes for each key.
//
// Damage is in the Report. An error means that the check could not be made.
func Verify(ctx context.Context, path string, opts Options) (*Report, error) {
	return onSteadyListing(ctx, path, opts, func(r *run) error {
		for _, shard := range r.list {
			if err := r.verifyOne(shard); err != nil && !r.left(shard, err) {
				return err
			}
		}
		return nil
	})
}

func (r *run) verifyOne(shard store.Shard) (err error) {
	s := &survey{Shard: shard}
	// In key order, records may come before their schema.
	if r.again || !store.IsLog(shard.Backend) {
		if s, err = r.survey(shard); err != nil {
			return err
		}
	}
	return r.pass(s, nil)
}
