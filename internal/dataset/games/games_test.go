package games

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
)

func TestKeysSortByPly(t *testing.T) {
	var keys []string
	for _, ply := range []int{0, 9, 10, 999, 1000, 9999, 10000, kzero.MaxGameLength} {
		key := Key("g", ply)
		id, got, ok := ParseKey(key)
		assert.Equal(t, []any{"g", ply, true, ply == 0}, []any{id, got, ok, Starts(key)})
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
		if id, ply, ok := ParseKey(key); ok {
			require.Equal(t, key, Key(id, ply))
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

func TestPackLowestBitFirst(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for n := range 140 {
		bools, want := make([]bool, n), make([]byte, (n+7)/8)
		for i := range bools {
			if bools[i] = random.IntN(2) == 1; bools[i] {
				want[i/8] |= 1 << (i % 8)
			}
		}
		packed, unpacked := slices.Repeat([]byte{0xff}, len(want)), slices.Repeat([]bool{true}, n)
		Pack(packed, bools)
		Unpack(unpacked, packed)
		require.Equal(t, want, packed)
		require.Equal(t, bools, unpacked)
	}
}

func TestDescription(t *testing.T) {
	want := Description{kzero.Spec{Name: "toy", PlaneShape: []int{1, 2, 2}, PolicyShape: []int{4}}, []string{"heat"}}
	got, err := Describe(want.Metadata())
	require.NoError(t, err)
	assert.Equal(t, want, got)

	planes, err := Planes(want.Metadata(), []byte{0b1001})
	require.NoError(t, err)
	assert.True(t, planes.Equal(tensor.New([]bool{true, false, false, true}, 1, 2, 2)))
	_, err = Planes(want.Metadata(), nil)
	assert.ErrorContains(t, err, "take 1 bytes, not 0")

	_, err = Describe(map[string]string{MetadataKey: `{"version": 2, "game": 5}`})
	assert.ErrorIs(t, err, kv.ErrVersion)
	for _, text := range []string{"", "yes", "{}", `{"version": 1}`} {
		_, err = Describe(map[string]string{MetadataKey: text})
		assert.Error(t, err, text)
	}
}

func FuzzDescribe(f *testing.F) {
	spec := kzero.Spec{Name: "toy", PlaneShape: []int{2, 3}, InputScalars: 1, PolicyShape: []int{4}}
	f.Add(Description{Spec: spec, Extra: []string{"more"}}.Metadata()[MetadataKey])
	f.Fuzz(func(t *testing.T, text string) {
		d, err := Describe(map[string]string{MetadataKey: text})
		if err != nil {
			return
		}
		again, err := Describe(d.Metadata())
		require.NoError(t, err)
		require.True(t, d.Equal(again.Spec) && d.Schema().Equal(again.Schema()))
	})
}
