// Package safetensors reads and writes safetensors files, with their metadata.
//
// Both directions stream. An open file is not safe for concurrent use, and the
// rows that an array returns are valid until its next read.
package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/files/filetype"
	"github.com/larderdb/larder/kv"
)

const (
	lengthSize    = 8
	maxHeaderSize = 100_000_000 // the reference library's limit
	metadataKey   = "__metadata__"
)

var typeNames = map[tensor.DType]string{
	tensor.Bool: "BOOL",
	tensor.Int8: "I8", tensor.Int16: "I16", tensor.Int32: "I32", tensor.Int64: "I64",
	tensor.Uint8: "U8", tensor.Uint16: "U16", tensor.Uint32: "U32", tensor.Uint64: "U64",
	tensor.Float16: "F16", tensor.BFloat16: "BF16", tensor.Float32: "F32", tensor.Float64: "F64",
}

// entry is a tensor as the header describes it.
type entry struct {
	name    string
	DType   string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"`
}

// Sniff reports whether a file that starts with head is a safetensors file.
func Sniff(head []byte) bool {
	if len(head) < lengthSize+2 || binary.LittleEndian.Uint64(head)>>32 != 0 {
		return false
	}
	text, ok := bytes.CutPrefix(bytes.TrimLeft(head[lengthSize:], " \t\r\n"), []byte("{"))
	text = bytes.TrimLeft(text, " \t\r\n")
	return ok && len(text) > 0 && (text[0] == '"' || text[0] == '}')
}

// Open opens a file. Its arrays are in the order of its header. One whose dtype
// Larder does not hold, such as an 8-bit float, has none, and its Rows says why.
func Open(path string) (format.Archive, error) { return arrayio.Open(path, parse) }

