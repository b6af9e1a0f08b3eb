package treestore

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// OpenWriter opens or makes the store at path.
func (d *Driver) OpenWriter(path string, mode kv.Mode, opts kv.WriteOptions) (store.Writer, error) {
	if err := cmp.Or(store.CheckWrite(path, mode, opts), d.checkLocal(path)); err != nil {
		return nil, err
	}
	place, err := d.resolve(path)
	if err != nil {
		return nil, err
	}
	lock, err := vfs.OS.Lock(place)
	if err != nil {
		return nil, err
	}
	w := d.newWriter(path, opts)
	w.lock = lock
	if err := w.open(place, mode, opts); err != nil {
		if w.engine != nil {
			_ = guard(path, nil, w.engine.Close)
		}
		_ = lock.Close()
		return nil, err
	}
	return w, nil
}

func (d *Driver) newWriter(path string, opts kv.WriteOptions) *writer {
	return &writer{
		driver: d, info: d.infoAt(path), bufferSize: cmp.Or(opts.BufferSize, defaultBufferSize),
		reserved: map[string][]byte{}, pending: map[string]struct{}{},
	}
}

func (w *writer) open(place string, mode kv.Mode, opts kv.WriteOptions) error {
	path := w.info.Path
	vacant, err := isVacant(place)
	switch {
	case err != nil:
	case vacant || opts.Overwrite:
		err = w.driver.create(path, place, opts)
	case mode == kv.Create:
		err = fmt.Errorf("%s: %w", path, kv.ErrExists)
	}
	if err != nil {
		return err
	}
	if err := w.survey(); err != nil {
		return err
	}
	upgrade := opts.Checked && w.info.ID == ""
	if upgrade && w.tally != (tally{}) {
		return fmt.Errorf("%s: cannot append checked records to a plain store", path)
	}
	err = guard(path, nil, func() (err error) {
		w.engine, err = w.driver.Write(path)
		return err
	})
	if err == nil && upgrade {
		err = w.writeHeader()
	}
	if err != nil {
		return err
	}
	return w.notePlace(place)
}

// notePlace remembers the file, or else the directory, that holds the records.
func (w *writer) notePlace(place string) (err error) {
	if w.place, err = filepath.Abs(place); err != nil {
		return err
	}
	if w.file, err = os.Stat(w.place); err == nil && w.file.IsDir() {
		w.place = filepath.Join(w.place, w.driver.DataFile)
		w.file, err = os.Stat(w.place)
	}
	return err
}

// create makes an empty store beside its place and then moves it there, so that
// a crash never leaves a half-made one.
func (d *Driver) create(path, place string, opts kv.WriteOptions) (err error) {
	if err := checkReplaceable(place); err != nil {
		return err
	}
	draft := place + vfs.DraftSuffix
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	w := d.newWriter(path, opts)
	if w.engine, err = d.Create(draft); err != nil {
		return fmt.Errorf("%s: cannot create the store: %w", path, err)
	}
	if opts.Checked {
		err = w.writeHeader()
	}
	if err := errors.Join(err, w.engine.Close()); err != nil {
		return err
	}
	return vfs.Publish(vfs.OS, draft, place, vfs.PublishOptions{Replace: true, Writable: true})
}

func (w *writer) writeHeader() error {
	w.info.ID = seal.NewID()
	w.add([]byte(seal.HeaderKey), seal.Header(w.info.ID))
	return w.commit()
}

// survey learns what the store holds. It refuses a damaged store before the
// engine opens it for writing, which could crash or make the damage worse.
func (w *writer) survey() error {
	v, err := w.driver.openView(w.info.Path, kv.ReadOptions{}, nil)
	if err != nil {
		return err
	}
	defer v.Close()
	return guard(v.path, nil, func() error {
		if err := v.load(); err != nil {
			return err
		}
		for _, r := range v.reserved {
			w.reserved[string(r.Key)] = r.Value
		}
		err := v.audit(func(key []byte, _ uint64) {
			switch kindOf(key) {
			case keyed:
				w.keys.add(key)
				w.remember(key)
			case keyless:
				w.serial = serial(key) + 1
			}
		})
		w.info.ID, w.tally = v.id, v.tally
		return err
	})
}
