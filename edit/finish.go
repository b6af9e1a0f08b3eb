package edit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

const (
	// removeAtOnce is how many inputs share one sync of the folder. Each may need a lock,
	// and so a descriptor.
	removeAtOnce = 128
	// largeEdit is the number of inputs from which a ledger that lists them is not small.
	largeEdit = 20
	// writerLook is ample time for a writer that starts to open its last shard, find that
	// an edit has claimed it, and let it go.
	writerLook = 5 * time.Second
)

// recover ends an edit that has died, and returns the folder as it is then. The outputs
// of one that had not committed are among the Hidden.
func (d *folder) recover(ctx context.Context, listing shards.Listing) (shards.Listing, error) {
	l := newLease(d.Folder, listing.Ledger)
	defer l.stop()
	if err := d.RemoveDrafts(ctx); err != nil {
		return listing, err
	}
	if edit := listing.Ledger.Edit; !edit.Committed {
		// Should it only have been paused, this step takes the number that it would commit with.
		if err := l.step(ctx, ledger.Ledger.Finish); err != nil {
			return listing, err
		}
		return d.listAfter(ctx, l)
	}

	// It may have died before its commit was durable. This step is, before any input goes.
	if err := l.step(ctx, ledger.Ledger.Renew); err != nil {
		return listing, err
	}
	l.keepAlive(ctx)
	inputs := slices.DeleteFunc(listing.Hidden, func(e shards.Entry) bool { return listing.Ledger.Uncommitted(e.Name) })
	for i := range inputs {
		// Much may have happened since the edit last saw them, so each must prove itself.
		inputs[i].Closed = shards.IsObjectStore(d.Path)
		inputs[i].Stamp = vfs.Stamp{Size: -1}
	}
	if err := d.finish(ctx, l, inputs); err != nil {
		return listing, err
	}
	return d.listAfter(ctx, l)
}

// listAfter lists the folder, which must not have moved on since a lease's last step.
func (d *folder) listAfter(ctx context.Context, l *lease) (shards.Listing, error) {
	listing, err := d.List(ctx)
	if err == nil && listing.Ledger.Number != l.current().Number {
		err = ErrTakenOver
	}
	return listing, err
}

// finish removes the inputs of a committed edit, given those that are left, and ends it.
func (d *folder) finish(ctx context.Context, l *lease, left []shards.Entry) error {
	listed := make(map[string]shards.Entry, len(left))
	for _, e := range left {
		listed[e.Name] = e
	}
	inputs := l.current().Edit.Inputs
	for some := range slices.Chunk(inputs, removeAtOnce) {
		if err := d.retire(ctx, some, listed); err != nil {
			return err
		}
	}
	if err := l.step(ctx, ledger.Ledger.Finish); err != nil || len(inputs) < largeEdit {
		return err
	}
	// The files that list the inputs would stay until later edits had pushed them out.
	for range shards.KeptLedgers - 1 {
		if l.step(ctx, ledger.Ledger.Renew) != nil {
			break // the edit is complete all the same
		}
	}
	return nil
}

// retire removes inputs, or renames their successors over them.
func (d *folder) retire(ctx context.Context, inputs []ledger.Input, listed map[string]shards.Entry) error {
	var doomed []shards.Entry
	for _, input := range inputs {
		e, left := listed[input.Name]
		if left && !e.Closed {
			lock, err := d.lockRetired(ctx, e, input)
			if err != nil {
				return err
			}
			defer lock.Close()
		}
		// What is gone already may have left its index behind, so it is removed again.
		if input.Successor == "" {
			doomed = append(doomed, shards.Entry{Name: input.Name})
			continue
		}
		if left {
			if err := replace(ctx, vfs.Join(d.Path, input.Successor), e.Path); err != nil {
				return err
			}
		}
		doomed = append(doomed, shards.Entry{Name: input.Successor})
	}
	return d.Remove(ctx, doomed...)
}

// lockRetired locks an input, and makes sure that it holds nothing but what the edit read.
// A writer of a release that knows no ledger could have added to it.
func (d *folder) lockRetired(ctx context.Context, e shards.Entry, input ledger.Input) (io.Closer, error) {
	patient, cancel := context.WithTimeoutCause(ctx, writerLook, fmt.Errorf("%s: %w", e.Path, kv.ErrLocked))
	defer cancel()
	lock, err := awaitLock(ctx, patient, e.Path, func() {})
	if err != nil || d.Unchanged(ctx, e) == nil && e.Size >= 0 {
		return lock, err
	}
	if err = checkSame(ctx, e, input); err == nil || errors.Is(err, fs.ErrNotExist) {
		return lock, nil
	}
	if errors.Is(err, kv.ErrLocked) || errors.Is(err, kv.ErrCorrupt) {
		err = fmt.Errorf("%s: it has changed since an edit retired it with %d records, and readers pass over it; "+
			"move it out of the folder, and import from it what is missing", e.Path, input.Records)
	}
	return nil, errors.Join(err, lock.Close())
}

// checkSame returns an error that matches kv.ErrLocked unless a shard is the store that
// an edit read, with no more records.
func checkSame(ctx context.Context, e shards.Entry, read ledger.Input) error {
	r, err := shards.Open(ctx, e.Shard, kv.ReadOptions{SkipSavingIndex: true})
	if err != nil {
		return err
	}
	defer r.Close()
	if r.Info().ID != read.ID || r.Len() != read.Records {
		return fmt.Errorf("%s: it has changed since it was read: %w", e.Path, kv.ErrLocked)
	}
	return nil
}

// replace renames a closed store and its index over another, whose lock the caller has.
func replace(ctx context.Context, from, to string) error {
	fsys, err := vfs.Resolve(ctx, to)
	if err != nil {
		return err
	}
	return vfs.Publish(fsys, from, to, vfs.PublishOptions{Replace: true, Sidecar: logindex.Suffix})
}
