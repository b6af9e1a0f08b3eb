package check

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

// progressStep is the number of records between calls of Options.Progress.
const progressStep = 4096

// run is one call of Verify or Repair.
type run struct {
	ctx    context.Context
	opts   Options
	list   []store.Shard
	folder bool
	report Report
	keys   keySet
	read   int

	schema     format.Schema // of the first shard that has records
	schemaPath string
}

func (r *run) walk(shard store.Shard, visit func(store.Piece) error) (kv.Info, error) {
	return shards.Walk(r.ctx, shard, kv.ReadOptions{Bucket: r.opts.Bucket}, visit)
}

// pruned reports whether err only says that a shard left the folder after the listing.
func (r *run) pruned(shard store.Shard, err error) bool {
	return r.folder && shard.Closed && errors.Is(err, fs.ErrNotExist)
}

func (r *run) problem(path, key, cause string) {
	r.report.Problems = append(r.report.Problems, Problem{Path: path, Offset: -1, Key: key, Cause: cause})
}

// condition is what a survey tells of a store besides its reserved records.
type condition struct{ checked, damaged, records bool }

// survey returns a store's intact reserved records.
func (r *run) survey(shard store.Shard) (reserved []kv.Record, c condition, err error) {
	info, err := r.walk(shard, func(p store.Piece) error {
		if p.Damage != nil {
			c.damaged = c.damaged || !p.Torn
		} else if seal.IsReserved(p.Key) {
			reserved = append(reserved, clone(p.Record))
		} else {
			c.records = true
		}
		return nil
	})
	c.checked = info.ID != "" || len(reserved) > 0 && c.damaged
	return reserved, c, err
}

// pass checks one store, given any of its reserved records that are known
// already. It passes each sound record to keep, if that is not nil.
func (r *run) pass(shard store.Shard, reserved []kv.Record, keep func(kv.Record) error) error {
	s := newSieve(r, shard.Path, keep)
	if err := s.describe(reserved...); err != nil {
		return err
	}
	info, err := r.walk(shard, func(p store.Piece) error {
		switch d := p.Damage; {
		case d != nil:
			r.report.Problems = append(r.report.Problems, Problem{d.Path, d.Offset, d.Key, d.Cause, p.Torn})
			s.damaged = s.damaged || !p.Torn
			return nil
		case seal.IsReserved(p.Key):
			return s.describe(clone(p.Record))
		}
		if r.read++; r.read%progressStep == 0 && r.opts.Progress != nil {
			r.opts.Progress(r.read)
		}
		r.keys.add(p.Key)
		return s.record(p.Record)
	})
	if err != nil {
		return err
	}
	s.finish()
	if shard.ID != "" && !s.damaged && (info.ID != shard.ID || s.seen != shard.Records) {
		r.problem(shard.Path, "", fmt.Sprintf("its name says %d records of store %s, but it holds %d of store %q", shard.Records, shard.ID, s.seen, info.ID))
	}
	if r.report.Stores++; info.ID == "" && s.catalog.Schema == nil {
		r.report.Plain++
	}
	r.compare(shard.Path, s)
	return nil
}

// compare checks a shard's schema against the dataset's.
func (r *run) compare(path string, s *sieve) {
	switch schema := s.catalog.Schema; {
	case schema == nil || s.seen == 0:
	case r.schema == nil:
		r.schema, r.schemaPath = schema, path
	case !schema.Equal(r.schema):
		r.problem(path, "", catalog.Difference("this shard", schema, r.schemaPath, r.schema))
	}
}

func (r *run) finish() (*Report, error) {
	if err := r.findRepeats(); err != nil {
		return nil, err
	}
	if r.opts.Progress != nil {
		r.opts.Progress(r.read)
	}
	report := r.report
	return &report, nil
}

func clone(r kv.Record) kv.Record {
	return kv.Record{Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}
}
