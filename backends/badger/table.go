package badger

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/dgraph-io/badger/v4/fb"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/larderdb/larder/internal/store/treestore"
	"github.com/larderdb/larder/kv"
	"google.golang.org/protobuf/proto"
)

// maxBlockSize is the most bytes that a compressed block may unpack to. A block
// is a few kilobytes, or one record of at most a megabyte.
const maxBlockSize = 64 << 20

// tableFile checks a table (.sst) before Badger sees it. Badger ends the process
// if a table's end is damaged, and ends an iteration in silence at a damaged block.
//
// A table is its blocks, the index and a checksum. A block is its entries, their
// offsets, their count and a checksum. The index and each checksum are followed
// by their sizes, in 4 big-endian bytes.
type tableFile struct {
	file        *os.File
	size        int64
	compression options.CompressionType
	index       *fb.TableIndex
	raw, plain  []byte
}

func openTable(path string, compression options.CompressionType) (*tableFile, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	t := &tableFile{file: f, compression: compression}
	if err := t.readIndex(); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *tableFile) close() { _ = t.file.Close() }

func (t *tableFile) readIndex() (err error) {
	if t.size, err = t.file.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	invalid := treestore.Damage(t.file.Name(), t.size, "the index at the table's end is not valid")
	var parts [2][]byte // the checksum and the index
	at := t.size
	for i := range parts {
		var size [4]byte
		if at -= 4; at < 0 {
			return invalid
		}
		if _, err := t.file.ReadAt(size[:], at); err != nil {
			return err
		}
		if at -= int64(binary.BigEndian.Uint32(size[:])); at < 0 {
			return invalid
		}
		parts[i] = make([]byte, binary.BigEndian.Uint32(size[:]))
		if _, err := t.file.ReadAt(parts[i], at); err != nil {
			return err
		}
	}
	if len(parts[1]) < 8 || !sumHolds(parts[1], parts[0]) {
		return invalid
	}
	if t.index = fb.GetRootAsTableIndex(parts[1], 0); t.blocks() == 0 {
		return invalid
	}
	return nil
}

func sumHolds(data, encoded []byte) bool {
	var sum pb.Checksum
	return proto.Unmarshal(encoded, &sum) == nil &&
		(sum.Algo == pb.Checksum_CRC32C || sum.Algo == pb.Checksum_XXHash64) && y.VerifyChecksum(data, &sum) == nil
}

func (t *tableFile) blocks() int { return t.index.OffsetsLength() }

// block returns an intact block without its checksum. It is valid until the next call.
func (t *tableFile) block(i int) ([]byte, error) {
	var place fb.BlockOffset
	t.index.Offsets(&place, i)
	offset, size := int64(place.Offset()), int64(place.Len())
	invalid := func() error { return treestore.Damage(t.file.Name(), offset, "a block's checksum does not match") }
	if offset+size > t.size {
		return nil, invalid()
	}
	if int64(cap(t.raw)) < size {
		t.raw = make([]byte, size)
	}
	data := t.raw[:size]
	if _, err := t.file.ReadAt(data, offset); errors.Is(err, io.EOF) {
		return nil, invalid()
	} else if err != nil {
		return nil, err
	}
	if data = t.unpack(data); len(data) < 4 {
		return nil, invalid()
	}
	end := int64(len(data)) - 4
	split := end - int64(binary.BigEndian.Uint32(data[end:]))
	if split < 4 || !sumHolds(data[:split], data[split:end]) {
		return nil, invalid()
	}
	return data[:split], nil
}

// unpack returns nil if data is not compressed as the table's blocks should be.
func (t *tableFile) unpack(data []byte) []byte {
	var err error
	switch t.compression {
	case options.None:
		return data
	case options.Snappy:
		if size, err := s2.DecodedLen(data); err != nil || size > maxBlockSize {
			return nil
		}
		t.plain, err = s2.Decode(t.plain[:cap(t.plain)], data)
	default:
		t.plain, err = zstdDecoder().DecodeAll(data, t.plain[:0])
	}
	if err != nil {
		return nil
	}
	return t.plain
}

var zstdDecoder = sync.OnceValue(func() *zstd.Decoder {
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxBlockSize)) // the option is valid
	return decoder
})

// checkTable opens a table and checks it.
func checkTable(path string, compression options.CompressionType, whole bool) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return tableFile{file: f, compression: compression}.check(whole)
}

// check checks the index, and all blocks or only the last, which Badger reads
// when it opens the table. It works on a copy, so that its buffers are not kept.
func (t tableFile) check(whole bool) error {
	err := t.readIndex()
	if err != nil {
		return err
	}
	i := t.blocks() - 1
	if whole {
		i = 0
	}
	for ; err == nil && i < t.blocks(); i++ {
		_, err = t.block(i)
	}
	return err
}

// rebuildTable returns an uncompressed table of the intact blocks at path, or nil
// if there are none.
func rebuildTable(path string, compression options.CompressionType, damage func(*kv.CorruptError)) ([]byte, error) {
	t, err := openTable(path, compression)
	if err != nil {
		return nil, treestore.Tolerate(damage, err)
	}
	defer t.close()
	builder := table.NewTableBuilder(table.Options{TableSize: uint64(t.size), BlockSize: 4096, BloomFalsePositive: 0.01})
	defer builder.Close()
	for i := range t.blocks() {
		block, err := t.block(i)
		if err == nil {
			addBlock(builder, block)
		} else if err := treestore.Tolerate(damage, err); err != nil {
			return nil, err
		}
	}
	if builder.Empty() {
		return nil, nil
	}
	return builder.Finish(), nil
}

// addBlock adds an intact block's entries. Each is the number of bytes that its
// key shares with the first key (2 bytes), the number of others (2), those, and the value.
func addBlock(builder *table.Builder, block []byte) {
	native := binary.NativeEndian
	count := int(binary.BigEndian.Uint32(block[len(block)-4:]))
	end := len(block) - 4 - 4*count
	offsets := block[end:]
	first := block[4:][:native.Uint16(block[2:])]
	for i := range count {
		entry := block[native.Uint32(offsets[4*i:]):end]
		if i+1 < count {
			entry = block[native.Uint32(offsets[4*i:]):native.Uint32(offsets[4*i+4:])]
		}
		shared, split := native.Uint16(entry), 4+int(native.Uint16(entry[2:]))
		var value y.ValueStruct
		value.Decode(entry[split:])
		builder.Add(slices.Concat(first[:shared], entry[4:split]), value, 0)
	}
}

// guessCompression stands in for a manifest that has lost the table.
func guessCompression(path string) options.CompressionType {
	for _, compression := range []options.CompressionType{options.Snappy, options.ZSTD} {
		if checkTable(path, compression, false) == nil {
			return compression
		}
	}
	return options.None
}
