package apitest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/test/testenv"
)

// layers are the module's folders, from the bottom up. The folders of one layer may
// import each other, and any lower layer.
var layers = [][]string{
	{"kv"},
	{"internal/sys"},
	{"backends/remote"}, // only settings, which the stores read
	{"internal/store", "internal/dataset/entropy"},
	{"format", "internal/files"},
	{"internal/dataset"},
	{"backends"},
	{"mnist"},
	{"writer"},
	{"reader"},
	{"replay", "internal/dataset/timeline"},
	{"edit"},
	{"selfplay"},
	{"check"},
	{"cmd"},
	{"bench", "examples", "internal/test", "kv/kvtest"},
}

// apart lists folders that no layer separates, but that must not depend on others.
var apart = map[string][]string{
	"format":   {"internal/store", "backends"},
	"backends": {"format"},
	"reader":   {"writer", "mnist"},
	"writer":   {"mnist"},
}

func within(path, folder string) bool { return strings.HasPrefix(path+"/", module+folder+"/") }

// layer returns the level of the innermost listed folder that holds a package, or -1.
func layer(path string) int {
	level, longest := -1, 0
	for i, folders := range layers {
		for _, folder := range folders {
			if within(path, folder) && len(folder) > longest {
				level, longest = i, len(folder)
			}
		}
	}
	return level
}

func TestImportsPointOneWay(t *testing.T) {
	for _, p := range packages(t) {
		if !strings.HasPrefix(p.ImportPath, module) {
			continue
		}
		require.NotEqual(t, -1, layer(p.ImportPath), "%s is in no layer", p.path())
		for _, dep := range p.Deps {
			assert.LessOrEqual(t, layer(dep), layer(p.ImportPath), "%s depends on %s", p.path(), dep)
			for folder, others := range apart {
				forbidden := within(p.ImportPath, folder) && slices.ContainsFunc(others, func(other string) bool { return within(dep, other) })
				assert.False(t, forbidden, "%s depends on %s", p.path(), dep)
			}
			if p.path() == "kv" {
				assert.NotContains(t, dep, ".", "kv needs only the standard library")
			}
		}
	}
}

// A program's go.sum has the modules that the tests of its imports need, too.
func TestTheCoreBringsFewModules(t *testing.T) {
	core := []string{"./kv", "./backends", "./writer", "./reader", "./replay", "./edit", "./selfplay"}
	ours := slices.DeleteFunc(listWords(t, append([]string{"-deps"}, core...)...), func(path string) bool { return !strings.HasPrefix(path, module) })
	modules := listWords(t, append([]string{"-deps", "-test", "-f", "{{with .Module}}{{.Path}}{{end}}"}, ours...)...)
	assert.Subset(t, []string{
		strings.TrimSuffix(module, "/"), "github.com/klauspost/compress", "golang.org/x/sys", "golang.org/x/sync",
		"github.com/stretchr/testify", "go.yaml.in/yaml/v3", "github.com/x448/float16",
	}, slices.Compact(slices.Sorted(slices.Values(modules))))
}

func listWords(t *testing.T, args ...string) []string {
	list := exec.Command(testenv.Program(t, "go"), append([]string{"list"}, args...)...)
	list.Dir = testenv.Root()
	out, err := list.Output()
	require.NoError(t, err)
	return strings.Fields(string(out))
}

func TestTheArchitecturePageNamesEveryFolder(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "architecture.md"))
	require.NoError(t, err)
	for _, p := range packages(t) {
		name := regexp.MustCompile("[`/]" + filepath.Base(p.Dir) + "`")
		if strings.HasPrefix(p.ImportPath, module) {
			assert.True(t, name.Match(page), "docs/architecture.md does not name %s", p.path())
		}
	}
}

func TestPublicPackagesAreDocumented(t *testing.T) {
	example := regexp.MustCompile(`(?m)^func Example`)
	for _, p := range packages(t) {
		if !p.public() {
			continue
		}
		assert.NotEmpty(t, p.Doc, "%s has no package comment", p.path())
		assert.True(t, slices.ContainsFunc(slices.Concat(p.TestGoFiles, p.XTestGoFiles, p.IgnoredGoFiles), func(name string) bool {
			source, err := os.ReadFile(filepath.Join(p.Dir, name))
			require.NoError(t, err)
			return example.Match(source)
		}), "%s has no Example", p.path())
	}
}
