package zarr

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// The rows in a chunk of strings are estimated from a sample, and bounded in case
// later strings are longer.
const (
	sampledRows   = 16
	maxStringRows = 4096
)

// object is a JSON object that is being written.
type object = map[string]any

// Write makes a Zarr 3 group at dir, which must not exist, and removes it if that
// fails. A slash in an array's name makes a group. Chunks hold whole rows, about
// opts.ChunkSize bytes of them, and a Level above 0 adds zstd. Each array's
// metadata becomes its attributes, and opts.Metadata the root's: as a number, a
// list or an object if it is the JSON of one, and otherwise as a string.
func Write(dir string, arrays []format.Array, opts format.Options) error {
	return (&writer{root: dir, version: 3, opts: opts}).write(arrays)
}

// WriteV2 is [Write] for Zarr 2.
func WriteV2(dir string, arrays []format.Array, opts format.Options) error {
	return (&writer{root: dir, version: 2, opts: opts}).write(arrays)
}

type writer struct {
	root    string
	version int
	opts    format.Options
	zstd    *zstd.Encoder // nil at level 0
	groups  map[string]bool
}

func (w *writer) write(arrays []format.Array) (err error) {
	target := arrayio.Target{Name: "Zarr", Holds: func(d tensor.DType) bool { return d != tensor.BFloat16 }}
	if arrays, err = target.Prepare(arrays, w.opts); err != nil {
		return err
	}
	for _, a := range arrays {
		if err := checkName(a.Field().Name); err != nil {
			return err
		}
	}
	if w.opts.Level > 0 {
		w.zstd, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.EncoderLevelFromZstd(w.opts.Level)), zstd.WithEncoderConcurrency(1))
		if err != nil {
			return err
		}
	}
	if err := os.Mkdir(w.root, 0o777); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(w.root))
		}
	}()
	w.groups = map[string]bool{".": true}
	for _, a := range arrays {
		if err := w.writeArray(a); err != nil {
			return arrayio.Named(a.Field().Name, err)
		}
	}
	err = filepath.WalkDir(w.root, func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return vfs.OS.SyncDir(dir)
	})
	if err != nil {
		return err
	}
	// This comes last, so that a folder that a crash left is not a group.
	return w.writeGroup(w.root, w.opts.Metadata)
}

// checkName refuses a name that would lead out of the folder, or that Zarr reserves.
func checkName(name string) error {
	for part := range strings.SplitSeq(name, "/") {
		reserved := slices.Contains([]string{nodeFile, arrayFile, groupFile, attributesFile, ".zmetadata"}, part)
		if reserved || strings.Trim(part, ".") == "" || strings.ContainsAny(part, "\\\x00") || !filepath.IsLocal(part) {
			return fmt.Errorf("field %q: the name is not safe as a path in a Zarr folder; export to safetensors or Parquet, or leave it out with --fields", name)
		}
	}
	return nil
}

// makeFolder makes the folder of an array or a group, and the groups above it.
func (w *writer) makeFolder(name string) (dir string, _ error) {
	if parent := path.Dir(name); !w.groups[parent] {
		dir, err := w.makeFolder(parent)
		if err != nil {
			return "", err
		}
		if err := w.writeGroup(dir, nil); err != nil {
			return "", err
		}
		w.groups[parent] = true
	}
	dir = filepath.Join(w.root, filepath.FromSlash(name))
	err := os.Mkdir(dir, 0o777)
	if errors.Is(err, os.ErrExist) {
		err = fmt.Errorf("another array or group is named %q too; leave one out with --fields", name)
	}
	return dir, err
}

func (w *writer) writeGroup(dir string, metadata map[string]string) error {
	if w.version == 2 {
		return w.writeNode(dir, groupFile, object{}, metadata)
	}
	return w.writeNode(dir, nodeFile, object{"node_type": "group"}, metadata)
}

