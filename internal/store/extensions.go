package store

import "slices"

// FileExtensions is the one table of the extensions of file formats, by the format's name.
// It is here so that a store is not given such a name by mistake.
var FileExtensions = map[string][]string{
	"npy":         {".npy"},
	"npz":         {".npz"},
	"parquet":     {".parquet", ".pq"},
	"arrow":       {".arrow", ".feather"},
	"arrows":      {".arrows"},
	"hdf5":        {".h5", ".hdf5"},
	"zarr":        {".zarr"},
	"webdataset":  {".tar"},
	"tfrecord":    {".tfrecord", ".tfrecords", ".tfrec"},
	"safetensors": {".safetensors"},
	"idx":         {".idx"},
	"torsh":       {".trsh"},
	"torsh-json":  {".json"},
	"jsonl":       {".jsonl", ".ndjson"},
	"csv":         {".csv"},
	"tsv":         {".tsv"},
	"onnx":        {".onnx"},
	"onnx-tensor": {".pb"},
}

// takenByStores lists the formats whose extensions a store may have: CSV is a backend too,
// and the first release made stores with the others'.
var takenByStores = []string{"csv", "zarr", "webdataset", "tfrecord"}

// IsFileExtension reports whether a lower-case extension belongs to files and to no store.
func IsFileExtension(ext string) bool {
	for name, extensions := range FileExtensions {
		if slices.Contains(extensions, ext) {
			return !slices.Contains(takenByStores, name)
		}
	}
	return ext == ".gz"
}

// IsStoreExtension reports whether a name that ends in ext was meant for a store, whatever
// the file now holds.
func IsStoreExtension(ext string) bool {
	return slices.Contains([]string{Extension(BinFile), Extension(Bolt), Extension(Badger), Extension(LMDB), ".dat", ".db"}, ext)
}
