package games

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
)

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
