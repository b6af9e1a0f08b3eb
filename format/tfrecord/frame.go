package tfrecord

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"math/bits"

	"github.com/larderdb/larder/internal/files/records"
	"github.com/larderdb/larder/kv"
)

// A record is framed as: its length, the length's checksum, its data, and the
// data's checksum. All are little-endian.
const (
	lengthSize   = 8
	checksumSize = 4
	headerSize   = lengthSize + checksumSize

	maxRecordSize = 256 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum is TensorFlow's masked CRC-32C.
func checksum(data []byte) uint32 {
	const rotation, delta = -15, 0xa282ead8
	return bits.RotateLeft32(crc32.Checksum(data, castagnoli), rotation) + delta
}

// intact reports whether data ends in the checksum of the rest.
func intact(data []byte) bool {
	end := len(data) - checksumSize
	return checksum(data[:end]) == binary.LittleEndian.Uint32(data[end:])
}

func startsWithFrame(head []byte) bool { return len(head) >= headerSize && intact(head[:headerSize]) }

// readFrame reads a record's data into buf. At the end of the file it returns io.EOF.
func readFrame(r io.Reader, buf []byte) (_ []byte, err error) {
	defer func() {
		if errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("truncated: the file ends within it")
		}
	}()
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	if !intact(header[:]) {
		return nil, errors.New("damaged: the checksum of its length does not match")
	}
	size := int64(min(binary.LittleEndian.Uint64(header[:]), math.MaxInt64))
	if size > maxRecordSize {
		return nil, &kv.LimitError{What: "record size", Size: size, Limit: maxRecordSize}
	}
	if buf, err = records.Append(buf, r, size+checksumSize); err != nil {
		return nil, err
	}
	if !intact(buf) {
		return nil, errors.New("damaged: the checksum of its data does not match")
	}
	return buf[:size], nil
}
