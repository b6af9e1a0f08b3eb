package treetest

import (
	"maps"
	"slices"
	"testing"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
	"github.com/stretchr/testify/require"
)

// Fuzz writes the fuzzer's bytes over a place in a store's files. Whatever the
// store then holds, reading it must end, and the process must live.
func Fuzz(f *testing.F, seed *Subject) {
	files := seed.Files()
	paths := slices.Sorted(maps.Keys(files))
	for i, path := range paths {
		for at := 0; at < len(files[path]); at += 4096 {
			f.Add(uint8(i), uint32(at+8), files[path][at/2:][:8])
		}
	}
	f.Fuzz(func(t *testing.T, file uint8, at uint32, patch []byte) {
		path := paths[int(file)%len(paths)]
		content := slices.Clone(files[path])
		copy(content[at%uint32(len(content)):], patch)
		Rewrite(t, path, content)
		defer Rewrite(t, path, files[path])

		_, _ = seed.Walk(t.Context(), seed.Path, kv.ReadOptions{}, func(store.Piece) error { return nil })
		r, err := seed.OpenReader(t.Context(), seed.Path, kv.ReadOptions{})
		if err != nil {
			return
		}
		defer r.Close()
		for record, err := range r.Scan(nil) {
			if err == nil && r.Info().ID != "" {
				require.True(t, slices.ContainsFunc(seed.Records, func(want kv.Record) bool {
					return slices.Equal(want.Key, record.Key) && slices.Equal(want.Value, record.Value)
				}), "a record that was never written")
			}
		}
		for i, record := range seed.Records {
			_, _ = r.At(i)
			_, _ = r.Get(record.Key)
		}
	})
}
