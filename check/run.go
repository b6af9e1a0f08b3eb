package check

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

// progressStep is the number of records between calls of Options.Progress.
const progressStep = 4096

// run is one go at a listing.
type run struct {
	ctx    context.Context
	opts   Options
	list   []store.Shard
	folder bool
	again  bool // an earlier run was given up
	report Report
	keys   keySet
	read   int

	schema     format.Schema // of the first shard that has records
	schemaPath string

	gone     bool                 // a shard has left the folder since the listing
	unproven map[string][]stretch // by path: records that a survey showed may be another store's
	counts   map[string]counted   // by store id: the stores with no damage
	promised []ledger.Previous    // what shards say of those before them
}

// counted is how many records a store has.
type counted struct {
	path    string
	records int
}

// errStartAgain gives up a run that has counted records which it should not have.
var errStartAgain = errors.New("it kept changing while it was read; stop what edits or replaces it, and try again")

// maxRuns bounds how often a check starts again.
const maxRuns = 8

// onSteadyListing lists the stores at path and has work go through them, and does so again
// if that turns out not to have been one state of the dataset.
func onSteadyListing(ctx context.Context, path string, opts Options, work func(*run) error) (*Report, error) {
	for try := range maxRuns {
		r := &run{
			ctx: ctx, opts: opts, again: try > 0, keys: newKeySet(), report: Report{Problems: []Problem{}, Repeats: []Repeat{}},
			unproven: map[string][]stretch{}, counts: map[string]counted{},
		}
		switch err := r.do(path, work); {
		case err == nil:
			return &r.report, nil
		case !errors.Is(err, errStartAgain):
			return nil, err
		}
	}
	return nil, fmt.Errorf("%s: %w", path, errStartAgain)
}

func (r *run) do(path string, work func(*run) error) (err error) {
	if r.list, r.folder, err = shards.List(r.ctx, path, r.opts.Backend); err != nil {
		return err
	}
	if len(r.list) == 0 {
		return fmt.Errorf("%s: there is no store in it", path)
	}
	if err := work(r); err != nil {
		return err
	}
	if r.gone {
		if err := r.checkOnlyPruned(path); err != nil {
			return err
		}
	}
	r.checkCounts()
	if err := r.findRepeats(); err != nil {
		return err
	}
	if r.opts.Progress != nil {
		r.opts.Progress(r.read)
	}
	return nil
}

// left reports whether err only says that a shard left the folder after the listing.
func (r *run) left(shard store.Shard, err error) bool {
	if !r.folder || !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	// The error may be about another file, such as the copy that is being made.
	if _, _, err := shards.List(r.ctx, shard.Path, shard.Backend); !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	r.gone = true
	return true
}

// checkOnlyPruned returns errStartAgain if the records of a shard that has gone may live
// on in the output of an edit.
func (r *run) checkOnlyPruned(path string) error {
	folder, err := shards.OpenFolder(r.ctx, path)
	if err != nil {
		return err
	}
	now, err := folder.List(r.ctx)
	listed := make(map[string]bool, len(r.list))
	for _, shard := range r.list {
		listed[shard.Path] = true
	}
	if slices.ContainsFunc(now.Shards, func(e shards.Entry) bool { return e.Output && !listed[e.Path] }) {
		return errStartAgain
	}
	return err
}

// walk is shards.Walk, but leaves out some stretches of records.
func (r *run) walk(shard store.Shard, omit []stretch, visit func(store.Piece) error) (kv.Info, error) {
	at := -1
	return shards.Walk(r.ctx, shard, kv.ReadOptions{Bucket: r.opts.Bucket}, func(p store.Piece) error {
		if p.Damage == nil {
			at++
			if len(omit) > 0 && at >= omit[0].from && at < omit[0].to {
				return nil
			}
		} else if len(omit) > 0 && omit[0] == (stretch{at + 1 - p.Retract, at + 1}) {
			omit, p.Retract = omit[1:], 0
		}
		return visit(p)
	})
}

func (r *run) problem(path, key, cause string) {
	r.report.Problems = append(r.report.Problems, Problem{Path: path, Offset: -1, Key: key, Cause: cause})
}

// pass checks one store, given what is known of it already. It passes each sound
// record to keep, if that is not nil.
func (r *run) pass(shard *survey, keep func(kv.Record) error) error {
	s := newSieve(r, shard.Path, keep)
	s.damaged = shard.stub
	if err := s.describe(shard.reserved...); err != nil {
		return err
	}
	info, err := r.walk(shard.Shard, r.unproven[shard.Path], func(p store.Piece) error {
		switch d := p.Damage; {
		case p.Retract > 0:
			return errStartAgain // with a survey, which tells what to leave out
		case d != nil:
			r.report.Problems = append(r.report.Problems, Problem{d.Path, d.Offset, d.Key, d.Cause, p.Torn})
			s.damaged = s.damaged || !p.Torn
			s.torn = s.torn || p.Torn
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
	if shard.id != "" && info.ID != shard.id {
		return errStartAgain // the survey was of another store
	}
	s.finish()
	if !s.damaged && !s.torn {
		r.counts[info.ID] = counted{shard.Path, s.seen}
	}
	if s.catalog.Previous.ID != "" {
		r.promised = append(r.promised, s.catalog.Previous)
	}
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

// checkCounts finds the shards that were cut just where they look whole.
func (r *run) checkCounts() {
	for _, previous := range r.promised {
		if have, ok := r.counts[previous.ID]; ok && have.records < previous.Records {
			r.problem(have.path, "", fmt.Sprintf("the end is lost: its writer closed it with %d records, but %d are left", previous.Records, have.records))
		}
	}
}

func clone(r kv.Record) kv.Record {
	return kv.Record{Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}
}
