package reader_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

func TestDecodeInto(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.bin")
	w, err := writer.Open(path, kv.Create)
	require.NoError(t, err)
	for n := range uint8(4) {
		require.NoError(t, w.Put("", format.Sample{"x": tensor.New([]uint8{n, n}), "text": tensor.Text("a")}))
	}
	require.NoError(t, w.Close())
	d, err := reader.Open(path)
	require.NoError(t, err)
	defer d.Close()

	b, memory := new(reader.Batch), tensor.New(make([]int64, 1)).Bytes()
	require.ErrorContains(t, b.DecodeInto("x", memory), "not in the batch")
	require.NoError(t, d.Gather(b, nil))
	require.ErrorContains(t, b.DecodeInto("text", memory), "varies in size")
	require.ErrorContains(t, b.DecodeInto("x", memory[1:]), "not aligned")

	require.NoError(t, b.DecodeInto("x", memory[:4]))
	require.NoError(t, d.Gather(b, []int{3, 1}))
	require.Equal(t, []byte{3, 3, 1, 1, 0, 0, 0, 0}, memory)

	// More than fits goes elsewhere.
	require.NoError(t, d.Gather(b, []int{2, 2, 1}))
	require.Equal(t, []byte{2, 2, 2, 2, 1, 1}, b.Field("x").Bytes())
	require.Equal(t, []byte{3, 3, 1, 1, 0, 0, 0, 0}, memory)
}
