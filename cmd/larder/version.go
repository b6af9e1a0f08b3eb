package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/larderdb/larder/format/hdf5"
	"github.com/larderdb/larder/internal/store"
)

// release is the number of this release, which the Python package shares.
const release = "1.1.0"

// version returns the release, what it was built from, and the optional parts that are built in.
func version() string {
	build := runtime.Version()
	// In a checkout, Go puts the commit into the module's version.
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		build = "module " + info.Main.Version + ", " + build
	}
	var backends, with, without []string
	for _, name := range store.Known {
		if _, err := store.Lookup(name); err == nil {
			backends = append(backends, name)
		}
	}
	_, noLMDB := store.Lookup(store.LMDB)
	for _, part := range []struct {
		tag   string
		built bool
	}{{"lmdb", noLMDB == nil}, {"hdf5", hdf5.Available}} {
		if part.built {
			with = append(with, part.tag)
		} else {
			without = append(without, part.tag)
		}
	}
	text := fmt.Sprintf("%s (%s, %s/%s)\nbackends: %s, s3, hdfs", release, build, runtime.GOOS, runtime.GOARCH, strings.Join(backends, ", "))
	if len(with) > 0 {
		text += "\noptional, built in: " + strings.Join(with, ", ")
	}
	if len(without) > 0 {
		text += "\noptional, left out: " + strings.Join(without, ", ") + " (build with -tags " + strings.Join(without, ",") + ")"
	}
	return text
}
