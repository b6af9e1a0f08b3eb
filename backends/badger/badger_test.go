package badger_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/larderdb/larder/backends/badger"
	"github.com/larderdb/larder/check"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/test/treetest"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/kv/kvtest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConformance(t *testing.T) {
	kvtest.Run(t, kvtest.Backend{OpenReader: badger.OpenReader, OpenWriter: badger.OpenWriter})
}

func TestTree(t *testing.T) { treetest.Run(t, store.Badger) }

func TestChangedBytes(t *testing.T) {
	t.Run("closed", func(t *testing.T) {
		treetest.New(t, store.Badger, treetest.Records(60, 500)).Write(true).ChangeBytes(20)
	})
	t.Run("killed", func(t *testing.T) { killed(t, treetest.Records(12, 0)).ChangeBytes(4) })
}

func FuzzTables(f *testing.F) {
	treetest.Fuzz(f, treetest.New(f, store.Badger, treetest.Records(60, 5000)).Write(true))
}

func FuzzLogs(f *testing.F) { treetest.Fuzz(f, killed(f, treetest.Records(60, 5000))) }

// killed returns a store as a writer leaves it if it is killed after a flush,
// but with only the start of the logs' tails of zeros.
func killed(t testing.TB, records []kv.Record) *treetest.Subject {
	live := treetest.New(t, store.Badger, records)
	w := live.Writer(true)
	s := treetest.New(t, store.Badger, records)
	require.NoError(t, os.Mkdir(s.Path, 0o777))
	entries, err := os.ReadDir(live.Path)
	require.NoError(t, err)
	for _, entry := range entries {
		f, err := os.Open(filepath.Join(live.Path, entry.Name()))
		require.NoError(t, err)
		content := make([]byte, 1<<20)
		n, _ := f.Read(content)
		content = content[:min(n, len(bytes.TrimRight(content, "\x00"))+100)]
		if entry.Name() != "DISCARD" {
			require.NoError(t, os.WriteFile(filepath.Join(s.Path, entry.Name()), content, 0o666))
		}
		require.NoError(t, f.Close())
	}
	require.NoError(t, w.Close())
	return s
}

func only(t *testing.T, pattern string) string {
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.Len(t, paths, 1)
	return paths[0]
}

func reopen(t *testing.T, s *treetest.Subject) {
	w, err := badger.OpenWriter(s.Path, kv.Append, kv.WriteOptions{})
	require.NoError(t, err)
	require.NoError(t, w.Close())
}

func TestRecoveryDestroysNoBytes(t *testing.T) {
	s := killed(t, treetest.Records(100, 500))
	log := only(t, filepath.Join(s.Path, "*.mem"))
	require.NoError(t, os.WriteFile(log, append(s.Files()[log], "a torn write"...), 0o666))
	require.NoError(t, os.WriteFile(filepath.Join(s.Path, "000099.sst"), []byte("half a table"), 0o666))
	require.NoError(t, os.WriteFile(filepath.Join(s.Path, "00099.mem"), nil, 0o666))
	require.NoError(t, os.WriteFile(filepath.Join(s.Path, "000099.vlog"), nil, 0o666))
	before := s.Files()
	s.RequireIntact()
	assert.Equal(t, before, s.Files(), "readers change nothing")

	reopen(t, s)
	s.RequireIntact()
	for pattern, want := range map[string]string{".torn-*-mem-*": "a torn write", ".torn-*-sst-*": "half a table"} {
		saved, err := os.ReadFile(only(t, s.Path+pattern))
		require.NoError(t, err)
		assert.Contains(t, string(saved), want)
	}
}

func TestDamagedValueLog(t *testing.T) {
	for _, checked := range []bool{false, true} {
		s := treetest.New(t, store.Badger, treetest.Records(75, 1<<20)).Write(checked)
		victim, later := s.Records[40], s.Records[60]
		s.Spoil(victim.Value[:100])
		reopen(t, s)
		r := s.Reader()
		_, err := r.Get(victim.Key)
		var damage *kv.CorruptError
		require.ErrorAs(t, err, &damage)
		assert.Equal(t, string(victim.Key), damage.Key)
		value, err := r.Get(later.Key)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(later.Value, value), "a writer leaves the values after the damage")
	}
}

