package badger

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/larderdb/larder/internal/store/treestore"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// directory is what a Badger directory holds, found out without Badger. Badger
// deletes or cuts what it does not understand, even when it opens read-only.
type directory struct {
	path   string
	tables map[uint64]badgerdb.TableManifest // those in the manifest
	strays []uint64                          // tables that are not
	mems   []string
	vlogs  []string // in rising order
	stubs  []string // logs that a crash left with no header
	// lostManifest is set if tables may be incomplete.
	lostManifest  bool
	externalMagic uint16
	witness       treestore.Witness
}

// inspect lists a directory that the caller has locked.
func inspect(path string, damage func(*kv.CorruptError)) (*directory, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	d := &directory{path: path}
	if err := d.checkKeyRegistry(damage); err != nil {
		return nil, err
	}
	manifestErr := d.readManifest()
	for _, entry := range entries {
		name := entry.Name()
		info, err := os.Stat(d.join(name))
		if err != nil {
			return nil, err
		}
		id, isTable := table.ParseFileID(name)
		switch _, listed := d.tables[id]; {
		case isTable && !listed:
			d.strays = append(d.strays, id)
		case filepath.Ext(name) != ".mem" && filepath.Ext(name) != ".vlog":
		case info.Size() < logHeaderSize:
			d.stubs = append(d.stubs, name)
		case filepath.Ext(name) == ".mem":
			d.mems = append(d.mems, name)
		default:
			d.vlogs = append(d.vlogs, name)
		}
	}
	slices.SortFunc(d.vlogs, func(a, b string) int { return logID(a) - logID(b) })
	if errors.Is(manifestErr, fs.ErrNotExist) && len(d.strays)+len(d.mems)+len(d.vlogs) > 0 {
		manifestErr = treestore.Damage(d.join(badgerdb.ManifestFilename), -1, "the file is missing")
	}
	if manifestErr == nil {
		if err := d.checkSupported(); err != nil {
			return nil, err
		}
		manifestErr = d.checkManifest()
	}
	d.lostManifest = manifestErr != nil
	if err := treestore.Tolerate(damage, manifestErr); err != nil {
		return nil, err
	}
	d.witness, err = readWitness(path)
	return d, treestore.Tolerate(damage, err)
}

// checkSupported refuses a sound database that needs settings which only its own program knows.
func (d *directory) checkSupported() error {
	if _, err := os.Stat(d.join(witnessName)); err == nil {
		return nil // Larder made it, so the same signs are damage
	}
	if d.externalMagic != 0 {
		return fmt.Errorf("%s: %w: the database has the external magic number %d, so only the program that made it should read it",
			d.path, errors.ErrUnsupported, d.externalMagic)
	}
	// Badger keeps DISCARD beside the value logs, from its first opening on.
	if _, err := os.Stat(d.join("DISCARD")); errors.Is(err, fs.ErrNotExist) && len(d.vlogs) == 0 {
		return fmt.Errorf("%s: %w: the database has its value logs in a separate directory; copy the files of both into one",
			d.path, errors.ErrUnsupported)
	}
	return nil
}

func (d *directory) join(name string) string { return filepath.Join(d.path, name) }

func logID(name string) int {
	id, _ := strconv.Atoi(strings.TrimSuffix(name, filepath.Ext(name))) // Badger refuses other names
	return id
}

func (d *directory) checkKeyRegistry(damage func(*kv.CorruptError)) error {
	const unencrypted = 16 + len("Hello Badger") // a nonce and a known text, but no keys
	path := d.join(badgerdb.KeyRegistryFileName)
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case len(data) > unencrypted:
		return fmt.Errorf("%s: %w: the database is encrypted", d.path, errors.ErrUnsupported)
	case len(data) < unencrypted || string(data[16:]) != "Hello Badger":
		return treestore.Tolerate(damage, treestore.Damage(path, 0, "the key registry is not valid"))
	}
	return nil
}

