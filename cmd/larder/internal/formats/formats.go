// Package formats is the one table of the file formats that import and export
// know, and it tells from a file's content which of them it is in.
package formats

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/arrow"
	"github.com/larderdb/larder/format/csvtable"
	"github.com/larderdb/larder/format/hdf5"
	"github.com/larderdb/larder/format/idx"
	"github.com/larderdb/larder/format/imagedir"
	"github.com/larderdb/larder/format/jsonl"
	"github.com/larderdb/larder/format/npy"
	"github.com/larderdb/larder/format/onnx"
	"github.com/larderdb/larder/format/parquet"
	"github.com/larderdb/larder/format/safetensors"
	"github.com/larderdb/larder/format/tfrecord"
	"github.com/larderdb/larder/format/torsh"
	"github.com/larderdb/larder/format/webdataset"
	"github.com/larderdb/larder/format/zarr"
	"github.com/larderdb/larder/internal/store"
)

// Format describes a file format, and reaches the package that implements it.
type Format struct {
	// Name is what --from and --to take.
	Name       string   `json:"name"`
	About      string   `json:"about"`
	Extensions []string `json:"extensions"`
	MIME       string   `json:"mime"`
	// Streams is set if memory does not grow with the size of the file.
	Streams bool `json:"streams"`
	// NeedsPath is set if it can be read and written only by name, not as a stream of bytes.
	NeedsPath bool `json:"needs_path"`
	// Compresses is set if the level has an effect.
	Compresses bool `json:"compresses"`
	// Needs is the build tag that this build lacks for it, if any.
	Needs string `json:"needs_build_tag,omitempty"`
	// Flags are the import flags that only some formats take.
	Flags []string `json:"flags,omitempty"`
	// Guesses is set if a file's schema is inferred from its values.
	Guesses bool `json:"-"`
	// Gzip is set for text, which is gzipped when its name ends in ".gz".
	Gzip bool `json:"-"`
	// Keyed is set if an export keeps the keys without a field for them.
	Keyed bool `json:"-"`

	// A format holds arrays or samples, and has at most one way in and one way out.
	// Only KZero, whose files come in sets, has no function here.
	OpenArrays  func(path string, opts ReadOptions) (format.Archive, error)                     `json:"-"`
	OpenSource  func(ctx context.Context, path string, opts ReadOptions) (format.Source, error) `json:"-"`
	WriteArrays func(w io.Writer, arrays []format.Array, opts format.Options) error             `json:"-"`
	WriteFile   func(path string, arrays []format.Array, opts format.Options) error             `json:"-"`
	WriteSource func(w io.Writer, src format.Source, opts format.Options) error                 `json:"-"`

	sniff func(head []byte) bool
}

// ReadOptions are the settings of single formats. Each format takes its own.
type ReadOptions struct {
	// ReadOptions holds the settings of CSV tables. Other tables take Fields,
	// DTypes and MaskNulls from it.
	csvtable.ReadOptions
	Transpose   bool
	KeepEncoded bool
	NumericKeys bool
	// These are those of [imagedir.ReadOptions].
	Classes                 string
	NumericClasses, SkipBad bool
	// Note is told of what a format guesses, skips or changes, as are [format.Notes].
	Note func(message string)
}

// The names of the formats that the pipeline has to tell from the rest.
const (
	Caffe  = "caffe"
	CSV    = "csv"
	IDX    = "idx"
	Images = "images"
	JSONL  = "jsonl"
	KZero  = "kzero"
	Zarr   = "zarr"
	Zarr2  = "zarr2"
)

const binary = "application/octet-stream"

var tableFlags = []string{"delimiter", "decimal", "header", "skip-lines", "no-quotes", "verbatim", "encoding", "dtype", "label-tensor", "shape"}

