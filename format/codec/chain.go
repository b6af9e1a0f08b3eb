// Package codec compresses the elements of one tensor, bit for bit.
// docs/codecs.md gives the bytes.
//
// A [Chain] is codecs joined with "+", such as "delta+shuffle+zstd". Each of its
// three parts is optional. First come filters, which rearrange:
//
//   - delta subtracts the previous element
//   - rowdelta subtracts the element one row up
//   - shuffle groups the elements' first bytes, their second bytes, and so on
//
// Then comes one packer:
//
//   - bitpack puts eight bools in a byte
//   - sparse keeps a bitmap, and the bytes that are not zero
//   - blocks gives each 16 small integers just the bits that they need
//   - planes shortens the bytes of elements that vary little, such as exponents
//   - dict gives short codes to the values in trained lists
//   - entropy is rANS with trained frequencies
//
// Last, unless the packer is entropy, comes zstd.
//
// [New] builds the chain that a user names and [Choose] finds one for a level.
// The codecs that train still hold values that they never saw. [Chain.DecodeBatch]
// decodes many tensors at once, which for entropy is faster.
//
// A Chain is immutable and safe for concurrent use; each goroutine brings its own
// [Scratch]. Nothing keeps a buffer that it is given.
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/entropy"
	"github.com/larderdb/larder/kv"
)

// maxCodecs is the most codecs in a chain.
const maxCodecs = 8

// kind is a codec. Definitions store these numbers.
type kind byte

const (
	delta kind = iota + 1
	rowDelta
	shuffle
	bitPack
	sparse
	dict
	entropyCoder
	zstdCoder
	_ // never assigned, so that tests can count on an unknown codec
	blocks
	planes
)

var names = []string{"raw", "delta", "rowdelta", "shuffle", "bitpack", "sparse", "dict", "entropy", "zstd", "", "blocks", "planes"}

func isCodec(number int) bool { return number > 0 && number < len(names) && names[number] != "" }

func (k kind) String() string   { return names[k] }
func (k kind) rearranges() bool { return k <= shuffle }
func (k kind) trains() bool     { return k == dict || k == entropyCoder || k == planes }

// Chain is the codecs of one field. The zero value is "raw", which has none.
type Chain struct {
	dtype tensor.DType // the field's
	kinds []kind

	// The same codecs by part.
	filters []kind
	packer  kind
	zstd    bool

	dict   *entropy.Dict
	model  *entropy.Model
	planes *entropy.Planes
	effort effort // of zstd
}

// Check returns an error unless spec names a chain that suits some field.
func Check(spec string) error {
	_, err := parse(spec)
	return err
}

func parse(spec string) ([]kind, error) {
	if strings.TrimSpace(spec) == "raw" {
		return nil, nil
	}
	var kinds []kind
	for name := range strings.SplitSeq(spec, "+") {
		k := slices.Index(names, strings.TrimSpace(name))
		if k == 0 {
			return nil, fmt.Errorf("chain %.100q: raw stands alone", spec)
		}
		if !isCodec(k) {
			known := strings.Fields(strings.Join(names[1:], " "))
			return nil, fmt.Errorf("unknown codec %.40q: use raw, or join some of %s with +", name, strings.Join(known, ", "))
		}
		kinds = append(kinds, kind(k))
	}
	if err := checkOrder(kinds); err != nil {
		return nil, fmt.Errorf("chain %.100q: %w", spec, err)
	}
	return kinds, nil
}

func checkOrder(kinds []kind) error {
	if len(kinds) > maxCodecs {
		return &kv.LimitError{What: "codec count", Size: int64(len(kinds)), Limit: maxCodecs}
	}
	for i := 1; i < len(kinds); i++ {
		switch prev, k := kinds[i-1], kinds[i]; {
		case prev == zstdCoder || prev == entropyCoder:
			return fmt.Errorf("%v must come last", prev)
		case !prev.rearranges() && k != zstdCoder:
			return fmt.Errorf("only zstd can follow %v", prev)
		case k == bitPack:
			return errors.New("bitpack must come first")
		case k == rowDelta && slices.Contains(kinds[:i], shuffle):
			return errors.New("rowdelta must come before shuffle")
		}
	}
	return nil
}

