package stream

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/tabletest"
)

func TestShardsThatSettledTheirSchemasApartFollowEachOther(t *testing.T) {
	var parts []Part
	for _, sample := range []format.Sample{
		{"ids": tensor.Scalar(int64(1)), "text": tensor.Text("a")},
		{"ids": tensor.New([]int64{2, 3}), "text": tensor.Text(""), "text.valid": tensor.Scalar(false)},
	} {
		schema, err := format.SchemaOf(sample)
		require.NoError(t, err)
		parts = append(parts, Part{Source: tabletest.Table{Schema: schema, Samples: []format.Sample{sample}}.Source(), Guessed: true})
	}
	ShareLists(parts)
	got, err := tabletest.Read(Join(parts))
	require.NoError(t, err)
	require.Equal(t, `"ids" int64[-1] [1] [2,3]; "text" string[] "a" ""; "text.valid" bool[] true false`, got.String())
}
