package stream

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// lookup is a run that is joined by its key field. It is first copied to a temporary
// store, so it may be in any order and larger than memory.
type lookup struct {
	*run
	dir   string
	store *reader.Dataset
	used  int
	// byPosition is set if the keys that are asked for are of another kind than its own.
	byPosition bool
}

// load makes the store.
func (l *lookup) load() (err error) {
	if l.dir, err = os.MkdirTemp("", "larder-"); err != nil {
		return err
	}
	path := filepath.Join(l.dir, "joined.bin")
	w, err := writer.Open(path, kv.Create, writer.Schema(l.schema), writer.Format(format.Options{SkipValidation: true}))
	if err != nil {
		return err
	}
	if err := cmp.Or(l.copyTo(w), w.Close()); err != nil {
		return err
	}
	l.store, err = reader.Open(path)
	return err
}

func (l *lookup) copyTo(w *writer.Writer) error {
	for {
		_, sample, err := l.next()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure
			return nil
		} else if err != nil {
			return err
		}
		key, err := keyOf(sample, l.parts[0].KeyField)
		if err == nil {
			err = w.Put(key, sample)
		}
		if errors.Is(err, kv.ErrKeyExists) {
			err = fmt.Errorf("--key: %.200q appears twice", key)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", l.place(), err)
		}
	}
}

// find returns the record with a key. If that is a key of the other source's own, and the
// first is not found, the two are paired by position.
func (l *lookup) find(key string, own bool) (sample format.Sample, err error) {
	if l.store == nil {
		if err := l.load(); err != nil {
			return nil, err
		}
	}
	if !l.byPosition {
		sample, err = l.store.Get(key)
		l.byPosition = own && l.used == 0 && errors.Is(err, kv.ErrNotFound)
	}
	if l.byPosition {
		var record reader.Record
		record, err = l.store.At(l.used)
		sample = record.Sample
	}
	switch l.used++; {
	case errors.Is(err, kv.ErrNotFound) && l.byPosition:
		err = fmt.Errorf("%s ends after %d records; sources side by side must be equally long", l.name(), l.store.Len())
	case errors.Is(err, kv.ErrNotFound):
		err = fmt.Errorf("%s has no record with the key %.200q; sources that are joined by --key must each have it", l.name(), key)
	}
	return sample, err
}

func (l *lookup) close() (err error) {
	if l.store != nil {
		err = l.store.Close()
	}
	return errors.Join(err, os.RemoveAll(l.dir))
}