// writeNode writes the metadata of an array or a group, with its attributes.
func (w *writer) writeNode(dir, file string, node object, metadata map[string]string) error {
	if err := arrayio.CheckMetadata(metadata); err != nil {
		return err
	}
	attributes := object{}
	for key, value := range metadata {
		attributes[key] = value
		// It is written as JSON only if reading gives the same text back.
		if raw := json.RawMessage(value); json.Valid(raw) && attributeText(raw) == value {
			attributes[key] = raw
		}
	}
	node["zarr_format"] = w.version
	if w.version == 2 {
		if err := writeJSON(filepath.Join(dir, attributesFile), attributes); err != nil {
			return err
		}
		return writeJSON(filepath.Join(dir, file), node)
	}
	var names []*string
	shape, isArray := node["shape"].([]int)
	if isArray && json.Unmarshal([]byte(metadata[dimensionsKey]), &names) == nil && len(names) == len(shape) {
		node["dimension_names"] = names
		delete(attributes, dimensionsKey)
	}
	node["attributes"] = attributes
	return writeJSON(filepath.Join(dir, file), node)
}

func writeJSON(path string, value object) error {
	var text bytes.Buffer
	e := json.NewEncoder(&text)
	e.SetEscapeHTML(false)
	e.SetIndent("", "  ")
	if err := e.Encode(value); err != nil {
		return err
	}
	if text.Len() > maxMetadataSize {
		return tooLarge("metadata size", text.Len(), maxMetadataSize)
	}
	return writeFile(path, text.Bytes())
}

// writeFile syncs, since a chunk that a power cut loses would be read as fill values.
func writeFile(path string, data []byte) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Sync(), f.Close())
}

func (w *writer) writeArray(a format.Array) error {
	f := a.Field()
	dir, err := w.makeFolder(f.Name)
	if err != nil {
		return err
	}
	step, err := w.chunkRows(a)
	if err != nil {
		return err
	}
	// With dots in their names, all of an array's chunks lie in one folder.
	l := layout{scalar: len(f.Shape) == 0, separator: "."}
	if w.version == 3 {
		l.prefix = "c"
	}
	var chunk, packed []byte
	rows, rowLen, place := arrayio.Len(f.Shape), arrayio.RowLen(f.Shape), make([]int, len(f.Shape))
	for from := 0; from < rows && rowLen > 0; from += step {
		t, err := arrayio.Rows(a, from, min(from+step, rows), w.opts)
		if err != nil {
			return err
		}
		chunk = appendChunk(chunk[:0], t, step*rowLen)
		if len(chunk) > maxChunkSize {
			return fmt.Errorf("%w; lower --chunk-size", tooLarge("chunk size", len(chunk), maxChunkSize))
		}
		stored := chunk
		if w.zstd != nil {
			packed = w.zstd.EncodeAll(chunk, packed[:0])
			stored = packed
		}
		if !l.scalar {
			place[0] = from / step
		}
		if err := writeFile(filepath.Join(dir, l.fileName(place)), stored); err != nil {
			return err
		}
	}
	chunkShape := make([]int, len(f.Shape))
	for axis, d := range arrayio.SlabShape(f.Shape, step)[:len(f.Shape)] {
		chunkShape[axis] = max(d, 1)
	}
	if w.version == 2 {
		return w.writeNode(dir, arrayFile, describeV2(f, chunkShape, w.opts.Level), a.Metadata())
	}
	return w.writeNode(dir, nodeFile, describeV3(f, chunkShape, w.opts.Level), a.Metadata())
}

// chunkRows returns how many rows make a chunk.
func (w *writer) chunkRows(a format.Array) (int, error) {
	f := a.Field()
	rows, rowSize := arrayio.Len(f.Shape), arrayio.RowLen(f.Shape)*f.DType.Size()
	if f.DType.IsVariable() && rows > 0 {
		n := min(rows, sampledRows)
		t, err := arrayio.Rows(a, 0, n, w.opts)
		if err != nil {
			return 0, err
		}
		rows, rowSize = min(rows, maxStringRows), (len(t.Bytes())+stringSize*t.Len())/n
	}
	return max(1, min(rows, arrayio.SlabSize(w.opts)/max(rowSize, 1))), nil
}

// appendChunk appends t's values, and empty ones to make count, since the last
// chunk is as large as the others.
func appendChunk(chunk []byte, t tensor.Tensor, count int) []byte {
	if !t.DType().IsVariable() {
		chunk = append(chunk, t.Bytes()...)
		return append(chunk, make([]byte, (count-t.Len())*t.DType().Size())...)
	}
	chunk = binary.LittleEndian.AppendUint32(chunk, uint32(count))
	for i := range count {
		chunk = binary.LittleEndian.AppendUint32(chunk, uint32(len(t.Item(i))))
		chunk = append(chunk, t.Item(i)...)
	}
	return chunk
}
