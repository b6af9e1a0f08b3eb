package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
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
		Short: "Show one record",
		Long: `Show one record, found by its key or its number. Large tensors are cut short;
--json gives every element, flat in C order.`,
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
			record, names, err := s.Record(cmd.Context(), ref)
			if err != nil {
				return err
			}
			if !asJSON {
				return a.record(record, names)
			}
			out, err := inspect.RecordJSON(record, names)
			if err == nil {
				_, err = a.stdout.Write(out)
			}
			return err
		}),
	}
	cmd.Flags().Var(number(&ref.Index, 0, math.MaxInt), "index", "the record's number, from 0")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&raw, "raw", false, "write the stored value's bytes (escaped on a terminal)")
	storeFlags(cmd, &opts)
	return cmd
}

func (a *app) record(record reader.Record, names []string) error {
	var lines []string
	if record.Key != "" {
		lines = append(lines, "key: "+record.Key)
	}
	for _, name := range names {
		t := record.Sample[name]
		title, values := fmt.Sprintf("%s: %s", name, strings.TrimSuffix(t.String(), "[]")), inspect.Lines(t)
		if len(values) == 1 {
			title, values = title+" = "+values[0], nil
		}
		lines = append(lines, title)
		for _, line := range values {
			lines = append(lines, "  "+line)
		}
	}
	return a.lines(lines)
}
