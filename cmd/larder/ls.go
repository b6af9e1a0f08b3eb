package main

import (
	"github.com/spf13/cobra"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
)

func (a *app) lsCommand() *cobra.Command {
	var (
		opts   inspect.Options
		prefix string
	)
	cmd := &cobra.Command{
		Use:   "ls STORE",
		Short: "List a store's keys",
		Long: `List the keys, one a line, in record order. Control characters and bytes that
are not UTF-8 are escaped, as in \n and \xff; get takes a key in that form too.`,
		Example:     `  larder ls pets.bin --prefix cat/`,
		Args:        arguments("STORE"),
		Annotations: map[string]string{listing: "yes"},
		RunE: a.onStore(&opts, func(cmd *cobra.Command, s *inspect.Store, _ []string) error {
			keyless := 0
			for record, err := range s.Records(cmd.Context(), prefix) {
				if err == nil && len(record.Key) > 0 {
					err = a.line("%s", record.Key)
				} else {
					keyless++
				}
				if err != nil {
					return err
				}
			}
			if err := a.stdout.Flush(); err != nil || keyless == 0 {
				return err
			}
			a.note("left out " + count(keyless, "record") + " with no key; get --index N reads by number")
			return nil
		}),
	}
	cmd.Flags().StringVar(&prefix, "prefix", "", "list only the keys that start with `TEXT`")
	storeFlags(cmd, &opts)
	return cmd
}
