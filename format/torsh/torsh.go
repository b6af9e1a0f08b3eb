// Package torsh reads and writes the tensor files of ToRSh, the Rust framework:
// binary .trsh and .json, as version 0.1.2 of the crate torsh-tensor has them.
//
// A file holds one unnamed tensor. Its custom metadata is the archive's, with
// [format.DeviceKey] unless the device is the CPU, and [format.RequiresGradKey]
// if that is set; [format.InfoOf] gives the rest. Both directions stream. An open
// file is not safe for concurrent use, and the rows that it returns are valid
// until the next read.
package torsh

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"sync"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/files/filetype"
	"github.com/larderdb/larder/kv"
)

const (
	magic          = "TRSH"
	formatVersion  = 1
	headerSize     = 28
	writtenVersion = "0.1.2" // the release of ToRSh whose files these match

	maxMetadataSize = 64 << 20
)

// Sniff reports whether a file that starts with head is a .trsh file.
func Sniff(head []byte) bool {
	return bytes.HasPrefix(head, []byte(magic)) && (len(head) < 8 || head[7] == 0)
}

// Open opens a .trsh or a .json file, whichever its content shows it to be. The
// first read of a .trsh file's rows checks the checksum of all of it.
func Open(path string) (format.Archive, error) {
	return arrayio.Open(path, func(archive *arrayio.Archive, file arrayio.File) error {
		head, err := file.Head()
		switch {
		case err != nil:
			return err
		case Sniff(head):
			return addBinary(archive, file, head)
		case startsObject(head):
			return addJSON(archive, file)
		}
		return filetype.NotA("a ToRSh file", head)
	})
}

func addBinary(archive *arrayio.Archive, file arrayio.File, head []byte) error {
	if len(head) < headerSize {
		return arrayio.Truncated("the header", headerSize, file.Size())
	}
	le := binary.LittleEndian
	if version := le.Uint32(head[4:]); version != formatVersion {
		return fmt.Errorf("unknown ToRSh format version %d", version)
	}
	metadataSize, dataSize := int64(min(le.Uint64(head[8:]), math.MaxInt64/2)), int64(min(le.Uint64(head[16:]), math.MaxInt64/2))
	body, err := file.Part("the tensor", headerSize, metadataSize+dataSize)
	if err != nil {
		return err
	}
	if extra := file.Size() - headerSize - body.Size(); extra > 0 {
		return fmt.Errorf("%d bytes follow the tensor", extra)
	}
	if metadataSize > maxMetadataSize {
		return &kv.LimitError{What: "metadata size", Size: metadataSize, Limit: maxMetadataSize}
	}
	encoded, err := body.Append(nil, 0, metadataSize)
	if err != nil {
		return err
	}
	stored, err := body.Part("the data", metadataSize, dataSize)
	if err != nil {
		return err
	}
	// Where the metadata makes no sense, a wrong checksum is the better explanation.
	sum := le.Uint32(head[24:])
	check := sync.OnceValue(func() error { return body.CheckCRC(sum) })
	m, err := decodeMetadata(encoded)
	if err != nil {
		return cmp.Or(check(), fmt.Errorf("bad metadata: %w", err))
	}
	info, size, err := m.info()
	if err == nil && size != dataSize && (!m.Compressed || size == 0) {
		err = fmt.Errorf("%v%v takes %d bytes, but the data has %d", info.DType, info.Shape, size, dataSize)
	}
	if err != nil {
		return cmp.Or(check(), err)
	}
	info.StoredSize, info.Checksum = dataSize, fmt.Sprintf("crc32:%08x", sum)
	var data arrayio.Data = stored
	if m.Compressed {
		info.Compression = "zstd"
		data = &arrayio.Stream{Size: size, Start: unpacker(stored, size)}
	}
	return m.add(archive, info, arrayio.Checked{Data: data, Check: check})
}

// Write writes one array as a .trsh file. A Level above 0 makes the data a zstd
// frame that packs runs of one byte, which is all that both ToRSh and other zstd
// decoders read. The array's metadata and opts.Metadata give the device,
// requires_grad and the custom metadata. The array is read twice, since the
// checksum comes first.
func Write(w io.Writer, arrays []format.Array, opts format.Options) error {
	array, m, err := describe(arrays, opts)
	if err != nil {
		return err
	}
	first, err := writeData(io.Discard, array, opts)
	if err != nil {
		return err
	}
	m.Format, m.DataSize, m.Compressed = "Binary", first.size, opts.Level > 0
	encoded := m.encode()
	if len(encoded) > maxMetadataSize {
		return &kv.LimitError{What: "metadata size", Size: int64(len(encoded)), Limit: maxMetadataSize}
	}
	le := binary.LittleEndian
	header := le.AppendUint32([]byte(magic), formatVersion)
	header = le.AppendUint64(le.AppendUint64(header, uint64(len(encoded))), first.size)
	header = le.AppendUint32(header, first.after(encoded))
	if _, err := w.Write(append(header, encoded...)); err != nil {
		return err
	}
	second, err := writeData(w, array, opts)
	if err == nil && second != first {
		err = errors.New("the array changed while it was being written")
	}
	return err
}

func writeData(w io.Writer, a format.Array, opts format.Options) (sum summary, err error) {
	w = io.MultiWriter(w, &sum)
	if opts.Level == 0 {
		err = arrayio.Copy(w.Write, a, opts)
		return sum, err
	}
	packed := newPacker(w, format.InfoOf(a).Memory())
	if err = arrayio.Copy(packed.Write, a, opts); err == nil {
		err = packed.Close()
	}
	return sum, err
}

// summary is the size and the CRC-32 of what is written to it.
type summary struct {
	size uint64
	crc  uint32
}

func (s *summary) Write(p []byte) (int, error) {
	s.size, s.crc = s.size+uint64(len(p)), crc32.Update(s.crc, crc32.IEEETable, p)
	return len(p), nil
}

// after returns the CRC-32 of prefix followed by the summarized bytes. A CRC is
// linear, so the prefix's part in it is its own CRC run on through zeros.
func (s summary) after(prefix []byte) uint32 {
	zeros, crc := make([]byte, 32<<10), ^crc32.ChecksumIEEE(prefix)
	for left := s.size; left > 0; {
		n := min(left, uint64(len(zeros)))
		crc, left = crc32.Update(crc, crc32.IEEETable, zeros[:n]), left-n
	}
	return ^crc ^ s.crc
}
