package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/check"
	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/replay"
	"github.com/larderdb/larder/selfplay"
)

var promise = flag.Bool("promise", false, "add new commands, flags and JSON members to testdata/promises.txt")

// surface is a set of lines, each a command, a flag or a JSON member, with its type.
type surface map[string]bool

func (s surface) addCommands() {
	for _, cmd := range new(app).root().Commands() {
		s[cmd.Name()] = true
		cmd.Flags().VisitAll(func(f *pflag.Flag) { s[fmt.Sprintf("%s --%s %s", cmd.Name(), f.Name, f.Value.Type())] = true })
	}
}

func (s surface) addJSON(t *testing.T, command, text string) {
	var walk func(path string, v any)
	walk = func(path string, v any) {
		kind := map[string]string{"string": "string", "float64": "number", "bool": "bool"}[fmt.Sprintf("%T", v)]
		switch v := v.(type) {
		case map[string]any:
			kind = "object"
			for name, member := range v {
				walk(path+"."+name, member)
			}
		case []any:
			kind = "list"
			for _, item := range v {
				walk(path+"[]", item)
			}
		}
		s[fmt.Sprintf("%s --json %s %s", command, path, kind)] = true
	}
	var v any
	require.NoError(t, json.Unmarshal([]byte(text), &v))
	walk("$", v)
}

func (s surface) addValue(t *testing.T, command string, v any) {
	text, err := inspect.JSON(v)
	require.NoError(t, err)
	s.addJSON(t, command, string(text))
}

// Scripts rely on each line of promises.txt, so none may ever be removed from it.
func TestPromisesHold(t *testing.T) {
	const path = "testdata/promises.txt"
	have := surface{}
	t.Run("collect", func(t *testing.T) {
		scratch(t)
		write(t, "t.jsonl", `{"k":{"dtype":"bytes","shape":[],"data":"/w=="},"TEXT":"a","NUMBERS":[1,2]}`)
		ok(t, "import t.jsonl s --key k --shard-size 1MB --metadata NAME=text")
		have.addCommands()
		for _, line := range []string{"info s", "get s --index 0", "head s", "stats s", "bench s --time 1ms", "verify s", "repair s new", "formats"} {
			have.addJSON(t, strings.Fields(line)[0], ok(t, line+" --json").stdout)
		}
		// These members show only for some stores.
		have.addValue(t, "info", inspect.Summary{Estimated: true, Games: new(selfplay.Stats), Generations: make([]selfplay.GenerationStats, 1), Episodes: make([]replay.Stats, 1), Fields: []inspect.Field{}, Metadata: map[string]string{}})
		for _, command := range []string{"verify", "repair"} {
			have.addValue(t, command, check.Report{Problems: []check.Problem{{}}, Repeats: []check.Repeat{{}}})
		}
		delete(have, "formats --json $[].needs_build_tag string") // it depends on the build
	})
	for line := range strings.Lines(read(t, path)) {
		require.True(t, have[strings.TrimSpace(line)], "this promise is broken: %s", line)
	}
	all := strings.Join(slices.Sorted(maps.Keys(have)), "\n") + "\n"
	if *promise {
		require.NoError(t, os.WriteFile(path, []byte(all), 0o666))
	}
	require.Equal(t, all, strings.ReplaceAll(read(t, path), "\r", ""), "promise what is new: go test ./cmd/larder -run Promises -promise")
}