// All lists the formats in the order in which detection tries them.
var All = withExtensions([]*Format{{
	Name: "npy", About: "NumPy array", MIME: "application/x-npy", Streams: true,
	sniff: npy.Sniff, OpenArrays: plain(npy.Open), WriteArrays: npy.Write,
}, {
	Name: "npz", About: "NumPy archive", MIME: "application/zip", Streams: true, Compresses: true,
	sniff: npy.SniffNPZ, OpenArrays: plain(npy.Open), WriteArrays: npy.WriteNPZ,
}, {
	Name: "parquet", About: "Parquet", MIME: "application/vnd.apache.parquet", Streams: true, Compresses: true,
	sniff: parquet.Sniff, WriteSource: parquet.Write,
	OpenSource: func(_ context.Context, path string, opts ReadOptions) (format.Source, error) {
		return parquet.Open(path, parquet.ReadOptions{Fields: opts.Fields, MaskNulls: opts.MaskNulls})
	},
}, {
	Name: "arrow", About: "Arrow IPC file", MIME: "application/vnd.apache.arrow.file", Streams: true, Compresses: true,
	sniff: arrow.Sniff, OpenSource: openArrow, WriteSource: arrow.Write,
}, {
	Name: "arrows", About: "Arrow IPC stream", MIME: "application/vnd.apache.arrow.stream", Streams: true, Compresses: true,
	OpenSource: openArrow, WriteSource: arrow.WriteStream,
}, {
	Name: "hdf5", About: "HDF5", MIME: "application/x-hdf5", Streams: true, NeedsPath: true, Compresses: true,
	Needs: unless(hdf5.Available, "hdf5"), sniff: hdf5.Sniff, OpenArrays: plain(libhdf5.Open), WriteFile: hdf5.Write,
}, {
	Name: Zarr, About: "Zarr folder", MIME: "inode/directory", Streams: true, NeedsPath: true, Compresses: true,
	OpenArrays: openZarr, WriteFile: zarr.Write,
}, {
	Name: Zarr2, About: "Zarr folder, version 2", MIME: "inode/directory", Streams: true, NeedsPath: true, Compresses: true,
	OpenArrays: openZarr, WriteFile: zarr.WriteV2,
}, {
	Name: "webdataset", About: "WebDataset tar", MIME: "application/x-tar", Streams: true, Guesses: true, Gzip: true, Keyed: true,
	Flags: []string{"dtype"}, sniff: webdataset.Sniff, OpenSource: openWebDataset, WriteSource: webdataset.Write,
}, {
	Name: "tfrecord", About: "TFRecord of Example", MIME: binary, Streams: true, Guesses: true,
	Flags: []string{"dtype"}, sniff: tfrecord.Sniff, OpenSource: openTFRecord,
}, {
	Name: "safetensors", About: "safetensors", MIME: binary, Streams: true,
	sniff: safetensors.Sniff, OpenArrays: plain(safetensors.Open), WriteArrays: safetensors.Write,
}, {
	Name: IDX, About: "IDX, as MNIST", MIME: binary, Streams: true, Compresses: true,
	Flags: []string{"transpose"}, sniff: idx.Sniff, WriteArrays: idx.Write,
	OpenArrays: func(path string, opts ReadOptions) (format.Archive, error) {
		return idx.Open(path, idx.ReadOptions{Transpose: opts.Transpose})
	},
}, {
	Name: "torsh", About: "ToRSh tensor", MIME: binary, Streams: true, Compresses: true,
	sniff: torsh.Sniff, OpenArrays: plain(torsh.Open), WriteArrays: torsh.Write,
}, {
	Name: "torsh-json", About: "ToRSh tensor as JSON", MIME: "application/json", Streams: true,
	sniff: torsh.SniffJSON, OpenArrays: plain(torsh.Open), WriteArrays: torsh.WriteJSON,
}, {
	Name: JSONL, About: "JSON Lines", MIME: "application/jsonl", Streams: true, Guesses: true, Gzip: true,
	Flags: []string{"dtype"}, sniff: jsonl.Sniff, WriteSource: jsonl.Write,
	OpenSource: func(_ context.Context, path string, opts ReadOptions) (format.Source, error) {
		return jsonl.Open(path, jsonl.ReadOptions{Fields: opts.Fields, DTypes: opts.DTypes, MaskNulls: opts.MaskNulls})
	},
}, {
	Name: CSV, About: "CSV table", MIME: "text/csv", Streams: true, Guesses: true, Gzip: true,
	Flags: tableFlags, OpenSource: openTable, WriteSource: csvtable.Write,
}, {
	Name: "tsv", About: "TSV table", MIME: "text/tab-separated-values", Streams: true, Guesses: true, Gzip: true,
	Flags: tableFlags, OpenSource: openTable, WriteSource: csvtable.WriteTSV,
}, {
	Name: "onnx", About: "ONNX model's initializers", MIME: "application/x-protobuf", Streams: true,
	sniff: onnx.Sniff, OpenArrays: plain(onnx.Open), WriteArrays: onnx.Write,
}, {
	Name: "onnx-tensor", About: "ONNX TensorProto", MIME: "application/x-protobuf", Streams: true,
	OpenArrays: plain(onnx.Open), WriteArrays: onnx.WriteTensor,
}, {
	Name: Images, About: "folders of PNG or JPEG", MIME: "inode/directory", Streams: true, NeedsPath: true, Guesses: true,
	Flags: []string{"keep-encoded", "numeric-classes", "skip-bad"},
	OpenSource: func(_ context.Context, path string, opts ReadOptions) (format.Source, error) {
		return imagedir.Open(path, imagedir.ReadOptions{KeepEncoded: opts.KeepEncoded, Classes: opts.Classes, NumericClasses: opts.NumericClasses, SkipBad: opts.SkipBad})
	},
}, {
	Name: Caffe, About: "Caffe Datum LMDB", MIME: "inode/directory", Streams: true, NeedsPath: true, Guesses: true, Keyed: true,
	Needs: unless(hasLMDB(), "lmdb"), Flags: []string{"keep-encoded", "numeric-keys"}, OpenSource: openCaffe,
}, {
	Name: KZero, About: "kZero self-play files", MIME: binary, Streams: true, NeedsPath: true,
}})

