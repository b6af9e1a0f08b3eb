// Package blosc decodes the frames of Blosc 1, which Zarr's "blosc" codec writes.
//
// A frame is a header, the offset of each block, and the blocks. A block was
// shuffled, perhaps split into one stream for each byte of an element, and each
// stream compressed by itself.
package blosc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

const (
	headerSize = 16
	version    = 2 // Blosc 2 writes higher ones

	// A block is split only if its elements are this small and this many.
	maxSplitElementSize = 16
	minSplitElements    = 128
)

// The header's flags. The top three bits number the compressor.
const (
	flagByteShuffle = 1 << 0
	flagStored      = 1 << 1
	flagBitShuffle  = 1 << 2
	flagUnsplit     = 1 << 4
	compressorShift = 5
)

// A decompressor decodes src into dst, and returns how many bytes that gave.
type decompressor func(dst, src []byte) (int, error)

var decompressors = []decompressor{decodeBloscLZ, decodeLZ4, decodeSnappy, decodeZlib, decodeZstd}

var errCut = errors.New("it is cut short")

type frame struct {
	data                   []byte
	flags                  byte
	elementSize, blockSize int
}

// Decode returns the contents of a frame, which may be at most limit bytes.
func Decode(data []byte, limit int) ([]byte, error) {
	if len(data) < headerSize {
		return nil, errCut
	}
	f := frame{data: data, flags: data[2], elementSize: int(data[3]), blockSize: number(data[8:])}
	size, frameSize := number(data[4:]), number(data[12:])
	switch {
	case data[0] != version:
		return nil, fmt.Errorf("its format version is %d, and only %d is read", data[0], version)
	case frameSize != len(data):
		return nil, fmt.Errorf("it has %d bytes, but its header says %d", len(data), frameSize)
	case size > limit:
		return nil, fmt.Errorf("it holds %d bytes, where at most %d belong", size, limit)
	case f.flags&flagStored != 0 && size != len(data)-headerSize:
		return nil, errCut
	case f.flags&flagStored != 0 || size == 0:
		return data[headerSize:][:size], nil
	case f.blockSize == 0 || f.elementSize == 0 || int(f.flags>>compressorShift) >= len(decompressors):
		return nil, errors.New("its header is damaged")
	}
	blocks := (size + f.blockSize - 1) / f.blockSize
	if blocks > (len(data)-headerSize)/4 {
		return nil, errCut
	}
	out, scratch := make([]byte, size), make([]byte, min(size, f.blockSize))
	for i := range blocks {
		block := out[i*f.blockSize : min(size, (i+1)*f.blockSize)]
		if err := f.decodeBlock(block, scratch[:len(block)], number(data[headerSize+4*i:])); err != nil {
			return nil, fmt.Errorf("block %d: %w", i, err)
		}
	}
	return out, nil
}

func number(b []byte) int { return int(binary.LittleEndian.Uint32(b)) }

func (f frame) decodeBlock(dst, scratch []byte, offset int) error {
	var unshuffle func(dst, src []byte, elementSize int)
	switch {
	case f.flags&flagByteShuffle != 0 && f.elementSize > 1:
		unshuffle = Unshuffle
	case f.flags&flagBitShuffle != 0:
		unshuffle = unshuffleBits
	default:
		return f.decodeStreams(dst, offset)
	}
	if err := f.decodeStreams(scratch, offset); err != nil {
		return err
	}
	unshuffle(dst, scratch, f.elementSize)
	return nil
}

// decodeStreams fills dst from the streams of the block at offset.
func (f frame) decodeStreams(dst []byte, offset int) error {
	streams := 1
	splittable := f.elementSize <= maxSplitElementSize && len(dst)/f.elementSize >= minSplitElements
	if f.flags&flagUnsplit == 0 && splittable && len(dst) == f.blockSize {
		streams = f.elementSize
	}
	if len(dst)%streams != 0 {
		return errors.New("it does not hold whole elements")
	}
	size := len(dst) / streams
	for i := range streams {
		if offset > len(f.data)-4 || number(f.data[offset:]) > len(f.data)-offset-4 {
			return errCut
		}
		src := f.data[offset+4:][:number(f.data[offset:])]
		offset += 4 + len(src)
		part := dst[i*size:][:size:size]
		if len(src) == size { // it did not compress
			copy(part, src)
			continue
		}
		n, err := decompressors[f.flags>>compressorShift](part, src)
		if err != nil {
			return err
		}
		if n != size {
			return fmt.Errorf("a stream holds %d bytes, not %d", n, size)
		}
	}
	return nil
}

func decodeLZ4(dst, src []byte) (int, error) { return lz4.UncompressBlock(src, dst) }

func decodeSnappy(dst, src []byte) (int, error) {
	if n, err := snappy.DecodedLen(src); err != nil || n != len(dst) {
		return n, err
	}
	out, err := snappy.Decode(dst, src)
	return len(out), err
}

func decodeZlib(dst, src []byte) (int, error) {
	r, err := zlib.NewReader(bytes.NewReader(src))
	if err != nil {
		return 0, err
	}
	n, err := io.ReadFull(r, dst)
	if err != nil {
		return n, err
	}
	more, err := io.Copy(io.Discard, io.LimitReader(r, 1)) // the checksum is at the end
	return n + int(more), err
}

// Zstd returns the shared decoder, whose DecodeAll never grows its destination.
var Zstd = sync.OnceValue(func() *zstd.Decoder {
	d, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true)) // the option is valid
	return d
})

func decodeZstd(dst, src []byte) (int, error) {
	out, err := Zstd().DecodeAll(src, dst[:0])
	return copy(dst, out), err
}
