package main

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/writer"
)

func TestNothingIsReplacedWithoutForce(t *testing.T) {
	zoo(t)
	save(t, "x.npy", ramp[uint8]("", 0, 2, 8, 8))
	ok(t, "import x.npy x.bin")
	for _, name := range []string{"junk.bin", "junk.npy", "junk.png"} {
		write(t, name, "\x01junk")
	}
	for _, line := range []string{"import x.npy zoo.bin", "import x.npy junk.bin", "export x.bin junk.npy", "preview x.bin junk.png"} {
		fails(t, exitFailure, line, "already exists", "--force")
		ok(t, line+" --force")
	}
	require.Equal(t, dump(t, "x.bin"), dump(t, "zoo.bin"))
	require.Equal(t, read(t, "x.npy"), read(t, "junk.npy"))

	write(t, "twice.csv", "k,v\na,1\na,2\n")
	fails(t, exitFailure, "import twice.csv zoo.bin --key k --force", "zoo.bin", "already exists")
	fails(t, exitFailure, "import twice.csv no/such/folder.bin", "does not exist")
}

func TestAnInputIsNeverTheOutput(t *testing.T) {
	zoo(t)
	save(t, "x.npy", ramp[uint8]("", 0, 3))
	save(t, "y.bin", ramp[uint8]("", 0, 3))
	write(t, "labels.txt", "label\n1\n2\n3\n")
	write(t, "notes/todo.md", "nothing")
	ok(t, "import zoo.bin store.csv")
	ok(t, "import zoo.bin folder --shard-size 1MB")
	require.NoError(t, os.Link("zoo.bin", "alias.bin"))

	for _, forgotten := range []string{"y.bin", "zoo.csv", "labels.txt", "notes", "."} {
		for _, flag := range []string{"", " --force", " --append"} {
			fails(t, exitFailure, "import x.npy "+forgotten+flag, forgotten)
		}
	}
	for _, line := range []string{
		"import zoo.bin zoo.bin --force", "import zoo.bin ./alias.bin --append", "export store.csv store.csv --force",
		"export zoo.bin alias.bin --to npz --force", "import folder folder/new.bin", "import folder folder/ --append",
	} {
		fails(t, exitFailure, line, "input", "output")
	}
	fails(t, exitFailure, "import x.npy folder --force", "remove them first")
	fails(t, exitUsage, "import zoo.bin zoo.parquet", "larder export")
	fails(t, exitUsage, "export zoo.bin copy.bin", "larder import", "--to")
}

func TestALiveWriterIsLeftAlone(t *testing.T) {
	zoo(t)
	w, err := writer.Open("zoo.bin", kv.Append)
	require.NoError(t, err)
	defer w.Close()
	fails(t, exitFailure, "import zoo.csv zoo.bin --force", "locked")
	fails(t, exitFailure, "import zoo.csv zoo.bin --key name --append", "locked")
	require.Equal(t, "cat\nhen\nant\n", ok(t, "ls zoo.bin").stdout)
}

// fuse is a context that is cancelled when it has been asked so many times.
type fuse struct {
	context.Context
	cancel func()
	left   atomic.Int64
}

func (f *fuse) Err() error {
	if f.left.Add(-1) < 0 {
		f.cancel()
	}
	return f.Context.Err()
}

// interrupt runs a command again and again, interrupted later each time, until it succeeds.
func interrupt(t *testing.T, line string, after func(outcome)) {
	for steps := int64(0); ; steps += 1 + steps/2 {
		f := new(fuse)
		f.Context, f.cancel = context.WithCancel(t.Context())
		f.left.Store(steps)
		o := runContext(f, "", strings.Fields(line)...)
		f.cancel()
		if o.code == 0 {
			require.NotZero(t, steps, line)
			return
		}
		require.Equal(t, exitFailure, o.code, line)
		require.Contains(t, o.stderr, "interrupted", line)
		after(o)
	}
}

func TestAnInterruptedCommandLeavesNothing(t *testing.T) {
	zoo(t)
	save(t, "x.npy", ramp[uint8]("", 0, 40, 8, 8))
	ok(t, "import x.npy x.bin")
	write(t, "old.npz", "old")
	for _, line := range []string{
		"import x.npy new.bin --level 3", "import x.npy zoo.bin --force", "import x.bin new.bolt", "import x.npy folder --shard-size 1kB",
		"export x.bin new.parquet", "export x.bin old.npz --force", "export x.bin new.safetensors --whole", "preview x.bin new.png",
		"verify x.bin", "repair x.bin mended.bin",
	} {
		before := files(t)
		interrupt(t, line, func(outcome) { require.Equal(t, before, files(t), line) })
	}
}

func TestAnInterruptedAppendSaysWhatItKept(t *testing.T) {
	scratch(t)
	save(t, "x.npy", ramp[uint8]("", 0, 40, 8, 8))
	ok(t, "import x.npy x.bin --level 1")
	had, grew := 40, false
	interrupt(t, "import x.npy x.bin --append", func(o outcome) {
		if has := info(t, "x.bin").Records; has > had {
			require.Contains(t, o.stderr, count(has-had, "record")+" w")
			had, grew = has, true
		}
	})
	require.True(t, grew)
}

type brokenWriter struct{ error }

func (w brokenWriter) Write([]byte) (int, error) { return 0, w.error }

func TestOutputThatCannotBeWritten(t *testing.T) {
	zoo(t)
	exit := func(err error, line string) int {
		return run(t.Context(), strings.Fields(line), nil, brokenWriter{err}, io.Discard)
	}
	for _, line := range []string{"ls zoo.bin", "info zoo.bin", "get zoo.bin cat --json", "export zoo.bin - --to csv", "--help"} {
		require.Equal(t, exitFailure, exit(errors.New("disk full"), line), line)
	}
	require.Zero(t, exit(syscall.EPIPE, "ls zoo.bin"))
	for _, to := range []string{"csv", "jsonl", "parquet", "arrows", "npz"} {
		require.Zero(t, exit(syscall.EPIPE, "export zoo.bin - --to "+to), to)
	}
}

func TestUsersTextIsEscaped(t *testing.T) {
	scratch(t)
	const evil = "\x1b[2J\u009b\u202e"
	write(t, "t.jsonl", `{"k":"a\n\u001b[2J\u009b\u202e","f\u001b[2J":"\u001b[2J\u009b\u202e"}`)
	ok(t, "import t.jsonl s.bin --key k --metadata", evil+"="+evil)
	key := strings.TrimSuffix(ok(t, "ls s.bin").stdout, "\n")
	require.Equal(t, `a\n\x1b[2J\u009b\u202e`, key)
	for _, args := range [][]string{
		{"info", "s.bin"}, {"info", "s.bin", "--json"}, {"get", "s.bin", key}, {"get", "s.bin", key, "--json"},
		{"get", "s.bin", evil}, {"info", evil}, {"ls", "--" + evil}, {evil}, {"export", "s.bin", "x.csv", "--fields", "x"},
	} {
		o := runContext(t.Context(), "", args...)
		require.Contains(t, o.stdout+o.stderr, "[2J", args)
		require.False(t, strings.ContainsAny(o.stdout+o.stderr, "\x1b\u009b\u202e"), "%q: %q", args, o)
	}
	require.Equal(t, evil, info(t, "s.bin").Metadata[evil])
}
