package episodes

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKeysSortByStep(t *testing.T) {
	var keys []string
	for _, step := range []int{0, 9, 10, 999, 1000, 9999, 10000, 1 << 20} {
		key := Key("g", step)
		id, got, ok := ParseKey(key)
		assert.Equal(t, []any{"g", step, true, step == 0}, []any{id, got, ok, Starts(key)})
		keys = append(keys, key)
	}
	assert.Equal(t, []string{"g/000", "g/009", "g/010", "g/999", "g/a1000", "g/a9999", "g/b10000", "g/d1048576"}, keys)
	assert.True(t, slices.IsSorted(keys))
}

func FuzzParseKey(f *testing.F) {
	for _, key := range []string{Key("g", 7), Key("g", 12345), "", "/000", "g/1", "g/1000", "g/a0999", "g/b1000", "g/+12", "a/b/000"} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		if id, step, ok := ParseKey(key); ok {
			require.Equal(t, key, Key(id, step))
		}
	})
}

func TestIDs(t *testing.T) {
	var all []string
	for range 50 {
		ids, start := NewIDs(), len(all)
		for range 200 {
			all = append(all, ids.Next())
		}
		require.True(t, slices.IsSorted(all[start:]))
		require.Len(t, all[start], 10)
		require.NoError(t, CheckID(all[start]))
	}
	var ids IDs
	ids.Follow("00000000zz")
	assert.Greater(t, ids.Next(), "000040000z")
	assert.Less(t, ids.Next(), "000K000000")
	slices.Sort(all)
	assert.Len(t, slices.Compact(all), 50*200)
	for _, id := range []string{"", "a/b", "a\n", "\xff", "!larder", strings.Repeat("x", MaxIDSize+1)} {
		assert.Error(t, CheckID(id), id)
	}
}
