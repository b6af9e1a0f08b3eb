package main

import (
	"github.com/spf13/cobra"

	"github.com/larderdb/larder/reader"
)

// whereFlag adds --where, which appends a condition each time that it is given.
func whereFlag(cmd *cobra.Command, conditions *[]reader.Condition) {
	cmd.Flags().Var(value{"CONDITION", func(text string) error {
		c, err := reader.ParseCondition(text)
		*conditions = append(*conditions, c)
		return err
	}}, "where", "only records that meet a condition on a scalar field, such as 'label>=3'; repeats must all hold")
}
