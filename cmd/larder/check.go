package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/larderdb/larder/check"
	"github.com/larderdb/larder/cmd/larder/internal/convert"
	"github.com/larderdb/larder/cmd/larder/internal/inspect"
)

func (a *app) verifyCommand() *cobra.Command {
	var (
		opts   inspect.Options
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "verify STORE",
		Short: "Check every record, and list the damaged places",
		Long: `Check every record's checksum, that it decodes, that each episode or game is whole
and that the shards have one schema. The exit code is 1 if there is damage. Keys
that repeat across shards are listed, and are no damage. Nothing is changed.`,
		Example: `  larder verify train.bin
  larder verify s3://bucket/games --json`,
		Args: arguments("STORE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := args[0]
			report, err := check.Verify(cmd.Context(), path, a.checkOptions("verifying", opts))
			if err != nil {
				return inspect.Explain(cmd.Context(), path, opts, err)
			}
			if !report.OK() {
				if err := a.report(report, asJSON, ""); err != nil {
					return err
				}
				return fmt.Errorf("%s is damaged in %s; \"larder repair\" copies what is intact (%s) to a new store",
					path, count(len(report.Problems), "place"), count(report.Records, "record"))
			}
			return a.report(report, asJSON, fmt.Sprintf("%s is sound: %s", path, count(report.Records, "record")))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	storeFlags(cmd, &opts)
	return cmd
}

func (a *app) repairCommand() *cobra.Command {
	var (
		opts          inspect.Options
		asJSON, force bool
	)
	cmd := &cobra.Command{
		Use:   "repair STORE NEW",
		Short: "Copy all that is intact into a new store, and list what is not",
		Long: `Copy every intact record of STORE into the store NEW, and list the damaged places.
An episode or game is copied whole or not at all. STORE is not changed. The exit
code is 0 if NEW was made, even if records were lost.`,
		Example: `  larder repair train.bin mended.bin
  larder repair games mended --json`,
		Args: arguments("STORE", "NEW"),
		RunE: func(cmd *cobra.Command, args []string) error {
			settings := a.checkOptions("repairing", opts)
			settings.Overwrite = force
			report, err := convert.Repair(cmd.Context(), args[0], args[1], settings)
			if err != nil {
				return err
			}
			damage := "found no damage"
			if !report.OK() {
				damage = "left out " + count(len(report.Problems), "damaged place")
			}
			return a.report(report, asJSON, fmt.Sprintf("copied %s to %s, and %s", count(report.Records, "record"), args[1], damage))
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "replace NEW if it exists")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	storeFlags(cmd, &opts)
	return cmd
}

func (a *app) checkOptions(label string, opts inspect.Options) check.Options {
	show := a.bar.records(label)
	return check.Options{Backend: opts.Backend, Bucket: opts.Bucket, Progress: func(records int) { show(int64(records), -1) }}
}

// report prints what a check found, and then the verdict if there is one.
func (a *app) report(r *check.Report, asJSON bool, verdict string) error {
	if asJSON {
		return a.json(r)
	}
	var lines []string
	for _, p := range r.Problems {
		lines = append(lines, p.String())
	}
	if r.Unusable > 0 {
		lines = append(lines, fmt.Sprintf("the damage makes %s unusable", count(r.Unusable, "intact record")))
	}
	for _, repeat := range r.Repeats {
		lines = append(lines, fmt.Sprintf("%s: key %.200q repeats one in %s", repeat.Path, repeat.Key, repeat.First))
	}
	if more := r.Repeated - len(r.Repeats); more > 0 {
		lines = append(lines, "and "+count(more, "more repeated key"))
	}
	if r.Plain > 0 {
		lines = append(lines, fmt.Sprintf("no checksums in %s, so a changed value there would not show", count(r.Plain, "plain key-value store")))
	}
	if verdict != "" {
		lines = append(lines, verdict)
	}
	return a.lines(lines)
}
