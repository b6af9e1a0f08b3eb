package parquet

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/parquet/compress"
)

// The library finds its codecs in one table for the whole program. What is put there
// decodes all that the library's own do, and some sound pages that they refuse.
func init() {
	for _, id := range []compress.Compression{compress.Codecs.Snappy, compress.Codecs.Gzip, compress.Codecs.Brotli} {
		codec, _ := compress.GetCodec(id) // these are built in
		if streams, ok := codec.(compress.StreamingCodec); ok {
			compress.RegisterCodec(id, struct {
				orEmpty
				compress.StreamingCodec
			}{orEmpty{codec}, streams})
		}
	}
	if _, err := compress.GetCodec(compress.Codecs.Lz4); err != nil {
		raw, _ := compress.GetCodec(compress.Codecs.Lz4Raw) // so is this
		compress.RegisterCodec(compress.Codecs.Lz4, orEmpty{hadoopLZ4{raw}})
	}
}

// orEmpty decodes no bytes as no bytes, which is how some writers store a version 2
// page without values.
type orEmpty struct{ compress.Codec }

func (c orEmpty) DecodeWithError(dst, src []byte) ([]byte, error) {
	if len(src) == 0 {
		return dst[:0], nil
	}
	return compress.Decode(c.Codec, dst, src)
}

// hadoopLZ4 is Parquet's deprecated LZ4: blocks, each after its unpacked and its packed
// size, or from some writers one bare block.
type hadoopLZ4 struct{ compress.Codec }

func (c hadoopLZ4) DecodeWithError(dst, src []byte) ([]byte, error) {
	const headerSize = 8
	out, rest := dst, src // what is still to be filled, and to be decoded
	for len(rest) >= headerSize {
		size, packed := int64(binary.BigEndian.Uint32(rest)), int64(binary.BigEndian.Uint32(rest[4:]))
		if size > int64(len(out)) || packed > int64(len(rest)-headerSize) {
			break
		}
		block, err := compress.Decode(c.Codec, out[:size], rest[headerSize:][:packed])
		if err != nil || int64(len(block)) != size {
			break
		}
		out, rest = out[size:], rest[headerSize+packed:]
	}
	if len(rest) > 0 {
		return compress.Decode(c.Codec, dst, src)
	}
	return dst[:len(dst)-len(out)], nil
}
