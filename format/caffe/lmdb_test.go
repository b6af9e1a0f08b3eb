//go:build lmdb && cgo

package caffe_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/backends"
	_ "github.com/larderdb/larder/backends/lmdb"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/caffe"
	"github.com/larderdb/larder/internal/test/tabletest"
)

func TestForeignFiles(t *testing.T) {
	tabletest.Shared(t, func(path string) (format.Source, error) {
		store, err := backends.OpenReader(t.Context(), path, backends.ReadOptions{})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, store.Close()) })
		return caffe.Open(store, caffe.ReadOptions{})
	}, "caffe_lmdb")
}
