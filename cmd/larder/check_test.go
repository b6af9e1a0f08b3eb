package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/backends"
	"github.com/larderdb/larder/check"
	"github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/kv"
)

// damagedZoo makes zoo.bin with one byte changed in the record of the hen.
func damagedZoo(t *testing.T) {
	zoo(t)
	data := []byte(read(t, "zoo.bin"))
	data[strings.Index(string(data), "hen")+16] ^= 1
	write(t, "zoo.bin", string(data))
}

func TestVerifyNamesTheDamage(t *testing.T) {
	damagedZoo(t)
	o := runContext(t.Context(), "", "verify", "zoo.bin")
	require.Equal(t, exitFailure, o.code)
	require.Regexp(t, `^zoo.bin.*"hen".*\n$`, o.stdout)
	require.Contains(t, o.stderr, "damaged in 1 place")

	var report check.Report
	o = runContext(t.Context(), "", "verify", "zoo.bin", "--json")
	require.Equal(t, exitFailure, o.code)
	require.NoError(t, json.Unmarshal([]byte(o.stdout), &report))
	require.Equal(t, 2, report.Records)
	require.Equal(t, "hen", report.Problems[0].Key)
}

func TestDamageIsNeverPassedOn(t *testing.T) {
	damagedZoo(t)
	for _, line := range []string{
		"get zoo.bin hen", "get zoo.bin hen --raw", "export zoo.bin out.npz", "export zoo.bin out.jsonl",
		"import zoo.bin out.bolt", "import zoo.bin out.bin --level 1", "bench zoo.bin",
	} {
		fails(t, exitFailure, line, "zoo.bin", "hen", "larder repair")
	}
}

func TestRepair(t *testing.T) {
	damagedZoo(t)
	remotetest.NewMock(t)
	before := read(t, "zoo.bin")
	for _, dest := range []string{"mended.bin", "mended.bolt", "s3://bucket/mended"} {
		require.Regexp(t, `"hen".*\ncopied 2 records to `+dest, ok(t, "repair zoo.bin "+dest).stdout)
		require.Equal(t, dest+" is sound: 2 records\n", ok(t, "verify "+dest).stdout)
		require.ElementsMatch(t, []string{"cat legs=4 weight=3.5", "ant legs=6 weight=0.001"}, dump(t, dest))
	}
	fails(t, exitFailure, "repair zoo.bin mended.bin", "--force")
	fails(t, exitFailure, "repair zoo.bin zoo.bin --force", "both the input and the output")
	fails(t, exitFailure, "repair zoo.bin zoo.csv --force", "not a store")
	require.Contains(t, ok(t, "repair mended.bolt mended.bin --force").stdout, "found no damage")
	require.Equal(t, before, read(t, "zoo.bin"))
}

func TestVerifyTellsOfRepeatsAndPlainStores(t *testing.T) {
	zoo(t)
	ok(t, "import zoo.bin folder --shard-size 1MB")
	ok(t, "import zoo.bin folder --append")
	require.Regexp(t, `(?s)key "cat" repeats one in folder.*sound: 6 records`, ok(t, "verify folder").stdout)

	w, err := backends.OpenWriter(t.Context(), "plain.bin", kv.Create, backends.WriteOptions{})
	require.NoError(t, err)
	require.NoError(t, w.Write([]byte("k"), []byte("v")))
	require.NoError(t, w.Close())
	require.Regexp(t, `^no checksums.*\nplain.bin is sound: 1 record\n$`, ok(t, "verify plain.bin").stdout)
}

func TestAFileCutShortIsNotReadInSilence(t *testing.T) {
	zoo(t)
	whole := read(t, "zoo.bin")
	write(t, "cut.bin", whole[:strings.Index(whole, "ant")+5])
	for _, line := range []string{"info @", "ls @", "export @ - --to csv --key name", "import @ copy.bin --force", "import @ recoded.bin --level 1 --force"} {
		require.Empty(t, ok(t, strings.Replace(line, "@", "zoo.bin", 1)).stderr, line)
		require.Regexp(t, `^larder: note: cut.bin ends in an unfinished write.*\n$`, ok(t, strings.Replace(line, "@", "cut.bin", 1)).stderr, line)
	}
}
