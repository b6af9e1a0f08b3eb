package torsh

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/kv"
)

// A .trsh file's metadata is in oxicode's standard encoding. An integer below
// 251 is one byte; 251, 252 and 253 announce 2, 4 and 8 little-endian bytes.
// Strings, lists and maps start with their length, and an enum with its variant.
const firstWide = 251

func (m *metadata) encode() []byte {
	var b []byte
	integer := func(v uint64) {
		switch {
		case v < firstWide:
			b = append(b, byte(v))
		case v <= math.MaxUint16:
			b = binary.LittleEndian.AppendUint16(append(b, firstWide), uint16(v))
		case v <= math.MaxUint32:
			b = binary.LittleEndian.AppendUint32(append(b, firstWide+1), uint32(v))
		default:
			b = binary.LittleEndian.AppendUint64(append(b, firstWide+2), v)
		}
	}
	text := func(s string) {
		integer(uint64(len(s)))
		b = append(b, s...)
	}
	flag := func(v bool) {
		if b = append(b, 0); v {
			b[len(b)-1] = 1
		}
	}
	integer(uint64(len(m.Shape.Dims)))
	for _, d := range m.Shape.Dims {
		integer(uint64(d))
	}
	if integer(uint64(m.Device.kind)); m.Device.kind != 0 {
		integer(m.Device.index)
	}
	flag(m.RequiresGrad)
	text(m.DTypeName)
	text(m.Version)
	integer(m.Timestamp)
	integer(uint64(len(m.Custom)))
	for _, key := range slices.Sorted(maps.Keys(m.Custom)) {
		text(key)
		text(m.Custom[key])
	}
	text(m.Format)
	integer(m.DataSize)
	flag(m.Compressed)
	if flag(m.Checksum != nil); m.Checksum != nil {
		text(*m.Checksum)
	}
	return b
}

func decodeMetadata(b []byte) (*metadata, error) {
	d, m := decoder{rest: b}, &metadata{Custom: map[string]string{}}
	rank := d.integer()
	if rank > tensor.MaxRank {
		return nil, &kv.LimitError{What: "rank", Size: int64(min(rank, math.MaxInt64)), Limit: tensor.MaxRank}
	}
	for range rank {
		m.Shape.Dims = append(m.Shape.Dims, int(d.integer()))
	}
	if kind := d.integer(); kind >= uint64(len(deviceKinds)) {
		return nil, fmt.Errorf("unknown device %d", kind)
	} else if kind != 0 {
		m.Device = device{int(kind), d.integer()}
	}
	m.RequiresGrad, m.DTypeName, m.Version, m.Timestamp = d.flag(), d.text(), d.text(), d.integer()
	entries := d.integer()
	if entries > arrayio.MaxMetadataEntries {
		return nil, &kv.LimitError{What: "count of metadata entries", Size: int64(min(entries, math.MaxInt64)), Limit: arrayio.MaxMetadataEntries}
	}
	for ; entries > 0 && d.err == nil; entries-- {
		key := d.text()
		m.Custom[key] = d.text()
	}
	m.Format, m.DataSize, m.Compressed = d.text(), d.integer(), d.flag()
	if d.flag() {
		m.Checksum = new(d.text())
	}
	return m, d.err
}

// decoder returns zeros after its first error.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) fail(cause string) {
	if d.rest = nil; d.err == nil {
		d.err = errors.New(cause)
	}
}

func (d *decoder) take(n uint64) (b []byte) {
	if n > uint64(len(d.rest)) {
		d.fail("it ends too soon")
		return nil
	}
	b, d.rest = d.rest[:n], d.rest[n:]
	return b
}

func (d *decoder) integer() uint64 {
	var b [8]byte
	if copy(b[:], d.take(1)); b[0] > firstWide+2 {
		d.fail("an integer has more than 64 bits")
		return 0
	} else if b[0] >= firstWide {
		copy(b[:], d.take(2<<(b[0]-firstWide)))
	}
	return binary.LittleEndian.Uint64(b[:])
}

func (d *decoder) flag() bool {
	v := d.integer()
	if v > 1 {
		d.fail("a bool is neither 0 nor 1")
	}
	return v == 1
}

func (d *decoder) text() string {
	b := d.take(d.integer())
	if !utf8.Valid(b) {
		d.fail("a string is not UTF-8")
	}
	return string(b)
}
