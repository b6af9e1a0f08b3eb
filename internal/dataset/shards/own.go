package shards

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/kv"
)

// ownShard is a shard with records that were appended under one writer's name.
type ownShard struct {
	Entry
	// foreign are the records in it that were not, if an edit made it.
	foreign []ledger.Piece
}

// shardsOf returns a writer's shards, those that it shares with others first and the
// rest by serial, and the highest serial that it has used.
func (f *Folder) shardsOf(ctx context.Context, writer string) (own []ownShard, serial int, err error) {
	for range maxTries {
		if own, serial, err = f.findShardsOf(ctx, writer); !errors.Is(err, errEdited) {
			break
		}
	}
	return own, serial, err
}

// errEdited means that a shard was removed between the listing and the opening.
var errEdited = errors.New("an edit has removed a shard")

// filesOf returns files among which are all of a writer's shards, and the ledger.
func (f *Folder) filesOf(ctx context.Context, writer string) ([]File, ledger.Ledger, error) {
	if !f.objects {
		return f.stableFiles(ctx, "")
	}
	files, l, err := f.stableFiles(ctx, writer+"-")
	switch {
	case errors.Is(err, fs.ErrPermission):
		// A writer need not be allowed to read, and objects' ids keep their names apart anyway.
		files, err = f.readDir(ctx, f.Path, writer+"-")
		return files, ledger.Ledger{}, err
	case err == nil && (l.Serial(writer) > 0 || slices.ContainsFunc(fileNames(files), ledger.IsMixed)):
		// Edits have been at its shards, and an output may be named after another writer.
		return f.stableFiles(ctx, "")
	}
	return files, l, err
}

func (f *Folder) findShardsOf(ctx context.Context, writer string) (own []ownShard, serial int, err error) {
	files, l, err := f.filesOf(ctx, writer)
	if err != nil {
		return nil, 0, err
	}

	// Most shards' names tell whose they are.
	serial = l.Serial(writer)
	retired := map[string]bool{}
	if l.Edit != nil && l.Edit.Committed {
		for _, input := range l.Edit.Inputs {
			retired[input.Name] = true
		}
	}
	var outputs []ownShard
	for _, file := range files {
		if isSidecar(file.Name) || !strings.HasPrefix(file.Name, writer) && !ledger.IsOutput(file.Name) {
			continue
		}
		e := f.entry(file)
		switch named := e.namedAfter(); {
		case retired[e.Name] || l.Uncommitted(e.Name):
			// Its records count elsewhere, or not at all.
		case ledger.IsMixed(e.Name):
			outputs = append(outputs, ownShard{Entry: e})
		case named.Writer == writer:
			own = append(own, ownShard{Entry: e})
			serial = max(serial, named.Serial)
		}
	}
	slices.SortStableFunc(own, func(a, b ownShard) int { return cmp.Compare(a.namedAfter().Serial, b.namedAfter().Serial) })

	// Each mixed output's lineage says whose records it has.
	serials := make([]int, len(outputs))
	var group errgroup.Group
	group.SetLimit(parallelOpens)
	for i := range outputs {
		group.Go(func() (err error) {
			serials[i], err = outputs[i].readLineage(ctx, writer)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, 0, err
	}
	var merged []ownShard
	for i, output := range outputs {
		if serials[i] >= 0 {
			merged = append(merged, output)
			serial = max(serial, serials[i])
		}
	}
	return append(merged, own...), serial, nil
}

// readLineage finds the foreign records of an edit's output. It returns the highest
// serial of the writer's that went into it, or -1 if none did.
func (s *ownShard) readLineage(ctx context.Context, writer string) (serial int, err error) {
	var lineage ledger.Lineage
	r, err := Open(ctx, s.Shard, kv.ReadOptions{})
	if err == nil {
		defer r.Close()
		lineage, err = ReadLineage(r)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return -1, errors.Join(errEdited, err)
	case errors.Is(err, kv.ErrCorrupt), errors.Is(err, fs.ErrPermission):
		return -1, nil // readers report it, and it must not stop every writer
	case err != nil:
		return -1, err
	}
	serial = -1
	for _, origin := range lineage.Origins {
		if origin.Writer == writer {
			serial = max(serial, origin.Serial)
		}
	}
	s.foreign = slices.DeleteFunc(lineage.Pieces(r.Len()), func(p ledger.Piece) bool { return p.Writer == writer })
	return serial, nil
}
