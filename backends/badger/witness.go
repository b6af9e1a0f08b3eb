package badger

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/store/treestore"
)

// witnessName is the file in which a checked store notes how many keys it has.
// Badger takes a damaged log for one that a crash cut short, and the store for
// an earlier state of itself, tally and all.
//
// The file is written after each commit and never synced. After a power cut it
// may be behind or blank, which is safe, but never ahead.
const witnessName = "LARDER"

func writeWitness(dir string, entries int) error {
	f, err := os.OpenFile(filepath.Join(dir, witnessName), os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(seal.Append(nil, nil, binary.LittleEndian.AppendUint64(nil, uint64(entries)), false))
	return errors.Join(err, f.Close())
}

func readWitness(dir string) (treestore.Witness, error) {
	path := filepath.Join(dir, witnessName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && allZero(data) {
		return treestore.Witness{}, nil
	} else if err != nil {
		return treestore.Witness{}, err
	}
	payload, ok := seal.Open(nil, data, false)
	if !ok || len(payload) != 8 {
		return treestore.Witness{Checked: true}, treestore.Damage(path, 0, "the checksum does not match")
	}
	return treestore.Witness{Checked: true, Entries: int(binary.LittleEndian.Uint64(payload))}, nil
}
