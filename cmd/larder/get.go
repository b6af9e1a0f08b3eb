package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
)

func (a *app) getCommand() *cobra.Command {
	var (
		opts        inspect.Options
		ref         inspect.Ref
		asJSON, raw bool
	)
	cmd := &cobra.Command{
		Use:   "get STORE (KEY | --index N)",
		Short: "Show one record, game or episode",
		Long: `Show one record, found by its key or its number. Large tensors are cut short;
--json gives every element, flat in C order. The id of a game or an episode shows
all of it.`,
		Example: `  larder get pets.bin cat/1.png
  larder get train.bin --index 0 --json
  larder get singa.bin 00000007 --raw > value`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch byIndex := cmd.Flags().Changed("index"); {
			case asJSON && raw:
				return usagef("give --json or --raw, not both")
			case byIndex && len(args) == 2:
				return usagef("give a KEY or --index, not both")
			case byIndex:
				return arguments("STORE")(cmd, args)
			}
			return arguments("STORE", "KEY (or --index N)")(cmd, args)
		},
		Annotations: map[string]string{listing: "yes"},
		RunE: a.onStore(&opts, func(cmd *cobra.Command, s *inspect.Store, args []string) error {
			if len(args) > 0 {
				ref.Key = args[0]
			}
			if raw {
				record, err := s.Raw(cmd.Context(), ref)
				if err != nil {
					return err
				}
				if a.terminal {
					return a.line("%s", record.Value)
				}
				_, err = a.stdout.Write(record.Value)
				return err
			}
			return a.get(cmd.Context(), s, ref, asJSON)
		}),
	}
	cmd.Flags().Var(number(&ref.Index, 0, math.MaxInt), "index", "the record's number, from 0")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&raw, "raw", false, "write the stored value's bytes (escaped on a terminal)")
	storeFlags(cmd, &opts)
	return cmd
}

// get shows a record, or else the game or episode whose id is the key.
func (a *app) get(ctx context.Context, s *inspect.Store, ref inspect.Ref, asJSON bool) error {
	legend := s.Legend()
	record, err := s.Record(ctx, ref)
	if errors.Is(err, kv.ErrNotFound) && legend.Kind != episodes.Plain && episodes.CheckID(ref.Key) == nil {
		switch e, missing := legend.Episode(s.Dataset, ref.Key); {
		case errors.Is(missing, kv.ErrNotFound):
		case missing != nil:
			return missing
		case asJSON:
			return a.episodeJSON(e, legend)
		default:
			return a.episode(e, legend)
		}
	}
	if err != nil {
		return err
	}
	if !asJSON {
		return a.record(record, legend)
	}
	out, err := legend.RecordJSON(record, legend.Schema.Names())
	if err == nil {
		_, err = a.stdout.Write(append(out, '\n'))
	}
	return err
}

func (a *app) record(record reader.Record, legend *inspect.Legend) error {
	var lines []string
	if record.Key != "" {
		lines = append(lines, "key: "+record.Key)
	}
	for _, name := range legend.Schema.Names() {
		t := record.Sample[name]
		title, values := fmt.Sprintf("%s: %s", name, strings.TrimSuffix(t.String(), "[]")), inspect.Lines(t)
		if components := legend.Components(name); components != nil {
			values = nil
			for i, component := range components {
				values = append(values, component+" = "+legend.Element(name, t, i))
			}
		} else if len(values) == 1 {
			if meaning := cmp.Or(legend.Class(name, values[0]), legend.Time(name, values[0])); meaning != "" {
				values[0] += " (" + meaning + ")"
			}
			title, values = title+" = "+values[0], nil
		}
		lines = append(lines, title)
		for _, line := range values {
			lines = append(lines, "  "+line)
		}
	}
	return a.lines(lines)
}

func (a *app) episode(e inspect.Episode, legend *inspect.Legend) error {
	err := a.table(
		[]string{legend.Kind.Unit(), e.ID}, []string{"generation", strconv.FormatInt(e.Generation, 10)},
		[]string{"time", e.Time.Format(time.RFC3339)}, []string{"result", e.Result}, nil)
	if err != nil {
		return err
	}
	fields := legend.Shown()
	rows := [][]string{append([]string{"step"}, fields...)}
	if legend.Kind == episodes.Games {
		rows = [][]string{{"ply", "mover", "move", "visits", "search value", "net value", "policy"}}
	}
	for i, step := range e.Steps {
		row := []string{strconv.Itoa(i)}
		if legend.Kind == episodes.Games {
			row = append(row, positionCells(step.Sample, legend)...)
		} else {
			for _, name := range fields {
				row = append(row, legend.Brief(step.Sample, name))
			}
		}
		rows = append(rows, row)
	}
	return a.fittedTable(rows)
}

// shownMoves is how many of the policy's best moves a game's table has.
const shownMoves = 3

func positionCells(position reader.Sample, legend *inspect.Legend) []string {
	s := inspect.Scalars(position)
	cells := []string{legend.Brief(position, games.MoverField)}
	if s.IsFinal == 1 {
		return append(cells, "final", "", "", "", "")
	}
	var best []string
	for _, m := range inspect.BestMoves(position, shownMoves) {
		best = append(best, fmt.Sprintf("%d: %.0f%%", m.Move, 100*m.Weight))
	}
	return append(cells, inspect.Number(float64(s.Move)), inspect.Number(float64(s.Visits)),
		fmt.Sprintf("%+.2f", s.Search.Value), fmt.Sprintf("%+.2f", s.Net.Value), strings.Join(best, ", "))
}

func (a *app) episodeJSON(e inspect.Episode, legend *inspect.Legend) error {
	whole := struct {
		inspect.Episode
		Records []json.RawMessage `json:"records"`
	}{Episode: e}
	for _, step := range e.Steps {
		text, err := legend.RecordJSON(step, legend.Schema.Names())
		if err != nil {
			return err
		}
		whole.Records = append(whole.Records, text)
	}
	return a.json(whole)
}
