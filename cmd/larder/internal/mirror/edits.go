package mirror

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// An edit at the source makes outputs from shards that the mirror may have. The mirror swaps
// them by an edit of its own, so that its readers see one or the other. That gives an output a
// new name, so it is known by its id.

// localOutputs is what the outputs in the mirror hold. It changes only between copies.
type localOutputs struct {
	lineages map[string]ledger.Lineage // by name
	// holds has the ids of the outputs, and of all the stores that they were made from.
	holds map[string]bool
	// empty is set if the folder has no shard of any kind.
	empty bool
}

// refresh reads the lineages of the outputs that are new in the folder.
func (o *localOutputs) refresh(ctx context.Context, path string) error {
	folder, err := shards.OpenFolder(ctx, path)
	if err != nil {
		return err
	}
	listing, err := folder.List(ctx)
	if err != nil {
		return err
	}
	now := localOutputs{map[string]ledger.Lineage{}, map[string]bool{}, len(listing.Shards) == 0}
	for _, e := range listing.Shards {
		if !e.Output {
			continue
		}
		lineage, known := o.lineages[e.Name]
		if !known {
			if lineage, err = lineageAt(ctx, e.Path); errors.Is(err, fs.ErrNotExist) {
				continue // pruned since the listing
			} else if err != nil {
				return err
			}
		}
		now.lineages[e.Name] = lineage
		now.holds[lineage.ID] = true
		for _, place := range lineage.Places() {
			now.holds[place.ID] = true
		}
	}
	*o = now
	return nil
}

// rival returns the name of an output that has some of the records of one from the source,
// and is not among the shards that it was made from.
func (o *localOutputs) rival(theirs ledger.Lineage) (name string, found bool) {
	sources := map[string]bool{}
	for _, place := range theirs.Places() {
		sources[place.ID] = true
	}
	for name, ours := range o.lineages {
		if !sources[ours.ID] && slices.ContainsFunc(ours.Origins, func(origin ledger.Origin) bool { return sources[origin.ID] }) {
			return name, true
		}
	}
	return "", false
}

func lineageAt(ctx context.Context, path string) (ledger.Lineage, error) {
	r, err := shards.Open(ctx, store.Shard{Path: path, Backend: store.ByExtension(path)}, kv.ReadOptions{})
	if err != nil {
		return ledger.Lineage{}, err
	}
	defer r.Close()
	return shards.ReadLineage(r)
}

// isMadeFrom reports whether an edit made a remote store from the local one at path.
func isMadeFrom(ctx context.Context, remote store.Reader, path string) bool {
	theirs, theirErr := shards.ReadLineage(remote)
	ours, ourErr := lineageAt(ctx, path)
	return theirErr == nil && ourErr == nil && slices.ContainsFunc(theirs.Places(), func(p ledger.Place) bool { return p.ID == ours.ID })
}

// arrival is an output of the source's, and its copy in the work folder.
type arrival struct {
	source shards.Entry
	path   string
}

// awaitSwap reports whether an arrival may replace shards, and if so keeps it for swapIn.
func (m *mirror) awaitSwap(ctx context.Context, a arrival) (bool, error) {
	lineage, err := lineageAt(ctx, a.path)
	if err != nil || len(lineage.Origins) == 0 || m.outputs.empty {
		return false, err
	}
	if name, found := m.outputs.rival(lineage); found {
		return false, fmt.Errorf("%s: %w: some of its records are in %s, which an edit of the mirror made; mirror into a new folder",
			a.source.Path, kv.ErrExists, name)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.arrived = append(m.arrived, a)
	return true, nil
}

// swapIn puts the arrivals in the place of the shards that they were made from. No copy may
// be under way. If it fails, the next pass fetches them again.
func (m *mirror) swapIn(ctx context.Context) error {
	arrived := m.arrived
	m.arrived = nil
	if len(arrived) == 0 {
		return nil
	}
	paths := make([]string, len(arrived))
	for i, a := range arrived {
		paths[i] = a.path
	}
	result, err := edit.Adopt(ctx, m.folder, paths)
	for _, a := range arrived {
		discard(a.path)
		if len(result.Made) > 0 {
			m.count(a.source.Name, a.source.Size)
		} else {
			delete(m.seen, a.source.Path)
		}
	}
	return err
}
