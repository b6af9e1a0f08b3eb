package convert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/larderdb/larder/cmd/larder/internal/formats"
	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/staging"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// target is the store that an import writes.
type target struct {
	name     string // as the user gave it
	path     string // where the records go until they are published
	mode     kv.Mode
	force    bool
	backend  string
	sharding *store.Sharding
	existing []store.Shard

	// These describe the dataset that is appended to, if there is one.
	schema     format.Schema
	metadata   map[string]string
	unreadable error

	// These are set by whatever writes at path.
	opened bool   // once a writer has been open
	before int    // the records that it found there
	wrote  Result // once it has closed; Bytes is of its last shard, but in an object store of all
}

// look lists the destination. One that is appended to is opened instead, which lists it too.
func (t *target) look(ctx context.Context, opts *ImportOptions) (list []store.Shard, folder bool, err error) {
	if !opts.Append {
		return shards.List(ctx, t.name, "")
	}
	s, err := inspect.Find(ctx, t.name, inspect.Options{Note: opts.Note})
	if err != nil {
		t.unreadable = err // which need not stop a copy of keys and values
		return shards.List(ctx, t.name, "")
	}
	if s.Dataset != nil {
		t.schema, t.metadata = s.Dataset.Schema(), s.Dataset.Metadata()
	}
	return s.Shards, s.Folder, s.Close()
}

// began notes that a writer is open on a store, or a new shard, with that many records.
func (t *target) began(records int) { t.opened, t.before = true, records }

// newTarget checks that the store may be written. It changes nothing.
func newTarget(ctx context.Context, name string, opts *ImportOptions) (*target, error) {
	t := &target{name: name, path: name, force: opts.Force, backend: opts.Backend}
	if opts.Append {
		t.mode = kv.Append
	}
	list, folder, err := t.look(ctx, opts)
	if len(list) == 0 || !folder && list[0].Size == 0 {
		if err := t.checkNotData(ctx); err != nil {
			return nil, err
		}
	}
	foreign := errors.Is(err, store.ErrNotStore)
	if err != nil && !foreign && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if t.existing = list; foreign {
		t.existing = []store.Shard{{Path: name, Backend: t.backend}}
	}
	alwaysSharded := shards.IsObjectStore(name)
	manyShards := folder && len(list) > 0 && (len(list) > 1 || filepath.Base(list[0].Path) != store.ShardDat)
	switch {
	case opts.Append && !folder && len(list) == 1 && list[0].Size != 0 && conflict(t.backend, list[0].Backend):
		return nil, fmt.Errorf(`the backend of %s is %s, not %s; leave out --backend to append to it`, name, list[0].Backend, t.backend)
	case len(t.existing) == 0 || opts.Append && !foreign:
	case opts.Append && t.backend != store.SingaText:
		return nil, fmt.Errorf("%s is not a store, so nothing can be appended to it", name)
	case opts.Append:
	case manyShards || alwaysSharded:
		return nil, fmt.Errorf("%s already holds shards; --append adds to them, and to replace them, remove them first", name)
	case !opts.Force && foreign:
		return nil, staging.ExistsError(name)
	case !opts.Force:
		return nil, fmt.Errorf("%w, and --append adds to it", staging.ExistsError(name))
	}
	if manyShards {
		t.backend = cmp.Or(t.backend, list[0].Backend)
	} else if !opts.Append || len(t.existing) == 0 {
		t.backend = cmp.Or(t.backend, store.ByExtension(name))
	}
	if t.backend != "" {
		if _, err := store.Lookup(t.backend); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	// Parallel imports into an empty folder each add a shard. A database is a folder too.
	firstShard := opts.Append && folder && len(list) == 0 && store.ByExtension(name) == store.BinFile
	if manyShards || alwaysSharded || firstShard || opts.ShardSize > 0 {
		t.sharding = &store.Sharding{Name: writerName(list, folder && opts.Append), Size: opts.ShardSize}
	}
	return t, nil
}

// conflict reports whether a backend was asked for that is not the one found.
// SINGA's text form is never found, since it can hold anything.
func conflict(asked, found string) bool {
	return asked != "" && asked != store.SingaText && asked != found
}

// writerName names the shards of an import. They are read in the order of their
// names, so the name is the time, after as many z's as put it behind the others.
func writerName(others []store.Shard, follow bool) string {
	name := time.Now().UTC().Format("20060102T150405.000000") + "-" + seal.NewID()[:6]
	if !follow || len(others) == 0 {
		return name
	}
	_, last := vfs.Split(others[len(others)-1].Path)
	for n := range 16 {
		if later := strings.Repeat("z", n) + name; later > last {
			return later
		}
	}
	return name
}

// checkNotData refuses a name that is more likely a source whose STORE was
// forgotten, or an export with the wrong command.
func (t *target) checkNotData(ctx context.Context) error {
	stat, err := os.Stat(t.name)
	if err != nil {
		if f := formats.ByName(t.name); f != nil && t.backend == "" && !strings.EqualFold(filepath.Ext(t.name), ".csv") {
			return usagef(`the last argument is the STORE to write, but %s is named like a file (%s); "larder export" writes files, and --backend makes a store of any name`, t.name, f.About)
		}
		return nil
	}
	const refusal = "%s already exists, and is %s, not a store; the last argument is the STORE to write, and not even --force replaces data with one"
	if stat.IsDir() {
		// Another import may have begun a shard since the folder was listed.
		entries, err := os.ReadDir(t.name)
		if err != nil || !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !shards.IsWritersFile(e) }) {
			return err
		}
		return fmt.Errorf(refusal, t.name, "a folder with other files in it")
	}
	f, sure, err := formats.Detect(ctx, t.name)
	what := "a file"
	switch {
	case err == nil && f == nil, stat.Mode().IsRegular() && stat.Size() == 0:
		return nil
	case !stat.Mode().IsRegular():
		return err
	case t.backend == store.SingaText && f != nil && f.Name == formats.CSV:
		return nil
	case sure:
		what = "a file (" + f.About + ")"
	case t.backend != "" || store.IsStoreExtension(filepath.Ext(t.name)):
		return nil
	}
	return fmt.Errorf(refusal, t.name, what)
}