func TestLostManifest(t *testing.T) {
	for _, checked := range []bool{false, true} {
		s := treetest.New(t, store.Badger, treetest.Records(100, 500)).Write(checked)
		require.NoError(t, os.Truncate(filepath.Join(s.Path, "MANIFEST"), 16))
		_, err := badger.OpenReader(s.Path, kv.ReadOptions{})
		assert.ErrorIs(t, err, kv.ErrCorrupt)
		_, err = badger.OpenWriter(s.Path, kv.Append, kv.WriteOptions{})
		assert.ErrorIs(t, err, kv.ErrCorrupt)
		out, err := s.Examine()
		require.NoError(t, err)
		assert.Equal(t, len(s.Records), out.Salvaged)
	}
}

func TestFullestBatch(t *testing.T) {
	s := treetest.New(t, store.Badger, nil)
	w := s.Writer(true)
	const most = 40_000
	batch := slices.Repeat([]kv.Record{{Value: make([]byte, w.Info().MaxBatchSize/most)}}, most)
	batch[0].Value = make([]byte, w.Info().MaxBatchSize/most+w.Info().MaxBatchSize%most)
	require.NoError(t, w.Write(nil, nil))
	require.NoError(t, w.WriteBatch(batch))
	assert.ErrorContains(t, w.WriteBatch(make([]kv.Record, most+1)), "batch length 40001 is past the limit of 40000")
	for range 3 * most {
		require.NoError(t, w.Write(nil, nil))
	}
	require.NoError(t, w.Close())
	assert.Equal(t, 4*most+1, s.Reader().Len())
}

func TestOtherProgramsDatabases(t *testing.T) {
	for _, compression := range []options.CompressionType{options.Snappy, options.ZSTD} {
		path, want := t.TempDir(), map[string]string{}
		opts := badgerdb.DefaultOptions(path).WithLogger(nil).WithCompression(compression).WithValueThreshold(1000)
		db, err := badgerdb.Open(opts)
		require.NoError(t, err)
		require.NoError(t, db.Update(func(txn *badgerdb.Txn) (err error) {
			for _, r := range treetest.Records(300, 5000)[101:] {
				err = errors.Join(err, txn.Set(r.Key, r.Value))
				want[string(r.Key)] = string(r.Value)
			}
			return err
		}))
		require.NoError(t, db.Update(func(txn *badgerdb.Txn) error { return txn.Delete([]byte("key-0200")) }))
		delete(want, "key-0200")
		_, err = badger.OpenReader(path, kv.ReadOptions{})
		assert.ErrorIs(t, err, kv.ErrLocked)
		require.NoError(t, db.Close())

		w, err := badger.OpenWriter(path, kv.Append, kv.WriteOptions{})
		require.NoError(t, err)
		require.NoError(t, errors.Join(w.Write([]byte("added"), []byte("1")), w.Close()))
		want["added"] = "1"
		r, err := badger.OpenReader(path, kv.ReadOptions{})
		require.NoError(t, err)
		assert.Equal(t, want, treetest.Contents(t, r))
		require.NoError(t, r.Close())

		db, err = badgerdb.Open(opts)
		require.NoError(t, err)
		require.NoError(t, db.View(func(txn *badgerdb.Txn) error {
			it, n := txn.NewIterator(badgerdb.IteratorOptions{}), 0
			defer it.Close()
			for it.Rewind(); it.Valid(); it.Next() {
				n++
			}
			assert.Equal(t, len(want), n, "a plain store gets no extra records")
			return nil
		}))
		require.NoError(t, db.Close())
	}
}

