package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/cmd/larder/internal/stats"
	"github.com/larderdb/larder/cmd/larder/internal/stream"
	"github.com/larderdb/larder/internal/sys/printable"
)

func (a *app) statsCommand() *cobra.Command {
	var (
		choice inspect.Choice
		fields []string
		seed   int
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "stats STORE",
		Short: "Show each field's distribution, and its share of the disk",
		Long: `Read every record once, or a sample, and show for each field its range, mean and
deviation (also for each channel of an image), NaNs and nulls, class counts,
percentiles of lengths, and share of the bytes on disk.`,
		Example: `  larder stats train.bin
  larder stats s3://bucket/corpus --sample 10000 --where 'lang=fr' --json`,
		Args:        arguments("STORE"),
		Annotations: map[string]string{listing: "yes"},
		RunE: func(cmd *cobra.Command, args []string) error {
			ds, err := inspect.OpenDataset(cmd.Context(), args[0], a.note)
			if err != nil {
				return err
			}
			defer ds.Close()
			legend := inspect.NewLegend(ds)
			if err := stream.CheckNames("--fields", fields, legend.Schema.Names()); err != nil {
				return err
			}
			fields = legend.OrDefault(fields, asJSON)
			choice.Random, choice.Seed, choice.Progress = choice.Limit > 0, uint64(seed), a.bar.records("reading")
			report, err := stats.Collect(cmd.Context(), ds, legend, choice, fields)
			if err != nil {
				return err
			}
			if asJSON {
				return a.json(report)
			}
			return a.statsTables(report, legend)
		},
	}
	flags := cmd.Flags()
	flags.Var(number(&choice.Limit, 1, math.MaxInt), "sample", "read only this many records, chosen at random")
	flags.Var(number(&seed, 0, math.MaxInt), "seed", "chooses the sample")
	flags.Var(names(&fields), "fields", "show only these fields")
	whereFlag(cmd, &choice.Where)
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// shownClasses is the most classes of a field that are listed without --json.
const shownClasses = 20

func (a *app) statsTables(r stats.Report, legend *inspect.Legend) error {
	read := count(r.Total, "record")
	if r.Records < r.Total {
		read = fmt.Sprintf("%d of %s", r.Records, read)
	}
	numbers := [][]string{nil, {"FIELD", "TYPE", "MIN", "MAX", "MEAN", "STD", "NANS", "NULLS", "STORED", "SHARE"}}
	lengths := [][]string{nil, {"LENGTHS", "UNIT", "MIN", "25%", "50%", "75%", "90%", "95%", "99%", "MAX", "MEAN"}}
	var classes [][]string
	for _, f := range r.Fields {
		row := append([]string{f.Name, inspect.TypeOf(f.Field)}, numberCells(f.Numbers, f.Name, legend)...)
		numbers = append(numbers, append(row, strconv.Itoa(f.Nulls), printable.Size(f.StoredBytes), percent(f.Share)))
		for c, channel := range f.Channels {
			row := []string{"  " + cmp.Or(channel.Channel, fmt.Sprint("channel ", c)), ""}
			numbers = append(numbers, append(append(row, numberCells(&channel, "", legend)...), "", "", ""))
		}
		if l := f.Lengths; l != nil {
			row := []string{f.Name, l.Unit}
			for _, x := range []float64{float64(l.Min), l.P25, l.P50, l.P75, l.P90, l.P95, l.P99, float64(l.Max), l.Mean} {
				row = append(row, inspect.Number(x))
			}
			lengths = append(lengths, row)
		}
		classes = append(classes, classRows(f, r.Records)...)
	}
	if len(lengths) == 2 {
		lengths = nil
	}
	if err := a.line("%s; the dataset takes %s", read, printable.Size(r.Bytes)); err != nil {
		return err
	}
	return cmp.Or(a.table(numbers...), a.table(lengths...), a.table(classes...))
}

// numberCells returns the range, the mean, the deviation and the NaNs.
func numberCells(n *stats.Numbers, field string, legend *inspect.Legend) []string {
	if n == nil {
		return make([]string, 5)
	}
	var cells []string
	for _, x := range []json.Number{n.Min, n.Max} {
		cells = append(cells, cmp.Or(legend.Time(field, string(x)), stats.Short(x)))
	}
	nans := strconv.FormatInt(n.NaNs, 10)
	if n.Infs > 0 {
		nans += fmt.Sprintf(", %d inf", n.Infs)
	}
	return append(cells, stats.Short(n.Mean), stats.Short(n.Std), nans)
}

func classRows(f stats.Field, records int) (rows [][]string) {
	if f.Classes == nil {
		return nil
	}
	rows = [][]string{nil, {"CLASSES OF " + f.Name, "COUNT", "SHARE"}}
	for _, class := range stats.Commonest(f.Classes, shownClasses) {
		label := inspect.Shorten(strings.TrimSpace(class.Label), widestCell)
		rows = append(rows, []string{cmp.Or(label, `""`), strconv.Itoa(class.Count), percent(float64(class.Count) / float64(records))})
	}
	if more := len(f.Classes) - shownClasses; more > 0 {
		rows = append(rows, []string{fmt.Sprintf("and %d rarer ones, which --json lists", more)})
	}
	return rows
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
