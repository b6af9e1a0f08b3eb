package remotetest

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// Record returns record i of the tests' data. Its value has 1000 bytes.
func Record(i int) kv.Record {
	value := make([]byte, 1000)
	_, _ = rand.NewChaCha8([32]byte{byte(i), byte(i >> 8), byte(i >> 16)}).Read(value)
	return kv.Record{Key: fmt.Appendf(nil, "key%06d", i), Value: value}
}

// Writer opens a writer of shards with that name.
func Writer(t testing.TB, url, name string) store.Writer {
	t.Helper()
	w, err := shards.OpenWriter(t.Context(), url, kv.Append, shards.WriteOptions{
		WriteOptions: kv.WriteOptions{Checked: true}, Sharding: &store.Sharding{Name: name}})
	require.NoError(t, err)
	t.Cleanup(func() { _ = w.Close() })
	return w
}

// Flush writes the records from number from up to to, and flushes them.
func Flush(t testing.TB, w kv.Writer, from, to int) {
	t.Helper()
	for i := from; i < to; i++ {
		require.NoError(t, w.WriteBatch([]kv.Record{Record(i)}))
	}
	require.NoError(t, w.Flush())
}

// Readers opens every shard at url.
func Readers(t testing.TB, url string) []store.Reader {
	t.Helper()
	list, _, err := shards.List(t.Context(), url, "")
	require.NoError(t, err)
	readers := make([]store.Reader, len(list))
	for i, shard := range list {
		readers[i], err = shards.Open(t.Context(), shard, kv.ReadOptions{})
		require.NoError(t, err)
		t.Cleanup(func() { _ = readers[i].Close() })
	}
	return readers
}

// Expect checks that the shards at url hold just the first n records, in order.
func Expect(t testing.TB, url string, n int) {
	t.Helper()
	i := 0
	for _, r := range Readers(t, url) {
		for record, err := range r.Scan(nil) {
			require.NoError(t, err)
			require.Equal(t, Record(i), record)
			i++
		}
		require.NoError(t, r.Close())
	}
	require.Equal(t, n, i)
}
