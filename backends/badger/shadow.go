package badger

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/skl"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/larderdb/larder/internal/store/treestore"
	"github.com/larderdb/larder/kv"
	"google.golang.org/protobuf/proto"
)

// shadow is a temporary directory that looks like a cleanly closed copy of a
// store, so that Badger can read one that needs recovery or is damaged. It has
// links to the intact files, and copies of the good parts of the others.
type shadow struct {
	from *directory
	path string
	// memTableSize is enough to replay any of its logs.
	memTableSize int64
}

// fill makes the shadow's files. With damage set, it checks and salvages the tables.
func (s *shadow) fill(damage func(*kv.CorruptError)) error {
	for _, name := range s.from.vlogs {
		if err := s.addValueLog(name, damage); err != nil {
			return err
		}
	}
	for _, name := range s.from.mems {
		if err := s.copyLog(name); err != nil {
			return err
		}
	}
	tables := map[uint64]badgerdb.TableManifest{}
	maps.Copy(tables, s.from.tables)
	if s.from.lostManifest {
		for _, id := range s.from.strays {
			tables[id] = badgerdb.TableManifest{Compression: guessCompression(table.NewFilename(id, s.from.path))}
		}
	}
	var changes pb.ManifestChangeSet
	for _, id := range slices.Sorted(maps.Keys(tables)) {
		compression, kept, err := s.addTable(id, tables[id].Compression, damage)
		if err != nil {
			return err
		}
		change := &pb.ManifestChange{Id: id, Op: pb.ManifestChange_CREATE, Compression: uint32(compression)}
		if !s.from.lostManifest { // else level 0, where tables may overlap
			change.Level = uint32(tables[id].Level)
		}
		if kept {
			changes.Changes = append(changes.Changes, change)
		}
	}
	return s.writeManifest(&changes)
}

func (s *shadow) link(name string) error {
	target, err := filepath.Abs(s.from.join(name))
	if err != nil {
		return err
	}
	link := filepath.Join(s.path, name)
	if err := os.Symlink(target, link); err != nil && os.Link(target, link) != nil {
		return err
	}
	return nil
}

// copyLog copies a memtable's log up to the end of its last whole transaction.
func (s *shadow) copyLog(name string) error {
	extent, err := measureLog(s.from.join(name))
	if err != nil || extent.entries == 0 {
		return err
	}
	s.memTableSize = max(s.memTableSize, extent.valid+extent.entries*int64(skl.MaxNodeSize))
	return s.copyEntries(name, extent.valid)
}

// addValueLog links a value log, or copies it if its header is damaged.
func (s *shadow) addValueLog(name string, damage func(*kv.CorruptError)) error {
	path := s.from.join(name)
	if named, err := namesKey(path); err != nil {
		return err
	} else if !named {
		return s.link(name)
	}
	if err := treestore.Tolerate(damage, treestore.Damage(path, 0, "the log's header is not valid")); err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	extent, err := measureLog(path)
	if err != nil {
		return err
	}
	return s.copyEntries(name, min(extent.used+crc32.Size, info.Size())) // the last checksum may end in zeros
}

// copyEntries copies a log up to end, under a new header.
func (s *shadow) copyEntries(name string, end int64) error {
	f, err := os.Create(filepath.Join(s.path, name))
	if err != nil {
		return err
	}
	_, err = f.Write(make([]byte, logHeaderSize)) // the header matters only with encryption
	return errors.Join(err, copyRange(f, s.from.join(name), logHeaderSize, end), f.Close())
}

func (s *shadow) addTable(id uint64, compression options.CompressionType, damage func(*kv.CorruptError)) (_ options.CompressionType, kept bool, err error) {
	name := table.IDToFilename(id)
	if damage != nil {
		err = checkTable(s.from.join(name), compression, true)
	}
	switch {
	case err == nil:
		return compression, true, s.link(name)
	case errors.Is(err, fs.ErrNotExist):
		return 0, false, treestore.Tolerate(damage, treestore.Damage(s.from.join(name), -1, "the file is missing"))
	}
	data, err := rebuildTable(s.from.join(name), compression, damage)
	if data == nil {
		return 0, false, err
	}
	return options.None, true, os.WriteFile(filepath.Join(s.path, name), data, 0o600)
}

func (s *shadow) writeManifest(changes *pb.ManifestChangeSet) error {
	const magicAndVersion = "Bdgr\x00\x00\x00\x08"
	encoded, err := proto.Marshal(changes)
	if err != nil {
		return err
	}
	data := binary.BigEndian.AppendUint32([]byte(magicAndVersion), uint32(len(encoded)))
	data = binary.BigEndian.AppendUint32(data, crc32.Checksum(encoded, castagnoli))
	return os.WriteFile(filepath.Join(s.path, badgerdb.ManifestFilename), append(data, encoded...), 0o600)
}
