package main

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/replay"
)

func writePNG(t *testing.T, side int, paths ...string) {
	var file bytes.Buffer
	require.NoError(t, png.Encode(&file, image.NewGray(image.Rect(0, 0, side, side))))
	for _, path := range paths {
		write(t, path, file.String())
	}
}

func TestSourcesAreJoinedByTheirKeys(t *testing.T) {
	scratch(t)
	write(t, "a.csv", "id,text\n1,one\n2,two\n")
	write(t, "more.csv", "id,text\n3,three\n")
	write(t, "b.jsonl", `{"id":"3","n":30}`+"\n"+`{"id":"9","n":90}`+"\n"+`{"id":"2","n":20}`+"\n"+`{"id":"1","n":10}`)
	require.Contains(t, ok(t, "import a.csv b.jsonl more.csv all.bin --key id --fields id,text,n").stderr, "left out 1 record of b.jsonl")
	require.Equal(t, []string{`1 id=1 n=10 text=one`, `2 id=2 n=20 text=two`, `3 id=3 n=30 text=three`}, unquoted(dump(t, "all.bin")))
	fails(t, exitFailure, "import b.jsonl a.csv x.bin --key id", "record 0 of b.jsonl", `a.csv has no record with the key "3"`)
	write(t, "twice.csv", "id,n\n1,1\n1,2\n")
	fails(t, exitFailure, "import a.csv twice.csv x.bin --key id", "twice.csv", `"1" appears twice`)
	write(t, "null.csv", "id,n\n1,1\n,2\n")
	fails(t, exitFailure, "import null.csv x.bin --key id --nulls mask", "record 1", "empty")

	// A folder's images and a store's records have keys of their own.
	writePNG(t, 1, "pics/a.png", "pics/b.png")
	write(t, "labels.csv", "file,label\nb.png,2\na.png,1\n")
	require.Empty(t, ok(t, "import labels.csv pics pics.bin --key file --fields label,image").stderr)
	require.Equal(t, []any{1.0, 2.0}, column(t, "pics.bin", "label"))
	require.Contains(t, ok(t, "import pics a.csv renamed.bin --key id").stderr, "paired by position")
}

func unquoted(lines []string) []string {
	return strings.Split(strings.ReplaceAll(strings.Join(lines, "\n"), `"`, ""), "\n")
}

func TestFoldersOfParts(t *testing.T) {
	scratch(t)
	write(t, "t/year=2024/tag=a%2Fb/part-10.jsonl", `{"x":3}`)
	write(t, "t/year=2024/tag=a%2Fb/part-2.jsonl", `{"x":2}`)
	write(t, "t/year=999/tag=__HIVE_DEFAULT_PARTITION__/part-0-c000.json", `{"x":1}`)
	write(t, "t/_SUCCESS", "")
	write(t, "t/run.log", "text")
	require.Contains(t, ok(t, "import t t.bin").stderr, "1 .log")
	require.Equal(t, `{"x":1,"year":999,"tag":null}
{"x":2,"year":2024,"tag":"a/b"}
{"x":3,"year":2024,"tag":"a/b"}
`, ok(t, "export t.bin - --to jsonl").stdout)
	ok(t, "import t years.bin --fields year --where x>1")
	require.Equal(t, []any{2024.0, 2024.0}, column(t, "years.bin", "year"))

	write(t, "splits/train-00000.csv", "x\n1\n")
	write(t, "splits/validation-00000.csv", "x\n2\n")
	fails(t, exitFailure, "import splits x.bin", "more than one split")
	write(t, "apart/users.csv", "x\n1\n")
	write(t, "apart/items.csv", "y\n2\n")
	fails(t, exitFailure, "import apart x.bin", "no field in common")
	write(t, "sounds/a.wav", "RIFF")
	o := runContext(t.Context(), "", "import", "sounds", "x.bin")
	require.Contains(t, o.stderr, "1 .wav")
	require.NotContains(t, o.stderr, "PNG")
}

func TestManyPartsSayAThingOnce(t *testing.T) {
	scratch(t)
	for i := range 20 {
		write(t, fmt.Sprintf("t/%d.jsonl", i), strings.Repeat(`{"s":null}`+"\n", i+1)+`{"s":"a"}`)
	}
	notes := ok(t, "import t t.bin").stderr
	require.Equal(t, 4, strings.Count(notes, "\n"), notes)
	require.Contains(t, notes, "in 16 more of the sources")
}

