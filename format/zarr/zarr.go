// Package zarr reads and writes Zarr 2 and Zarr 3 folders.
//
// It reads groups, chunks, shards and fill values; numbers, strings and bytes; and
// the codecs zstd, gzip, zlib, LZ4, bzip2, Blosc, CRC-32C, shuffle, transpose and
// delta. A chunk that is absent holds the fill value, as Zarr defines.
//
// Both directions stream. A chunk and a row may each take 512 MiB, and a metadata
// file 16 MiB. An open folder is not safe for concurrent use, and the rows that an
// array returns are valid until its next read.
package zarr

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/kv"
)

const (
	maxChunkSize    = 512 << 20 // stored or decoded; also the most in one row
	maxReadSize     = 4 << 30
	maxMetadataSize = 16 << 20
	maxIndexSize    = 64 << 20 // of a shard
	maxChunksInRow  = 1 << 20
	maxCodecs       = 16
	maxDepth        = 32 // of groups, which also ends a loop of links
)

// The files that hold metadata.
const (
	nodeFile       = "zarr.json" // all of it, in Zarr 3
	arrayFile      = ".zarray"
	groupFile      = ".zgroup"
	attributesFile = ".zattrs"
)

// dimensionsKey is the attribute in which xarray names the axes of a Zarr 2 array.
// It stands for Zarr 3's dimension_names too.
const dimensionsKey = "_ARRAY_DIMENSIONS"

// ReadOptions say how to read a folder. The zero value is the default.
type ReadOptions struct {
	// Note, if set, is told of each array whose values do not mean what they seem
	// to, such as times, when that array is first read.
	Note func(message string)
}

// Detect reports whether dir is a Zarr array or group.
func Detect(dir string) bool {
	return slices.ContainsFunc([]string{nodeFile, arrayFile, groupFile}, func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	})
}

// Open opens an array, which then has no name, or a group, whose arrays are named
// by their paths, as in "train/x". An array's attributes are its metadata: a string
// as it is, and anything else as JSON. The root's are the archive's, with those of
// other groups as "group/name". An array that cannot be read has no dtype, and its
// Rows says why.
func Open(dir string, opts ReadOptions) (format.Archive, error) {
	if _, err := os.Stat(dir); err != nil {
		return nil, err
	}
	if !Detect(dir) {
		return nil, fmt.Errorf("%s: not a Zarr folder: it has no %s, %s or %s; a zipped one must be unpacked first", dir, nodeFile, arrayFile, groupFile)
	}
	t := &tree{root: dir, archive: arrayio.NewArchive(dir), opts: opts}
	if err := t.add("", 0); err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return t.archive, nil
}

// tree is a folder whose arrays are being added to an archive.
type tree struct {
	root     string
	archive  *arrayio.Archive
	opts     ReadOptions
	nodes    int
	metadata arrayio.MetadataCount
	budget   windowBudget
}

// add adds the array of that name, or all that lies under the group.
func (t *tree) add(name string, depth int) error {
	t.nodes++
	if t.nodes > arrayio.MaxArrays {
		return tooLarge("count of arrays and groups", t.nodes, arrayio.MaxArrays)
	}
	if depth > maxDepth {
		return tooLarge("depth of groups", depth, maxDepth)
	}
	dir := filepath.Join(t.root, filepath.FromSlash(name))
	n, err := readNode(dir, &t.metadata)
	switch {
	case err != nil && name != "":
		return fmt.Errorf("%.200q: %w", name, err)
	case err != nil:
		return err
	case n.isArray():
		return t.addArray(name, dir, n)
	}
	for key, value := range n.attributes {
		if name != "" {
			key = name + "/" + key
		}
		t.archive.Meta[key] = value
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, e := range entries {
		child := filepath.Join(dir, e.Name())
		if Detect(child) {
			if err := t.add(path.Join(name, e.Name()), depth+1); err != nil {
				return err
			}
		} else if e.IsDir() && e.Name()[0] != '.' {
			t.note("%s has no Zarr metadata, so it was left out", child)
		}
	}
	return nil
}

func (t *tree) addArray(name, dir string, n *node) error {
	l, cause := n.layout()
	if cause != nil {
		return t.archive.AddUnreadable(name, cause)
	}
	caveat := l.element.caveat
	if n.attributes["scale_factor"] != "" || n.attributes["add_offset"] != "" {
		caveat = "holds packed values: its scale_factor and add_offset are kept as metadata, and not applied"
	}
	if l.element.timeType != "" {
		n.attributes["dtype"] = l.element.timeType
	}
	info := format.Info{Field: format.Field{Name: name, DType: l.element.dtype, Shape: n.Shape}, Compression: l.codecs.String()}
	read := newReader(&chunks{dir: dir, layout: l}, &t.budget)
	return t.archive.Add(info, n.attributes, func(from, to int) (tensor.Tensor, error) {
		if caveat != "" {
			t.note("%s %s", dir, caveat)
			caveat = ""
		}
		return read(from, to)
	})
}

func (t *tree) note(message string, args ...any) {
	if t.opts.Note != nil {
		t.opts.Note(fmt.Sprintf(message, args...))
	}
}

func tooLarge[T int | int64](what string, size, limit T) error {
	return &kv.LimitError{What: what, Size: int64(size), Limit: int64(limit)}
}

// withFile calls use with a file's bytes. If there is no such file it does nothing,
// but a link that leads nowhere is an error: that is data which was not fetched.
func withFile(path string, use func(arrayio.File) error) error {
	f, size, err := arrayio.OpenRegular(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Lstat(path); err == nil {
			return errors.New("it is a link to a file that is not there")
		}
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	return use(arrayio.NewFile(f, size))
}
