package shards

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

const (
	// keptLedgers is how many of the ledger's files stay. With only one, a listing made
	// while it was replaced could show neither the old nor the new.
	keptLedgers = 4
	// maxTries bounds how often a look at a folder starts again because an edit moved on.
	maxTries = 1000
)

func (f *Folder) ledgerPath(name string) string { return vfs.Join(vfs.Join(f.Path, ledger.Dir), name) }

// ledgerFiles returns the files in the ledger's directory, and the newest ledger's number.
func (f *Folder) ledgerFiles(ctx context.Context) (files []File, newest int, err error) {
	files, err = f.readDir(ctx, vfs.Join(f.Path, ledger.Dir), "")
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, 0, nil
	}
	return files, ledger.Newest(fileNames(files)), err
}

func fileNames(files []File) []string {
	names := make([]string, len(files))
	for i := range files {
		names[i] = files[i].Name
	}
	return names
}

// Ledger returns the folder's newest ledger, which is zero if there is none.
func (f *Folder) Ledger(ctx context.Context) (l ledger.Ledger, err error) {
	for range maxTries {
		// The newest can grow old, and be removed, between the listing and the reading.
		if l, err = f.readLedger(ctx); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return l, err
}

func (f *Folder) readLedger(ctx context.Context) (l ledger.Ledger, err error) {
	files, newest, err := f.ledgerFiles(ctx)
	if err != nil {
		return l, err
	}
	var file File
	if newest > 0 {
		file = files[slices.IndexFunc(files, func(file File) bool { return file.Name == ledger.FileName(newest) })]
		if file.Err != nil {
			return l, file.Err
		}
	}
	f.mu.Lock()
	known, knownFile := f.ledger, f.ledgerFile
	f.mu.Unlock()
	if known != nil && file == knownFile {
		return *known, nil
	}

	if newest > 0 {
		path := f.ledgerPath(file.Name)
		content, err := f.driver.ReadFile(ctx, path, ledger.MaxSize)
		if err != nil {
			return l, err
		}
		if l, err = ledger.Decode(newest, content); err != nil {
			return l, fmt.Errorf("%s: %w", path, err)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ledger = &l
	f.ledgerFile = file
	return l, nil
}

// lastLedger returns a ledger from before now. The zero ledger is one, and where asking
// takes a request it is the best guess.
func (f *Folder) lastLedger(ctx context.Context) (ledger.Ledger, error) {
	f.mu.Lock()
	known := f.ledger
	f.mu.Unlock()
	if known != nil {
		return *known, nil
	} else if f.objects {
		return ledger.Ledger{}, nil
	}
	return f.Ledger(ctx)
}

// WriteLedger makes l the folder's ledger, and removes old ones. The error matches
// fs.ErrExist if another has written one with l's number, or has gone past it.
func (f *Folder) WriteLedger(ctx context.Context, l ledger.Ledger) error {
	path := f.ledgerPath(ledger.FileName(l.Number))
	if err := f.driver.CreateFile(ctx, path, l.Encode()); err != nil {
		return err
	}
	// The name may have been free only because its ledger had grown old.
	files, newest, err := f.ledgerFiles(ctx)
	if err != nil {
		return err
	}
	if newest > l.Number {
		return fmt.Errorf("%s: a newer ledger is there: %w", path, fs.ErrExist)
	}
	var old []string
	for _, file := range files {
		name, _, _ := strings.Cut(file.Name, ".") // a draft goes when its ledger would
		if number, ok := ledger.ParseFileName(name); ok && number <= l.Number-keptLedgers {
			old = append(old, f.ledgerPath(file.Name))
		}
	}
	_ = f.driver.Remove(ctx, old...) // the next one tries again
	return nil
}

// ReadLineage returns a store's lineage. If no edit made the store, only the ID is set.
func ReadLineage(r store.Reader) (ledger.Lineage, error) {
	info := r.Info()
	value, err := r.Get([]byte(ledger.LineageKey))
	if errors.Is(err, kv.ErrNotFound) {
		return ledger.Lineage{ID: info.ID}, nil
	} else if err != nil {
		return ledger.Lineage{}, err
	}
	l, err := ledger.DecodeLineage(value, info.ID)
	if err == nil && l.Len() > r.Len() {
		err = fmt.Errorf("an edit made it with %d records, but it has %d", l.Len(), r.Len())
	}
	if err != nil {
		return ledger.Lineage{}, &kv.CorruptError{Path: info.Path, Offset: -1, Key: ledger.LineageKey, Cause: err.Error()}
	}
	return l, nil
}
