package reader

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/writer"
)

// descriptors returns how many files the process has open, where the system tells.
func descriptors() int {
	entries, _ := os.ReadDir("/dev/fd")
	return len(entries)
}

func TestManyShardsShareOneCodebookAndHoldNoDescriptor(t *testing.T) {
	const shards = 200
	dir := t.TempDir()
	w, err := writer.Open(dir, kv.Create, writer.Shards("w", 1), writer.Codec("x", "zstd"))
	require.NoError(t, err)
	defer w.Close()
	grow := func() {
		require.NoError(t, w.Put("", writer.Sample{"x": tensor.New(make([]uint8, 100))}))
		require.NoError(t, w.Flush())
	}
	for range shards {
		grow()
	}

	before := descriptors()
	ds, err := Open(dir)
	require.NoError(t, err)
	defer ds.Close()
	require.LessOrEqual(t, descriptors(), before)
	require.Equal(t, shards, ds.Len())

	// Refresh leaves closed shards alone: it would wait for ever on these locks.
	old := ds.current.Load().parts
	for _, p := range old[:len(old)-1] {
		p.shard.mu.Lock()
		defer p.shard.mu.Unlock()
	}
	grow()
	require.NoError(t, ds.Refresh(t.Context()))
	require.Equal(t, shards+1, ds.Len())

	books := map[*codebook]bool{}
	for _, p := range ds.current.Load().parts {
		if h := p.shard.handle.Load(); p.records > 0 {
			books[h.codebook.Load()] = true
			require.Empty(t, h.catalog.Encodings)
		}
	}
	require.Len(t, books, 1)
}
