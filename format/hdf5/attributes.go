//go:build hdf5 && cgo

package hdf5

// #include "shim.h"
import "C"

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/files/tensorjson"
	"github.com/larderdb/larder/kv"
)

const maxAttributeSize = 64 << 20

// attributes returns an object's attributes as text. It leaves out those that
// are no tensors, such as the references that tie dimension scales together.
func (c *call) attributes(object C.hid_t) map[string]string {
	var names []string
	c.walk(func(v C.uintptr_t) C.herr_t { return C.larder_attributes(object, v) }, func(name string, _ C.int) bool {
		names = append(names, name)
		return true
	})
	values := map[string]string{}
	for _, name := range names {
		if err := nested(func(c *call) error { return c.attribute(object, name, values) }); err != nil && c.err == nil {
			c.err = fmt.Errorf("attribute %.200q: %w", name, err)
		}
	}
	return values
}

func (c *call) attribute(object C.hid_t, name string, values map[string]string) error {
	id := c.hold(C.H5Aopen(object, c.text(name), C.H5P_DEFAULT))
	t, space := c.hold(C.H5Aget_type(id)), c.hold(C.H5Aget_space(id))
	if C.H5Sget_simple_extent_type(space) == C.H5S_NULL {
		values[name] = ""
		return nil
	}
	outer, err := c.shape(space)
	if err != nil {
		return err
	}
	for _, l := range c.leaves(t, leaf{name: name}, 0) {
		shape := slices.Concat(outer, l.shape)
		if l.err != nil || l.ragged {
			continue
		}
		if size, _ := arrayio.ByteSize(slices.DeleteFunc(slices.Clone(shape), func(d int) bool { return d == 0 }), l.size); size > maxAttributeSize {
			return &kv.LimitError{What: "attribute size", Size: size, Limit: maxAttributeSize}
		}
		memory := c.memoryType(t, l)
		value, err := c.read(l, shape, new([]byte), func(p unsafe.Pointer) C.herr_t { return C.H5Aread(id, memory, p) })
		if err == nil {
			values[l.name], err = asText(value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// asText returns a string as it is, and anything else as JSON.
func asText(t tensor.Tensor) (string, error) {
	if t.DType() == tensor.String && !utf8.Valid(t.Bytes()) {
		offsets := make([]int, t.Len()+1)
		for i := range t.Len() {
			offsets[i+1] = offsets[i] + len(t.Item(i))
		}
		raw, err := tensor.FromOffsets(tensor.Bytes, t.Bytes(), offsets, t.Shape()...)
		if err != nil {
			return "", err
		}
		t = raw
	}
	if t.DType() == tensor.String && len(t.Shape()) == 0 {
		return string(t.Bytes()), nil
	}
	text, err := tensorjson.AppendNested(nil, t)
	return string(text), err
}

func checkAttributes(metadata map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		if key == "" || strings.Contains(key+metadata[key], "\x00") {
			return fmt.Errorf("metadata %.200q: an HDF5 attribute needs a name, and cannot hold a zero byte; export to safetensors or Parquet", key)
		}
	}
	return arrayio.CheckMetadata(metadata)
}

// setAttribute writes a string attribute.
func (c *call) setAttribute(object C.hid_t, name, value string) {
	t, creation := c.typeOf(tensor.String), c.hold(C.H5Pcreate(C.H5P_ATTRIBUTE_CREATE))
	c.ok(C.H5Pset_char_encoding(creation, C.H5T_CSET_UTF8))
	id := c.hold(C.H5Acreate2(object, c.text(name), t, c.space(nil), creation, C.H5P_DEFAULT))
	c.ok(C.H5Awrite(id, t, pointer([]*C.char{c.text(value)})))
}
