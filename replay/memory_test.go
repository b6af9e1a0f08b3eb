package replay_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/replay"
)

func TestBatchesAreTheSameInGivenMemory(t *testing.T) {
	d := open(t, newBuffer(t, uneven...).dir)
	for name, o := range map[string]replay.SamplerOptions{
		"steps":     {},
		"sequences": {History: 2, Unroll: 1},
		"returns":   {Returns: &replay.Returns{Field: "reward", N: 3, Discount: 0.5}},
		"converted": {Convert: map[string]reader.Conversion{"reward": {DType: tensor.Float64}, "list": {Pad: true}}},
	} {
		o.Size = 2000
		plain := newSampler(t, d, o)
		var given [][]byte
		var spoil func([]byte) []byte
		o.Memory = func(size int) []byte {
			given = append(given, bytes.Repeat([]byte{0xa5}, size+8))
			return spoil(given[len(given)-1])
		}
		s := newSampler(t, d, o)

		whole := func(b []byte) []byte { return b }
		for turn, f := range []func([]byte) []byte{
			whole, func(b []byte) []byte { return b[1:] }, func(b []byte) []byte { return b[:8] }, func([]byte) []byte { return nil }, whole,
		} {
			given, spoil = nil, f
			want, got := next(t, plain), next(t, s)
			inPlace := false
			for _, memory := range given {
				inPlace = inPlace || &memory[0] == &got.Field("obs").Bytes()[0]
			}
			require.Equal(t, turn%4 == 0, inPlace, "%s, turn %d", name, turn)

			// A clone must not need the memory.
			got = got.Clone()
			for _, memory := range given {
				clear(memory)
			}
			for _, field := range []string{"obs", "reward", "note", "list"} {
				require.True(t, want.Field(field).Equal(got.Field(field)), "%s: %s", name, field)
				require.True(t, want.Next == nil || want.Next.Field(field).Equal(got.Next.Field(field)), "%s: next %s", name, field)
			}
			require.Equal(t, want.EpisodeID(7), got.EpisodeID(7))
		}
	}
}
