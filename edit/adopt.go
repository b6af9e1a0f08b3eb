package edit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
)

// parallelAdoptions is how many stores are looked at, or moved, at once.
const parallelAdoptions = 16

// Adopt moves closed BinFiles into a folder, in their order, and makes the folder if need be.
// Readers see all of their records or none. It ends a job whose tasks each wrote stores of
// their own, on the same storage as the folder but out of its sight. Keys are not compared.
// A store that an edit made, in a copy of the folder, replaces the shards that it was made from.
//
// Stores that do not fit the folder or each other are refused before any has moved. After a
// later failure or a crash the folder is as it was, but some of the stores may be gone.
func Adopt(ctx context.Context, path string, stores []string, options ...Option) (result Result, err error) {
	c, err := newConfig(path, "Adopt", options, "Replace")
	if err != nil {
		return result, err
	}
	if len(stores) == 0 {
		return result, fmt.Errorf("%s: there are no stores to adopt", path)
	}
	arrivals, err := inspectArrivals(ctx, path, stores)
	if err != nil {
		return result, err
	}
	target, err := shards.OpenFolder(ctx, path)
	if err != nil {
		return result, err
	}
	if err := target.MakeForAdoption(ctx); err != nil {
		return result, err
	}
	d, listing, err := openFolder(ctx, target, shards.Listing{}, c)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, d.close(context.WithoutCancel(ctx))) }()
	return d.(*folder).adopt(ctx, listing, arrivals, slices.ContainsFunc(options, isReplace))
}

// Replace has [Adopt] remove the folder's shards in the same step. It fails with
// [kv.ErrLocked] if a writer holds one.
func Replace() Option { return setting("Replace", func(*config) {}) }

func isReplace(o Option) bool { return o.name == Replace().name }

// arrival is a store that is to be adopted.
type arrival struct {
	shards.Entry
	schema  format.Schema
	lineage ledger.Lineage
}

