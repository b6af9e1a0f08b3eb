package bolt_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/larderdb/larder/backends/bolt"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/test/treetest"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/kv/kvtest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
)

func TestConformance(t *testing.T) {
	kvtest.Run(t, kvtest.Backend{OpenReader: bolt.OpenReader, OpenWriter: bolt.OpenWriter})
}

func TestTree(t *testing.T) { treetest.Run(t, store.Bolt) }

func TestChangedBytes(t *testing.T) {
	t.Run("pages", func(t *testing.T) {
		treetest.New(t, store.Bolt, treetest.Records(60, 5000)).Write(true).ChangeBytes(1000)
	})
	t.Run("inline", func(t *testing.T) { treetest.New(t, store.Bolt, treetest.Records(3, 0)).Write(true).ChangeBytes(500) })
}

func TestLostMetaPage(t *testing.T) {
	for page := range 2 {
		s := treetest.New(t, store.Bolt, treetest.Records(300, 5000)).Write(true)
		content := s.Files()[s.Path]
		clear(content[page*os.Getpagesize():][:100])
		require.NoError(t, os.WriteFile(s.Path, content, 0o666))
		out, err := s.Examine()
		require.NoError(t, err)
		assert.True(t, out.Noticed)
		assert.Equal(t, len(s.Records), out.Salvaged)
	}
}

func FuzzFile(f *testing.F) {
	treetest.Fuzz(f, treetest.New(f, store.Bolt, treetest.Records(60, 5000)).Write(true))
}

// foreign makes a database as another program would. Each bucket has its name under "name".
func foreign(t *testing.T, buckets ...string) string {
	path := filepath.Join(t.TempDir(), "other.db")
	update(t, path, func(tx *bbolt.Tx) error {
		for _, name := range buckets {
			bucket, err := tx.CreateBucket([]byte(name))
			require.NoError(t, err)
			require.NoError(t, errors.Join(bucket.Put([]byte("name"), []byte(name)), bucket.SetSequence(7)))
		}
		return nil
	})
	return path
}

func update(t *testing.T, path string, fn func(*bbolt.Tx) error) {
	db, err := bbolt.Open(path, 0o666, nil)
	require.NoError(t, err)
	require.NoError(t, errors.Join(db.Update(fn), db.Close()))
}

func TestBuckets(t *testing.T) {
	name := func(path, bucket string) (string, error) {
		r, err := bolt.OpenReader(path, kv.ReadOptions{Bucket: bucket})
		if err != nil {
			return "", err
		}
		defer r.Close()
		value, err := r.Get([]byte("name"))
		return string(value), err
	}
	got, err := name(foreign(t, "only"), "")
	require.NoError(t, err)
	assert.Equal(t, "only", got)

	path := foreign(t, "train", "test")
	got, err = name(path, "test")
	require.NoError(t, err)
	assert.Equal(t, "test", got)
	for _, bucket := range []string{"", "valid"} {
		_, err = name(path, bucket)
		assert.ErrorContains(t, err, `["test" "train"]`)
		assert.ErrorContains(t, err, "--bucket")
	}

	update(t, path, func(tx *bbolt.Tx) error {
		_, err := tx.Bucket([]byte("test")).CreateBucket([]byte("inner"))
		return err
	})
	_, err = name(path, "test")
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, `"inner" is a nested bucket`)
}

func TestSharesFileWithOtherPrograms(t *testing.T) {
	path, want := foreign(t, "only"), map[string]string{"name": "only"}
	records := treetest.Records(3000, 5000)[1500:]
	update(t, path, func(tx *bbolt.Tx) (err error) {
		for _, r := range records {
			err = errors.Join(err, tx.Bucket([]byte("only")).Put(r.Key, r.Value))
			want[string(r.Key)] = string(r.Value)
		}
		return err
	})
	update(t, path, func(tx *bbolt.Tx) (err error) {
		for i, r := range records {
			if i%3 == 0 || i > 500 && i < 900 {
				err = errors.Join(err, tx.Bucket([]byte("only")).Delete(r.Key))
				delete(want, string(r.Key))
			}
		}
		return err
	})
	w, err := bolt.OpenWriter(path, kv.Append, kv.WriteOptions{})
	require.NoError(t, err)
	require.NoError(t, errors.Join(w.Write([]byte("added"), []byte("1")), w.Close()))
	want["added"] = "1"

	r, err := bolt.OpenReader(path, kv.ReadOptions{})
	require.NoError(t, err)
	assert.Equal(t, want, treetest.Contents(t, r))
	_, err = bolt.OpenWriter(path, kv.Append, kv.WriteOptions{})
	assert.ErrorIs(t, err, kv.ErrLocked, "a reader shuts out a writer")
	require.NoError(t, r.Close())

	update(t, path, func(tx *bbolt.Tx) error {
		assert.Equal(t, len(want), tx.Bucket([]byte("only")).Stats().KeyN, "a plain store gets no extra records")
		assert.EqualValues(t, 7, tx.Bucket([]byte("only")).Sequence())
		_, err := bolt.OpenWriter(path, kv.Append, kv.WriteOptions{})
		assert.ErrorIs(t, err, kv.ErrLocked)
		return <-tx.Check()
	})
}

func BenchmarkAgainstBare(b *testing.B) {
	name := []byte("records")
	treetest.Benchmark(b, store.Bolt, treetest.Bare{
		Load: func(path string, groups [][]kv.Record, sorted bool) error {
			db, err := bbolt.Open(path, 0o666, &bbolt.Options{InitialMmapSize: 1 << 30})
			if err != nil {
				return err
			}
			for _, group := range groups {
				err = errors.Join(err, db.Update(func(tx *bbolt.Tx) error {
					bucket, err := tx.CreateBucketIfNotExists(name)
					if err == nil && sorted {
						bucket.FillPercent = 1
					}
					for i := 0; err == nil && i < len(group); i++ {
						err = bucket.Put(group[i].Key, group[i].Value)
					}
					return err
				}))
			}
			return errors.Join(err, db.Close())
		},
		Open: func(path string) (func([][]byte, func([]byte)) error, func() error, error) {
			db, err := bbolt.Open(path, 0o666, &bbolt.Options{ReadOnly: true})
			return func(keys [][]byte, fn func([]byte)) error {
				return db.View(func(tx *bbolt.Tx) error {
					cursor := tx.Bucket(name).Cursor()
					for _, key := range keys {
						_, value := cursor.Seek(key)
						fn(value)
					}
					return nil
				})
			}, db.Close, err
		},
	})
}
