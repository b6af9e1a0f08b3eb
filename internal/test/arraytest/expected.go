package arraytest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/test/testenv"
)

// Expected checks the cases of the foreign files whose first file matches a
// pattern. It leaves out errors that come from putting arrays together, which is
// the importer's work.
func Expected(t *testing.T, open OpenFunc, pattern string) {
	list := testenv.Shared(t, "files/expected.json")
	text, err := os.ReadFile(list)
	require.NoError(t, err)
	var cases []struct {
		Args     []string
		About    string
		Records  []map[string]json.RawMessage
		ByKey    map[string]value `json:"by_key"`
		Mentions []string         `json:"error_mentions"`
	}
	require.NoError(t, json.Unmarshal(text, &cases))
	ran := 0
	for _, c := range cases {
		if match, _ := filepath.Match(pattern, c.Args[0]); !match || c.Mentions != nil && (len(c.Args) > 1 || slices.Contains(c.Mentions, "--fields")) {
			continue
		}
		ran++
		t.Run(c.About, func(t *testing.T) {
			if c.Mentions != nil {
				err := Drain(open, filepath.Join(filepath.Dir(list), c.Args[0]))
				require.Error(t, err)
				for _, word := range c.Mentions {
					require.Contains(t, strings.ToLower(err.Error()), word)
				}
				return
			}
			arrays := map[string]format.Array{}
			for _, file := range c.Args {
				if strings.HasPrefix(file, "--") {
					break
				}
				for _, a := range Open(t, open, filepath.Join(filepath.Dir(list), file)).Arrays() {
					if arrays[a.Field().Name] = a; a.Field().Name == "" {
						arrays[strings.TrimSuffix(file, filepath.Ext(file))] = a
					}
				}
			}
			for name, v := range c.ByKey {
				require.Contains(t, arrays, name)
				Equal(t, v.tensor(t), arrays[name])
			}
			for i, record := range c.Records {
				for name, raw := range record {
					var v value
					require.NoError(t, json.Unmarshal(raw, &v))
					require.Contains(t, arrays, name)
					require.Equal(t, len(c.Records), arrays[name].Field().Shape[0])
					row, err := arrays[name].Rows(i, i+1)
					require.NoError(t, err)
					require.True(t, v.tensor(t).Equal(row.Row(0)), "record %d, field %q", i, name)
				}
			}
		})
	}
	require.NotZero(t, ran)
}
