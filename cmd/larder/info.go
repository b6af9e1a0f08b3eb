package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/internal/sys/printable"
)

// lookCommands returns the commands that show a store.
func (a *app) lookCommands() []*cobra.Command {
	return []*cobra.Command{a.infoCommand(), a.lsCommand(), a.getCommand(), a.previewCommand(), a.benchCommand()}
}

func (a *app) infoCommand() *cobra.Command {
	var (
		opts          inspect.Options
		asJSON, games bool
	)
	cmd := &cobra.Command{
		Use:   "info STORE",
		Short: "Show a store's backend, records, size, schema and metadata",
		Long: `Show a store's backend, records, size, compression ratio, schema and metadata,
and for self-play a summary of the games. In a shape, -1 is a length that varies.`,
		Example: `  larder info train.bin
  larder info s3://bucket/games --json`,
		Args:        arguments("STORE"),
		Annotations: map[string]string{listing: "yes"},
		RunE: a.onStore(&opts, func(cmd *cobra.Command, s *inspect.Store, _ []string) error {
			sum, err := s.Summarize(cmd.Context(), games)
			if err != nil {
				return err
			}
			if asJSON {
				return a.json(sum)
			}
			return a.table(summaryRows(sum)...)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&games, "games", false, "sum up the games even at a URL, which downloads the dataset")
	storeFlags(cmd, &opts)
	return cmd
}

func summaryRows(sum inspect.Summary) (rows [][]string) {
	add := func(name, format string, args ...any) {
		rows = append(rows, []string{name, fmt.Sprintf(format, args...)})
	}
	add("backend", "%s", sum.Backend)
	if sum.Shards > 0 {
		add("shards", "%d", sum.Shards)
	}
	add("records", "%d", sum.Records)
	add("size", "%s", printable.Size(sum.Bytes))
	if about := map[bool]string{true: "about "}[sum.Estimated]; sum.Ratio > 0 {
		add("ratio", "%s%.2f (%s of tensors)", about, sum.Ratio, printable.Size(sum.TensorBytes))
	}
	if g := sum.Games; g != nil {
		add("games", "%d", g.Games)
		add("positions", "%d", g.Positions)
		if g.Games > 0 {
			add("game length", "shortest %d, mean %.1f, longest %d moves", g.Shortest, g.Mean, g.Longest)
			add("root WDL", "win %.1f%%, draw %.1f%%, loss %.1f%%", 100*g.RootWDL[0], 100*g.RootWDL[1], 100*g.RootWDL[2])
			add("cut short", "%.1f%%", 100*g.CutShort)
		}
	}
	if len(sum.Fields) == 0 {
		add("schema", "none: plain keys and values")
		return rows
	}
	rows = append(rows, nil, []string{"FIELD", "DTYPE", "SHAPE", "CODEC"})
	for _, f := range sum.Fields {
		shape := fmt.Sprint(f.Shape)
		if f.IsOpen() {
			shape = "any"
		}
		rows = append(rows, []string{f.Name, f.DType.String(), shape, f.Codec})
	}
	if len(sum.Metadata) > 0 {
		rows = append(rows, nil, []string{"METADATA", "VALUE"})
	}
	for _, name := range slices.Sorted(maps.Keys(sum.Metadata)) {
		if value := sum.Metadata[name]; len([]rune(value)) > 200 {
			add(name, "%.200s... (--json has all of it)", value)
		} else {
			add(name, "%s", value)
		}
	}
	return rows
}
