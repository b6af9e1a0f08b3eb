//go:build !unix

package shards

import (
	"os"
	"path/filepath"
)

// statIn describes an entry of an open directory, or what it links to.
func statIn(dir *os.File, name string) (File, error) {
	info, err := os.Stat(filepath.Join(dir.Name(), name))
	if err != nil {
		return File{}, err
	}
	return describeFile(name, info), nil
}
