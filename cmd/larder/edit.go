package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/larderdb/larder/cmd/larder/internal/convert"
	"github.com/larderdb/larder/cmd/larder/internal/formats"
	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/codec"
	"github.com/larderdb/larder/internal/sys/printable"
	"github.com/larderdb/larder/reader"
)

// editCommands returns the commands that change a dataset.
func (a *app) editCommands() []*cobra.Command {
	return []*cobra.Command{a.compactCommand(), a.deleteCommand(), a.updateCommand(), a.pruneCommand()}
}

// editOptions returns the options that the flags which edits share ask for.
func (a *app) editOptions(cmd *cobra.Command, label string) []edit.Option {
	options := []edit.Option{edit.Notify(a.note), edit.Progress(a.bar.records(label))}
	if isSet(cmd, "dry-run") {
		options = append(options, edit.DryRun())
	}
	if isSet(cmd, "force") {
		options = append(options, edit.Force())
	}
	return options
}

// isSet reports whether a command has a bool flag, and it is true.
func isSet(cmd *cobra.Command, flag string) bool {
	set, _ := cmd.Flags().GetBool(flag)
	return set
}

// didOrWould returns one of two forms of a verb, by whether this is a dry run.
func didOrWould(cmd *cobra.Command, past, present string) string {
	if isSet(cmd, "dry-run") {
		return "would " + present
	}
	return past
}

func (a *app) compactCommand() *cobra.Command {
	var (
		shardSize int64
		level     int
		codecs    map[string]string
		every     time.Duration
	)
	cmd := &cobra.Command{
		Use:   "compact STORE",
		Short: "Merge small shards, and compress them if asked",
		Long: `Merge a folder's closed shards. With --level or --codec their records are encoded
anew, as are those of a single store. Live readers notice nothing but speed:
no record counts as new, and snapshots and resume states still hold.`,
		Example: `  larder compact games
  larder compact games --level 6 --every 10m`,
		Args: arguments("STORE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("every") && every <= 0 {
				return usagef("--every must be above 0")
			}
			options := a.editOptions(cmd, "compacting")
			if shardSize > 0 {
				options = append(options, edit.ShardSize(shardSize))
			}
			if cmd.Flags().Changed("level") {
				options = append(options, edit.Level(level))
			}
			for field, chain := range codecs {
				options = append(options, edit.Codec(field, chain))
			}
			if every > 0 {
				return a.compactEvery(cmd, args[0], every, options)
			}
			return a.compact(cmd, args[0], false, options)
		},
	}
	flags := cmd.Flags()
	flags.Var(size(&shardSize), "shard-size", "merge shards up to this size (default 256MiB)")
	flags.Var(number(&level, 0, format.MaxLevel), "level", "encode anew: 0 raw, 1-3 fast, 4-6 balanced, 7-9 smallest")
	flags.Var(pairs("FIELD=CHAIN", &codecs, true, func(chain string) (string, error) { return chain, codec.Check(chain) }),
		"codec", "encode a field anew, as in image=delta+zstd (may repeat)")
	flags.DurationVar(&every, "every", 0, "go on until interrupted, with this pause between passes, as in 10m")
	flags.Bool("force", false, "also merge files that no rolling writer made")
	return cmd
}

// compact makes one pass. If it is quiet, it prints only what it has changed.
func (a *app) compact(cmd *cobra.Command, path string, quiet bool, options []edit.Option) error {
	result, err := edit.Compact(cmd.Context(), path, options...)
	if !quiet {
		a.noteLeft(result, "merges")
	}
	if len(result.Retired) > 0 {
		change := printable.Size(result.Freed) + " smaller"
		if result.Freed < 0 {
			change = printable.Size(-result.Freed) + " larger"
		}
		return errors.Join(err, a.line("compacted %s with %s into %d (%s)",
			count(len(result.Retired), "shard"), count(result.Records, "record"), len(result.Made), change))
	}
	if err != nil || quiet {
		return err
	}
	return a.line("nothing to compact in %s", path)
}

