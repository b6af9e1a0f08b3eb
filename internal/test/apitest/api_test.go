package apitest

import (
	"bytes"
	"encoding/json"
	"flag"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/test/testenv"
)

var add = flag.Bool("add", false, "record what the API has gained in testdata/api.txt")

// listed is what go list says of a package.
type listed struct {
	ImportPath, Name, Dir, Doc, Export string
	Imports, Deps                      []string
	TestGoFiles, XTestGoFiles          []string
	IgnoredGoFiles                     []string
}

func (p listed) path() string { return strings.TrimPrefix(p.ImportPath, module) }

func (p listed) public() bool {
	return strings.HasPrefix(p.ImportPath, module) && p.Name != "main" && p.path() != "bench" && !slices.Contains(strings.Split(p.path(), "/"), "internal")
}

var goList = sync.OnceValues(func() ([]byte, error) {
	cmd := exec.Command("go", "list", "-tags", buildTags(), "-deps", "-export",
		"-json=ImportPath,Name,Dir,Doc,Export,Imports,Deps,TestGoFiles,XTestGoFiles,IgnoredGoFiles", "./...")
	cmd.Dir, cmd.Stderr = testenv.Root(), os.Stderr
	return cmd.Output()
})

func buildTags() string {
	info, _ := debug.ReadBuildInfo()
	for _, s := range info.Settings {
		if s.Key == "-tags" {
			return s.Value
		}
	}
	return ""
}

func packages(t *testing.T) (all []listed) {
	testenv.Program(t, "go")
	out, err := goList()
	require.NoError(t, err)
	for d := json.NewDecoder(bytes.NewReader(out)); d.More(); {
		all = append(all, listed{})
		require.NoError(t, d.Decode(&all[len(all)-1]))
	}
	return all
}

func TestTheAPIKeepsItsPromises(t *testing.T) {
	all := packages(t)
	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(all[slices.IndexFunc(all, func(p listed) bool { return p.ImportPath == path })].Export)
	})
	var have []string
	for _, p := range all {
		if p.public() {
			pkg, err := imports.Import(p.ImportPath)
			require.NoError(t, err)
			have = append(have, features(pkg)...)
		}
	}
	baseline := filepath.Join(testenv.Root(), "testdata", "api.txt")
	text, err := os.ReadFile(baseline)
	require.NoError(t, err)
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	if *add {
		promised = slices.Compact(slices.Sorted(slices.Values(append(promised, have...))))
		require.NoError(t, os.WriteFile(baseline, []byte(strings.Join(promised, "\n")+"\n"), 0o666))
	}
	assert.Empty(t, without(have, promised), "new, and not yet recorded: see the package comment")
	if !strings.Contains(buildTags(), "lmdb") {
		promised = slices.DeleteFunc(promised, func(line string) bool { return strings.HasPrefix(line, "backends/lmdb: ") })
	}
	assert.Empty(t, without(promised, have), "promised, and now gone or changed")
	for _, line := range have {
		assert.NotContains(t, line, "internal/", "users cannot name this type")
	}
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

func TestWhichChangesAreCaught(t *testing.T) {
	list := func(source string) []string {
		fset := token.NewFileSet()
		file, err := parser.ParseFile(fset, "", "package p;"+source, 0)
		require.NoError(t, err)
		pkg, err := new(types.Config).Check("p", fset, []*ast.File{file}, nil)
		require.NoError(t, err)
		return features(pkg)
	}
	for _, c := range []struct {
		before, after string
		breaks        bool
	}{
		{"func F(a int) {}", "func F(b int) {}; func G() {}", false},
		{"type T struct{ A int }", "type T struct{ A, B int; c bool }", false},
		{"func F(a int) {}", "func F(a int, more ...int) {}", true},
		{"func F() {}", "func f() {}", true},
		{"const C = 1", "const C = 2", true},
		{"type T struct{ A int }", "type T struct{ A int64 }", true},
		{"type T struct{ A int }", "type T struct{ A int; B []int }", true},
		{"type T struct{ A int `json:\"a\"` }", "type T struct{ A int `json:\"b\"` }", true},
		{"type T int; func (T) M() {}", "type T int; func (*T) M() {}", true},
		{"type I interface{ M() }", "type I interface{ M(); N() }", true},
	} {
		assert.Equal(t, c.breaks, len(without(list(c.before), list(c.after))) > 0, "%s → %s", c.before, c.after)
	}
}
