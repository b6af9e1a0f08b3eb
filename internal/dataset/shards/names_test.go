package shards

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseName(t *testing.T) {
	id := strings.Repeat("a", 32)
	for name, want := range map[string]shardName{
		"train.bin":                              {backend: "binfile", stem: "train"},
		"w-00001.bin":                            {backend: "binfile", stem: "w-00001"},
		"w-000001.npy":                           {backend: "binfile", stem: "w-000001"},
		"a-b-000012.csv":                         {backend: "csv", stem: "a-b-000012", writer: "a-b", serial: 12},
		"w-000002-30-" + id + ".bin":             {backend: "binfile", stem: "w-000002", writer: "w", serial: 2, id: id, records: 30},
		"photos-30-" + id + ".bin":               {backend: "binfile", stem: "photos-30-" + id},
		"w-000002.mixed.e0123456789ab.bin":       {backend: "binfile", stem: "w-000002", output: true},
		"x.e0123456789ab-1234567-" + id + ".bin": {backend: "binfile", stem: "x", output: true, id: id, records: 1234567},
	} {
		require.Equal(t, want, parseName(name), name)
	}
}

func FuzzObjectName(f *testing.F) {
	f.Add("worker-000007", uint32(12), uint32(300))
	f.Fuzz(func(t *testing.T, writer string, serial, records uint32) {
		parseName(writer)
		if writer == "" || strings.ContainsAny(writer, `/\`) {
			return
		}
		stem, id := writerStem(writer, int(serial>>1)), strings.Repeat("a", 32)
		want := shardName{backend: "binfile", stem: stem, writer: writer, serial: int(serial >> 1), id: id, records: int(records >> 1)}
		require.Equal(t, want, parseName(objectName(stem, want.records, id)))
	})
}
