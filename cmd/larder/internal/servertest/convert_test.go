package servertest

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/check"
	"github.com/larderdb/larder/cmd/larder/internal/convert"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/writer"
)

// The command line's import, export and repair, with a URL on either side.
func TestConvertAtURLs(t *testing.T) {
	onBoth(t, func(t *testing.T, _, url string) {
		load := func(table, dest string, add bool) error {
			_, err := convert.Import(t.Context(), []string{convert.Stdio}, dest, convert.ImportOptions{
				Options: convert.Options{Key: "name"}, Append: add, Stdin: strings.NewReader("name,legs\n" + table),
			})
			return err
		}
		require.NoError(t, load("cat,4\n", url+"/zoo", false))
		require.ErrorContains(t, load("ant,6\n", url+"/zoo", false), "--append")
		require.NoError(t, load("hen,2\n", url+"/zoo", true))

		require.ErrorContains(t, load("eel,0\neel,0\n", url+"/twice", false), "already exists")
		_, err := check.Verify(t.Context(), url+"/twice", check.Options{})
		require.ErrorIs(t, err, fs.ErrNotExist)

		report, err := convert.Repair(t.Context(), url+"/zoo", url+"/copy", check.Options{})
		require.NoError(t, err)
		require.True(t, report.OK())
		var out strings.Builder
		_, err = convert.Export(t.Context(), url+"/copy", convert.Stdio, convert.ExportOptions{Options: convert.Options{Key: "name"}, To: "jsonl", Stdout: &out})
		require.NoError(t, err)
		require.Equal(t, `{"name":"cat","legs":4}`+"\n"+`{"name":"hen","legs":2}`+"\n", out.String())
	})
}

func TestImportListsItsDestinationOnce(t *testing.T) {
	url, gate := onGatedS3(t)
	listings := func(open func()) int {
		gate.Take()
		open()
		return gate.Take().Requests["LIST"]
	}
	load := func() {
		_, err := convert.Import(t.Context(), []string{convert.Stdio}, url, convert.ImportOptions{Append: true, Stdin: strings.NewReader("legs\n4\n")})
		require.NoError(t, err)
	}
	load()

	reading := listings(func() { openCold(t, url) })
	writing := listings(func() {
		w, err := writer.Open(url, kv.Append, writer.Shards("other", 0))
		require.NoError(t, err)
		require.NoError(t, w.Put("k", writer.Sample{"legs": tensor.Scalar(int64(2))}))
		require.NoError(t, w.Close())
	})
	require.Positive(t, reading)
	require.LessOrEqual(t, listings(load), reading+writing)
}
