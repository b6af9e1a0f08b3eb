package apitest

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// layers are the top folders, from the bottom up.
var layers = [][]string{{"kv"}, {"backends", "format"}, {"writer", "reader", "mnist"}, {"selfplay"}, {"check"}}

func layer(path string) (top string, level int) {
	top, _, _ = strings.Cut(strings.TrimPrefix(path, module), "/")
	return top, slices.IndexFunc(layers, func(tops []string) bool { return slices.Contains(tops, top) })
}

func TestImportsPointOneWay(t *testing.T) {
	for _, p := range packages(t) {
		top, level := layer(p.ImportPath)
		if !p.public() || level < 0 {
			continue
		}
		for _, dep := range p.Deps {
			if depTop, depLevel := layer(dep); strings.HasPrefix(dep, module) && depTop != top {
				assert.Less(t, depLevel, level, "%s depends on %s", p.path(), dep)
			}
			if p.path() == "kv" {
				assert.NotContains(t, dep, ".", "kv needs only the standard library")
			}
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
