package formats

import (
	"context"

	"github.com/larderdb/larder/cmd/larder/internal/isolated"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/hdf5"
	"github.com/larderdb/larder/format/tfrecord"
	"github.com/larderdb/larder/format/webdataset"
	"github.com/larderdb/larder/format/zarr"
)

// libhdf5 can crash or hang on a damaged file, so it reads in a child process.
var libhdf5 = isolated.Library{Name: "libhdf5", OpenHere: hdf5.Open}

func init() { libhdf5.ServeIfChild() }

func openZarr(path string, opts ReadOptions) (format.Archive, error) {
	return zarr.Open(path, zarr.ReadOptions{Note: opts.Note})
}

func openWebDataset(_ context.Context, path string, opts ReadOptions) (format.Source, error) {
	return webdataset.Open(path, webdataset.ReadOptions{Fields: opts.Fields, DTypes: opts.DTypes, MaskNulls: opts.MaskNulls, Note: opts.Note})
}

func openTFRecord(_ context.Context, path string, opts ReadOptions) (format.Source, error) {
	return tfrecord.Open(path, tfrecord.ReadOptions{Fields: opts.Fields, DTypes: opts.DTypes, MaskNulls: opts.MaskNulls, Note: opts.Note})
}