func TestNullsAcrossCommands(t *testing.T) {
	scratch(t)
	const rows = `{"n":1,"tags":["a",null]}` + "\n" + `{"n":null,"tags":null}` + "\n"
	write(t, "nulls.jsonl", rows)
	write(t, "full.jsonl", `{"n":2,"tags":[]}`+"\n")
	fails(t, exitFailure, "import nulls.jsonl x.bin", "line 2", "--nulls mask")
	ok(t, "import nulls.jsonl t.bin --nulls mask")
	require.Empty(t, ok(t, "import full.jsonl t.bin --append").stderr)
	require.Equal(t, rows+read(t, "full.jsonl"), ok(t, "export t.bin - --to jsonl").stdout)
	require.Equal(t, "n\n1\n\"\"\n2\n", ok(t, "export t.bin - --to csv --fields n").stdout)
	require.Equal(t, "n\n1\n2\n", ok(t, "export t.bin - --to csv --fields n --where n<=2").stdout)

	// A part of nothing but nulls does not slip zeros in among another's integers.
	write(t, "none.jsonl", `{"n":null,"tags":[]}`)
	fails(t, exitFailure, "import none.jsonl full.jsonl x.bin", "--nulls mask")
	write(t, "tagged.jsonl", `{"n":2,"tags":["a"]}`)
	ok(t, "import tagged.jsonl full.bin")
	fails(t, exitFailure, "import nulls.jsonl full.bin --append --nulls mask", `"n.valid"`, "new store")

	// A mask that a program wrote becomes nulls only if that hides no value.
	valid := format.ArrayOf("x.valid", tensor.New([]bool{false, true}), nil)
	save(t, "zero.npz", ramp[int64]("x", 0, 2), valid)
	save(t, "five.npz", ramp[int64]("x", 5, 2), valid)
	ok(t, "import zero.npz zero.bin")
	ok(t, "import five.npz five.bin")
	require.Equal(t, `{"x":null}`+"\n"+`{"x":1}`+"\n", ok(t, "export zero.bin - --to jsonl").stdout)
	require.Equal(t, "x,x.valid\n5,false\n6,true\n", ok(t, "export five.bin - --to csv").stdout)
}

func TestWhereOnImportAndExport(t *testing.T) {
	zoo(t)
	ok(t, "import zoo.bin some.bin --where legs>2 --where weight<1 --fields legs")
	require.Equal(t, []string{"ant legs=6"}, dump(t, "some.bin"))
	require.Contains(t, ok(t, "export zoo.bin some.npz --where legs>2 --key name").stdout, "2 records")
	ok(t, "import some.npz back.bin --key name --fields legs")
	require.Equal(t, []string{"cat legs=4", "ant legs=6"}, dump(t, "back.bin"))
	fails(t, exitFailure, "import zoo.csv x.bin --where wings=2", "--where", "wings")
	fails(t, exitFailure, "export zoo.bin x.csv --where legs=many", "--where", "many")
}

func TestEpisodesFromGroupsAndFiles(t *testing.T) {
	scratch(t)
	ended := func(name string, steps ...bool) format.Array { return format.ArrayOf(name, tensor.New(steps), nil) }
	save(t, "demos.npz",
		ramp[int64]("data/demo_10/obs/x", 5, 1), ended("data/demo_10/terminal", false),
		ramp[int64]("data/demo_2/obs/x", 0, 2), ended("data/demo_2/terminal", false, true), ramp[int64]("mask/train", 0, 7))
	save(t, "one.npz", ramp[int64]("obs/x", 7, 3), ended("terminal", false, false, true))
	require.Contains(t, ok(t, "import demos.npz one.npz steps.bin --episodes").stderr, "left out 1 array")
	ok(t, "import steps.bin copy.bin --level 1")
	ok(t, "import one.npz copy.bin --episodes --append")
	require.Equal(t, []any{0.0, 1.0, 5.0, 7.0, 8.0, 9.0}, column(t, "steps.bin", "obs/x"))

	ds, err := replay.Open(t.Context(), "copy.bin")
	require.NoError(t, err)
	defer ds.Close()
	var terminal []bool
	for episode, err := range ds.Episodes(t.Context()) {
		require.NoError(t, err)
		terminal = append(terminal, episode.Terminal)
	}
	require.Equal(t, []bool{true, false, true, true}, terminal)
	require.Contains(t, ok(t, "import steps.bin plain.bin --where terminal=true").stderr, "no longer episodes")
	fails(t, exitFailure, "import one.npz steps.bin --append", "holds episodes")
}