func (d *directory) readManifest() error {
	f, err := os.Open(d.join(badgerdb.ManifestFilename))
	if err != nil {
		return fmt.Errorf("%s: not a Badger database: %w", d.path, err)
	}
	defer f.Close()
	// The file starts with "Bdgr", a number of the program that made it, and Badger's version.
	var head [8]byte
	_, _ = f.ReadAt(head[:], 0) // replaying reports a file that is too short
	d.externalMagic = binary.BigEndian.Uint16(head[4:])
	manifest, _, err := badgerdb.ReplayManifestFile(f, d.externalMagic, settings(d.path))
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return treestore.Damage(f.Name(), -1, "%s", cause)
	}
	d.tables = manifest.Tables
	return nil
}

// checkManifest looks for signs that the manifest has lost its end. A crash also
// leaves stray tables, but their records are in a memtable's log or in the
// listed tables too.
func (d *directory) checkManifest() error {
	if d.externalMagic != 0 {
		return treestore.Damage(d.join(badgerdb.ManifestFilename), 4, "the magic number is not valid")
	}
	for id := range d.tables {
		if _, err := os.Stat(table.NewFilename(id, d.path)); errors.Is(err, fs.ErrNotExist) {
			return treestore.Damage(table.NewFilename(id, d.path), -1, "the file is missing")
		}
	}
	if len(d.mems) > 0 || len(d.strays) == 0 {
		return nil
	}
	newest := uint64(0)
	for id := range d.tables {
		newest = max(newest, d.maxVersion(id))
	}
	for _, id := range d.strays {
		if d.maxVersion(id) > newest {
			return treestore.Damage(d.join(badgerdb.ManifestFilename), -1, "it does not list the table %s", table.IDToFilename(id))
		}
	}
	return nil
}

// maxVersion returns the number of the last commit in a table, or 0 if its index is not valid.
func (d *directory) maxVersion(id uint64) uint64 {
	t, err := openTable(table.NewFilename(id, d.path), options.None)
	if err != nil {
		return 0
	}
	defer t.close()
	return t.index.MaxVersion()
}

// prepareRecovery makes sure that opening for writing works and destroys no
// bytes. What Badger would cut or delete is saved beside the directory.
func (d *directory) prepareRecovery() error {
	for _, name := range d.stubs {
		if err := os.Remove(d.join(name)); err != nil {
			return err
		}
	}
	for _, name := range d.mems {
		if err := d.clearKeyID(name); err != nil {
			return err
		}
		extent, err := measureLog(d.join(name))
		if err == nil && extent.used > extent.valid {
			err = d.cutTail(name, extent)
		}
		if err != nil {
			return err
		}
	}
	for _, id := range d.strays {
		name := table.IDToFilename(id)
		info, err := os.Stat(d.join(name))
		if err == nil && info.Size() > 0 {
			err = d.save(name, 0, info.Size())
		}
		if err != nil {
			return err
		}
	}
	if len(d.vlogs) == 0 {
		return nil
	}
	// Badger cuts the last value log at its first damaged entry, though intact
	// values may follow. It leaves the log alone if there is a later one.
	last := d.vlogs[len(d.vlogs)-1]
	extent, err := measureLog(d.join(last))
	if err != nil || extent.used == extent.valid {
		return err
	}
	return os.WriteFile(d.join(fmt.Sprintf("%06d.vlog", logID(last)+1)), make([]byte, logHeaderSize), 0o666)
}

// clearKeyID mends a write-ahead log's header, which readers pass over.
func (d *directory) clearKeyID(name string) error {
	if named, err := namesKey(d.join(name)); !named {
		return err
	}
	if err := d.save(name, 0, keyIDSize); err != nil {
		return err
	}
	f, err := os.OpenFile(d.join(name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(make([]byte, keyIDSize))
	return errors.Join(err, f.Close())
}

// cutTail moves a log's torn tail aside. Badger would allocate whatever sizes it finds there.
func (d *directory) cutTail(name string, extent logExtent) error {
	if err := d.save(name, extent.valid, extent.used); err != nil {
		return err
	}
	return os.Truncate(d.join(name), extent.valid)
}

// save durably copies part of a file to a new one named STORE.torn-NAME-RANDOM.
func (d *directory) save(name string, start, end int64) error {
	path, err := filepath.Abs(d.path)
	if err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".torn-"+strings.ReplaceAll(name, ".", "-")+"-*")
	if err != nil {
		return err
	}
	return errors.Join(copyRange(f, d.join(name), start, end), f.Sync(), f.Close(), vfs.OS.SyncDir(filepath.Dir(path)))
}
