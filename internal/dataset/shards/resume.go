package shards

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// randomNameSize is the number of hexadecimal digits in the name of an unnamed writer.
const randomNameSize = 12

// openRoller returns a writer of one name's shards, which takes up from those there are.
func (f *Folder) openRoller(ctx context.Context, mode kv.Mode, opts WriteOptions, s store.Sharding) (store.Writer, error) {
	if opts.Overwrite {
		return nil, fmt.Errorf("%s: a folder of shards cannot be overwritten in one step: remove it first", f.Path)
	}
	r := &roller{
		ctx: context.WithoutCancel(ctx), folder: f, name: cmp.Or(s.Name, seal.NewID()[:randomNameSize]),
		limit: cmp.Or(s.Size, DefaultSize), opts: opts.WriteOptions,
	}
	r.opts.Checked = r.opts.Checked || f.objects
	r.earlier = earlier{folder: f, writer: r.name, exact: keySet{}}
	var err error
	if r.backend, err = lookup(f.Path, cmp.Or(opts.Backend, store.BinFile)); err != nil {
		return nil, err
	}
	if err := f.prepare(ctx, r.backend.Name); err != nil {
		return nil, err
	}
	if r.lock, err = f.driver.Lock(ctx, vfs.Join(f.Path, r.name)); err != nil {
		return nil, err
	}
	if err := r.resume(ctx, mode, s.Name != ""); err != nil {
		if r.current != nil {
			_ = r.current.Close()
		}
		return nil, errors.Join(err, r.lock.Close())
	}
	return r, nil
}

// prepare makes the folder ready for shards of a backend, or says why it cannot be.
func (f *Folder) prepare(ctx context.Context, backend string) error {
	if f.objects {
		if backend != store.BinFile {
			return fmt.Errorf("%s: remote shards are BinFiles, not %s", f.Path, backend)
		}
		_, stage, err := f.driver.Stage(ctx, f.Path)
		if err != nil {
			return err
		}
		return stage.Close()
	}
	if backend == store.SingaText {
		return fmt.Errorf("%s: SINGA's text form cannot be sharded", f.Path)
	}
	if err := checkLocal(f.Path, backend); err != nil {
		return err
	}
	fsys, err := vfs.Resolve(ctx, f.Path)
	if err != nil {
		return err
	}
	if err := makeFolder(fsys, f.Path); err != nil {
		return err
	}
	if _, err := store.Detect(ctx, f.Path); !errors.Is(err, store.ErrNotStore) {
		return cmp.Or(err, fmt.Errorf("%s: it is one store, not a folder of shards", f.Path))
	}
	return nil
}

// resume goes on with the name's newest shard, or starts its next. A name that was
// not given is random, and so has no shards.
func (r *roller) resume(ctx context.Context, mode kv.Mode, named bool) (err error) {
	var own []ownShard
	if named {
		own, r.serial, err = r.folder.shardsOf(ctx, r.name)
	} else if r.folder.objects {
		_, err = r.folder.readDir(ctx, r.folder.Path, r.name) // shows at once if the bucket or the credentials are wrong
	}
	switch {
	case err != nil:
		return err
	case len(own) > 0 && mode == kv.Create:
		return fmt.Errorf("%s: %w: writer %q has shards there", r.folder.Path, kv.ErrExists, r.name)
	case len(own) == 0 && r.folder.objects:
		r.unsealed = true // even with no records, a new dataset must be there afterwards
		return r.folder.checkNotObject(ctx)
	}

	if last := len(own) - 1; last >= 0 && !r.folder.objects && !own[last].Output && own[last].Serial == r.serial {
		if err := r.reopen(ctx, own[last].Entry); err != nil {
			return err
		}
		if r.current != nil {
			own = own[:last]
		}
	}
	for _, s := range own {
		r.earlier.add(s)
	}

	// Take the reserved records from the shard before, if this one is new or a crash
	// came between making it and describing it.
	if last := len(own) - 1; last >= 0 && len(r.reserved) == 0 && !ledger.IsMixed(own[last].Name) {
		reserved, err := readReserved(ctx, own[last].Shard)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		r.remember(reserved)
		if r.current != nil {
			return r.describe()
		}
	}
	if r.current == nil && !r.folder.objects {
		return r.begin()
	}
	// Without reserved records to go on with, the writer starts as an empty store does.
	if r.folder.objects && len(r.reserved) > 0 {
		for _, s := range own {
			r.sealedRecords += s.Records
			r.sealedBytes += s.Size
		}
	}
	return nil
}

// reopen makes the name's newest shard the current one, unless it has another backend
// or an edit has taken it. Then the shard may end with a write that a crash left
// unfinished, so reopen skips a serial to show that the writer did not close it.
func (r *roller) reopen(ctx context.Context, newest Entry) (err error) {
	defer func() {
		if r.current == nil {
			r.serial++
		}
	}()
	if newest.Path != r.path() {
		return nil
	}
	w, err := r.backend.OpenWriter(r.ctx, newest.Path, kv.Append, r.opts)
	if errors.Is(err, kv.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	// With the shard's lock held, no edit can claim it; but one may have done so.
	l, err := r.folder.Ledger(ctx)
	if err != nil {
		return errors.Join(err, w.Close())
	}
	if l.Claims(newest.Name) || l.Serial(r.name) >= max(r.serial, 1) {
		// If it was gone, opening has made an empty store with its name.
		if reserved, _ := w.Reserved(); w.Len() == 0 && len(reserved) == 0 && !l.Claims(newest.Name) {
			return errors.Join(w.Close(), r.folder.Remove(ctx, newest))
		}
		return w.Close()
	}
	r.current = w
	r.size = w.Info().Bytes
	reserved, err := w.Reserved()
	r.remember(reserved)
	return err
}

// checkNotObject refuses a URL that names one object, which shards under it would
// hide from readers.
func (f *Folder) checkNotObject(ctx context.Context) error {
	if _, name := vfs.Split(f.Path); name == "" {
		return nil
	}
	_, err := f.driver.Stat(ctx, f.Path)
	if err == nil {
		return fmt.Errorf("%s: it is one object, which cannot be changed in place; write to a prefix of shards", f.Path)
	} else if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) { // a writer need not be allowed to read
		return nil
	}
	return err
}

func readReserved(ctx context.Context, s store.Shard) (records []kv.Record, err error) {
	r, err := Open(ctx, s, kv.ReadOptions{})
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for record, err := range r.Scan([]byte(kv.ReservedPrefix)) {
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}
