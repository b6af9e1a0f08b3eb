package edittest

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	_ "github.com/larderdb/larder/backends/badger"
	_ "github.com/larderdb/larder/backends/bolt"
	_ "github.com/larderdb/larder/backends/csvfile"
	_ "github.com/larderdb/larder/backends/lmdb"
	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/writer"
)

func TestEveryBackendCanBeEdited(t *testing.T) {
	for _, backend := range []string{store.CSV, store.Bolt, store.Badger, store.LMDB} {
		if _, err := store.Lookup(backend); err != nil {
			continue // LMDB needs a build tag
		}
		for _, layout := range []string{"one store", "named", "shards"} {
			t.Run(backend+"/"+layout, func(t *testing.T) {
				path := t.TempDir()
				target, options := filepath.Join(path, "train"+store.Extension(backend)), []writer.Option{writer.Backend(backend)}
				switch layout {
				case "one store":
					path = target
				case "shards":
					target, options = path, append(options, writer.Shards("w", 1))
				}
				fill(t, target, []string{"a0", "a1", "a2"}, options...)

				_, err := edit.Delete(t.Context(), path, edit.Keys("a1"))
				require.NoError(t, err)
				_, err = edit.UpdateFunc(t.Context(), path, nextVersion, edit.Keys("a2"))
				require.NoError(t, err)
				_, err = compactAnew(t.Context(), path)
				require.NoError(t, err)
				got, produced := content(t, path)
				require.Equal(t, []string{"a0=0", "a2=1"}, got)
				require.Equal(t, 3, produced)
			})
		}
	}
}
