// Package edit maintains a dataset beside its live readers and writers. [Compact]
// merges small shards, [Delete] and [Update] remove and correct records, and [Prune]
// drops the oldest shards.
//
// Records are written once, so an edit writes new shards and retires old ones. Readers
// see the old records or the new, never both or neither, and an edit that is killed
// leaves the old dataset or the new. Edits of one dataset take turns: a second waits
// for the first. A shard that a writer holds is left as it is.
//
// A dataset is one store or a folder of shards, on a local disk, HDFS or S3. Link
// another backend than BinFile by importing its package, or package backends/all.
package edit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/reader"
)

// Result says what an edit did, or with [DryRun] what it would do. It holds beside
// an error too.
type Result struct {
	// Records counts those that were compacted, deleted, updated or pruned.
	Records int `json:"records"`
	// Retired are the paths of the shards that were replaced or removed, and Made those
	// of the shards that took their place. A file that a user named is in both.
	Retired []string `json:"retired"`
	Made    []string `json:"made"`
	// Freed is the bytes in the retired shards less those in the made ones. It is 0 in
	// a dry run of [Delete] or [Update].
	Freed int64 `json:"freed"`
	// Held are the shards that were left because a writer holds them.
	Held []string `json:"held"`
	// Protected are the shards that were left for want of [Force].
	Protected []string `json:"protected"`
	// Missing are the keys that were asked for and that no record has, in order.
	Missing []string `json:"missing"`
}

// shard is one store of the dataset, as it was when the edit's turn began.
type shard struct {
	shards.Entry
	// start is the dataset's number for the first record, and records is how many.
	start, records int
	bytes          int64
}

// replacement is a run of shards, and the one that takes their place.
type replacement struct {
	inputs []shard
	// output is nil if nothing does.
	output *shards.Entry
	// changed counts the records for [Result.Records], and removed those of them that
	// leave the dataset.
	changed, removed int
}

// dataset is the one store or the folder that an edit changes.
type dataset interface {
	// held reports whether a writer has a shard, or has had it since it was listed.
	held(ctx context.Context, s shard) (bool, error)
	// newDraft starts the shard that is to replace some others. Goroutines may call it at once.
	newDraft(ctx context.Context, inputs []shard) (draft, error)
	// commit makes replacements in one step, and returns those that it made. It passes
	// over one if a writer has come to an input.
	commit(ctx context.Context, replacements []replacement) ([]replacement, error)
	// close undoes what was not committed, and lets the next edit in.
	close(ctx context.Context) error
}

// turn is one edit's time alone with a dataset.
type turn struct {
	dataset
	*config
	path   string
	single bool
	shards []shard
	result *Result
	// records is nil once it has been released.
	records *reader.Dataset
}

// release lets go of the turn's reader, with all that it has mapped and remembers of the shards.
func (t *turn) release() {
	_ = t.records.Close() // it was only read
	t.records = nil
}

// takeTurn waits until no other edit is at work on a dataset, and calls work. The reader
// has the turn's shards, and has checked that they are whole and fit together.
func takeTurn(ctx context.Context, path string, c *config, result *Result, work func(*turn, *reader.Dataset) error) (err error) {
	place, err := shards.OpenFolder(ctx, path)
	if err != nil {
		return err
	}
	listing, err := place.List(ctx)
	if err != nil {
		return err
	}
	t := &turn{config: c, path: path, single: listing.Single, result: result}
	if t.single {
		t.dataset, listing, err = openSingle(ctx, place, c)
	} else {
		t.dataset, listing, err = openFolder(ctx, place, listing, c)
	}
	if err != nil {
		return err
	}
	defer func() {
		if f, ok := t.dataset.(*folder); ok && errors.Is(err, fs.ErrNotExist) && f.overtaken(ctx) {
			err = fmt.Errorf("%w: %w", ErrTakenOver, err)
		}
		err = errors.Join(err, t.close(context.WithoutCancel(ctx)))
	}()

	// The listing comes first. A shard that has grown since then counts as held.
	var options []reader.Option
	if c.dryRun {
		options = append(options, reader.ReadOnly())
	}
	if t.records, err = reader.OpenContext(ctx, path, options...); err != nil {
		return err
	}
	defer t.release()
	t.shards = survey(listing, t.records)
	return work(t, t.records)
}

// survey returns the shards that both a listing and a reader have.
func survey(listing shards.Listing, records *reader.Dataset) []shard {
	opened := records.Shards()
	byPath := make(map[string]*reader.Shard, len(opened))
	for i := range opened {
		byPath[opened[i].Path] = &opened[i]
	}
	list := make([]shard, 0, len(listing.Shards))
	for _, entry := range listing.Shards {
		if s := byPath[entry.Path]; s != nil {
			entry.ID = s.ID
			entry.Records = s.Records
			list = append(list, shard{Entry: entry, start: s.Start, records: s.Records, bytes: s.Bytes})
		}
	}
	return list
}

// apply commits replacements, and adds them to the result. It returns those that it had
// to pass over, because a writer came to one of their inputs.
func (t *turn) apply(ctx context.Context, replacements []replacement) (passed []replacement, err error) {
	made := replacements
	if !t.dryRun && len(replacements) > 0 {
		made, err = t.commit(ctx, replacements)
	}
	done := make(map[string]bool, len(made))
	for _, r := range made {
		done[r.inputs[0].Name] = true
		t.result.add(r)
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(replacements), func(r replacement) bool { return done[r.inputs[0].Name] }), nil
}

func (r *Result) add(made replacement) {
	r.Records += made.changed
	for _, input := range made.inputs {
		r.Retired = append(r.Retired, input.Path)
		r.Freed += input.bytes
	}
	if made.output != nil {
		r.Made = append(r.Made, made.output.Path)
		r.Freed -= made.output.Size
	}
}

// unheld reports whether no writer holds a shard, and notes it in the result if one does.
func (t *turn) unheld(ctx context.Context, s shard) (bool, error) {
	held, err := t.held(ctx, s)
	if held {
		t.result.Held = append(t.result.Held, s.Path)
	}
	return !held && err == nil, err
}
