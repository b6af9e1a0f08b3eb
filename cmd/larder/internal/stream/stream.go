// Package stream reshapes streams of samples: it turns arrays into records,
// joins sources, and chooses and converts fields. Nothing here holds more than a
// slab of its input in memory, except Whole, which holds one tensor, and Episodes,
// which holds one episode.
//
// A Source returned here owns the ones that it was made from, and closes them.
// Errors name the command-line flag that is the way out.
package stream

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/files/nested"
)

// List quotes the first few names for a message.
func List(names []string) string {
	const most = 24
	quoted := make([]string, 0, most+1)
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, strconv.Quote(name))
	}
	if len(names) > most {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(quoted, ", ")
}

// CheckNames returns an error that lists the fields unless each of the names
// given to a flag is one of them.
func CheckNames(flag string, names, fields []string) error {
	known := setOf(fields)
	for _, name := range names {
		if !known[name] {
			return fmt.Errorf("%s: there is no field %q; the fields are %s", flag, name, List(fields))
		}
	}
	return nil
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

// Expand returns those of the names that are wanted, in that order. A struct's name stands
// for its members, and a field is followed by its companions if withCompanions says so.
func Expand(wanted, names []string, withCompanions func(name string) bool) (chosen []string) {
	left, companions := setOf(names), map[string][]string{}
	for _, name := range names {
		if owner, ok := nested.Owner(name); ok {
			companions[owner] = append(companions[owner], name)
		}
	}
	for _, want := range wanted {
		group := []string{want}
		if _, exact := left[want]; !exact {
			group = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, want+".") })
		} else if withCompanions(want) {
			group = append(group, companions[want]...)
		}
		for _, name := range group {
			if left[name] {
				chosen, left[name] = append(chosen, name), false
			}
		}
	}
	return chosen
}

// Always is for a source that has read no companions but those of the fields asked for.
func Always(string) bool { return true }

// RecordSize returns the bytes of tensors in each record of a schema, and false
// if that varies.
func RecordSize(schema format.Schema) (size int64, fixed bool) {
	for _, f := range schema {
		if f.DType.Size() == 0 || f.IsRagged() {
			return 0, false
		}
		n := int64(f.DType.Size())
		for _, d := range f.Shape {
			n *= int64(d)
		}
		size += n
	}
	return size, true
}

// SampleSize returns the bytes of tensors in a sample.
func SampleSize(sample format.Sample) (size int) {
	for _, t := range sample {
		size += len(t.Bytes())
	}
	return size
}