// inspectArrivals describes stores, and checks that they can be one folder's shards.
func inspectArrivals(ctx context.Context, folder string, paths []string) ([]arrival, error) {
	// Two looks at one path would find each other's lock.
	named := make(map[string]bool, len(paths))
	for _, path := range paths {
		if named[path] {
			return nil, fmt.Errorf("%s: the same store is given twice", path)
		}
		named[path] = true
	}
	arrivals := make([]arrival, len(paths))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelAdoptions)
	for i, path := range paths {
		group.Go(func() (err error) {
			if storageOf(path) != storageOf(folder) {
				return fmt.Errorf("%s: it is not on the same storage as %s, and cannot be moved there", path, folder)
			}
			arrivals[i], err = inspectArrival(ctx, path)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	seen := make(map[string]string, len(arrivals))
	for _, a := range arrivals {
		if other, twice := seen[a.ID]; twice {
			return nil, fmt.Errorf("%s: it is the same store as %s", a.Path, other)
		}
		seen[a.ID] = a.Path
		if err := a.fits(arrivals[0].Path, arrivals[0].schema); err != nil {
			return nil, err
		}
	}
	return arrivals, nil
}

// storageOf returns the scheme and host of a URL, and "" for a local path.
func storageOf(path string) string {
	scheme := vfs.Scheme(path)
	if scheme == "" {
		return ""
	}
	host, _, _ := strings.Cut(strings.TrimPrefix(path, scheme+"://"), "/")
	return scheme + "://" + host
}

func inspectArrival(ctx context.Context, path string) (a arrival, err error) {
	place, err := shards.OpenFolder(ctx, path)
	if err != nil {
		return a, err
	}
	listing, err := place.List(ctx)
	if err != nil {
		return a, err
	} else if !listing.Single || listing.Shards[0].Backend != store.BinFile {
		return a, fmt.Errorf("%s: it is not one BinFile", path)
	}
	entry := listing.Shards[0]
	lock, err := place.Lock(ctx, entry)
	if err != nil {
		return a, err
	}
	if err := lock.Close(); err != nil {
		return a, err
	}

	entry.Closed = true // so that one that is cut short is refused
	r, err := shards.Open(ctx, entry.Shard, kv.ReadOptions{})
	if err != nil {
		return a, err
	}
	defer r.Close()
	var c catalog.Catalog
	if err := c.Load(path, r); err != nil {
		return a, err
	} else if c.Schema == nil {
		return a, fmt.Errorf("%s: it has no schema, as a dataset's shard does", path)
	}
	a = arrival{Entry: entry, schema: c.Schema}
	a.ID = r.Info().ID
	a.Records = r.Len()
	a.lineage, err = shards.ReadLineage(r)
	return a, err
}

func (a arrival) fits(other string, schema format.Schema) error {
	if a.schema.Equal(schema) {
		return nil
	}
	return fmt.Errorf("%s: %w: %s", a.Path, reader.ErrSchemaMismatch, catalog.Difference("it", a.schema, other, schema))
}

// adopt makes arrivals the outputs of an edit, whose inputs are the shards that they replace.
func (d *folder) adopt(ctx context.Context, listing shards.Listing, arrivals []arrival, replace bool) (result Result, err error) {
	removals, err := d.makeRoom(ctx, listing, arrivals, replace)
	if err != nil {
		return result, err
	}
	c := describe(removals)
	if err := d.lease.begin(ctx); err != nil {
		return result, err
	}
	if err := d.claimAll(ctx, removals); err != nil {
		return result, err
	}
	outputs, err := d.bringIn(ctx, arrivals)
	if err != nil {
		return result, err
	}
	for _, output := range outputs {
		c.outputs = append(c.outputs, output.Name)
	}
	if err := d.lease.step(ctx, func(l ledger.Ledger) ledger.Ledger { return l.Commit(c.inputs, c.serials, c.outputs, c.removed) }); err != nil {
		return result, err
	}

	// The edit has taken effect. What is left is quick, so an interrupt does not stop it.
	ctx = context.WithoutCancel(ctx)
	var retired []shards.Entry
	for _, r := range removals {
		result.add(r)
		retired = append(retired, r.inputs[0].Entry)
	}
	for i, output := range outputs {
		result.add(replacement{output: &output, changed: arrivals[i].Records})
	}
	if err := d.finish(ctx, d.lease, retired); err != nil && !errors.Is(err, ErrTakenOver) {
		return result, fmt.Errorf("%s: the edit has taken effect, and the next will tidy up after it: %w", d.Path, err)
	}
	originals := make([]string, len(arrivals))
	for i, a := range arrivals {
		originals[i] = a.Path
	}
	return result, d.RemoveAdopted(ctx, originals)
}

// makeRoom returns the removal of each shard that is to go, and checks that the arrivals
// fit those that stay.
func (d *folder) makeRoom(ctx context.Context, listing shards.Listing, arrivals []arrival, replace bool) (removals []replacement, err error) {
	if len(listing.Shards) == 0 {
		return nil, nil
	}
	records, err := reader.OpenContext(ctx, d.Path)
	if err != nil {
		return nil, err
	}
	defer records.Close()
	if !replace && records.Len() > 0 {
		if err := arrivals[0].fits(d.Path, records.Schema()); err != nil {
			return nil, err
		}
	}

	// heirs has, by the id of a store, the arrival that holds its records.
	heirs := map[string]int{}
	unmatched := make([]int, len(arrivals)) // the records in each that no shard accounts for
	for i, a := range arrivals {
		heirs[a.ID] = i
		unmatched[i] = a.Records
		for _, place := range a.lineage.Places() {
			heirs[place.ID] = i
		}
	}
	for _, s := range survey(listing, records) {
		kept := 0
		if i, inherited := heirs[s.ID]; inherited && arrivals[i].ID == s.ID {
			return nil, fmt.Errorf("%s: this store is already in %s", arrivals[i].Path, d.Path)
		} else if inherited {
			kept = min(s.records, unmatched[i])
			unmatched[i] -= kept
		} else if !replace {
			continue
		}
		removals = append(removals, replacement{inputs: []shard{s}, removed: s.records - kept})
	}
	return removals, nil
}

// claimAll keeps writers from the inputs, and fails if one has any.
func (d *folder) claimAll(ctx context.Context, removals []replacement) error {
	if len(removals) == 0 {
		return nil
	}
	if err := d.lease.step(ctx, func(l ledger.Ledger) ledger.Ledger { return l.Claim(describe(removals).inputs) }); err != nil {
		return err
	}
	free, err := d.probe(ctx, removals)
	if err == nil && len(free) < len(removals) {
		return fmt.Errorf("%s: a writer holds a shard that is to be replaced: %w", d.Path, kv.ErrLocked)
	}
	return err
}

// bringIn gives the arrivals names that keep their order, and put them after earlier adoptions.
func (d *folder) bringIn(ctx context.Context, arrivals []arrival) ([]shards.Entry, error) {
	d.lease.drafted.Store(true)
	series := "part-" + strings.Replace(time.Now().UTC().Format("20060102T150405.000000"), ".", "", 1)
	outputs := make([]shards.Entry, len(arrivals))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelAdoptions)
	for i, a := range arrivals {
		group.Go(func() (err error) {
			stem := fmt.Sprintf("%s-%06d", series, i+1)
			if len(a.lineage.Origins) > 0 && a.Output {
				stem = a.Stem // which sorts where its inputs did
			}
			outputs[i], err = d.Adopt(ctx, a.Shard, ledger.OutputStem(stem, d.lease.token, ledger.IsMixed(a.Name)))
			return err
		})
	}
	return outputs, group.Wait()
}
