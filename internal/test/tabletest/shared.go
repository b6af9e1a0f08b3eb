package tabletest

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/testenv"
)

type sharedCase struct {
	Args    []string
	Errors  []string `json:"error_mentions"`
	Records []map[string]struct {
		DType  tensor.DType
		Shape  []int
		Base64 []byte
		Text   string
	}
}

// Shared opens foreign files by name and compares them with what is expected of them.
func Shared(t *testing.T, open func(path string) (format.Source, error), names ...string) {
	data, err := os.ReadFile(testenv.Shared(t, "files/expected.json"))
	require.NoError(t, err)
	var cases []sharedCase
	require.NoError(t, json.Unmarshal(data, &cases))
	for _, name := range names {
		i := slices.IndexFunc(cases, func(c sharedCase) bool { return c.Args[0] == name })
		require.GreaterOrEqual(t, i, 0, name)
		got, err := Read(open(testenv.Shared(t, "files/"+name)))
		if len(cases[i].Errors) > 0 {
			require.Error(t, err, name)
			for _, word := range cases[i].Errors {
				require.Contains(t, strings.ToLower(err.Error()), word)
			}
			continue
		}
		require.NoError(t, err)
		want := Table{Schema: got.Schema}
		for _, record := range cases[i].Records {
			require.Len(t, got.Schema, len(record))
			sample := format.Sample{}
			for field, v := range record {
				if sample[field] = tensor.Text(v.Text); v.DType != tensor.String {
					sample[field], err = tensor.FromBytes(v.DType, v.Base64, v.Shape...)
					require.NoError(t, err)
				}
			}
			want.Samples = append(want.Samples, sample)
		}
		RequireEqual(t, want, got)
	}
}
