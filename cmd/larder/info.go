package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/internal/sys/printable"
)

// lookCommands returns the commands that show a store.
func (a *app) lookCommands() []*cobra.Command {
	return []*cobra.Command{a.infoCommand(), a.headCommand(), a.statsCommand(), a.lsCommand(), a.getCommand(), a.previewCommand(), a.benchCommand()}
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
and a summary of each generation's games or episodes. In a shape, -1 is a length that varies.`,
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
			return cmp.Or(a.table(summaryRows(sum)...), a.table(generationRows(sum)...))
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&games, "games", false, "sum up the games or episodes even at a URL, which downloads the dataset")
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
	if sum.Produced > sum.Records {
		add("produced", "%d, with those that were pruned or deleted", sum.Produced)
	}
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

// shownGenerations is how many of the newest generations are listed without --json.
const shownGenerations = 20

func generationRows(sum inspect.Summary) [][]string {
	rate := func(perHour float64) string {
		if perHour == 0 {
			return "-"
		}
		return inspect.Number(perHour)
	}
	headings := []string{"GENERATION", "GAMES", "MEAN LENGTH", "WIN", "DRAW", "LOSS", "GAMES AN HOUR"}
	var rows [][]string
	for _, g := range sum.Generations {
		rows = append(rows, []string{
			strconv.FormatInt(g.Generation, 10), strconv.Itoa(g.Games), fmt.Sprintf("%.1f", g.Mean),
			percent(g.RootWDL[0]), percent(g.RootWDL[1]), percent(g.RootWDL[2]), rate(g.GamesPerHour),
		})
	}
	for _, g := range sum.Episodes {
		headings = []string{"GENERATION", "EPISODES", "MEAN LENGTH", "ENDED", "EPISODES AN HOUR"}
		rows = append(rows, []string{
			strconv.FormatInt(g.Generation, 10), strconv.Itoa(g.Episodes), fmt.Sprintf("%.1f", float64(g.Steps)/float64(g.Episodes)),
			percent(float64(g.Terminal) / float64(g.Episodes)), rate(g.PerHour),
		})
	}
	if rows == nil {
		return nil
	}
	if older := len(rows) - shownGenerations; older > 0 {
		rows = append(rows[older:], []string{"and " + count(older, "older one") + ", which --json lists"})
	}
	return append([][]string{nil, headings}, rows...)
}
