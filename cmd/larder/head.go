package main

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/cmd/larder/internal/stream"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/reader"
)

func (a *app) headCommand() *cobra.Command {
	var (
		opts   inspect.Options
		choice inspect.Choice
		fields []string
		asJSON bool
	)
	count := 10
	cmd := &cobra.Command{
		Use:   "head STORE",
		Short: "Show the first records as a table",
		Long: `Show the first records as a table that fits the terminal, with class names, dates,
text, and a short form of each tensor. --json gives a list of whole records, as get does.`,
		Example: `  larder head train.bin
  larder head chats.bin -n 3 --where 'lang=fr' --fields id,text`,
		Args:        arguments("STORE"),
		Annotations: map[string]string{listing: "yes"},
		RunE: a.onStore(&opts, func(cmd *cobra.Command, s *inspect.Store, _ []string) error {
			choice.Limit, choice.Progress = count, a.bar.records("searching")
			t, err := newRecordTable(s, choice, fields, asJSON)
			if err != nil {
				return err
			}
			for record, err := range t.records(cmd.Context(), s, choice) {
				if err == nil {
					err = t.add(record)
				}
				if err != nil {
					return err
				}
			}
			if asJSON {
				return a.jsonList(t.whole)
			}
			if len(t.rows) == 1 && len(choice.Where) > 0 {
				a.note("no record meets --where")
			}
			return a.fittedTable(t.rows)
		}),
	}
	flags := cmd.Flags()
	flags.VarP(number(&count, 1, math.MaxInt), "count", "n", "how many records (default 10)")
	flags.Var(number(&choice.Start, 0, math.MaxInt), "start", "the number of the record to start at")
	flags.Var(names(&fields), "fields", "show only these fields")
	whereFlag(cmd, &choice.Where)
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	storeFlags(cmd, &opts)
	return cmd
}

// recordTable collects records for people to read, or whole for JSON.
type recordTable struct {
	legend *inspect.Legend
	fields []string
	rows   [][]string // the first has the headings
	whole  []json.RawMessage
	asJSON bool
}

// numbered is a record and its number.
type numbered struct {
	reader.Record
	number int
}

func newRecordTable(s *inspect.Store, choice inspect.Choice, fields []string, asJSON bool) (*recordTable, error) {
	t := &recordTable{legend: s.Legend(), asJSON: asJSON}
	if s.Dataset == nil && len(choice.Where) > 0 {
		return nil, fmt.Errorf("--where tests fields, and %s has no schema", s.Path)
	}
	if err := stream.CheckNames("--fields", fields, t.legend.Schema.Names()); err != nil {
		return nil, err
	}
	t.fields = t.legend.OrDefault(fields, asJSON)
	t.rows = [][]string{append([]string{"#", "key"}, t.fields...)}
	return t, nil
}

// records yields the chosen records. Each is valid until the next.
func (t *recordTable) records(ctx context.Context, s *inspect.Store, choice inspect.Choice) iter.Seq2[numbered, error] {
	return func(yield func(numbered, error) bool) {
		if s.Dataset == nil {
			number := 0
			for r, err := range s.Records(ctx, "") {
				record := reader.Record{Key: string(r.Key), Sample: reader.Sample{inspect.ValueField: tensor.Blob(r.Value)}}
				if (err != nil || number >= choice.Start) && !yield(numbered{record, number}, err) {
					return
				}
				if number++; number-choice.Start == choice.Limit {
					return
				}
			}
			return
		}
		fields := t.legend.WithMasks(t.fields)
		for b, err := range choice.Batches(ctx, s.Dataset, fields) {
			if err != nil {
				yield(numbered{}, err)
				return
			}
			for i, number := range b.Numbers() {
				if !yield(numbered{inspect.Row(b, fields, i), number}, nil) {
					return
				}
			}
		}
	}
}

func (t *recordTable) add(r numbered) error {
	if t.asJSON {
		text, err := t.legend.RecordJSON(r.Record, t.fields)
		t.whole = append(t.whole, text)
		return err
	}
	row := []string{strconv.Itoa(r.number), r.Key}
	for _, name := range t.fields {
		row = append(row, t.legend.Brief(r.Sample, name))
	}
	t.rows = append(t.rows, row)
	return nil
}

// jsonList writes a list with an item on each line.
func (a *app) jsonList(items []json.RawMessage) error {
	a.bar.clear()
	out := []byte{'['}
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(out, '\n'), item...)
	}
	_, err := a.stdout.Write(append(out, "\n]\n"...))
	return err
}
