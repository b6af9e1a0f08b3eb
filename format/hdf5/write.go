//go:build hdf5 && cgo

package hdf5

// #include "shim.h"
import "C"

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"unsafe"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
)

const (
	defaultChunkSize = 1 << 20
	maxChunkSize     = 1 << 30
)

func write(path string, arrays []format.Array, opts format.Options) error {
	arrays, err := arrayio.Target{Name: "HDF5", Holds: tensor.DType.Valid}.Prepare(arrays, opts)
	if err != nil {
		return err
	}
	groups, err := check(arrays, opts)
	if err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() || strings.Contains(path, "\x00") {
		return fmt.Errorf("%s: HDF5 needs a regular file", path)
	}
	var id C.hid_t
	err = do(func(c *call) error {
		id = c.kept(C.H5Fcreate(c.text(path), C.H5F_ACC_TRUNC, c.ordered(C.H5P_FILE_CREATE), C.H5P_DEFAULT))
		return nil
	})
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for i := 0; i < len(arrays) && err == nil; i++ {
		err = arrayio.Named(arrays[i].Field().Name, writeDataset(id, arrays[i], opts))
	}
	closeErr := do(func(c *call) error {
		for _, key := range slices.Sorted(maps.Keys(opts.Metadata)) {
			group, name := "/", key
			if i := strings.LastIndex(key, "/"); i > 0 && i < len(key)-1 && groups[key[:i]] {
				group, name = key[:i], key[i+1:]
			}
			c.setAttribute(c.hold(C.H5Gopen2(id, c.text(group), C.H5P_DEFAULT)), name, opts.Metadata[key])
		}
		c.ids = slices.Insert(c.ids, 0, id) // so that it is closed last
		return nil
	})
	if err = cmp.Or(err, closeErr); err != nil {
		os.Remove(path)
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// check returns the groups that the arrays' names ask for.
func check(arrays []format.Array, opts format.Options) (map[string]bool, error) {
	if err := checkAttributes(opts.Metadata); err != nil {
		return nil, err
	}
	groups := map[string]bool{}
	for _, a := range arrays {
		for _, group := range parents(a.Field().Name) {
			groups[group] = true
		}
	}
	for _, a := range arrays {
		f, cause := a.Field(), ""
		switch parts := strings.Split(f.Name, "/"); {
		case slices.Contains(parts, "") || slices.Contains(parts, ".") || strings.Contains(f.Name, "\x00"):
			cause = "HDF5 would read this name as another"
		case groups[f.Name]:
			cause = "another field's name makes it a group in HDF5"
		case len(f.Shape) > C.H5S_MAX_RANK:
			cause = "HDF5 holds at most 32 dimensions"
		}
		if cause != "" {
			return nil, fmt.Errorf("field %q: %s; export to safetensors, or leave it out with --fields", f.Name, cause)
		}
		if err := checkAttributes(a.Metadata()); err != nil {
			return nil, arrayio.Named(f.Name, err)
		}
	}
	return groups, nil
}

func parents(name string) (groups []string) {
	for i := range len(name) {
		if name[i] == '/' {
			groups = append(groups, name[:i])
		}
	}
	return groups
}

// ordered returns properties for a file or a group that keeps its members' order.
func (c *call) ordered(class C.hid_t) C.hid_t {
	creation := c.hold(C.H5Pcreate(class))
	c.ok(C.H5Pset_link_creation_order(creation, C.H5P_CRT_ORDER_TRACKED|C.H5P_CRT_ORDER_INDEXED))
	c.ok(C.H5Pset_obj_track_times(creation, false))
	return creation
}

// writeDataset holds the library only between reads of the array, which may
// itself be in an HDF5 file.
func writeDataset(file C.hid_t, a format.Array, opts format.Options) error {
	var id C.hid_t
	f, metadata := a.Field(), a.Metadata()
	err := do(func(c *call) error {
		id = c.createDataset(file, f, opts)
		for _, key := range slices.Sorted(maps.Keys(metadata)) {
			c.setAttribute(id, key, metadata[key])
		}
		return nil
	})
	if err == nil {
		err = arrayio.Slabs(a, opts, func(from int, t tensor.Tensor) error {
			return do(func(c *call) error { return c.writeRows(id, f, from, t) })
		})
	}
	return cmp.Or(err, do(func(c *call) error { c.release(&id); return nil }))
}

func (c *call) createDataset(file C.hid_t, f format.Field, opts format.Options) C.hid_t {
	link := c.hold(C.H5Pcreate(C.H5P_LINK_CREATE))
	c.ok(C.H5Pset_char_encoding(link, C.H5T_CSET_UTF8))
	for _, group := range parents(f.Name) {
		if name := c.text(group); C.H5Lexists(file, name, C.H5P_DEFAULT) <= 0 {
			c.hold(C.H5Gcreate2(file, name, link, c.ordered(C.H5P_GROUP_CREATE), C.H5P_DEFAULT))
		}
	}
	creation := c.hold(C.H5Pcreate(C.H5P_DATASET_CREATE))
	c.ok(C.H5Pset_obj_track_times(creation, false))
	chunkSize := min(cmp.Or(opts.ChunkSize, defaultChunkSize), maxChunkSize)
	// Strings are kept outside chunks, where no filter reaches them.
	if (opts.Level > 0 || opts.ChunkSize > 0) && !f.DType.IsVariable() && len(f.Shape) > 0 && !slices.Contains(f.Shape, 0) {
		c.ok(C.H5Pset_chunk(creation, C.int(len(f.Shape)), dims(chunkShape(f, chunkSize))))
		if opts.Level > 0 {
			c.ok(C.H5Pset_shuffle(creation))
			c.ok(C.H5Pset_deflate(creation, C.uint(opts.Level)))
		}
		c.ok(C.H5Pset_fletcher32(creation))
	}
	return c.kept(C.H5Dcreate2(file, c.text(f.Name), c.typeOf(f.DType), c.space(f.Shape), link, creation, c.chunkCache(2*int64(chunkSize))))
}

// chunkShape returns a shape of at most size bytes that is contiguous in C order.
func chunkShape(f format.Field, size int) []int {
	chunk, left := make([]int, len(f.Shape)), size/f.DType.Size()
	for axis, d := range slices.Backward(f.Shape) {
		chunk[axis] = max(min(d, left), 1)
		left /= d
	}
	return chunk
}

func (c *call) writeRows(dataset C.hid_t, f format.Field, from int, t tensor.Tensor) error {
	if t.Len() == 0 {
		return nil
	}
	var data unsafe.Pointer
	switch t.DType() {
	case tensor.String:
		items, rest := make([]unsafe.Pointer, t.Len()), c.alloc(len(t.Bytes())+t.Len())
		for i := range items {
			if bytes.IndexByte(t.Item(i), 0) >= 0 {
				return fmt.Errorf("row %d: a string in HDF5 cannot hold a zero byte; export to Parquet or Arrow", from+i/arrayio.RowLen(f.Shape))
			}
			items[i], rest = pointer(rest), rest[copy(rest, t.Item(i))+1:]
		}
		data = pointer(items)
	case tensor.Bytes:
		items, rest := make([]C.hvl_t, t.Len()), c.alloc(len(t.Bytes()))
		for i := range items {
			n := copy(rest, t.Item(i))
			items[i], rest = C.hvl_t{len: C.size_t(n), p: pointer(rest)}, rest[n:]
		}
		data = pointer(items)
	default:
		data = pointer(t.Bytes())
	}
	memory, file := c.selectRows(dataset, f.Shape, from, from+t.Shape()[0])
	c.ok(C.H5Dwrite(dataset, c.typeOf(f.DType), memory, file, C.H5P_DEFAULT, data))
	return nil
}
