package onnx

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/kv"
)

const (
	// These are the first versions in which a tensor has metadata.
	writtenIRVersion = 10
	writtenOpset     = 21

	maxMessageSize = math.MaxInt32 // protobuf's limit
)

func holds(dtype tensor.DType) bool { return dataTypes[dtype] != 0 }

// Write writes a model with no operators, whose initializers are the arrays and
// whose metadata is opts.Metadata. An array of strings is read twice. The format
// has no compression, and a file holds at most 2 GiB.
func Write(w io.Writer, arrays []format.Array, opts format.Options) error {
	arrays, err := arrayio.Target{Name: "ONNX", Holds: holds}.Prepare(arrays, opts)
	if err = cmp.Or(err, arrayio.CheckMetadata(opts.Metadata)); err != nil {
		return err
	}
	head := appendVarint(nil, modelIRVersion, writtenIRVersion)
	head = appendBytes(head, modelProducer, "larder")
	tail := appendBytes(nil, modelOpset, appendVarint(nil, opsetVersion, writtenOpset))
	tail = appendEntries(tail, modelMetadata, opts.Metadata)
	name := appendBytes(nil, graphName, "tensors")

	plans, size := make([]plan, len(arrays)), int64(len(name))
	for i, a := range arrays {
		p, err := planTensor(a, a.Metadata(), opts)
		if err != nil {
			return err
		}
		p.head = append(appendLength(nil, graphInitializer, p.size()), p.head...)
		plans[i], size = p, size+p.size()
		if err := checkSize(a, int64(len(head)+len(tail))+size+10); err != nil {
			return err
		}
	}
	if _, err := w.Write(append(appendLength(head, modelGraph, size), name...)); err != nil {
		return err
	}
	for _, p := range plans {
		if err := p.write(w, opts); err != nil {
			return err
		}
	}
	_, err = w.Write(tail)
	return err
}

// WriteTensor writes one array as a TensorProto, with its metadata and
// opts.Metadata. Such a file is usually named .pb.
func WriteTensor(w io.Writer, arrays []format.Array, opts format.Options) error {
	arrays, err := arrayio.Target{Name: "an ONNX tensor", Holds: holds, Single: true, Unnamed: true}.Prepare(arrays, opts)
	if err != nil {
		return err
	}
	metadata := map[string]string{}
	maps.Copy(metadata, arrays[0].Metadata())
	maps.Copy(metadata, opts.Metadata)
	p, err := planTensor(arrays[0], metadata, opts)
	if err = cmp.Or(err, checkSize(arrays[0], p.size())); err != nil {
		return err
	}
	return p.write(w, opts)
}

func checkSize(a format.Array, size int64) error {
	if size <= maxMessageSize {
		return nil
	}
	return fmt.Errorf("field %q: %w; export to safetensors", a.Field().Name, &kv.LimitError{What: "ONNX file size", Size: size, Limit: maxMessageSize})
}

// plan is a TensorProto: the bytes before its values, their size, and the rest.
type plan struct {
	array      format.Array
	head, tail []byte
	valuesSize int64
}

func (p plan) size() int64 { return int64(len(p.head)+len(p.tail)) + p.valuesSize }

func planTensor(a format.Array, metadata map[string]string, opts format.Options) (plan, error) {
	f := a.Field()
	p := plan{array: a, tail: appendEntries(nil, tensorMetadata, metadata)}
	if err := arrayio.CheckMetadata(metadata); err != nil {
		return p, arrayio.Named(f.Name, err)
	}
	for _, d := range f.Shape {
		p.head = appendVarint(p.head, tensorDims, uint64(d))
	}
	p.head = appendBytes(appendVarint(p.head, tensorType, dataTypes[f.DType]), tensorName, f.Name)
	if f.DType != tensor.String {
		p.valuesSize = format.Info{Field: f}.Memory()
		p.head = appendLength(p.head, tensorRaw, p.valuesSize)
		return p, nil
	}
	var err error
	p.valuesSize, err = writeStrings(io.Discard, a, opts)
	return p, err
}

func (p plan) write(w io.Writer, opts format.Options) error {
	if _, err := w.Write(p.head); err != nil {
		return err
	}
	if f := p.array.Field(); f.DType != tensor.String {
		if err := arrayio.Copy(w.Write, p.array, opts); err != nil {
			return err
		}
	} else if size, err := writeStrings(w, p.array, opts); err != nil {
		return err
	} else if size != p.valuesSize {
		return fmt.Errorf("field %q changed while it was being written", f.Name)
	}
	_, err := w.Write(p.tail)
	return err
}

func writeStrings(w io.Writer, a format.Array, opts format.Options) (size int64, err error) {
	var buf []byte
	err = arrayio.Slabs(a, opts, func(_ int, t tensor.Tensor) error {
		buf = buf[:0]
		for i := range t.Len() {
			buf = appendBytes(buf, tensorStrings, t.Item(i))
		}
		size += int64(len(buf))
		_, err := w.Write(buf)
		return err
	})
	return size, err
}

func appendVarint(b []byte, number protowire.Number, v uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, number, protowire.VarintType), v)
}

func appendLength(b []byte, number protowire.Number, size int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, number, protowire.BytesType), uint64(size))
}

func appendBytes[T string | []byte](b []byte, number protowire.Number, value T) []byte {
	return append(appendLength(b, number, int64(len(value))), value...)
}

func appendEntries(b []byte, number protowire.Number, entries map[string]string) []byte {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		b = appendBytes(b, number, appendBytes(appendBytes(nil, entryKey, key), entryValue, entries[key]))
	}
	return b
}
