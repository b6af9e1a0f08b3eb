package edittest

import (
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

var long = os.Getenv("LARDER_LONG") != ""

// sampleOf returns what is written under a key. The values of keys with another first
// letter are another four, so that decoding with the wrong table shows.
func sampleOf(key string) format.Sample {
	values, seed := make([]int32, 32), crc32.ChecksumIEEE([]byte(key))
	for i := range values {
		values[i] = int32(key[0])*1000 + int32(seed>>(i%30)&3)*77
	}
	return format.Sample{"values": tensor.New(values), "version": tensor.Scalar(uint8(0))}
}

// row returns a record as KEY=VERSION, or an error if its values are not its key's.
func row(r format.Record) (string, error) {
	if r.Key == "" || !r.Sample["values"].Equal(sampleOf(r.Key)["values"]) {
		return "", fmt.Errorf("key %q has the wrong values %v", r.Key, r.Sample["values"])
	}
	return fmt.Sprintf("%s=%d", r.Key, r.Sample["version"].Bytes()[0]), nil
}

func rows(t testing.TB, d *reader.Dataset) (list []string) {
	t.Helper()
	for r, err := range d.Scan("") {
		require.NoError(t, err)
		text, err := row(r)
		require.NoError(t, err)
		list = append(list, text)
	}
	return list
}

// content returns a dataset's rows, and how many records it has ever had.
func content(t testing.TB, path string) (list []string, produced int) {
	t.Helper()
	d, err := reader.Open(path)
	require.NoError(t, err)
	defer d.Close()
	return rows(t, d), d.Produced()
}

func fill(t testing.TB, path string, keys []string, options ...writer.Option) {
	t.Helper()
	w, err := writer.OpenContext(context.Background(), path, kv.Append, options...)
	require.NoError(t, err)
	for _, key := range keys {
		require.NoError(t, w.Put(key, sampleOf(key)))
	}
	require.NoError(t, w.Close())
}

func nextVersion(r format.Record) (format.Sample, error) {
	return format.Sample{"version": tensor.Scalar(r.Sample["version"].Bytes()[0] + 1)}, nil
}
