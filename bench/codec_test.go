package bench

import (
	"fmt"
	"slices"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/codec"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/internal/sys/simd"
)

type direction string

const (
	encoding direction = "encoding"
	decoding direction = "decoding"
)

// coder turns each of a list of inputs into bytes, and those back. What it returns
// is valid until the next call.
type coder struct {
	encode func(i int) []byte
	decode func(coded []byte) [][]byte // in pieces
}

// coding checks that a coder gives the inputs back, and returns its runner, which
// counts units for each input.
func (l *lab) coding(c coder, way direction, inputs [][]byte, units int) *runner {
	r, coded, at := new(runner), make([][]byte, len(inputs)), 0
	for i, want := range inputs {
		coded[i] = slices.Clone(c.encode(i))
		require.Equal(l, want, slices.Concat(c.decode(coded[i])...))
		r.size += float64(len(coded[i])) / float64(len(inputs)*units)
	}
	r.data, r.step = r.size, func() int {
		const perStep = 32
		for range perStep {
			if way == encoding {
				c.encode(at)
			} else {
				c.decode(coded[at])
			}
			if at++; at == len(inputs) {
				at = 0
			}
		}
		return perStep * units
	}
	return r
}

// coders sets levels beside zstd on single records, none of which were trained on.
func coders(l *lab, d *dataset, way direction) race {
	trained := min(record.TrainSamples, d.distinct()/2)
	samples := d.samples(trained + min(trained, 1024))
	values := make([][]byte, len(samples))
	for i := range values {
		values[i] = d.Value(i)
	}
	r := race{about: fmt.Sprintf("%s %s one at a time, in cache", way, d.name), unit: "records"}
	add := func(name string, build func() coder) {
		r.contenders = append(r.contenders, contender{name, func() *runner { return l.coding(build(), way, values[trained:], 1) }})
	}
	add("zstd", func() coder { return l.zstdCoder(nil, values[trained:]) })
	add("zstd with a dictionary", func() coder { return l.zstdCoder(values[:trained], values[trained:]) })
	for _, n := range []int{0, 1, 9} {
		add(fmt.Sprint("level ", n), func() coder { return l.levelCoder(d.schema, n, samples[:trained], samples[trained:]) })
	}
	return r
}

func (l *lab) zstdCoder(training, values [][]byte) coder {
	write, read := []zstd.EOption{zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(1)}, []zstd.DOption{zstd.WithDecoderConcurrency(1)}
	if n := len(training); n > 0 {
		dictionary, err := zstd.BuildDict(zstd.BuildDictOptions{
			ID: 1, History: slices.Concat(training[:min(128, n/2)]...), Contents: training[n/2 : min(n, n/2+512)], Offsets: [3]int{1, 4, 8}, Level: zstd.SpeedDefault,
		})
		l.check(err)
		write, read = append(write, zstd.WithEncoderDict(dictionary)), append(read, zstd.WithDecoderDicts(dictionary))
	}
	encoder, err := zstd.NewWriter(nil, write...)
	l.check(err)
	decoder, err := zstd.NewReader(nil, read...)
	l.check(err)
	l.Cleanup(decoder.Close)
	out := make([][]byte, 1)
	return coder{
		func(i int) []byte {
			out[0] = encoder.EncodeAll(values[i], out[0][:0])
			return out[0]
		},
		func(coded []byte) [][]byte {
			out[0], err = decoder.DecodeAll(coded, out[0][:0])
			l.check(err)
			return out
		},
	}
}

func (l *lab) levelCoder(schema format.Schema, level int, training, samples []format.Sample) coder {
	definition, err := record.Train(schema, training, level, nil)
	l.check(err)
	book, err := record.NewCodebook(schema)
	l.check(err)
	number := min(len(definition), 1)
	if number > 0 {
		book, err = book.With(number, definition)
		l.check(err)
	}
	encoder, err := book.NewEncoder(number)
	l.check(err)
	decoder, err := book.NewDecoder(nil)
	l.check(err)
	columns, out, payload := decoder.NewColumns(), make([][]byte, len(schema)), []byte{}
	return coder{
		func(i int) []byte {
			payload, err = encoder.Append(payload[:0], samples[i])
			l.check(err)
			return payload
		},
		func(coded []byte) [][]byte {
			for k := range columns {
				columns[k].Reset()
			}
			l.check(decoder.Decode(coded, columns))
			for k := range columns {
				out[k] = columns[k].Bytes()
			}
			return out
		},
	}
}

// signal returns 8 KiB of a slow random walk, in rows of 64.
func signal(dtype tensor.DType) tensor.Tensor {
	random, values, x := newRandom(), make([]int32, 8192/dtype.Size()), int32(0)
	for i := range values {
		x = min(max(x+random.Int32N(3)-1, 0), 100)
		if values[i] = x; dtype == tensor.Bool {
			values[i] &= 1
		}
	}
	t, _ := tensor.New(values, len(values)/64, 64).Convert(dtype) // an invalid one is refused
	return t
}

// chain returns the contender that codes a signal with a chain, or decodes it with plain.
func (l *lab) chain(name, spec string, dtype tensor.DType, way direction, plain func(dst, src []byte)) contender {
	return contender{fmt.Sprint(name, ", ", dtype), func() *runner {
		value := signal(dtype)
		shape, size := value.Shape(), len(value.Bytes())
		c, err := codec.New(spec, format.Field{Name: "x", DType: dtype, Shape: shape}, []tensor.Tensor{value}, 5)
		l.check(err)
		scratch, coded, out := new(codec.Scratch), []byte{}, [][]byte{make([]byte, size)}
		return l.coding(coder{
			func(int) []byte {
				coded, err = c.Encode(coded[:0], value, scratch)
				l.check(err)
				return coded
			},
			func(coded []byte) [][]byte {
				if plain != nil {
					plain(out[0], coded)
				} else {
					l.check(c.Decode(out[0], coded, dtype, shape, scratch))
				}
				return out
			},
		}, way, [][]byte{value.Bytes()}, size)
	}}
}

func codecs(l *lab, way direction) race {
	r := race{about: fmt.Sprint(way, " 8 KiB of a slow random walk, in cache"), unit: "bytes"}
	for _, spec := range []string{"zstd", "delta", "rowdelta", "shuffle", "sparse", "blocks", "planes", "dict", "entropy"} {
		if spec != "shuffle" {
			r.contenders = append(r.contenders, l.chain(spec, spec, tensor.Uint8, way, nil))
		}
		r.contenders = append(r.contenders, l.chain(spec, spec, tensor.Int32, way, nil))
	}
	r.contenders = append(r.contenders, l.chain("bitpack", "bitpack", tensor.Bool, way, nil))
	return r
}

func deltas(l *lab) race {
	r := race{about: "decoding 8 KiB of deltas, in cache", unit: "bytes"}
	add := func(dtype tensor.DType, plain func(dst, src []byte)) {
		r.contenders = append(r.contenders, l.chain("plain loop", "delta", dtype, decoding, plain), l.chain("delta", "delta", dtype, decoding, nil))
	}
	add(tensor.Uint8, plainSum[uint8])
	add(tensor.Uint16, plainSum[uint16])
	add(tensor.Uint32, plainSum[uint32])
	return r
}

func plainSum[T simd.Word](dst, src []byte) {
	deltas, sum := simd.Words[T](src), T(0)
	sums := simd.Words[T](dst)[:len(deltas)]
	for i, d := range deltas {
		sum += d
		sums[i] = sum
	}
}