func withExtensions(all []*Format) []*Format {
	for _, f := range all {
		f.Extensions = append([]string{}, store.FileExtensions[f.Name]...)
	}
	return all
}

func unless(present bool, tag string) string {
	if present {
		return ""
	}
	return tag
}

// Exports reports whether the format can be written.
func (f *Format) Exports() bool {
	return f.WriteArrays != nil || f.WriteFile != nil || f.WriteSource != nil || f.Name == KZero || f.Name == Caffe
}

// Names returns the names of all formats, or of those that can be written.
func Names(export bool) (names []string) {
	for _, f := range All {
		if !export || f.Exports() {
			names = append(names, f.Name)
		}
	}
	return names
}

// Lookup returns the format with a name or an extension, as in "hdf5" or "h5", or nil.
func Lookup(name string) *Format {
	name = strings.ToLower(strings.TrimPrefix(name, "."))
	return find(func(f *Format) bool { return f.Name == name || slices.Contains(f.Extensions, "."+name) })
}

func find(match func(*Format) bool) *Format {
	if i := slices.IndexFunc(All, match); i >= 0 {
		return All[i]
	}
	return nil
}

var idxName = regexp.MustCompile(`[-.](idx\d+-[a-z]+|ubyte)$`)

// ByName returns the format that a file's name suggests, or nil. It looks past ".gz".
func ByName(path string) *Format {
	name := strings.TrimSuffix(strings.ToLower(filepath.Base(path)), ".gz")
	if idxName.MatchString(name) {
		return Lookup(IDX)
	}
	return find(func(f *Format) bool { return slices.Contains(f.Extensions, filepath.Ext(name)) })
}

// Check returns an error if this build cannot read or write path in the format.
func (f *Format) Check(path string) error {
	if f.Needs == "" || f.OpenSource != nil {
		return nil
	}
	return fmt.Errorf("%s: this larder was built without %s; build it with -tags %s, which needs cgo and the C library", path, f.About, f.Needs)
}

// Taking returns the names of the formats that take an import flag.
func Taking(flag string) (names []string) {
	for _, f := range All {
		if slices.Contains(f.Flags, flag) {
			names = append(names, f.Name)
		}
	}
	return names
}
