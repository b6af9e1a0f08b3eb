package main

import (
	"github.com/spf13/cobra"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/internal/store"
)

// storeFlags adds the flags that say how to read a store that content cannot tell.
func storeFlags(cmd *cobra.Command, opts *inspect.Options) {
	choiceFlag(cmd, &opts.Backend, "from", "BACKEND", "read STORE as this backend; singa-text has to be named", store.Known...)
	cmd.Flags().Var(text("NAME", &opts.Bucket), "bucket", "the bucket to read in another program's bbolt database")
}

// onStore returns a command's body that works on the store named by its first argument.
func (a *app) onStore(opts *inspect.Options, body func(*cobra.Command, *inspect.Store, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		opts.Note = a.note
		s, err := inspect.Open(cmd.Context(), args[0], *opts)
		if err != nil {
			return err
		}
		defer s.Close()
		return body(cmd, s, args[1:])
	}
}
