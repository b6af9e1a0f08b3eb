//go:build unix

package all_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/larderdb/larder/backends/all"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// eachBackend runs test on each backend of checked stores that the build has.
func eachBackend(t *testing.T, test func(t *testing.T, b store.Backend, create func(path string) store.Writer)) {
	for _, name := range store.Known {
		b, err := store.Lookup(name)
		if err != nil || name == store.SingaText {
			continue
		}
		t.Run(name, func(t *testing.T) {
			test(t, b, func(path string) store.Writer {
				w, err := b.OpenWriter(t.Context(), path, kv.Create, kv.WriteOptions{Checked: true})
				require.NoError(t, err)
				require.NoError(t, w.Write([]byte("a"), []byte("1")))
				require.NoError(t, w.Flush())
				return w
			})
		})
	}
}

func TestAWriterWhoseStoreIsLostFails(t *testing.T) {
	eachBackend(t, func(t *testing.T, b store.Backend, create func(string) store.Writer) {
		for _, accident := range []string{"removed", "replaced", "overwritten"} {
			if accident == "overwritten" && !store.IsLog(b.Name) {
				continue
			}
			path, other := filepath.Join(t.TempDir(), "store"), filepath.Join(t.TempDir(), "other")
			w := create(path)
			require.NoError(t, create(other).Close())
			content, _ := os.ReadFile(other) // a directory has none
			switch accident {
			case "removed":
				require.NoError(t, os.RemoveAll(path))
			case "replaced":
				require.NoError(t, os.RemoveAll(path))
				require.NoError(t, os.Rename(other, path))
			case "overwritten":
				require.NoError(t, os.WriteFile(path, content, 0o666))
			}

			require.NoError(t, w.Write([]byte("b"), []byte("2")))
			assert.ErrorContains(t, w.Flush(), path, accident)
			assert.Error(t, w.Close(), accident)
			assert.NoFileExists(t, path+".index")
			if accident != "removed" {
				r, err := b.OpenReader(t.Context(), path, kv.ReadOptions{})
				require.NoError(t, err)
				assert.Equal(t, 1, r.Len(), "the other store is untouched")
				require.NoError(t, r.Close())
			}
		}
	})
}

func TestAWriterOutlivesAChangeOfDirectory(t *testing.T) {
	eachBackend(t, func(t *testing.T, b store.Backend, create func(string) store.Writer) {
		if b.Name == store.Badger {
			return // the engine opens new files by the relative path
		}
		t.Chdir(t.TempDir())
		w := create("store")
		t.Chdir(t.TempDir())
		require.NoError(t, w.Write([]byte("b"), []byte("2")))
		require.NoError(t, w.Close())
	})
}

func TestAKeyHasItsRecordsNumber(t *testing.T) {
	eachBackend(t, func(t *testing.T, b store.Backend, create func(string) store.Writer) {
		path := filepath.Join(t.TempDir(), "store")
		w := create(path)
		for _, key := range []string{"z", "", kv.ReservedPrefix + "x", "m"} {
			require.NoError(t, w.Write([]byte(key), nil))
		}
		require.NoError(t, w.Close())
		r, err := b.OpenReader(t.Context(), path, kv.ReadOptions{})
		require.NoError(t, err)
		defer r.Close()
		for _, key := range []string{"a", "m", "z"} {
			n, err := r.(store.KeyNumberer).Number([]byte(key))
			require.NoError(t, err)
			record, err := r.At(n)
			require.NoError(t, err)
			assert.Equal(t, key, string(record.Key))
		}
		for _, key := range []string{"", "b", kv.ReservedPrefix + "x"} {
			_, err := r.(store.KeyNumberer).Number([]byte(key))
			assert.ErrorIs(t, err, kv.ErrNotFound, key)
		}
	})
}
