package convert

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/larderdb/larder/cmd/larder/internal/stream"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/files/nested"
	"github.com/larderdb/larder/internal/files/table"
)

// group is the arrays of one episode in a file.
type group struct {
	prefix string   // of their names, as in "data/demo_0/"
	fields []string // the rest of their names
}

// findGroups returns the groups that are episodes, the names of all their fields, and the
// whole names of the arrays to read. If the file is one episode it returns nil and the names.
func findGroups(names []string, opts *ImportOptions) (groups []group, fields, read []string) {
	groups = siblingGroups(names)
	if groups == nil {
		return nil, names, names
	}
	inside := 0
	for i, g := range groups {
		inside += len(g.fields)
		fields = append(fields, g.fields...)
		groups[i].fields = opts.choose(strings.TrimSuffix(groups[0].prefix, "/"), g.fields, never)
		for _, field := range groups[i].fields {
			read = append(read, g.prefix+field)
		}
	}
	if inside < len(names) {
		opts.Read.Note(fmt.Sprintf("left out %s outside the %s such as %q; without --episodes, --fields takes any array",
			nested.Count(len(names)-inside, "array"), nested.Count(len(groups), "group"), groups[0].prefix))
	}
	return groups, fields, read
}

// siblingGroups returns the outermost groups that lie side by side, where two have an array of
// the same name, if they are numbered or hold all the arrays: obs/ and next_obs/ beside other
// arrays are no episodes. If there are none, it returns the one group
// that has all the arrays, or nil.
func siblingGroups(names []string) []group {
	var whole []group
	for depth := 1; ; depth++ {
		members := map[string][]string{} // by the group's prefix
		seen := map[[2]string]bool{}     // the parents of groups, with the name of a member
		parent, repeated := "", false
		for _, name := range names {
			steps := strings.SplitAfterN(name, "/", depth+1)
			if len(steps) <= depth {
				continue
			}
			above, member := strings.Join(steps[:depth-1], ""), steps[depth]
			members[above+steps[depth-1]] = append(members[above+steps[depth-1]], member)
			if seen[[2]string{above, member}] && !repeated {
				parent, repeated = above, true
			}
			seen[[2]string{above, member}] = true
		}
		var groups []group
		for _, prefix := range slices.SortedFunc(maps.Keys(members), table.CompareNumbered) {
			if strings.HasPrefix(prefix, parent) {
				groups = append(groups, group{prefix, members[prefix]})
			}
		}
		switch {
		case len(groups) == 0:
			return whole
		case repeated && (numbers.MatchString(groups[0].prefix) || countFields(groups) == len(names)):
			return groups
		case len(groups) == 1 && len(groups[0].fields) == len(names):
			whole = groups
		}
	}
}

func countFields(groups []group) (n int) {
	for _, g := range groups {
		n += len(g.fields)
	}
	return n
}

// joinGroups returns the groups' rows one after another, with a key for each group. The
// arrays are those of the groups, in order.
func joinGroups(arrays stream.Arrays, groups []group) (format.Source, error) {
	var parts []stream.Part
	left := arrays.List
	for _, g := range groups {
		own := stream.Arrays{Closer: io.NopCloser(nil), Metadata: arrays.Metadata}
		for i, name := range g.fields {
			a := &stream.Array{Whole: left[i].Field(), Read: left[i].Rows}
			a.Whole.Name = name
			own.List = append(own.List, a)
		}
		left = left[len(g.fields):]
		if !slices.Equal(slices.Sorted(slices.Values(g.fields)), slices.Sorted(slices.Values(groups[0].fields))) {
			return nil, fmt.Errorf("the group %q has %s, but %q has %s; choose what all episodes have with --fields", groups[0].prefix, stream.List(groups[0].fields), g.prefix, stream.List(g.fields))
		}
		rows, err := stream.Rows(own)
		if err != nil {
			return nil, fmt.Errorf("group %q: %w", g.prefix, err)
		}
		parts = append(parts, stream.Part{Source: stream.WithKey(rows, stream.GroupMark+g.prefix), Name: g.prefix})
	}
	joined, err := stream.Join(parts)
	if err != nil {
		return nil, err
	}
	return owning{joined, arrays.Close}, nil
}

// owning is a Source that has more to release when it is closed.
type owning struct {
	format.Source
	release func() error
}

func (o owning) Close() error { return errors.Join(o.Source.Close(), o.release()) }