// newChain returns a chain that lacks only its tables.
func newChain(kinds []kind, f format.Field) (*Chain, error) {
	c := &Chain{dtype: f.DType, kinds: kinds}
	for _, k := range kinds {
		switch {
		case k == bitPack && f.DType != tensor.Bool:
			return nil, fmt.Errorf("bitpack needs dtype bool, not %v", f.DType)
		case k == rowDelta && !f.IsOpen() && (len(f.Shape) < 2 || f.DType.IsVariable()):
			return nil, fmt.Errorf("rowdelta needs numbers in two or more dimensions, not %v%v; try delta", f.DType, f.Shape)
		case k.trains() && f.IsOpen():
			return nil, fmt.Errorf("%v needs a field with a dtype; try shuffle+zstd", k)
		case k.rearranges():
			c.filters = append(c.filters, k)
		case k == zstdCoder:
			c.zstd = true
		default:
			c.packer = k
		}
	}
	return c, nil
}

// packedWidth is the size of the elements that reach the packer.
func (c *Chain) packedWidth() int {
	if slices.Contains(c.filters, shuffle) {
		return 1
	}
	return max(c.dtype.Size(), 1)
}

// IsRaw reports whether the chain has no codecs.
func (c *Chain) IsRaw() bool { return len(c.kinds) == 0 }

// String returns the chain as [New] takes it.
func (c *Chain) String() string {
	if c.IsRaw() {
		return "raw"
	}
	parts := make([]string, len(c.kinds))
	for i, k := range c.kinds {
		parts[i] = k.String()
	}
	return strings.Join(parts, "+")
}

// Marshal returns the chain's stored form, with its tables.
func (c *Chain) Marshal() []byte {
	var data []byte
	for _, k := range c.kinds {
		var parameters []byte
		switch k {
		case dict:
			parameters = c.dict.Marshal()
		case entropyCoder:
			parameters = c.model.Marshal()
		case planes:
			parameters = c.planes.Marshal()
		case zstdCoder:
			parameters = []byte{byte(c.effort)}
		}
		data = append(binary.AppendUvarint(append(data, byte(k)), uint64(len(parameters))), parameters...)
	}
	return data
}

// Unmarshal is the inverse of [Chain.Marshal]. A codec that this version lacks
// gives an error that matches [kv.ErrVersion].
func Unmarshal(f format.Field, data []byte) (*Chain, error) {
	var kinds []kind
	var parameters [][]byte
	for len(data) > 0 && len(kinds) <= maxCodecs {
		if !isCodec(int(data[0])) {
			return nil, fmt.Errorf("codec number %d: %w", data[0], kv.ErrVersion)
		}
		size, n := binary.Uvarint(data[1:])
		if n <= 0 || size > uint64(len(data)-1-n) {
			return nil, errors.New("the chain ends too soon")
		}
		kinds, data = append(kinds, kind(data[0])), data[1+n:]
		parameters, data = append(parameters, data[:size]), data[size:]
	}
	if err := checkOrder(kinds); err != nil {
		return nil, err
	}
	c, err := newChain(kinds, f)
	if err != nil {
		return nil, err
	}
	for i, k := range kinds {
		switch p := parameters[i]; {
		case k == dict:
			c.dict, err = entropy.ParseDict(p, c.packedWidth())
		case k == entropyCoder:
			c.model, err = entropy.ParseModel(p, c.packedWidth())
		case k == planes:
			c.planes, err = entropy.ParsePlanes(p, c.packedWidth())
		case k == zstdCoder && len(p) == 1:
			c.effort = min(effort(p[0]), thorough)
		case k == zstdCoder || len(p) > 0:
			err = fmt.Errorf("%d bytes of parameters: %w", len(p), kv.ErrVersion)
		}
		if err != nil {
			return nil, fmt.Errorf("%v: %w", k, err)
		}
	}
	return c, nil
}
