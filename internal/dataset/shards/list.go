package shards

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sort"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// Entry is one shard of a listing. It is Closed if it is in an object store, if an edit
// made it, or if its writer's next shard is there; and no writer's lock is beside it.
type Entry struct {
	store.Shard
	// Name is its name in the folder, and Stem what an edit names its output after.
	Name, Stem string
	// Writer and Serial are set if it is named as a rolling writer's.
	Writer string
	Serial int
	// Output is set if it is named as the output of an edit.
	Output bool
	Stamp  vfs.Stamp
}

// namedAfter returns the rolling writer's shard that e is, or that an edit named it after.
func (e *Entry) namedAfter() ledger.Serial {
	if !e.Output {
		return ledger.Serial{Writer: e.Writer, Serial: e.Serial}
	}
	n := parseStem(e.Stem)
	return ledger.Serial{Writer: n.writer, Serial: n.serial}
}

// Listing is a dataset's stores at one moment.
type Listing struct {
	// Shards are those that count, sorted by name.
	Shards []Entry
	// Hidden are the inputs that an edit has retired, and outputs that are not committed.
	Hidden []Entry
	Ledger ledger.Ledger
	// Single is set if the dataset is one store, and not a folder.
	Single bool
}

// List returns the store at name, or the shards in the folder there, sorted by
// name. An empty backend means that each store's content tells.
func List(ctx context.Context, name, backend string) (list []store.Shard, folder bool, err error) {
	f, err := OpenFolder(ctx, name)
	if err != nil {
		return nil, false, err
	}
	f.Backend = backend
	l, err := f.List(ctx)
	if err != nil {
		return nil, false, err
	}
	for _, e := range l.Shards {
		list = append(list, e.Shard)
	}
	return list, !l.Single, nil
}

// List returns the dataset's stores. Of an edit's inputs and outputs it shows one or
// the other. It opens no file that is named as a shard: such a file is one even if it is
// damaged past recognition, and opening it reports that.
func (f *Folder) List(ctx context.Context) (Listing, error) {
	if f.objects {
		return f.listObjects(ctx)
	}
	file, err := f.driver.Stat(ctx, f.Path)
	if err != nil {
		return Listing{}, err
	}
	backend := f.Backend
	if backend == "" || file.IsDir {
		detected, err := store.Detect(ctx, f.Path)
		if file.IsDir && errors.Is(err, store.ErrNotStore) {
			files, l, err := f.stableFiles(ctx, "")
			if err != nil {
				return Listing{}, err
			}
			return f.classify(ctx, files, l)
		} else if err != nil {
			return Listing{}, err
		}
		backend = cmp.Or(backend, detected)
	}
	return f.single(file, backend), nil
}

// listObjects takes the path for a prefix, and if no key has that, for one object.
func (f *Folder) listObjects(ctx context.Context) (Listing, error) {
	files, l, err := f.currentObjects(ctx)
	if err != nil {
		return Listing{}, err
	}
	if _, name := vfs.Split(f.Path); len(files) > 0 || l.Number > 0 || name == "" {
		return f.classify(ctx, files, l)
	}
	file, err := f.driver.Stat(ctx, f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return Listing{}, fmt.Errorf("%s: no shard has this prefix: %w", f.Path, fs.ErrNotExist)
	} else if errors.Is(err, fs.ErrPermission) { // a policy for PREFIX/* does not cover PREFIX itself
		return Listing{}, fmt.Errorf("%s: no shard has this prefix, and the credentials may read no object of this name: %w", f.Path, fs.ErrNotExist)
	} else if err != nil {
		return Listing{}, err
	}
	one := f.single(file, store.BinFile)
	if one.Shards[0].ID == "" { // only its content can tell
		if backend, err := store.Detect(ctx, f.Path); err != nil {
			return Listing{}, err
		} else if backend != store.BinFile {
			return Listing{}, fmt.Errorf("%s: it is a %s store, and only BinFiles can be read from S3; download it first", f.Path, backend)
		}
	}
	return one, nil
}

func (f *Folder) single(file File, backend string) Listing {
	e := f.entry(file)
	e.Path = f.Path
	e.Backend = backend
	return Listing{Shards: []Entry{e}, Single: true}
}

// entry describes a file by its name and stamp alone.
func (f *Folder) entry(file File) Entry {
	n := parseName(file.Name)
	e := Entry{Name: file.Name, Stem: n.stem, Writer: n.writer, Serial: n.serial, Output: n.output, Stamp: file.Stamp}
	e.Shard = store.Shard{
		Path: f.prefix + file.Name, Backend: n.backend,
		Size: file.Stamp.Size, Modified: file.Stamp.Modified, Closed: f.objects,
	}
	if file.IsDir {
		e.Size = -1
	}
	if f.objects {
		e.ID = n.id
		e.Records = n.records
	}
	return e
}

