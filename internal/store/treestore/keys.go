package treestore

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"github.com/larderdb/larder/internal/store/seal"
)

const (
	// tallyKey is the key of a checked store's tally.
	tallyKey = seal.OwnPrefix + "count"
	// A record with no key is filed under keylessPrefix and a big-endian serial number.
	keylessPrefix = seal.OwnPrefix + "k"
	keylessSize   = len(keylessPrefix) + 8
	// pastKeyless is the least key after all hidden keys.
	pastKeyless = seal.OwnPrefix + "l"
	// ownEntries counts the header and the tally.
	ownEntries = 2
)

// kind is what a key in the engine stands for.
type kind int

const (
	keyed kind = iota
	keyless
	reserved
	own
)

func kindOf(key []byte) kind {
	switch {
	case !seal.IsReserved(key):
		return keyed
	case !seal.IsOwn(key):
		return reserved
	case len(key) == keylessSize && bytes.HasPrefix(key, []byte(keylessPrefix)):
		return keyless
	}
	return own
}

func (k kind) numbered() bool { return k == keyed || k == keyless }

// shown returns the key that callers see.
func shown(key []byte) []byte {
	if kindOf(key) == keyless {
		return nil
	}
	return key
}

// tally sums up a store's keys. A checked store commits it with its records,
// because the engines can lose a key without noticing.
type tally struct {
	records, reserved int
	// digest is the sum of the CRC-32C of those records' keys.
	digest uint64
}

const tallySize = 24

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (t *tally) add(key []byte) {
	switch kindOf(key) {
	case own:
		return
	case reserved:
		t.reserved++
	default:
		t.records++
	}
	t.digest += uint64(crc32.Checksum(key, castagnoli))
}

// entries returns the number of keys in a checked store with this tally.
func (t tally) entries() int { return t.records + t.reserved + ownEntries }

func (t tally) encode() []byte {
	out := binary.LittleEndian.AppendUint64(make([]byte, 0, tallySize), uint64(t.records))
	out = binary.LittleEndian.AppendUint64(out, uint64(t.reserved))
	return binary.LittleEndian.AppendUint64(out, t.digest)
}

func decodeTally(payload []byte) (t tally, ok bool) {
	if len(payload) != tallySize {
		return t, false
	}
	t.records = int(binary.LittleEndian.Uint64(payload))
	t.reserved = int(binary.LittleEndian.Uint64(payload[8:]))
	t.digest = binary.LittleEndian.Uint64(payload[16:])
	return t, t.records >= 0 && t.reserved >= 0
}

// serial returns the number in a hidden key.
func serial(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(keylessPrefix):]) }
