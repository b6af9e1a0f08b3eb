package edit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// folder is a dataset of shards. Its edits go through the steps of docs/ledger-format.md.
type folder struct {
	*shards.Folder
	// lock keeps other edits out. An object store has no locks, so there the lease does.
	lock  io.Closer
	lease *lease // nil in a dry run
}

// openFolder waits for the edit's turn, and finishes or undoes the edit before it if that
// died. It returns the shards as they are then.
func openFolder(ctx context.Context, f *shards.Folder, listing shards.Listing, c *config) (dataset, shards.Listing, error) {
	d := &folder{Folder: f, lock: shards.NoLock}
	if c.dryRun {
		return d, listing, nil
	}
	var err error
	if !shards.IsObjectStore(f.Path) {
		if d.lock, err = awaitTurn(ctx, f.Path, vfs.Join(f.Path, ledger.Dir), c); err != nil {
			return nil, listing, err
		}
	}
	// Another edit that waits may be quicker at any step. Then this one waits again.
	for listing, err = d.takeOver(ctx, c); errors.Is(err, ErrTakenOver); {
		listing, err = d.takeOver(ctx, c)
	}
	if err != nil {
		return nil, listing, errors.Join(err, d.close(context.WithoutCancel(ctx)))
	}
	return d, listing, nil
}

// takeOver returns a listing that no other edit is at work on, or ErrTakenOver.
func (d *folder) takeOver(ctx context.Context, c *config) (listing shards.Listing, err error) {
	objects := shards.IsObjectStore(d.Path)
	var dead ledger.Ledger
	if objects {
		if dead, err = awaitLease(ctx, d.Folder, c); err != nil {
			return listing, err
		}
	}
	if listing, err = d.List(ctx); err != nil {
		return listing, err
	}
	if objects && listing.Ledger.Number != dead.Number {
		return listing, ErrTakenOver
	}
	if listing.Ledger.Edit != nil {
		if listing, err = d.recover(ctx, listing); err != nil {
			return listing, err
		}
	}
	// These are outputs of abandoned edits, which nobody will ever read.
	if err := d.Remove(ctx, listing.Hidden...); err != nil {
		return listing, err
	}
	d.lease = newLease(d.Folder, listing.Ledger)
	if objects {
		err = d.lease.begin(ctx)
	}
	return listing, err
}

func (d *folder) held(ctx context.Context, s shard) (bool, error) {
	if s.Closed {
		return false, nil
	}
	lock, err := d.Lock(ctx, s.Entry)
	switch {
	case errors.Is(err, kv.ErrLocked):
		return true, nil
	case err != nil && d.lease == nil:
		return false, nil // a dry run need not be allowed to write
	case err != nil:
		return false, err
	}
	return false, lock.Close()
}

func (d *folder) newDraft(ctx context.Context, inputs []shard) (draft, error) {
	if err := d.lease.begin(ctx); err != nil {
		return nil, err
	}
	d.lease.drafted.Store(true)
	stem, mixed := outputStem(inputs)
	made, err := d.NewDraft(ctx, ledger.OutputStem(stem, d.lease.token, mixed), inputs[0].Backend, draftOptions)
	if err != nil {
		return nil, err
	}
	return made, nil
}

// outputStem names an output after the last input of its first writer. It then sorts
// where its inputs did, and shows that writer's serial even without the ledger.
func outputStem(inputs []shard) (stem string, mixed bool) {
	first := inputs[0].Series()
	for _, input := range inputs {
		mixed = mixed || ledger.IsMixed(input.Name)
		if input.Series() != first {
			return stem, true
		}
		stem = input.Stem
	}
	return stem, mixed
}

func (d *folder) commit(ctx context.Context, replacements []replacement) ([]replacement, error) {
	// After the claim no writer opens an input, so what the probe finds stays true.
	if err := d.lease.begin(ctx); err != nil {
		return nil, err
	}
	claimed := describe(replacements)
	if err := d.lease.step(ctx, func(l ledger.Ledger) ledger.Ledger { return l.Claim(claimed.inputs) }); err != nil {
		return nil, err
	}
	replacements, err := d.probe(ctx, replacements)
	if err != nil || len(replacements) == 0 {
		return nil, err
	}

	c := describe(replacements)
	err = d.lease.step(ctx, func(l ledger.Ledger) ledger.Ledger { return l.Commit(c.inputs, c.serials, c.outputs, c.removed) })
	if err != nil {
		return nil, err
	}

	// The edit has taken effect. What is left is quick, so an interrupt does not stop it.
	ctx = context.WithoutCancel(ctx)
	var entries []shards.Entry
	for _, r := range replacements {
		for _, input := range r.inputs {
			entries = append(entries, input.Entry)
		}
		if r.hasSuccessor() {
			r.output.Path = r.inputs[0].Path
		}
	}
	if err := d.finish(ctx, d.lease, entries); err != nil && !errors.Is(err, ErrTakenOver) {
		return replacements, fmt.Errorf("%s: the edit has taken effect, and the next will tidy up after it: %w", d.Path, err)
	}
	return replacements, nil
}

