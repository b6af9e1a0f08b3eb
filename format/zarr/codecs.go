package zarr

import (
	"bytes"
	"cmp"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/larderdb/larder/format/codec"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/format/zarr/internal/blosc"
	"github.com/larderdb/larder/internal/files/arrayio"
)

const checksumSize = 4

// A decoder undoes one codec, and gives at most limit bytes. It may change data.
type decoder func(data []byte, limit int) ([]byte, error)

// stage is a step in the encoding of a chunk. A change of byte order has no name.
type stage struct {
	name   string
	decode decoder
}

// pipeline lists stages in the order in which they were applied.
type pipeline []stage

// decoders are those of the codecs that need no settings.
var decoders = map[string]decoder{
	"blosc":  blosc.Decode,
	"zstd":   decodeZstd,
	"lz4":    decodeLZ4,
	"crc32c": checkCRC32C,
	"gzip":   streamed(func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }),
	"zlib":   streamed(func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) }),
	"bz2":    streamed(func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }),
}

func unknownCodec(name string) error {
	return fmt.Errorf("its codec %.40q is not supported, or not in that place; save it with zstd, gzip or Blosc", name)
}

func (p *pipeline) add(codecs ...extension) error {
	for _, c := range codecs {
		name := strings.TrimPrefix(c.name, "numcodecs.")
		switch {
		case decoders[name] != nil:
			*p = append(*p, stage{name, decoders[name]})
		case name == "delta":
			d, err := parseDelta(c)
			if err != nil {
				return err
			}
			*p = append(*p, d.stage())
		case name == "shuffle":
			config := struct{ ElementSize int }{4} // numcodecs' default
			if err := c.settings(&config); err != nil {
				return err
			}
			*p = append(*p, stage{name, func(data []byte, _ int) ([]byte, error) {
				out := make([]byte, len(data))
				blosc.Unshuffle(out, data, max(config.ElementSize, 1))
				return out, nil
			}})
		default:
			return unknownCodec(c.name)
		}
	}
	return nil
}

func (p *pipeline) addSwap(wordSize int) {
	*p = append(*p, stage{decode: func(data []byte, _ int) ([]byte, error) {
		arrayio.Swap(data, wordSize)
		return data, nil
	}})
}

func (p pipeline) decode(data []byte, limit int) (_ []byte, err error) {
	for _, s := range slices.Backward(p) {
		if data, err = s.decode(data, limit); err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return data, nil
}

// String names the codecs, as in "delta+zstd".
func (p pipeline) String() string {
	var names []string
	for _, s := range p {
		if s.name != "" {
			names = append(names, s.name)
		}
	}
	return strings.Join(names, "+")
}

func tooLong(limit int) error {
	return fmt.Errorf("it holds more than the %d bytes that can belong there", limit)
}

func streamed(open func(io.Reader) (io.Reader, error)) decoder {
	return func(data []byte, limit int) ([]byte, error) {
		r, err := open(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		out, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
		if len(out) > limit {
			return nil, tooLong(limit)
		}
		return out, err
	}
}

func decodeZstd(data []byte, limit int) ([]byte, error) {
	var header zstd.Header
	if err := header.Decode(data); err != nil {
		return nil, err
	}
	if header.FrameContentSize > uint64(limit) {
		return nil, tooLong(limit)
	}
	// The header need not give the size, and more frames may follow.
	const growth = 4
	for room := cmp.Or(int(header.FrameContentSize), growth*len(data)); ; room *= growth {
		out, err := blosc.Zstd().DecodeAll(data, make([]byte, 0, min(room, limit)))
		if !errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			return out, err
		}
		if room >= limit {
			return nil, tooLong(limit)
		}
	}
}

// decodeLZ4 decodes what numcodecs writes: a size, and one block.
func decodeLZ4(data []byte, limit int) ([]byte, error) {
	if len(data) < 4 {
		return nil, io.ErrUnexpectedEOF
	}
	size := int(binary.LittleEndian.Uint32(data))
	if size > limit {
		return nil, tooLong(limit)
	}
	out := make([]byte, size)
	n, err := lz4.UncompressBlock(data[4:], out)
	return out[:n], err
}

func checkCRC32C(data []byte, _ int) ([]byte, error) {
	end := len(data) - checksumSize
	if end < 0 || crc32.Checksum(data[:end], crc32.MakeTable(crc32.Castagnoli)) != binary.LittleEndian.Uint32(data[end:]) {
		return nil, errors.New("the checksum does not match")
	}
	return data[:end], nil
}

// delta is the filter that stores differences, perhaps in another dtype.
type delta struct{ decoded, stored element }

func parseDelta(c extension) (d delta, err error) {
	var config struct{ DType, AsType string }
	if err := c.settings(&config); err != nil {
		return d, err
	}
	if d.decoded, err = parseDeltaType(config.DType); err != nil {
		return d, err
	}
	d.stored, err = parseDeltaType(cmp.Or(config.AsType, config.DType))
	return d, err
}

// parseDeltaType takes what NumPy does: "<i2", "i2" or "int16".
func parseDeltaType(name string) (element, error) {
	dtype, ok := arrayio.NumPyDType(strings.TrimLeft(name, "<>|="))
	if !ok {
		dtype, _ = tensor.ParseDType(name)
	}
	if !dtype.IsInteger() && !dtype.IsFloat() {
		return element{}, fmt.Errorf("its delta filter has the dtype %.40q, which is not a number's", name)
	}
	return element{dtype: dtype, size: dtype.Size(), bigEndian: strings.HasPrefix(name, ">")}, nil
}

func (d delta) stage() stage { return stage{"delta", d.decode} }

func (d delta) decode(data []byte, limit int) ([]byte, error) {
	count := len(data) / d.stored.size
	if count*d.decoded.size > limit {
		return nil, tooLong(limit)
	}
	if d.stored.bigEndian {
		arrayio.Swap(data, d.stored.size)
	}
	t, err := tensor.FromBytes(d.stored.dtype, data, count)
	if err == nil {
		t, err = castAsNumPy(t, d.decoded.dtype)
	}
	if err == nil {
		t, err = codec.DecodeZarrDelta(t)
	}
	if err != nil {
		return nil, err
	}
	if d.decoded.bigEndian {
		arrayio.Swap(t.Bytes(), d.decoded.size)
	}
	return t.Bytes(), nil
}

// signedOf maps each unsigned dtype to the signed one of its size.
var signedOf = map[tensor.DType]tensor.DType{
	tensor.Uint8: tensor.Int8, tensor.Uint16: tensor.Int16, tensor.Uint32: tensor.Int32, tensor.Uint64: tensor.Int64,
}

// castAsNumPy converts a vector, and lets a negative integer wrap in an unsigned dtype.
func castAsNumPy(t tensor.Tensor, to tensor.DType) (tensor.Tensor, error) {
	via := to
	if t.DType().IsInteger() && signedOf[t.DType()] == 0 {
		via = cmp.Or(signedOf[to], to)
	}
	t, err := t.Convert(via)
	if err != nil {
		return t, err
	}
	return tensor.FromBytes(to, t.Bytes(), t.Len())
}
