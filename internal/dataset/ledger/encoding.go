package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"strings"

	"github.com/larderdb/larder/kv"
)

// version is that of the ledger's files.
const version = 1

// MaxSize is the most bytes in a ledger's file or a lineage. It has room for two
// million inputs.
const MaxSize = 256 << 20

// firstLine has the version, and the CRC-32 of all that follows the line.
const firstLine = "larder ledger %d %08x\n"

// Encode returns the content of the ledger's file.
func (l Ledger) Encode() []byte {
	body, _ := json.Marshal(l) // its types cannot fail
	body = append(body, '\n')
	return append(fmt.Appendf(nil, firstLine, version, crc32.ChecksumIEEE(body)), body...)
}

// Decode is the inverse of Encode, for the file that has a number. The error matches
// [kv.ErrVersion] if a later release wrote it, and else [kv.ErrCorrupt].
func Decode(number int, data []byte) (Ledger, error) {
	l, err := decode(number, data)
	if err != nil && !errors.Is(err, kv.ErrVersion) {
		err = fmt.Errorf("%w: %w", kv.ErrCorrupt, err)
	}
	return l, err
}

func decode(number int, data []byte) (Ledger, error) {
	var stated int
	var sum uint32
	if _, err := fmt.Fscanf(bytes.NewReader(data), firstLine, &stated, &sum); err != nil {
		return Ledger{}, errors.New("it does not start as a ledger does")
	}
	if stated > version {
		return Ledger{}, fmt.Errorf("%w: the ledger has version %d, and this Larder reads up to %d; upgrade Larder", kv.ErrVersion, stated, version)
	}
	_, body, _ := bytes.Cut(data, []byte("\n"))
	if !bytes.HasPrefix(data, fmt.Appendf(nil, firstLine, version, crc32.ChecksumIEEE(body))) {
		return Ledger{}, errors.New("the ledger's checksum does not match")
	}
	var l Ledger
	if err := json.Unmarshal(body, &l); err != nil {
		return Ledger{}, err
	}
	if l.Number != number {
		return Ledger{}, fmt.Errorf("it is named as ledger %d, but is ledger %d", number, l.Number)
	}
	return l, l.check()
}

// check refuses what no edit writes. Above all, the inputs will be removed, so their
// names must not lead out of the folder.
func (l Ledger) check() error {
	if l.Removed < 0 || l.Removed > maxRecords {
		return fmt.Errorf("the ledger counts %d removed records", l.Removed)
	}
	if l.Edit == nil {
		return nil
	}
	if !isToken(l.Edit.Token) || !l.Edit.Committed && len(l.Edit.Outputs) > 0 {
		return errors.New("the ledger's edit is malformed")
	}
	for _, input := range l.Edit.Inputs {
		if !isEntry(input.Name) || input.Successor != "" && !isEntry(input.Successor) {
			return fmt.Errorf("the ledger's input %.300q is not the name of a shard", input.Name)
		}
	}
	return nil
}

// isEntry reports whether a name stays in its folder, and is not hidden there.
func isEntry(name string) bool {
	return name != "" && name[0] != '.' && !strings.Contains(name, "/") && filepath.Base(name) == name
}