// stableFiles returns the folder's files that start with prefix, and its ledger. A
// listing takes time, so it starts again if an edit has replaced shards meanwhile.
func (f *Folder) stableFiles(ctx context.Context, prefix string) ([]File, ledger.Ledger, error) {
	before, err := f.lastLedger(ctx)
	for try := 0; err == nil && try < maxTries; try++ {
		files, err := f.readDir(ctx, f.Path, prefix)
		if err != nil {
			return nil, before, err
		}
		after, err := f.Ledger(ctx)
		if err != nil || after.Changes == before.Changes && !slices.ContainsFunc(files, isMovedOutput) {
			return files, after, err
		}
		before = after
	}
	return nil, before, cmp.Or(err, fmt.Errorf("%s: edits change it faster than it can be listed", f.Path))
}

// isMovedOutput reports whether a file is an output that went during the listing, as
// it does when it is renamed over its input.
func isMovedOutput(file File) bool {
	return file.Err != nil && errors.Is(file.Err, fs.ErrNotExist) && ledger.IsOutput(file.Name)
}

// classify picks the shards out of a folder's files.
func (f *Folder) classify(ctx context.Context, files []File, l ledger.Ledger) (Listing, error) {
	entries := make([]Entry, 0, len(files)/2+1) // most have an index beside them
	locked := map[string]bool{}
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name, vfs.LockSuffix); ok {
			locked[name] = true
		}
		if isSidecar(file.Name) {
			continue
		}
		e := f.entry(file)
		var err error
		if e.Backend, err = f.backendOf(ctx, file, &e); err != nil {
			return Listing{}, err
		} else if e.Backend != "" {
			entries = append(entries, e)
		}
	}
	if !f.objects {
		markClosed(entries, locked)
		if err := f.measureOpenShards(ctx, entries); err != nil {
			return Listing{}, err
		}
	}
	return f.applyLedger(entries, l)
}

// backendOf returns the backend of a folder's file, or "" if it is no shard.
func (f *Folder) backendOf(ctx context.Context, file File, e *Entry) (string, error) {
	switch {
	case f.objects && !namedAsBinFile(file.Name):
		return "", nil // asking would take a request for each
	case file.Err != nil && namedAsStore(file.Name) && !errors.Is(file.Err, fs.ErrNotExist):
		return "", file.Err
	case file.Err != nil:
		return "", nil
	case !file.IsDir && (namedAsBinFile(file.Name) || e.Writer != "" || e.Output):
		return e.Backend, nil
	case !file.IsDir && file.Stamp.Size == 0:
		return "", nil
	}
	backend, err := store.Detect(ctx, e.Path)
	othersFile := errors.Is(err, fs.ErrPermission) && !namedAsStore(file.Name)
	if othersFile || errors.Is(err, store.ErrNotStore) || errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return backend, err
}

// markClosed finds the shards that must be complete. A rolling writer closes each
// before it makes the next. One that cannot do so leaves a gap in its serials.
func markClosed(entries []Entry, locked map[string]bool) {
	for i := range entries {
		e := &entries[i]
		e.Closed = (e.Output || e.Writer != "" && hasNext(entries, i)) && !locked[e.Name]
	}
}

// hasNext reports whether the next shard of entry i's writer is listed, or an output that
// is named after it.
func hasNext(entries []Entry, i int) bool {
	next := ledger.Serial{Writer: entries[i].Writer, Serial: entries[i].Serial + 1}
	if i+1 < len(entries) && entries[i+1].namedAfter() == next {
		return true // as nearly always
	}
	stem := writerStem(next.Writer, next.Serial)
	j := sort.Search(len(entries), func(j int) bool { return entries[j].Name >= stem })
	for ; j < len(entries) && strings.HasPrefix(entries[j].Name, stem); j++ {
		if entries[j].namedAfter() == next {
			return true
		}
	}
	return false
}

// measureOpenShards asks for the size of each remote shard that may be growing, since
// a listing of HDFS lags behind what has been synced.
func (f *Folder) measureOpenShards(ctx context.Context, entries []Entry) error {
	if vfs.Scheme(f.Path) == "" {
		return nil
	}
	var group errgroup.Group
	group.SetLimit(parallelOpens)
	for i := range entries {
		e := &entries[i]
		if e.Closed {
			continue
		}
		group.Go(func() error {
			file, err := f.driver.Stat(ctx, e.Path)
			if err == nil {
				e.Stamp = file.Stamp
				e.Size = file.Stamp.Size
			} else if errors.Is(err, fs.ErrNotExist) {
				return nil // whoever opens it finds that out
			}
			return err
		})
	}
	return group.Wait()
}

// applyLedger sets apart the entries that do not count.
func (f *Folder) applyLedger(entries []Entry, l ledger.Ledger) (Listing, error) {
	if l.Edit == nil && len(l.Abandoned) == 0 {
		return Listing{Shards: entries, Ledger: l}, nil
	}
	names := make([]string, len(entries))
	for i := range entries {
		names[i] = entries[i].Name
	}
	visible, err := l.Visible(names)
	if err != nil {
		return Listing{}, fmt.Errorf("%s: %w", f.Path, err)
	}
	listing := Listing{Ledger: l}
	listing.Shards = slices.DeleteFunc(entries, func(e Entry) bool {
		if len(visible) > 0 && visible[0] == e.Name {
			visible = visible[1:]
			return false
		}
		listing.Hidden = append(listing.Hidden, e)
		return true
	})
	return listing, nil
}
