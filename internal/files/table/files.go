package table

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var runs = regexp.MustCompile(`[0-9]+|[^0-9]+`)

// CompareNumbered orders names as text, but the numbers in them as numbers: part-2 comes
// before part-10.
func CompareNumbered(a, b string) int {
	return cmp.Or(slices.CompareFunc(runs.FindAllString(a, -1), runs.FindAllString(b, -1), func(a, b string) int {
		if a[0]-'0' > 9 || b[0]-'0' > 9 {
			return strings.Compare(a, b)
		}
		a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
		return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
	}), strings.Compare(a, b))
}

// IsLitter reports whether a file or a folder is hidden, or one that systems leave behind.
func IsLitter(name string) bool {
	return strings.HasPrefix(name, ".") || slices.Contains([]string{"__MACOSX", "__pycache__", "@eaDir", "Thumbs.db", "desktop.ini"}, name)
}

// Tally counts files by their extension.
type Tally map[string]int

// Add counts a file.
func (t Tally) Add(name string) { t[strings.ToLower(filepath.Ext(name))]++ }

// String lists the most common extensions, as in "3 .txt, 1 .wav".
func (t Tally) String() string {
	const most = 4
	extensions := slices.SortedFunc(maps.Keys(t), func(a, b string) int { return cmp.Or(t[b]-t[a], strings.Compare(a, b)) })
	var counts []string
	for _, extension := range extensions[:min(len(extensions), most)] {
		counts = append(counts, fmt.Sprintf("%d %.20s", t[extension], cmp.Or(extension, "with no extension")))
	}
	if len(extensions) > most {
		counts = append(counts, "and others")
	}
	return strings.Join(counts, ", ")
}
