package catalog_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/kv"
)

var schema = format.Schema{{Name: "x", DType: tensor.Int32, Shape: []int{-1, 2}}, {Name: "y", DType: tensor.Bool}, {Name: "z"}}

func written(t testing.TB) (all []kv.Record) {
	var c catalog.Catalog
	add := func(records []kv.Record, err error) {
		require.NoError(t, err)
		require.NoError(t, c.Add("s", records...))
		all = append(all, records...)
	}
	r, err := catalog.SchemaRecord(schema)
	add([]kv.Record{r}, err)
	add(c.MetadataRecords(map[string]string{"a": "1", "b": "2"}))
	add(c.EncodingRecords([]byte("one"), catalog.Recipe{Level: 3}))
	add(c.EncodingRecords([]byte("two"), catalog.Recipe{Level: 9, Codecs: map[string]string{"x": "zstd"}, Samples: 7, Final: true}))
	add(c.MetadataRecords(map[string]string{"a": "1"}))
	add(c.MetadataRecords(map[string]string{"a": "1", "b": "3"}))
	return all
}

func TestStoredForm(t *testing.T) {
	var got []string
	for _, r := range written(t) {
		got = append(got, string(r.Key)+" "+string(r.Value))
	}
	require.Equal(t, []string{
		`!larder/schema [{"name":"x","dtype":"int32","shape":[-1,2]},{"name":"y","dtype":"bool","shape":[]},{"name":"z","dtype":"any","shape":[]}]`,
		`!larder/metadata/000001 {"a":"1","b":"2"}`,
		`!larder/encoding/000001 one`,
		`!larder/recipe/000001 {"level":3,"samples":0,"final":false}`,
		`!larder/encoding/000002 two`,
		`!larder/recipe/000002 {"level":9,"codecs":{"x":"zstd"},"samples":7,"final":true}`,
		`!larder/metadata/000002 {"b":"3"}`,
	}, got)
}

func TestAddTakesAnyOrderAndPassesOverUnknownKeys(t *testing.T) {
	records := append(written(t), kv.Record{Key: []byte("!larder/later/000009")}, kv.Record{Key: []byte("!larder/encoding/3")})
	slices.Reverse(records)
	var c catalog.Catalog
	require.NoError(t, c.Add("s", records...))
	require.Equal(t, schema, c.Schema)
	require.Equal(t, map[string]string{"a": "1", "b": "3"}, c.Metadata)
	require.Equal(t, []catalog.Encoding{{Number: 1, Definition: []byte("one")}, {Number: 2, Definition: []byte("two")}}, c.Encodings)
}

func TestNonsenseIsDamage(t *testing.T) {
	for _, key := range []string{"!larder/schema", "!larder/metadata/000001", "!larder/recipe/000001"} {
		for _, value := range []string{"", "null", "[1]", `{"level":[]}`} {
			err := new(catalog.Catalog).Add("s.bin", kv.Record{Key: []byte(key), Value: []byte(value)})
			require.ErrorIs(t, err, kv.ErrCorrupt, "%s %s", key, value)
			require.ErrorContains(t, err, key)
		}
	}
}

func FuzzAdd(f *testing.F) {
	for _, r := range written(f) {
		f.Add(r.Key, r.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		var c catalog.Catalog
		if c.Add("s", kv.Record{Key: key, Value: value}) == nil && c.Schema != nil {
			require.NoError(t, c.Schema.Validate())
		}
	})
}