func TestEncrypted(t *testing.T) {
	path := t.TempDir()
	db, err := badgerdb.Open(badgerdb.DefaultOptions(path).WithLogger(nil).WithEncryptionKey(make([]byte, 16)).WithIndexCacheSize(1 << 20))
	require.NoError(t, err)
	require.NoError(t, db.Close())
	_, err = badger.OpenReader(path, kv.ReadOptions{})
	assert.ErrorContains(t, err, "encrypted")
}

func BenchmarkAgainstBare(b *testing.B) {
	tuned := func(path string) badgerdb.Options { // for values that do not compress
		return badgerdb.DefaultOptions(path).WithLogger(nil).WithMetricsEnabled(false).WithDetectConflicts(false).
			WithCompression(options.None).WithBlockCacheSize(0)
	}
	treetest.Benchmark(b, store.Badger, treetest.Bare{
		Load: func(path string, groups [][]kv.Record, _ bool) error {
			db, err := badgerdb.Open(tuned(path).WithSyncWrites(true))
			if err != nil {
				return err
			}
			for _, group := range groups {
				err = errors.Join(err, db.Update(func(txn *badgerdb.Txn) (err error) {
					for i := 0; err == nil && i < len(group); i++ {
						err = txn.Set(group[i].Key, group[i].Value)
					}
					return err
				}))
			}
			return errors.Join(err, db.Close())
		},
		Open: func(path string) (func([][]byte, func([]byte)) error, func() error, error) {
			db, err := badgerdb.Open(tuned(path).WithReadOnly(true))
			return func(keys [][]byte, fn func([]byte)) error {
				return db.View(func(txn *badgerdb.Txn) error {
					for _, key := range keys {
						item, err := txn.Get(key)
						if err == nil {
							err = item.Value(func(value []byte) error { fn(value); return nil })
						}
						if err != nil {
							return err
						}
					}
					return nil
				})
			}, db.Close, err
		},
	})
}

func TestADamagedLogHeaderLosesNothing(t *testing.T) {
	large := treetest.New(t, store.Badger, treetest.Records(20, 1<<20)).Write(true)
	for pattern, s := range map[string]*treetest.Subject{"*.mem": killed(t, treetest.Records(12, 0)), "*.vlog": large} {
		logs, err := filepath.Glob(filepath.Join(s.Path, pattern))
		require.NoError(t, err)
		log := logs[len(logs)-1]
		content := s.Files()[log]
		require.Greater(t, len(content), 100)
		content[2] = 0xff
		require.NoError(t, os.WriteFile(log, content, 0o666))
		out, err := s.Examine()
		require.NoError(t, err)
		assert.Len(t, s.Records, out.Salvaged, pattern)
		if s == large {
			require.Len(t, out.Damage, 1)
			assert.Equal(t, log, out.Damage[0].Path)
			continue
		}
		reopen(t, s)
		s.RequireIntact()
		saved, err := os.ReadFile(only(t, s.Path+".torn-*"))
		require.NoError(t, err)
		assert.Equal(t, content[:8], saved)
	}
}

func TestSettingsOfAnotherProgramAreUnsupportedAndNotDamage(t *testing.T) {
	for name, set := range map[string]func(badgerdb.Options) badgerdb.Options{
		"separate directory": func(o badgerdb.Options) badgerdb.Options { return o.WithValueDir(t.TempDir()) },
		"external magic":     func(o badgerdb.Options) badgerdb.Options { return o.WithExternalMagic(7) },
	} {
		path := t.TempDir()
		db, err := badgerdb.Open(set(badgerdb.DefaultOptions(path).WithLogger(nil).WithMemTableSize(8 << 20)))
		require.NoError(t, err)
		require.NoError(t, db.Update(func(txn *badgerdb.Txn) error { return txn.Set([]byte("k"), make([]byte, 10)) }))
		require.NoError(t, db.Close())

		_, err = badger.OpenReader(path, kv.ReadOptions{})
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, name)
		_, err = check.Repair(t.Context(), path, path+".copy", check.Options{})
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	}
}
