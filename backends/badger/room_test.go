package badger

import (
	"syscall"
	"testing"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/test/treetest"
	"github.com/larderdb/larder/kv"
	"github.com/stretchr/testify/require"
)

func TestNearlyFullDiskIsAnError(t *testing.T) {
	s := treetest.New(t, store.Badger, treetest.Records(100, 500))
	w := s.Writer(true)
	measure, free := freeSpace, int64(fixedRoom+1<<20)
	t.Cleanup(func() { freeSpace = measure })
	freeSpace = func(string) (int64, bool) { return free, true }

	require.NoError(t, w.Write([]byte("large"), make([]byte, 1<<20)))
	require.ErrorIs(t, w.Flush(), syscall.ENOSPC)
	require.ErrorIs(t, w.Close(), syscall.ENOSPC)
	free = fixedRoom
	_, err := OpenWriter(s.Path, kv.Append, kv.WriteOptions{})
	require.ErrorIs(t, err, syscall.ENOSPC)
	s.RequireIntact()
}
