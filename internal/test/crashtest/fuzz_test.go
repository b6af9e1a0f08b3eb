package crashtest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/backends"
	"github.com/larderdb/larder/check"
	"github.com/larderdb/larder/internal/test/simfs"
	"github.com/larderdb/larder/kv"
)

// closedStore returns a small store's file and its index.
func closedStore(f *testing.F, s subject) (data, index []byte) {
	m := &model{subject: s, disk: simfs.New(0)}
	defer m.disk.Discard()
	require.NoError(f, m.session(kv.Create, false, "12F1"))
	files := m.disk.Files()
	return files["/"+s.name], files["/"+s.name+".index"]
}

func put(t *testing.T, disk *simfs.FS, path string, data []byte) {
	w, err := disk.Create(path)
	require.NoError(t, err)
	_, err = w.Write(data)
	require.NoError(t, errors.Join(err, w.Close()))
}

// records reads a store in every way, and returns its records up to the first error.
func records(t *testing.T, path, backend string) (all []kv.Record, err error) {
	r, err := backends.OpenReader(t.Context(), path, backends.ReadOptions{Backend: backend})
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for i := range r.Len() {
		_ = r.(kv.Lender).Lend([]int{i}, func(_ int, key, _ []byte) error {
			_, err := r.Get(key)
			return err
		})
	}
	for record, err := range r.Scan(nil) {
		if err != nil {
			return all, err
		}
		all = append(all, record)
	}
	require.Len(t, all, r.Len())
	return all, nil
}

// fuzzFile checks that any file reads without a panic or a hang, that Verify
// passes only what reads, and that an append keeps what was there.
func fuzzFile(f *testing.F, backend string, seeds ...subject) {
	for _, s := range seeds {
		data, _ := closedStore(f, s)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		disk := simfs.New(0)
		defer disk.Discard()
		path := disk.Root + "/store"
		put(t, disk, path, data)
		report, err := check.Verify(t.Context(), path, check.Options{Backend: backend})
		before, readErr := records(t, path, backend)
		if err == nil && report.OK() {
			require.NoError(t, readErr)
			require.Len(t, before, report.Records)
		}

		files := dataFiles(disk)
		added := kv.Record{Value: []byte("added")}
		w, err := backends.OpenWriter(t.Context(), path, kv.Append, backends.WriteOptions{Backend: backend})
		if err != nil {
			require.Equal(t, files, dataFiles(disk))
			return
		}
		require.NoError(t, errors.Join(w.Write(added.Key, added.Value), w.Close()))
		require.NoError(t, readErr)
		after, err := records(t, path, backend)
		require.NoError(t, err)
		require.True(t, slices.EqualFunc(append(before, added), after, func(a, b kv.Record) bool { return bytes.Equal(a.Value, b.Value) }))
		if len(before) > 0 { // a file with none may be made anew
			require.NoError(t, keptAll(files, disk))
		}
	})
}

func FuzzBinFile(f *testing.F) {
	f.Add([]byte("sg\x01\x00\x01\x00\x00\x00k\x01\x00\x00\x00vsg\x00\x00\x00\x00\x00\x00"))
	fuzzFile(f, "binfile", storeSubject("a.bin", false), storeSubject("a.bin", true), datasetSubject("a.bin", false))
}

func FuzzCSV(f *testing.F) {
	f.Add([]byte("\uFEFFlarder key,larder value,crc32,batch\r\n\"a\"\"\",escaped:\\n\r\n\r\n'=,base64:AA==,,end"))
	fuzzFile(f, "csv", storeSubject("a.csv", false), storeSubject("a.csv", true), datasetSubject("a.csv", false))
}

func FuzzSingaText(f *testing.F) {
	f.Add([]byte("1,2,3\n\n4,5,6\r\n7"))
	fuzzFile(f, "singa-text")
}

// FuzzIndex mends the pages' checksums, so that the reader believes what they say.
func FuzzIndex(f *testing.F) {
	const page, body = 1024, 1020
	data, index := closedStore(f, storeSubject("a.bin", true))
	f.Add(index)
	f.Fuzz(func(t *testing.T, index []byte) {
		index = bytes.Clone(index)
		for n := range len(index) / page {
			p, seed := index[n*page:], uint32(0)
			if n > 0 {
				seed = binary.LittleEndian.Uint32(index[8:]) + uint32(n)
			}
			binary.LittleEndian.PutUint32(p[body:], crc32.Update(seed, crc32.IEEETable, p[:body]))
		}
		disk := simfs.New(0)
		defer disk.Discard()
		path := disk.Root + "/a.bin"
		put(t, disk, path, data)
		put(t, disk, path+".index", index)
		_, _ = records(t, path, "")
		if w, err := backends.OpenWriter(t.Context(), path, kv.Append, backends.WriteOptions{}); err == nil {
			_, _ = w.Write([]byte("new"), nil), w.Close()
		}
		require.True(t, bytes.HasPrefix(disk.Files()["/a.bin"], data))
	})
}
