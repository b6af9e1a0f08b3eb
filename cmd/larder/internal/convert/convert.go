// Package convert is the one pipeline that carries records from files and stores
// into a store, and from a store into a file. Both directions stream.
//
// An output appears whole or not at all. Only an append changes a store in
// place, and then a failure is a [PartialError].
package convert

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/larderdb/larder/cmd/larder/internal/stream"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/files/nested"
	"github.com/larderdb/larder/internal/files/saveopts"
	"github.com/larderdb/larder/internal/sys/staging"
	"github.com/larderdb/larder/reader"
)

// Stdio stands for standard input as a source, and for standard output as a file.
const Stdio = "-"

// Options are the settings that Import and Export share. Each is a flag of the
// command, and errors name it as such.
type Options struct {
	format.Options
	// Fields chooses the fields, or with Whole the tensors.
	Fields []string
	// Key names the field that keys come from, or go into.
	Key string
	// Whole matches each tensor of the file with one record.
	Whole bool
	// Where chooses the records.
	Where []reader.Condition
	// Force allows an existing output to be replaced.
	Force bool
	// Progress, if set, is told how many records are done. Total is -1 if it is not known.
	Progress func(done, total int64)
	// Note, if set, is told of what was guessed, skipped or changed.
	Note func(message string)
}

// Result says what was written.
type Result struct {
	Records int
	// Bytes is the size of the output, or 0 if that is not known.
	Bytes int64
}

// UsageError means that the arguments are wrong whatever the files hold.
type UsageError struct{ Message string }

func (e *UsageError) Error() string { return e.Message }

func usagef(format string, args ...any) error {
	return &UsageError{fmt.Sprintf(format, args...)}
}

// PartialError is the failure of an append that had begun.
type PartialError struct {
	error
	path string
	kept int // -1 if the store could not be read afterwards
}

func (e *PartialError) Unwrap() error { return e.error }

// Outcome says how many records the store has gained.
func (e *PartialError) Outcome() string {
	switch e.kept {
	case -1:
		return fmt.Sprintf(`%s may have gained records; "larder info" counts them`, e.path)
	case 1:
		return fmt.Sprintf("1 record was appended to %s and is kept", e.path)
	}
	return fmt.Sprintf("%d records were appended to %s and are kept", e.kept, e.path)
}

// CheckOutput returns an error if writing at path would change one of the inputs.
func CheckOutput(path string, inputs ...string) error {
	for _, input := range inputs {
		switch holds, inside := staging.Within(input, path), staging.Within(path, input); {
		case holds && inside:
			return fmt.Errorf("%s is both the input and the output; give the output another name", path)
		case inside:
			return fmt.Errorf("the output %s lies inside the input %s; put it elsewhere", path, input)
		case holds:
			return fmt.Errorf("the input %s lies inside the output %s; put the output elsewhere", input, path)
		}
	}
	return nil
}

func (o *Options) notef(format string, args ...any) {
	if o.Note != nil {
		o.Note(fmt.Sprintf(format, args...))
	}
}

// checkPrecision returns an error unless --precision names only these fields.
func (o *Options) checkPrecision(fields []string) error {
	return stream.CheckNames("--precision", slices.Sorted(maps.Keys(o.Precision)), fields)
}

// checkFields returns an error unless each name given to a flag is a field or a struct.
func checkFields(flag string, wanted, names []string) error {
	chosen := stream.Expand(wanted, names, never)
	structs := map[string]bool{}
	for _, name := range chosen {
		for i, r := range name {
			if r == '.' {
				structs[name[:i]] = true
			}
		}
	}
	return stream.CheckNames(flag, slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return structs[name] }), names)
}

func never(string) bool { return false }

// describedBy returns a test for the fields whose companions the metadata vouches for.
func describedBy(metadata map[string]string) func(name string) bool {
	return func(name string) bool { return metadata[nested.Key(name)] != "" }
}

// choose returns those of an input's names that the options ask for.
// A field's companions come with it if withCompanions says so.
func (o *Options) choose(input string, names []string, withCompanions func(name string) bool) []string {
	if len(o.Fields) > 0 {
		return stream.Expand(o.Fields, names, withCompanions)
	}
	dropped := saveopts.Dropped(names, o.Options)
	if len(dropped) > 0 {
		flags := []string{"--gradients", "--history"}
		for i, suffix := range slices.Backward([]string{format.GradientSuffix, format.HistorySuffix}) {
			if !slices.ContainsFunc(dropped, func(name string) bool { return strings.HasSuffix(name, suffix) }) {
				flags = slices.Delete(flags, i, i+1)
			}
		}
		o.notef("%s: left out %s, which %s would keep", input, stream.List(dropped), strings.Join(flags, " "))
	}
	slices.Sort(dropped)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := slices.BinarySearch(dropped, name)
		return found
	})
}
