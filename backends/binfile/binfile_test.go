package binfile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/larderdb/larder/backends/binfile"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/kv/kvtest"
	"github.com/stretchr/testify/require"
)

func TestConformance(t *testing.T) {
	for _, size := range []int{8, 4} {
		t.Run(fmt.Sprintf("%d-byte lengths", size), func(t *testing.T) {
			kvtest.Run(t, kvtest.Backend{
				OpenReader: binfile.OpenReader,
				OpenWriter: func(path string, mode kv.Mode, opts kv.WriteOptions) (kv.Writer, error) {
					return binfile.OpenWriter(path, mode, binfile.WriteOptions{WriteOptions: opts, LengthSize: size})
				},
			})
		})
	}
}

func write(t *testing.T, path string, mode kv.Mode, opts binfile.WriteOptions, records []kv.Record) {
	t.Helper()
	w, err := binfile.OpenWriter(path, mode, opts)
	require.NoError(t, err)
	for _, r := range records {
		require.NoError(t, w.Write(r.Key, r.Value))
	}
	require.NoError(t, w.Close())
}

func readAll(t *testing.T, path string) (records []kv.Record) {
	t.Helper()
	r, err := binfile.OpenReader(path, kv.ReadOptions{})
	require.NoError(t, err)
	defer r.Close()
	for record, err := range r.Scan(nil) {
		require.NoError(t, err)
		records = append(records, record)
	}
	return records
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func TestSingaFiles(t *testing.T) {
	for _, c := range []struct {
		name       string
		lengthSize int
		keyed      func(i int) bool
	}{
		{"keyed.bin", 8, func(int) bool { return true }},
		{"keyed-u32.bin", 4, func(int) bool { return true }},
		{"keyless.bin", 8, func(int) bool { return false }},
		{"mixed.bin", 8, func(i int) bool { return i%3 != 0 }},
	} {
		t.Run(c.name, func(t *testing.T) {
			theirs := testenv.Shared(t, "singa/"+c.name)
			records := make([]kv.Record, 100)
			for i := range records {
				if c.keyed(i) {
					records[i].Key = fmt.Appendf(nil, "%08d", i)
				}
				for j := range 1 + i*37%300 {
					records[i].Value = append(records[i].Value, byte(i*7+j*13))
				}
			}
			require.Equal(t, records, readAll(t, theirs))

			ours := filepath.Join(t.TempDir(), c.name)
			write(t, ours, kv.Create, binfile.WriteOptions{LengthSize: c.lengthSize}, records[:50])
			write(t, ours, kv.Append, binfile.WriteOptions{LengthSize: 12 - c.lengthSize}, records[50:])
			require.Equal(t, readFile(t, theirs), readFile(t, ours))
		})
	}
}

func TestLengthSizeIsToldWhenTheFirstRecordFitsBoth(t *testing.T) {
	zeros := func(n int, rest string) []byte { return append(make([]byte, n), rest...) }
	for name, records := range map[string][]kv.Record{
		"keys of zeros":   {{Key: zeros(8, ""), Value: zeros(16, "")}, {Key: zeros(7, "\x01"), Value: zeros(16, "")}},
		"values of zeros": {{Value: zeros(12, "")}, {Value: zeros(12, "")}},
		"one record":      {{Key: zeros(4, "k"), Value: zeros(9, "")}},
		"empty values":    {{Value: []byte{}}, {Value: []byte{}}},
		"magic in values": {{Value: []byte("....sg\x00\x00")}, {Value: []byte("sg\x00\x00")}},
	} {
		for _, size := range []int{4, 8} {
			path := filepath.Join(t.TempDir(), "s.bin")
			write(t, path, kv.Create, binfile.WriteOptions{LengthSize: size}, records)
			require.NoError(t, os.Remove(path+".index"))
			require.Equal(t, records, readAll(t, path), "%s, %d-byte lengths", name, size)
		}
	}
}

func TestDirectoryMeansShardDat(t *testing.T) {
	dir := t.TempDir()
	records := []kv.Record{{Key: []byte("k"), Value: []byte("v")}}
	write(t, dir, kv.Create, binfile.WriteOptions{}, records)
	require.Equal(t, records, readAll(t, filepath.Join(dir, "shard.dat")))
	require.Equal(t, records, readAll(t, dir))
}

func TestBufferSizeSaysWhenBytesReachTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s.bin")
	w, err := binfile.OpenWriter(path, kv.Create, binfile.WriteOptions{WriteOptions: kv.WriteOptions{BufferSize: 100}})
	require.NoError(t, err)
	defer w.Close()
	require.NoError(t, w.Write(nil, make([]byte, 48)))
	require.Empty(t, readFile(t, path))
	require.NoError(t, w.Write(nil, make([]byte, 48)))
	require.Len(t, readFile(t, path), 120)
}

func TestForeignRepeatedKeysAreReadWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s.bin")
	var file []byte
	for i := range 1000 {
		file = append(file, 's', 'g', 1, 0, 1, 0, 0, 0, 'k', 1, 0, 0, 0, byte(i+1))
	}
	require.NoError(t, os.WriteFile(path, file, 0o600))
	require.Len(t, readAll(t, path), 1000)
	r, err := binfile.OpenReader(path, kv.ReadOptions{})
	require.NoError(t, err)
	defer r.Close()
	value, err := r.Get([]byte("k"))
	require.NoError(t, err)
	require.Equal(t, []byte{1}, value)
}

func TestAppendLeavesOtherFilesAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notes.txt")
	for _, content := range []string{"hi", "some notes\nof mine\n"} {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := binfile.OpenWriter(path, kv.Append, binfile.WriteOptions{})
		require.ErrorContains(t, err, "notes.txt: damaged at offset 0")
		require.Equal(t, content, string(readFile(t, path)))
	}
}
