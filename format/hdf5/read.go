//go:build hdf5 && cgo

package hdf5

// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/files/filetype"
	"github.com/larderdb/larder/kv"
)

// maxCacheSize bounds a dataset's cache of chunks, unless one chunk is larger.
const maxCacheSize = 128 << 20

type file struct {
	id       C.hid_t
	archive  *arrayio.Archive
	datasets []*dataset
}

func open(path string) (format.Archive, error) {
	head, err := readHead(path)
	if err != nil {
		return nil, err
	}
	f := &file{archive: arrayio.NewArchive(path)}
	f.archive.OnClose(f)
	err = do(func(c *call) error {
		f.id = c.kept(C.H5Fopen(c.text(path), C.H5F_ACC_RDONLY, C.H5P_DEFAULT))
		if c.err != nil {
			return nil
		}
		return f.addAll(c)
	})
	if err == nil {
		return f.archive, nil
	}
	if f.id < 0 && !Sniff(head) {
		err = filetype.NotA("an HDF5 file", head)
	}
	f.archive.Close()
	return nil, fmt.Errorf("%s: %w", path, err)
}

func readHead(path string) ([]byte, error) {
	f, _, err := arrayio.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, 8<<10))
}

func (f *file) Close() error {
	return do(func(c *call) error {
		for _, d := range f.datasets {
			c.release(&d.id)
		}
		c.release(&f.id)
		return nil
	})
}

func (f *file) addAll(c *call) (err error) {
	root := c.hold(C.H5Gopen2(f.id, c.text("/"), C.H5P_DEFAULT))
	maps.Copy(f.archive.Meta, c.attributes(root))
	var names []string
	external := map[string]bool{}
	c.walk(func(v C.uintptr_t) C.herr_t { return C.larder_links(root, v) }, func(name string, kind C.int) bool {
		switch {
		case len(name) > format.MaxNameSize:
			err = &kv.LimitError{What: "name size", Size: int64(len(name)), Limit: format.MaxNameSize}
		case len(names) == arrayio.MaxArrays:
			err = &kv.LimitError{What: "object count", Size: arrayio.MaxArrays + 1, Limit: arrayio.MaxArrays}
		case kind != C.H5L_TYPE_SOFT: // which is another name for something that is visited anyway
			if names = append(names, name); kind != C.H5L_TYPE_HARD {
				external[name] = true
			}
		}
		return err == nil
	})
	for i := 0; i < len(names) && err == nil && c.err == nil; i++ {
		if external[names[i]] {
			err = f.archive.AddUnreadable(names[i], errors.New("it is a link to another file, which is not followed"))
		} else if cause := nested(func(c *call) error { err = f.addObject(c, names[i]); return nil }); cause != nil {
			err = f.archive.AddUnreadable(names[i], cause)
		}
	}
	if err == nil && len(f.archive.Arrays()) == 0 {
		err = errors.New("it has no datasets")
	}
	return err
}

// addObject adds a group's attributes or a dataset's arrays. If the library
// fails, it adds nothing.
func (f *file) addObject(c *call, name string) error {
	object := c.hold(C.H5Oopen(f.id, c.text(name), C.H5P_DEFAULT))
	switch C.H5Iget_type(object) {
	case C.H5I_GROUP:
		for key, value := range c.attributes(object) {
			f.archive.Meta[name+"/"+key] = value
		}
	case C.H5I_DATASET:
		return f.addDataset(c, object, name)
	}
	return nil
}