func TestTrueZerosFloatLayoutsAreEpisodes(t *testing.T) {
	scratchWith(t, "selfplay")
	for _, name := range []string{"truezero-floats", "truezero-floats-26-names"} {
		require.Contains(t, ok(t, "import", name+".json", name+"-store.bin").stderr, "episodes")
		ds, err := replay.Open(t.Context(), name+"-store.bin")
		require.NoError(t, err)
		require.NoError(t, ds.Close())
	}
}

func TestImageFoldersSayWhatTheyDo(t *testing.T) {
	scratch(t)
	writePNG(t, 400, "d/2/a.png", "d/10/a.png")
	write(t, "d/2/a.cls", "7")
	notes := ok(t, "import d text.bin").stderr
	for _, word := range []string{"--numeric-classes", "1 .cls", "--keep-encoded"} {
		require.Contains(t, notes, word)
	}
	ok(t, "import d numbers.bin --numeric-classes --keep-encoded")
	require.Equal(t, `["2","10"]`, info(t, "numbers.bin").Metadata["classes"])
	fails(t, exitFailure, `import d x.bin --metadata classes=["2","3","4"]`, `"10" is not among`)

	write(t, "d/2/cut.png", read(t, "d/2/a.png")[:60])
	fails(t, exitFailure, "import d x.bin", "cut.png", "--skip-bad")
	for _, flags := range []string{"", "--keep-encoded"} {
		o := ok(t, "import d x.bin --force --skip-bad "+flags)
		require.Contains(t, o.stderr, "cut.png")
		require.Contains(t, o.stdout, "2 records")
	}
}

func TestTextThatIsNoTable(t *testing.T) {
	scratch(t)
	const game = "[Event \"x\"]\n[Result \"1-0\"]\n\n1. e4 e5 1-0\n"
	write(t, "games.pgn", game)
	write(t, "lines.txt", game)
	fails(t, exitFailure, "import games.pgn x.bin", "no table", "--from csv")
	require.Contains(t, ok(t, "import lines.txt x.bin").stderr, "one column")
	ok(t, "import games.pgn y.bin --from csv")
}

func TestAppendsToAnEmptyFolderAddShards(t *testing.T) {
	zoo(t)
	require.NoError(t, os.Mkdir("folder", 0o777))
	var imports sync.WaitGroup
	outcomes := make([]outcome, 3)
	for i := range outcomes {
		imports.Go(func() { outcomes[i] = runContext(t.Context(), "", "import", "zoo.csv", "folder", "--append") })
	}
	imports.Wait()
	for _, o := range outcomes {
		require.Zero(t, o.code, o.stderr)
	}
	require.NoFileExists(t, "folder/"+store.ShardDat)
	require.Equal(t, 9, info(t, "folder").Records)
}

func TestOnlyAWritersOwnFilesLeaveAFolderEmpty(t *testing.T) {
	zoo(t)
	appendBeside := func(name, content string) outcome {
		folder := t.TempDir()
		require.NoError(t, os.WriteFile(folder+"/"+name, []byte(content), 0o666))
		return runContext(t.Context(), "", "import", "zoo.csv", folder, "--append")
	}
	for _, name := range []string{"poetry.lock", "my.index", "notes.tmp"} {
		require.Contains(t, appendBeside(name, "text").stderr, "a folder with other files in it", name)
	}
	for _, name := range []string{"w.lock", "w-000001.bin.lock", "w-000001.bin.tmp-larder"} {
		o := appendBeside(name, "")
		require.Zero(t, o.code, o.stderr)
	}
}

func TestForceKeepsAStoresMode(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no such modes")
	}
	zoo(t)
	require.NoError(t, os.Chmod("zoo.bin", 0o600))
	ok(t, "import zoo.csv zoo.bin --force")
	stat, err := os.Stat("zoo.bin")
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), stat.Mode())
}

func TestKZeroExportReplacesNoStore(t *testing.T) {
	scratchWith(t, "selfplay")
	ok(t, "import older.json games.bin")
	ok(t, "import older.json other.bin")
	fails(t, exitFailure, "export games.bin other --to kzero --force", "other.bin is a store")
	ok(t, "export games.bin older --to kzero --force")
}

func TestAMissingBuildTagSaysWhatToBuild(t *testing.T) {
	if _, err := store.Lookup(store.LMDB); err == nil {
		return
	}
	zoo(t)
	o := runContext(t.Context(), "", "import", "zoo.csv", "zoo.lmdb")
	require.Contains(t, o.stderr, "-tags lmdb")
	require.NotContains(t, o.stderr, "import _")
}
