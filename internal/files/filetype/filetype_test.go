package filetype_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/arrow"
	"github.com/larderdb/larder/format/csvtable"
	"github.com/larderdb/larder/format/jsonl"
	"github.com/larderdb/larder/format/npy"
	"github.com/larderdb/larder/format/parquet"
	"github.com/larderdb/larder/internal/files/filetype"
	"github.com/larderdb/larder/internal/test/tabletest"
)

func failure[T any](_ T, err error) error { return err }

func TestFormatsSayWhatAFileIs(t *testing.T) {
	for words, content := range map[string]string{
		"is empty":  "",
		"HTML":      "\ufeff\n<!DOCTYPE html>\n<html>Sign in</html>\n",
		"Git LFS":   "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n",
		"with zstd": "\x28\xb5\x2f\xfd\x20\x01\x09\x00\x00x",
	} {
		path := tabletest.File(t, "input", content)
		for _, err := range []error{
			failure(npy.Open(path)),
			failure(arrow.Open(path, arrow.ReadOptions{})), failure(parquet.Open(path, parquet.ReadOptions{})),
			failure(csvtable.Open(path, csvtable.ReadOptions{})), failure(jsonl.Open(path, jsonl.ReadOptions{})),
		} {
			require.ErrorContains(t, err, path)
			require.ErrorContains(t, err, words)
		}
	}
}

func TestOtherKinds(t *testing.T) {
	require.ErrorContains(t, filetype.NotA("x", []byte("[\n  {\"a\": 1}]")), "JSON array")
	require.ErrorContains(t, filetype.NotA("x", []byte("\x80\x04\x95")), "pickle")
	require.ErrorContains(t, filetype.NotA("x", []byte("PK\x03\x04"+strings.Repeat("\x00", 26)+"model/data.pkl")), "pickle")
}

func TestTextThatOnlyLooksAlike(t *testing.T) {
	for _, head := range []string{"<header>,b\n", "version,size\n", "BZh,x\n"} {
		require.ErrorContains(t, filetype.NotA("x", []byte(head)), "it starts with")
	}
}
