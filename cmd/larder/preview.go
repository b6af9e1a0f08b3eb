package main

import (
	"fmt"
	"image/png"
	"io"
	"math"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/larderdb/larder/cmd/larder/internal/convert"
	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/cmd/larder/internal/preview"
	"github.com/larderdb/larder/internal/sys/staging"
)

func (a *app) previewCommand() *cobra.Command {
	var (
		opts  preview.Options
		force bool
	)
	cmd := &cobra.Command{
		Use:   "preview STORE FILE.png",
		Short: "Draw a labelled contact sheet of images or board planes",
		Example: `  larder preview train.bin sheet.png
  larder preview games.bin planes.png --start 40 --count 6`,
		Args: arguments("STORE", "FILE.png"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, path := cmd.Context(), args[1]
			if !strings.EqualFold(filepath.Ext(path), ".png") {
				return usagef("%s: the sheet is a PNG file, so its name must end in .png", path)
			}
			ds, err := inspect.OpenDataset(ctx, args[0], a.note)
			if err != nil {
				return err
			}
			defer ds.Close()
			if err := convert.CheckOutput(path, args[0]); err != nil {
				return err
			}
			img, n, err := preview.Draw(ctx, ds, opts)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			if err := staging.Stream(ctx, path, force, func(w io.Writer) error { return png.Encode(w, img) }); err != nil {
				return err
			}
			return a.line("drew %s in %s", count(n, "record"), path)
		},
	}
	flags := cmd.Flags()
	flags.Var(text("FIELD", &opts.Field), "field", `the field to draw (default "image", or the largest that can be drawn)`)
	flags.Var(text("FIELD", &opts.Label), "label", `the field for the captions (default "label", or the first scalar)`)
	flags.Var(number(&opts.Start, 0, math.MaxInt), "start", "the number of the first record")
	flags.Var(number(&opts.Count, 1, preview.MaxCount), "count", "how many records (default 64 images, or about 128 planes)")
	flags.BoolVar(&force, "force", false, "replace FILE.png if it exists")
	return cmd
}