func (f *file) addDataset(c *call, id C.hid_t, name string) error {
	creation := c.hold(C.H5Dget_create_plist(id))
	// This comes first: asking a virtual dataset its shape opens other files.
	if C.H5Pget_layout(creation) == C.H5D_VIRTUAL || C.H5Pget_external_count(creation) > 0 {
		return f.archive.AddUnreadable(name, errors.New("its data is virtual or in another file, which is not followed"))
	}
	d, t := &dataset{file: f, name: name}, c.hold(C.H5Dget_type(id))
	info, cause := c.filters(creation)
	if cause == nil {
		d.shape, cause = c.shape(c.hold(C.H5Dget_space(id)))
	}
	leaves, metadata := c.leaves(t, leaf{name: name}, 0), c.attributes(id)
	if c.err != nil {
		return nil
	} else if cause != nil {
		return f.archive.AddUnreadable(name, cause)
	}
	d.cacheSize, d.unfinished = cacheSize(creation, d.shape, int(C.H5Tget_size(t))), len(leaves)
	info.StoredSize = int64(C.H5Dget_storage_size(id))
	f.datasets = append(f.datasets, d)
	for _, l := range leaves {
		var err error
		if l.ragged && (len(d.shape) != 1 || len(l.shape) > 0) {
			l.err = errSequences
		}
		if l.err != nil {
			err = f.archive.AddUnreadable(l.name, l.err)
		} else {
			if l.ascii && !d.looksLikeText(id, l) {
				l.dtype = tensor.Bytes
			}
			info.Field = format.Field{Name: l.name, DType: l.dtype, Shape: slices.Concat(d.shape, l.shape)}
			add := f.archive.Add
			if l.ragged {
				add = f.archive.AddRagged
			}
			err = add(info, metadata, d.reader(l))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *call) shape(space C.hid_t) ([]int, error) {
	if C.H5Sget_simple_extent_type(space) == C.H5S_NULL {
		return nil, errors.New("it has no shape and no data")
	}
	var e extent
	rank := C.H5Sget_simple_extent_dims(space, &e[0], nil)
	c.ok(rank)
	_, err := tensor.Count(e.shape(rank))
	return e.shape(rank), err
}

// filters describes a dataset's compression and checksum.
func (c *call) filters(creation C.hid_t) (info format.Info, _ error) {
	var names []string
	for i := range max(C.H5Pget_nfilters(creation), 0) {
		var buf [64]C.char
		id := C.H5Pget_filter2(creation, C.uint(i), nil, nil, nil, C.size_t(len(buf)-1), &buf[0], nil)
		switch name := C.GoString(&buf[0]); {
		case !c.ok(id):
		case C.H5Zfilter_avail(id) <= 0:
			return info, fmt.Errorf("it needs filter %d, %q, which libhdf5 lacks; set HDF5_PLUGIN_PATH to a folder that has it, or save the data with gzip or LZF", id, name)
		case id == C.H5Z_FILTER_FLETCHER32:
			info.Checksum = name
		default:
			names = append(names, name)
		}
	}
	info.Compression = strings.Join(names, "+")
	return info, nil
}

// cacheSize returns the bytes in the chunks that one row passes through. With
// that much cache, reading in order unpacks each chunk once.
func cacheSize(creation C.hid_t, shape []int, itemSize int) int64 {
	var e extent
	if C.H5Pget_layout(creation) != C.H5D_CHUNKED || int(C.H5Pget_chunk(creation, C.H5S_MAX_RANK, &e[0])) != len(shape) {
		return 0
	}
	// A string of variable length takes twice as much in a chunk as in memory.
	one, count := 2*float64(itemSize), 1.0
	for axis, d := range e.shape(C.int(len(shape))) {
		if one *= float64(d); axis > 0 {
			count *= float64(shape[axis]/max(d, 1) + 1)
		}
	}
	return int64(min(max(one, min(one*count, maxCacheSize)), maxReadSize))
}

// dataset is open, and has a cache, only while its rows are being read.
type dataset struct {
	file       *file
	name       string
	shape      []int
	cacheSize  int64
	id         C.hid_t
	unfinished int // leaves that have not reached their last row
}

func (d *dataset) reader(l leaf) arrayio.ReadFunc {
	var buf []byte
	rows := arrayio.Len(slices.Concat(d.shape, l.shape))
	return func(from, to int) (t tensor.Tensor, err error) {
		err = do(func(c *call) error {
			if d.id <= 0 {
				d.id = c.kept(C.H5Dopen2(d.file.id, c.text(d.name), c.chunkCache(d.cacheSize)))
			}
			if len(d.shape) > 0 {
				t, err = d.read(c, d.id, l, from, to, &buf)
			} else if t, err = d.read(c, d.id, l, 0, 1, &buf); err == nil {
				t = t.Reshape(arrayio.SlabShape(l.shape, rows)...).Rows(from, to)
			}
			if to == rows {
				if buf, d.unfinished = nil, d.unfinished-1; d.unfinished <= 0 {
					c.release(&d.id)
				}
			}
			return err
		})
		if err != nil {
			return t, fmt.Errorf("rows %d to %d: %w", from, to, err)
		}
		return t, nil
	}
}

func (d *dataset) read(c *call, id C.hid_t, l leaf, from, to int, buf *[]byte) (tensor.Tensor, error) {
	t := c.memoryType(c.hold(C.H5Dget_type(id)), l)
	return c.read(l, slices.Concat(arrayio.SlabShape(d.shape, to-from), l.shape), buf, func(p unsafe.Pointer) C.herr_t {
		memory, file := c.selectRows(id, d.shape, from, to)
		return C.H5Dread(id, t, memory, file, C.H5P_DEFAULT, p)
	})
}

// looksLikeText reports whether the first strings are UTF-8. Programs mark both
// text and raw bytes as ASCII.
func (d *dataset) looksLikeText(id C.hid_t, l leaf) bool {
	const sample = 256
	text, rows := true, min(arrayio.Len(d.shape), max(sample/max(arrayio.RowLen(d.shape), 1), 1))
	for from, to := 0, min(rows, 1); from < to && text; from, to = to, min(rows, 4*to) {
		err := nested(func(c *call) error {
			t, err := d.read(c, id, l, from, to, new([]byte))
			for i := range t.Len() {
				text = text && utf8.Valid(t.Item(i))
			}
			if len(t.Bytes()) > 1<<20 {
				rows = to
			}
			return err
		})
		if err != nil {
			break // and Rows reports it
		}
	}
	return text
}