func parse(archive *arrayio.Archive, file arrayio.File) error {
	head, err := file.Head()
	if err != nil {
		return err
	}
	if !Sniff(head) {
		return filetype.NotA("a safetensors file", head)
	}
	size := int64(binary.LittleEndian.Uint64(head))
	if size > maxHeaderSize {
		return &kv.LimitError{What: "header size", Size: size, Limit: maxHeaderSize}
	}
	text, err := file.Append(nil, lengthSize, size)
	if err != nil {
		return err
	}
	entries, err := parseHeader(text, archive.Meta)
	if err != nil {
		return fmt.Errorf("bad header: %w", err)
	}
	start := lengthSize + size
	if err := checkLayout(entries, file.Size()-start); err != nil {
		return err
	}
	for _, e := range entries {
		data, err := file.Part("the data", start+e.Offsets[0], e.Offsets[1]-e.Offsets[0])
		if err == nil {
			err = add(archive, e, data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// parseHeader keeps the header's order, and its repeats for the archive to refuse.
func parseHeader(text []byte, metadata arrayio.Metadata) (entries []entry, _ error) {
	if !utf8.Valid(text) || !json.Valid(text) {
		return nil, errors.New("it is not JSON in UTF-8")
	}
	d := json.NewDecoder(bytes.NewReader(text))
	err := arrayio.EachMember(d, func(name string) error {
		if name == metadataKey {
			if err := metadata.Decode(d); err != nil {
				return fmt.Errorf("%s: %w", metadataKey, err)
			}
			return nil
		}
		if len(entries) == arrayio.MaxArrays {
			return &kv.LimitError{What: "array count", Size: arrayio.MaxArrays + 1, Limit: arrayio.MaxArrays}
		}
		e, err := parseEntry(d, name)
		entries = append(entries, e)
		return arrayio.Named(name, err)
	})
	return entries, err
}

// parseEntry checks the lengths of an entry's lists while it reads them.
func parseEntry(d *json.Decoder, name string) (entry, error) {
	e := entry{name: name}
	err := arrayio.EachMember(d, func(key string) (err error) {
		switch strings.ToLower(key) {
		case "dtype":
			err = d.Decode(&e.DType)
		case "shape":
			e.Shape, err = arrayio.DecodeList[int](d, "rank", tensor.MaxRank)
		case "data_offsets":
			e.Offsets, err = arrayio.DecodeList[int64](d, "count of data_offsets", 2)
		default:
			err = d.Decode(new(json.RawMessage))
		}
		return err
	})
	if err == nil && (e.Shape == nil || len(e.Offsets) != 2) {
		err = errors.New("it needs a shape and two data_offsets")
	}
	return e, err
}

// checkLayout returns an error unless the tensors cover the data exactly.
func checkLayout(entries []entry, size int64) error {
	var end int64
	for _, e := range slices.SortedFunc(slices.Values(entries), func(a, b entry) int { return slices.Compare(a.Offsets, b.Offsets) }) {
		if e.Offsets[0] != end || e.Offsets[1] < end {
			return arrayio.Named(e.name, fmt.Errorf("data_offsets %v overlap another tensor or leave a gap: they should start at %d", e.Offsets, end))
		}
		end = e.Offsets[1]
	}
	if end > size {
		return arrayio.Truncated("the data", end, size)
	} else if end < size {
		return fmt.Errorf("%d bytes follow the last tensor", size-end)
	}
	return nil
}

func add(archive *arrayio.Archive, e entry, data arrayio.File) error {
	field := format.Field{Name: e.name, Shape: e.Shape}
	for dtype, name := range typeNames {
		if name == e.DType {
			field.DType = dtype
		}
	}
	if field.IsOpen() {
		return archive.AddUnreadable(e.name, fmt.Errorf("its dtype, %.40q, is not one that Larder holds", e.DType))
	}
	size, err := arrayio.ByteSize(e.Shape, field.DType.Size())
	if err == nil && size != data.Size() {
		err = fmt.Errorf("%v%v takes %d bytes, but its data_offsets span %d", field.DType, e.Shape, size, data.Size())
	}
	if err != nil {
		return arrayio.Named(e.name, err)
	}
	return archive.Add(format.Info{Field: field, StoredSize: size}, nil, arrayio.Dense(data, field, false))
}

// Write writes the arrays and opts.Metadata, which an array's own metadata joins
// as "array/key". The header keeps the arrays' order, and each one's data is
// aligned for its dtype. The format has no compression.
func Write(w io.Writer, arrays []format.Array, opts format.Options) error {
	target := arrayio.Target{Name: "safetensors", Holds: func(d tensor.DType) bool { return typeNames[d] != "" }}
	arrays, err := target.Prepare(arrays, opts)
	metadata := map[string]string{}
	for _, a := range arrays {
		for key, value := range a.Metadata() {
			metadata[a.Field().Name+"/"+key] = value
		}
	}
	maps.Copy(metadata, opts.Metadata)
	if err = cmp.Or(err, arrayio.CheckMetadata(metadata)); err != nil {
		return err
	}
	// With the widest dtypes first, each tensor is aligned with no gap before it.
	laidOut := slices.SortedStableFunc(slices.Values(arrays), func(a, b format.Array) int {
		return b.Field().DType.Size() - a.Field().DType.Size()
	})
	offsets, end := map[string][]int64{}, int64(0)
	for _, a := range laidOut {
		f := a.Field()
		if f.Name == metadataKey {
			return fmt.Errorf("field %q: safetensors reserves this name; export to .npz, or leave it out with --fields", f.Name)
		}
		size := format.Info{Field: f}.Memory()
		offsets[f.Name] = []int64{end, end + size}
		end += size
	}
	var members [][]byte
	if len(metadata) > 0 {
		members = append(members, member(metadataKey, metadata))
	}
	for _, a := range arrays {
		f := a.Field()
		members = append(members, member(f.Name, entry{DType: typeNames[f.DType], Shape: append([]int{}, f.Shape...), Offsets: offsets[f.Name]}))
	}
	text := fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(",")))
	text = append(text, bytes.Repeat([]byte(" "), -len(text)&7)...)
	if len(text) > maxHeaderSize {
		return fmt.Errorf("%w; export to .npz", &kv.LimitError{What: "header size", Size: int64(len(text)), Limit: maxHeaderSize})
	}
	if _, err := w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)); err != nil {
		return err
	}
	for _, a := range laidOut {
		if err := arrayio.Copy(w.Write, a, opts); err != nil {
			return err
		}
	}
	return nil
}

// member returns one member of a JSON object.
func member[V entry | map[string]string](key string, value V) []byte {
	object, _ := json.Marshal(map[string]V{key: value}) // these types always encode
	return object[1 : len(object)-1]
}
