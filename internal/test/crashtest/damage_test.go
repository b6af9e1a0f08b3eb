package crashtest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/backends"
	"github.com/larderdb/larder/check"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// specimen is a small closed dataset on the real disk.
type specimen struct {
	subject
	dir, path   string
	data, index []byte
	ids         []int
}

var batchSizes = []int{1, 3, 1, 1, 2, 4, 1}

func newSpecimen(t *testing.T, name string, first int) *specimen {
	s := &specimen{subject: datasetSubject(name, false, writer.Codec("v", "delta")), dir: t.TempDir()}
	s.path = filepath.Join(s.dir, name)
	w, err := s.open(s.dir, kv.Create, false)
	require.NoError(t, err)
	for i, size := range batchSizes {
		start := len(s.ids)
		for range size {
			s.ids = append(s.ids, first+len(s.ids))
		}
		require.NoError(t, w.put(s.ids[start:]))
		if i == 2 {
			require.NoError(t, w.Flush())
		}
	}
	require.NoError(t, w.Close())
	s.data, s.index = readFile(t, s.path), readFile(t, s.path+".index")
	return s
}

func readFile(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

// lay puts other content in the specimen's place. A nil index means none.
func (s *specimen) lay(t *testing.T, data, index []byte) {
	// On ext4, writing over a file that exists waits for the disk.
	_, _ = os.Remove(s.path), os.Remove(s.path+".index")
	require.NoError(t, os.WriteFile(s.path, data, 0o666))
	if index != nil {
		require.NoError(t, os.WriteFile(s.path+".index", index, 0o666))
	}
}

// readable returns how many records read back, by number and by key. Every other
// outcome must be an error that reports damage in this file.
func (s *specimen) readable(ds *reader.Dataset) (n int, err error) {
	if ds.Len() != len(s.ids) {
		return 0, fmt.Errorf("%w: %d records of %d", errMisread, ds.Len(), len(s.ids))
	}
	for i, id := range s.ids {
		byNumber, err1 := ds.At(i)
		byKey, err2 := ds.Get(keyOf(id))
		if err1 == nil && (byNumber.Key != keyOf(id) || !bytes.Equal(byNumber.Sample["v"].Bytes(), valueOf(id))) ||
			err2 == nil && !bytes.Equal(byKey["v"].Bytes(), valueOf(id)) {
			return 0, fmt.Errorf("%w: record %d", errMisread, i)
		}
		if err := errors.Join(s.unlessDamage(err1), s.unlessDamage(err2)); err != nil {
			return 0, err
		}
		if err1 == nil && err2 == nil {
			n++
		}
	}
	return n, nil
}

func (s *specimen) unlessDamage(err error) error {
	if damage, ok := errors.AsType[*kv.CorruptError](err); ok && damage.Path == s.path && (damage.Offset >= 0 || damage.Key != "") {
		return nil
	}
	return err
}

// try is readable on a fresh reader. It returns -1 if the dataset does not open.
func (s *specimen) try() (int, error) {
	ds, err := reader.Open(s.path)
	if err != nil {
		return -1, s.unlessDamage(err)
	}
	defer ds.Close()
	return s.readable(ds)
}

func forEachSpecimen(t *testing.T, what string, test func(t *testing.T, s *specimen) int) {
	total := 0
	for _, name := range []string{"data.bin", "data.csv"} {
		t.Run(name, func(t *testing.T) { total += test(t, newSpecimen(t, name, 100)) })
	}
	t.Logf("%d %s", total, what)
}

// changes yields data with one byte changed: each in turn, in several ways.
func changes(data []byte) func(yield func(int, []byte) bool) {
	return func(yield func(int, []byte) bool) {
		for at := 0; at < len(data); at += effort(5, 1, 1) {
			values := []byte{data[at] ^ 1, ^data[at], 0, '\n', ',', '"', data[at] ^ 2, data[at] ^ 4, data[at] ^ 8, data[at] ^ 0x20, data[at] ^ 0x80}
			for _, value := range values[:effort(1, 1, len(values))] {
				changed := bytes.Clone(data)
				if changed[at] = value; value != data[at] && !yield(at, changed) {
					return
				}
			}
		}
	}
}

// describes reports whether a byte is in the header or a reserved record, without
// which the dataset does not open.
func (s *specimen) describes(at int) bool {
	var key []byte
	if filepath.Ext(s.name) == ".csv" {
		key = s.data[bytes.LastIndexByte(s.data[:at], '\n')+1:]
	} else {
		for off := 0; off <= at; {
			key = s.data[off+12:]
			off += 12 + int(binary.LittleEndian.Uint64(s.data[off+4:]))
			off += 8 + int(binary.LittleEndian.Uint64(s.data[off:]))
		}
	}
	return key[0] != '1' && !bytes.HasPrefix(key, []byte("!larder/.mark"))
}

func TestEveryByteOfTheData(t *testing.T) {
	forEachSpecimen(t, "changed bytes of data", func(t *testing.T, s *specimen) (count int) {
		for at, data := range changes(s.data) {
			for _, index := range [][]byte{s.index, nil} {
				s.lay(t, data, index)
				report, err := check.Verify(t.Context(), s.path, check.Options{})
				require.NoError(t, err, "byte %d", at)
				require.False(t, report.OK(), "byte %d is %q", at, data[at])

				n, err := s.try()
				require.NoError(t, err, "byte %d is %q", at, data[at])
				if !s.describes(at) {
					require.GreaterOrEqual(t, min(n, report.Records), len(s.ids)-1, "byte %d is %q", at, data[at])
				}
				require.Equal(t, data, readFile(t, s.path))
				count++
			}
		}
		return count
	})
}

func TestEveryByteOfTheIndex(t *testing.T) {
	forEachSpecimen(t, "changed bytes of the index", func(t *testing.T, s *specimen) (count int) {
		for at, index := range changes(s.index) {
			s.lay(t, s.data, index)
			n, err := s.try()
			require.NoError(t, err, "byte %d", at)
			require.Len(t, s.ids, n, "byte %d", at)
			count++
		}
		return count
	})
}

func TestEveryLength(t *testing.T) {
	forEachSpecimen(t, "cuts", func(t *testing.T, s *specimen) (count int) {
		wholeBatches := []int{0}
		for _, size := range batchSizes {
			wholeBatches = append(wholeBatches, wholeBatches[len(wholeBatches)-1]+size)
		}
		for size := 0; size < len(s.data); size += effort(5, 1, 1) {
			s.lay(t, s.data[:size], s.index)
			if _, err := s.try(); size > 64 || !errors.Is(err, store.ErrNotStore) {
				require.NoError(t, err, "with the index, at %d bytes", size)
			}

			// Without the index, nothing tells a cut from a crash.
			s.lay(t, s.data[:size], nil)
			if ids, err := s.read(s.dir); err == nil {
				require.Contains(t, wholeBatches, len(ids), "at %d bytes", size)
				require.True(t, slices.Equal(s.ids[:len(ids)], ids), "at %d bytes", size)
			} else {
				require.Less(t, size, 128, "only a cut header keeps it from opening: %v", err)
			}
			count += 2
		}
		for size := 0; size < len(s.index); size += effort(97, 7, 1) {
			s.lay(t, s.data, s.index[:size])
			n, err := s.try()
			require.NoError(t, err)
			require.Len(t, s.ids, n)
			count++
		}
		return count
	})
}

func TestAppendNeverCutsAtDamage(t *testing.T) {
	forEachSpecimen(t, "appends to damaged files", func(t *testing.T, s *specimen) (count int) {
		lastMark := bytes.LastIndex(s.data, []byte("!larder/.mark")) - 12
		for at := 0; at < lastMark; at += effort(97, 13, 1) {
			data := bytes.Clone(s.data)
			data[at] ^= 0x10
			s.lay(t, data, nil)
			_, err := s.open(s.dir, kv.Append, false)
			require.ErrorIs(t, err, kv.ErrCorrupt, "byte %d", at)
			require.Equal(t, data, readFile(t, s.path))
			count++
		}
		return count
	})
}

func TestAnotherFileUnderTheIndex(t *testing.T) {
	forEachSpecimen(t, "replacements", func(t *testing.T, s *specimen) int {
		for _, first := range []int{170, 3, 100000} { // of equal size, smaller and larger
			other := newSpecimen(t, s.name, first)
			s.lay(t, other.data, s.index)
			ids, err := s.read(s.dir)
			require.NoError(t, err)
			assert.Equal(t, other.ids, ids)
		}

		// Two copies of one store grow apart, by the same number of bytes.
		var grown [2]specimen
		for i := range grown {
			s.lay(t, s.data, s.index)
			w, err := s.open(s.dir, kv.Append, false)
			require.NoError(t, err)
			require.NoError(t, errors.Join(w.put([]int{200 + 7*i, 300}), w.Close()))
			grown[i].data, grown[i].index = readFile(t, s.path), readFile(t, s.path+".index")
		}
		s.lay(t, grown[0].data, grown[1].index)
		s.ids = append(s.ids, 200, 300)
		n, err := s.try()
		require.NoError(t, err)
		assert.Len(t, s.ids, n)
		return 4
	})
}

func TestAnotherToolAppends(t *testing.T) {
	for name, record := range map[string]string{
		"data.bin": "sg\x01\x00\x01\x00\x00\x00\x00\x00\x00\x00k\x05\x00\x00\x00\x00\x00\x00\x00value",
		"data.csv": "k,value\n",
	} {
		t.Run(name+" dataset", func(t *testing.T) {
			s := newSpecimen(t, name, 100)
			s.lay(t, append(bytes.Clone(s.data), record...), s.index)
			ids, err := s.read(s.dir)
			require.NoError(t, err)
			assert.Equal(t, s.ids, ids, "a record with no checksum is not data")
			report, err := check.Verify(t.Context(), s.path, check.Options{})
			require.NoError(t, err)
			assert.False(t, report.OK())

			w, err := s.open(s.dir, kv.Append, false)
			require.NoError(t, err)
			require.NoError(t, w.Close())
			side, err := filepath.Glob(s.path + ".torn-*")
			require.NoError(t, err)
			require.Len(t, side, 1)
			assert.Equal(t, record, string(readFile(t, side[0])))
		})
		t.Run(name+" plain", func(t *testing.T) {
			path := filepath.Join(t.TempDir(), name)
			w, err := backends.OpenWriter(t.Context(), path, kv.Create, backends.WriteOptions{})
			require.NoError(t, err)
			require.NoError(t, errors.Join(w.Write([]byte("a"), nil), w.Close()))
			require.NoError(t, os.WriteFile(path, append(readFile(t, path), record...), 0o666))
			r, err := backends.OpenReader(t.Context(), path, backends.ReadOptions{})
			require.NoError(t, err)
			defer r.Close()
			value, err := r.Get([]byte("k"))
			require.NoError(t, err)
			assert.Equal(t, "value", string(value))
			assert.Equal(t, 2, r.Len())
		})
	}
}

func TestTruncationUnderAnOpenReader(t *testing.T) {
	for _, name := range []string{"data.bin", "data.csv"} {
		s := newSpecimen(t, name, 100)
		w, err := s.open(s.dir, kv.Append, false)
		require.NoError(t, err)
		for id := 1000; id < 1600; id++ { // several pages
			require.NoError(t, w.put([]int{id}))
			s.ids = append(s.ids, id)
		}
		require.NoError(t, w.Close())
		s.data, s.index = readFile(t, s.path), readFile(t, s.path+".index")

		for _, suffix := range []string{"", ".index"} {
			for _, size := range []int64{0, 100, 4096, 9000} {
				s.lay(t, s.data, s.index)
				ds, err := reader.Open(s.path)
				require.NoError(t, err)
				if os.Truncate(s.path+suffix, size) == nil { // Windows refuses
					n, err := s.readable(ds)
					require.NoError(t, err, "%s%s at %d bytes", name, suffix, size)
					assert.Equal(t, suffix != "", n == len(s.ids))
					var failed error
					for _, failed = range ds.Batches(t.Context(), reader.BatchOptions{Size: 64, Shuffle: true, Workers: 2}) {
						require.NoError(t, s.unlessDamage(failed))
					}
					assert.Equal(t, suffix == "", failed != nil)
				}
				require.NoError(t, ds.Close())
			}
		}
	}
}
