// Package seal is what makes a store a checked one on any backend: the header
// record, and the checksum that ends every value.
package seal

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/larderdb/larder/internal/sys/crc"
	"github.com/larderdb/larder/kv"
)

// Version is the format version that this code writes, and the newest it reads.
const Version = 1

// Size is the number of bytes that a checksum adds to a value.
const Size = 4

// Keys that start with OwnPrefix belong to the backend. Writers refuse them and
// readers never show them.
const (
	OwnPrefix = kv.ReservedPrefix + "."
	HeaderKey = OwnPrefix + "header"
	MarkKey   = OwnPrefix + "mark"
)

// IsReserved reports whether key starts with kv.ReservedPrefix.
func IsReserved(key []byte) bool {
	return len(key) >= len(kv.ReservedPrefix) && string(key[:len(kv.ReservedPrefix)]) == kv.ReservedPrefix
}

// IsOwn reports whether key starts with OwnPrefix.
func IsOwn(key []byte) bool { return IsReserved(key) && bytes.HasPrefix(key, []byte(OwnPrefix)) }

// Sum returns the CRC-32 (IEEE) of key followed by payload. It is inverted if
// more records of the batch follow, so that it covers that flag too. Backends
// whose engine makes batches atomic never set more.
func Sum(key, payload []byte, more bool) uint32 {
	var sum uint32
	if len(key) > 0 {
		sum = crc.Update(0, key)
	}
	sum = crc.Update(sum, payload)
	if more {
		return ^sum
	}
	return sum
}

// Append appends the stored form of a value to dst: payload, then Sum.
func Append(dst, key, payload []byte, more bool) []byte {
	return binary.LittleEndian.AppendUint32(append(dst, payload...), Sum(key, payload, more))
}

// Open returns the payload of a stored value, and whether its checksum holds.
func Open(key, value []byte, more bool) (payload []byte, ok bool) {
	payload, ok = Strip(value)
	return payload, ok && Sum(key, payload, more) == binary.LittleEndian.Uint32(value[len(payload):])
}

// Matches reports whether a stored value ends as it should, given the CRC-32 of its key
// and payload.
func Matches(value []byte, sum uint32, more bool) bool {
	if more {
		sum = ^sum
	}
	return sum == binary.LittleEndian.Uint32(value[len(value)-Size:])
}

// Strip is Open without the check. It fails only if value is too short.
func Strip(value []byte) (payload []byte, ok bool) {
	n := len(value) - Size
	if n < 0 {
		return nil, false
	}
	return value[:n:n], true
}

// IDSize is the number of characters in a store id.
const IDSize = 32

// NewID returns a random store id in hexadecimal.
func NewID() string {
	var id [IDSize / 2]byte
	_, _ = rand.Read(id[:]) // it cannot fail
	return hex.EncodeToString(id[:])
}

// Header returns the payload of the header record of the store with this id.
func Header(id string) []byte { return fmt.Appendf(nil, "larder %d %s", Version, id) }

// ParseHeader returns the store id in a header's payload. The error matches
// kv.ErrVersion if a later format wrote it.
func ParseHeader(payload []byte) (id string, err error) {
	words := strings.SplitN(string(payload), " ", 3)
	if len(words) == 3 && words[0] == "larder" {
		version, err := strconv.Atoi(words[1])
		if err == nil && version > Version {
			return "", fmt.Errorf("%w: the store has format version %d, and this Larder reads up to %d; upgrade Larder", kv.ErrVersion, version, Version)
		}
		if _, err := hex.DecodeString(words[2]); err == nil && version == Version && len(words[2]) == IDSize {
			return words[2], nil
		}
	}
	return "", errors.New("the store's header is not valid")
}
