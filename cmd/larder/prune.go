package main

import (
	"math"

	"github.com/spf13/cobra"

	"github.com/larderdb/larder/selfplay"
)

// editCommands returns the commands that change a dataset.
func (a *app) editCommands() []*cobra.Command {
	return []*cobra.Command{a.pruneCommand()}
}

func (a *app) pruneCommand() *cobra.Command {
	var keep int
	cmd := &cobra.Command{
		Use:   "prune FOLDER --keep N",
		Short: "Drop the oldest closed shards that the newest N records do not need",
		Long: `Drop the oldest closed shards that the newest N records do not need, and list
them. Shards that are being written stay, and live readers go on undisturbed.`,
		Example: `  larder prune games --keep 1000000`,
		Args: func(cmd *cobra.Command, args []string) error {
			if err := arguments("FOLDER")(cmd, args); err != nil || cmd.Flags().Changed("keep") {
				return err
			}
			return usagef("missing --keep N")
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			removed, err := selfplay.Prune(cmd.Context(), args[0], keep)
			for _, path := range removed {
				_ = a.line("removed %s", path) // a failed write shows when stdout is flushed
			}
			if err != nil || len(removed) > 0 {
				return err
			}
			return a.line("no shard of %s can go", args[0])
		},
	}
	cmd.Flags().Var(number(&keep, 0, math.MaxInt), "keep", "how many of the newest records must stay")
	return cmd
}
