package formats

import (
	"context"
	"errors"

	"github.com/larderdb/larder/backends"
	_ "github.com/larderdb/larder/backends/all" // Caffe's records may lie in any store
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/arrow"
	"github.com/larderdb/larder/format/caffe"
	"github.com/larderdb/larder/format/csvtable"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

func plain(open func(string) (format.Archive, error)) func(string, ReadOptions) (format.Archive, error) {
	return func(path string, _ ReadOptions) (format.Archive, error) { return open(path) }
}

func openArrow(_ context.Context, path string, opts ReadOptions) (format.Source, error) {
	return arrow.Open(path, arrow.ReadOptions{Fields: opts.Fields, MaskNulls: opts.MaskNulls})
}

func openTable(_ context.Context, path string, opts ReadOptions) (format.Source, error) {
	return csvtable.Open(path, opts.ReadOptions)
}

func hasLMDB() bool {
	_, err := store.Lookup(store.LMDB)
	return err == nil
}

func openCaffe(ctx context.Context, path string, opts ReadOptions) (format.Source, error) {
	r, err := backends.OpenReader(ctx, path, backends.ReadOptions{})
	if err != nil {
		return nil, err
	}
	src, err := caffe.Open(r, caffe.ReadOptions{NumericKeys: opts.NumericKeys, KeepEncoded: opts.KeepEncoded})
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return storeSource{src, r}, nil
}

// storeSource is a Source that owns the store under it.
type storeSource struct {
	format.Source
	store kv.Reader
}

func (s storeSource) Close() error { return errors.Join(s.Source.Close(), s.store.Close()) }