// change is replacements as the ledger records them.
type change struct {
	inputs  []ledger.Input
	serials []ledger.Serial
	outputs []string
	removed int
}

func describe(replacements []replacement) (c change) {
	for _, r := range replacements {
		for _, s := range r.inputs {
			c.inputs = append(c.inputs, ledger.Input{Name: s.Name, ID: s.ID, Records: s.records})
			if s.Writer != "" {
				c.serials = append(c.serials, ledger.Serial{Writer: s.Writer, Serial: s.Serial})
			}
		}
		if r.hasSuccessor() {
			c.inputs[len(c.inputs)-1].Successor = r.output.Name
		} else if r.output != nil {
			c.outputs = append(c.outputs, r.output.Name)
		}
		c.removed += r.removed
	}
	return c
}

// hasSuccessor reports whether the output will take the name of its input. It does if a
// user chose that name, and a rename can replace it: not an object, nor a directory.
func (r replacement) hasSuccessor() bool {
	s := r.inputs[0]
	isFile := s.Size >= 0 && s.Backend != store.Badger && !shards.IsObjectStore(s.Path)
	return r.output != nil && len(r.inputs) == 1 && s.Writer == "" && !s.Output && isFile
}

// probe returns the replacements whose inputs no writer has come to, with the inputs as
// they are listed now. It removes the outputs of the others.
func (d *folder) probe(ctx context.Context, replacements []replacement) (sound []replacement, err error) {
	if shards.IsObjectStore(d.Path) {
		return replacements, nil
	}
	listing, err := d.List(ctx)
	if err != nil {
		return nil, err
	}
	listed := make(map[string]*shards.Entry, len(listing.Shards))
	for i := range listing.Shards {
		listed[listing.Shards[i].Name] = &listing.Shards[i]
	}
	for _, r := range replacements {
		for i := 0; i < len(r.inputs) && err == nil; i++ {
			err = d.probeInput(ctx, &r.inputs[i], listed[r.inputs[i].Name])
		}
		switch {
		case err == nil:
			sound = append(sound, r)
		case !errors.Is(err, kv.ErrLocked):
			return nil, err
		case r.output != nil:
			if err := d.Remove(ctx, *r.output); err != nil {
				return nil, err
			}
		}
		err = nil
	}
	return sound, nil
}

// probeInput returns an error that matches kv.ErrLocked if a writer has a shard, or has
// added to it. Otherwise it brings the shard's entry up to date.
func (d *folder) probeInput(ctx context.Context, s *shard, now *shards.Entry) error {
	if now == nil {
		return fmt.Errorf("%s: it was removed during the edit: %w", s.Path, fs.ErrNotExist)
	}
	untouched := now.Stamp == s.Stamp && now.Size >= 0 // a directory's stamp proves nothing
	s.Stamp = now.Stamp
	s.Closed = now.Closed
	if untouched && now.Closed {
		return nil
	}
	lock, err := d.Lock(ctx, *now)
	if err != nil {
		return err
	}
	if !untouched {
		err = checkSame(ctx, *now, ledger.Input{ID: s.ID, Records: s.records})
	}
	return errors.Join(err, lock.Close())
}

// overtaken reports whether another edit has been at work during this one's turn.
func (d *folder) overtaken(ctx context.Context) bool {
	newest, err := d.Ledger(ctx)
	return err == nil && d.lease != nil && newest.Number > d.lease.current().Number && !d.lease.owns(newest)
}

func (d *folder) close(ctx context.Context) error {
	if d.lease == nil || !d.lease.stop() {
		return d.lock.Close()
	}
	if !d.lease.drafted.Load() && d.lease.state.Edit.Inputs == nil {
		return errors.Join(d.lease.step(ctx, ledger.Ledger.Cancel), d.lock.Close())
	}
	// A step that failed may have been taken all the same, so only the folder can tell
	// what to undo. If this fails too, the next edit does it.
	if listing, err := d.List(ctx); err == nil && d.lease.owns(listing.Ledger) {
		if listing, err = d.recover(ctx, listing); err == nil {
			_ = d.Remove(ctx, listing.Hidden...)
		}
	}
	return d.lock.Close()
}
