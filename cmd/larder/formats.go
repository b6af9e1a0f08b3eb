package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/larderdb/larder/cmd/larder/internal/formats"
)

func (a *app) formatsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "formats",
		Short: "List the file formats and what each can do",
		Long: `List the file formats. NAME is what --from and --to take. A format that streams
takes little memory whatever its size; one that needs a path is no single stream
of bytes; one that compresses heeds --level.`,
		Example:     `  larder formats --json`,
		Args:        arguments(),
		Annotations: map[string]string{listing: "yes"},
		RunE: func(*cobra.Command, []string) error {
			type entry struct {
				*formats.Format
				Import bool `json:"import"`
				Export bool `json:"export"`
			}
			var entries []entry
			yes := map[bool]string{true: "yes", false: "-"}
			rows := [][]string{{"NAME", "EXTENSIONS", "IMPORT", "EXPORT", "STREAMS", "NEEDS PATH", "COMPRESSES", "MIME TYPE", "WHAT"}}
			for _, f := range formats.All {
				about := f.About
				if f.Needs != "" {
					about += " (not built in: needs -tags " + f.Needs + ")"
				}
				entries = append(entries, entry{f, true, f.Exports()})
				rows = append(rows, []string{f.Name, cmp.Or(strings.Join(f.Extensions, " "), "-"), yes[true], yes[f.Exports()], yes[f.Streams], yes[f.NeedsPath], yes[f.Compresses], f.MIME, about})
			}
			if asJSON {
				return a.json(entries)
			}
			return a.table(rows...)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// formatFlag adds a flag that takes one of the choices, or a format's extension.
func formatFlag(cmd *cobra.Command, target *string, name, usage string, choices []string) {
	cmd.Flags().Var(value{"FORMAT", func(s string) error {
		*target = strings.ToLower(s)
		if f := formats.Lookup(s); f != nil {
			*target = f.Name
		}
		if !slices.Contains(choices, *target) {
			return fmt.Errorf("the choices are %s", strings.Join(choices, ", "))
		}
		return nil
	}}, name, usage)
	complete(cmd, name, choices)
}