// compactEvery ends if its first pass fails. Later failures may pass, so it goes on.
func (a *app) compactEvery(cmd *cobra.Command, path string, pause time.Duration, options []edit.Option) error {
	ctx := cmd.Context()
	for first := true; ; first = false {
		if err := a.compact(cmd, path, !first, options); err != nil && ctx.Err() == nil {
			if first {
				return err
			}
			a.complain(err.Error())
		}
		if err := a.stdout.Flush(); err != nil {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

func (a *app) deleteCommand() *cobra.Command {
	var (
		keyFile    string
		conditions []reader.Condition
		chosen     []edit.Option
	)
	cmd := &cobra.Command{
		Use:   "delete STORE (--keys FILE | --where CONDITION | --generation N)",
		Short: "Remove records, or whole games and episodes",
		Long: `Remove the records that meet all that is given. A game or an episode goes whole if
any of its records does, and its id serves as a key. Only shards with a match are
rewritten. One that a writer holds is left, and if it has a match the command fails.`,
		Example: `  larder delete train.bin --where 'label=7' --dry-run
  larder ls pets --prefix dog/ | larder delete pets --keys -
  larder delete games --generation 12`,
		Args: arguments("STORE"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if keyFile == "" && len(conditions)+len(chosen) == 0 {
				return usagef("missing --keys FILE, --where CONDITION or --generation N")
			}
			options := slices.Concat(a.editOptions(cmd, "deleting"), chosen, []edit.Option{edit.Where(conditions...)})
			var keys keyList
			if keyFile != "" {
				if keys, err = readKeys(cmd.Context(), keyFile, a.stdin); err != nil {
					return err
				}
				options = append(options, edit.Keys(keys.all...))
			}
			result, err := edit.Delete(cmd.Context(), args[0], options...)
			result.Missing = keys.missing(result.Missing)
			return a.reportRewrite(didOrWould(cmd, "deleted", "delete"), "from", result, err)
		},
	}
	flags := cmd.Flags()
	flags.Var(text("FILE", &keyFile), "keys", `a text file with a key on each line, or "-" for standard input`)
	whereFlag(cmd, &conditions)
	flags.Var(value{"N", func(s string) error {
		generation, err := strconv.ParseInt(s, 10, 64)
		if err != nil {
			return errors.New("want a whole number")
		}
		chosen = append(chosen, edit.Generation(generation))
		return nil
	}}, "generation", "the games or episodes of this generation (may repeat)")
	flags.Bool("dry-run", false, "count the records, and change nothing")
	return cmd
}

func (a *app) updateCommand() *cobra.Command {
	var opts convert.ImportOptions
	cmd := &cobra.Command{
		Use:   "update STORE SRC --key FIELD",
		Short: "Replace fields in the records that have the given keys",
		Long: `Replace the fields that SRC has, in the records that have its keys. SRC is anything
that import reads. A store has keys of its own, and needs no --key. Only shards
with a match are rewritten. One that a writer holds is left, and if it has a match
the command fails.`,
		Example: `  larder update train.bin corrections.csv --key id
  larder update games new-targets.bin --fields policy_index,policy_value`,
		Args: arguments("STORE", "SRC"),
		RunE: func(cmd *cobra.Command, args []string) error {
			cmd.Flags().Visit(func(f *pflag.Flag) {
				if formats.Taking(f.Name) != nil {
					opts.FormatFlags = append(opts.FormatFlags, f.Name)
				}
			})
			opts.Stdin, opts.Note = a.stdin, a.note
			result, err := convert.Update(cmd.Context(), args[0], args[1], opts, a.editOptions(cmd, "updating")...)
			return a.reportRewrite(didOrWould(cmd, "updated", "update"), "in", result, err)
		},
	}
	flags := cmd.Flags()
	flags.Var(text("FIELD", &opts.Key), "key", "the field of SRC that holds the keys")
	flags.Var(names(&opts.Fields), "fields", "replace only these fields")
	flags.Bool("dry-run", false, "count the records, and change nothing")
	formatFlag(cmd, &opts.From, "from", "SRC's format (default: by content)", formats.Names(false))
	readFlags(cmd, &opts.Read)
	return cmd
}

// reportRewrite prints what a delete or an update did, also if it then failed.
func (a *app) reportRewrite(verb, preposition string, result edit.Result, err error) error {
	a.noteLeft(result, "")
	if n := len(result.Missing); n > 0 {
		a.note(fmt.Sprintf("no record has %d of the keys, such as %.200q", n, result.Missing[0]))
	}
	if err != nil && result.Records == 0 {
		return err
	}
	return errors.Join(err, a.line("%s %s %s %s", verb, count(result.Records, "record"), preposition, count(len(result.Retired), "shard")))
}

// noteLeft names the shards that an edit has left alone. The verb says what force would do.
func (a *app) noteLeft(result edit.Result, verb string) {
	for _, path := range result.Held {
		a.note("left " + path + ", which a writer holds")
	}
	if n := len(result.Protected); n > 0 {
		a.note(fmt.Sprintf("left %s that no rolling writer made, such as %s; --force %s them", count(n, "file"), result.Protected[0], verb))
	}
}

func (a *app) pruneCommand() *cobra.Command {
	var (
		keep      int
		keepBytes int64
	)
	cmd := &cobra.Command{
		Use:   "prune FOLDER (--keep N | --keep-bytes SIZE)",
		Short: "Drop the oldest closed shards, down to N records or a size",
		Long: `Drop the oldest closed shards that the newest N records do not need, or until the
rest fit in a budget, and list them. With both, a shard stays if either keeps it.
Shards that are being written stay, and live readers go on undisturbed.`,
		Example: `  larder prune games --keep 1000000
  larder prune games --keep-bytes 200GB --dry-run`,
		Args: arguments("FOLDER"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("keep") && keepBytes == 0 {
				return usagef("missing --keep N or --keep-bytes SIZE")
			}
			options := a.editOptions(cmd, "pruning")
			if cmd.Flags().Changed("keep") {
				options = append(options, edit.Keep(keep))
			}
			if keepBytes > 0 {
				options = append(options, edit.KeepBytes(keepBytes))
			}
			result, err := edit.Prune(cmd.Context(), args[0], options...)
			for _, path := range result.Retired {
				_ = a.line("%s %s", didOrWould(cmd, "removed", "remove"), path) // a failed write shows when stdout is flushed
			}
			if err != nil {
				return err
			}
			if a.noteLeft(result, "removes"); len(result.Retired) > 0 {
				return nil
			}
			return a.line("no shard of %s can go", args[0])
		},
	}
	flags := cmd.Flags()
	flags.Var(number(&keep, 0, math.MaxInt), "keep", "how many of the newest records must stay")
	flags.Var(size(&keepBytes), "keep-bytes", "how much disk the shards and their indexes may take, as in 200GB")
	flags.Bool("dry-run", false, "list the shards, and remove nothing")
	flags.Bool("force", false, "also remove files that no rolling writer made")
	return cmd
}
