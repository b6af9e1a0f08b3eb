package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/larderdb/larder/cmd/larder/internal/engine"
)

func engineCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "engine",
		Short:   "Serve the Python package, which runs this itself",
		Example: "  larder engine",
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			// A scheduler sends these to every process of a job. Python may want to flush
			// when it gets one, and the engine ends when Python does.
			signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			return engine.Serve(os.Stdin, os.Stdout, release)
		},
	}
}
