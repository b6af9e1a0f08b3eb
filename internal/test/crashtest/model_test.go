package crashtest

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/larderdb/larder/internal/test/simfs"
	"github.com/larderdb/larder/kv"
)

// model is what a program knows of its store.
type model struct {
	subject
	disk    *simfs.FS
	batches [][]int // that were handed to a writer
	flushed int     // how many of them were acknowledged
	exists  bool    // a writer has been opened
	// replacing is set while an overwrite may or may not have happened.
	replacing bool
	next      int
}

func (m *model) clone(seed uint64) *model {
	c := *m
	c.disk, c.batches = m.disk.Clone(seed), slices.Clone(m.batches)
	return &c
}

// session opens a writer and follows a script, in which a digit writes a batch of
// that size and F flushes. Then it closes the writer.
func (m *model) session(mode kv.Mode, overwrite bool, script string) error {
	m.replacing = overwrite
	w, err := m.open(m.disk.Root, mode, overwrite)
	if err != nil {
		return err
	}
	if m.exists = true; overwrite {
		m.batches, m.flushed, m.replacing = nil, 0, false
	}
	for _, step := range script {
		if step == 'F' {
			if err = w.Flush(); err == nil {
				m.flushed = len(m.batches)
			}
		} else {
			batch := make([]int, step-'0')
			for i := range batch {
				batch[i], m.next = m.next, m.next+1
			}
			m.batches = append(m.batches, batch)
			err = w.put(batch)
		}
		if err != nil {
			// A batch that was refused before any of it was written leaves the writer
			// working, and then all the others must be kept.
			if w.Close() == nil {
				if step == 'F' {
					return fmt.Errorf("%w: Close succeeded after Flush failed with %w", errBroken, err)
				}
				m.batches = m.batches[:len(m.batches)-1]
				m.flushed = len(m.batches)
			}
			return err
		}
	}
	if err = w.Close(); err == nil {
		m.flushed = len(m.batches)
	}
	return err
}

// workload creates, appends, overwrites or rolls, and updates the index at each close.
func (m *model) workload() error {
	if err := m.session(kv.Create, false, "13F2412F3"); err != nil {
		return err
	}
	if err := m.session(kv.Append, false, "2F51F1"); err != nil || m.folder {
		return err
	}
	return m.session(kv.Create, true, "3F12")
}

var errBroken = errors.New("a promise is broken")

// check reads the store, which must hold a prefix of the whole batches with all
// that were flushed. The model then forgets the batches that are not there.
func (m *model) check() error {
	before := dataFiles(m.disk)
	ids, err := m.read(m.disk.Root)
	if err != nil && (m.exists || !errors.Is(err, fs.ErrNotExist) && !isEmptyFolder(err)) {
		return fmt.Errorf("%w: the store does not open: %w", errBroken, err)
	}
	if !maps.EqualFunc(before, dataFiles(m.disk), bytes.Equal) {
		return fmt.Errorf("%w: a reader changed data", errBroken)
	}
	for n := m.flushed; n <= len(m.batches); n++ {
		if slices.Equal(ids, slices.Concat(m.batches[:n]...)) {
			m.batches = m.batches[:n]
			return nil
		}
	}
	if m.replacing && len(ids) == 0 {
		return nil
	}
	return fmt.Errorf("%w: read %v; wrote %v and flushed %d of them", errBroken, ids, m.batches, m.flushed)
}

func isEmptyFolder(err error) bool { return strings.Contains(err.Error(), "no store") }

// settle ends the doubt about an overwrite, by looking.
func (m *model) settle() {
	if ids, _ := m.read(m.disk.Root); m.replacing && len(ids) == 0 {
		m.batches, m.flushed = nil, 0
	}
	m.replacing = false
}

// dataFiles leaves out indexes and files that were never finished.
func dataFiles(disk *simfs.FS) map[string][]byte {
	files := disk.Files()
	maps.DeleteFunc(files, func(name string, _ []byte) bool {
		return path.Ext(name) == ".index" || strings.HasPrefix(path.Ext(name), ".tmp")
	})
	return files
}

// keptAll returns an error unless each file of before is still on the disk: as the
// start of the same file, or with its end in a side file.
func keptAll(before map[string][]byte, disk *simfs.FS) error {
	after := dataFiles(disk)
	for name, old := range before {
		kept := bytes.HasPrefix(after[name], old)
		for side, tail := range after {
			head, ok := bytes.CutSuffix(old, tail)
			kept = kept || ok && strings.HasPrefix(side, fmt.Sprintf("%s.torn-%d-", name, len(head))) && bytes.HasPrefix(after[name], head)
		}
		if !kept {
			return fmt.Errorf("%w: recovery destroyed bytes of %s", errBroken, name)
		}
	}
	return nil
}

// goOn appends after a crash, cuts the power, and checks that nothing is lost.
func (m *model) goOn() error {
	m.settle()
	before := dataFiles(m.disk)
	// A side file that a crash left may be unsynced, but then its bytes are still in the store.
	maps.DeleteFunc(before, func(name string, _ []byte) bool { return strings.Contains(name, ".torn-") })
	if err := m.session(kv.Append, false, "2"); err != nil {
		return fmt.Errorf("%w: appending fails: %w", errBroken, err)
	}
	m.disk.PowerCut()
	return errors.Join(keptAll(before, m.disk), m.check())
}
