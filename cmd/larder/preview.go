package main

import (
	"context"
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
		seed  int
		force bool
	)
	cmd := &cobra.Command{
		Use:   "preview STORE (FILE.html | FILE.png)",
		Short: "Make a page to look through a dataset, or a contact sheet",
		Long: `FILE.html is one self-contained page: the schema, each field's distribution, and a
random sample of images, text, chats, audio or games. FILE.png is a labelled contact
sheet of the first images or board planes.`,
		Example: `  larder preview train.bin train.html --where 'label=3'
  larder preview train.bin sheet.png
  larder preview games.bin planes.png --start 40 --count 6`,
		Args: arguments("STORE", "FILE.html or FILE.png"),
		RunE: func(cmd *cobra.Command, args []string) error {
			given, path := cmd.Flags().Changed, args[1]
			extension := strings.ToLower(filepath.Ext(path))
			isPage := extension == ".html" || extension == ".htm"
			switch {
			case !isPage && extension != ".png":
				return usagef("%s: the name must end in .html for a page, or .png for a contact sheet", path)
			case given("seed") && given("start"):
				return usagef("give --seed for a random sample or --start for records in order, not both")
			}
			opts.Random, opts.Seed = given("seed") || isPage && !given("start"), uint64(seed)
			if err := convert.CheckOutput(path, args[0]); err != nil {
				return err
			}
			if isPage {
				return a.previewPage(cmd.Context(), args[0], path, opts, force)
			}
			return a.previewSheet(cmd.Context(), args[0], path, opts, force)
		},
	}
	flags := cmd.Flags()
	flags.Var(text("FIELD", &opts.Field), "field", `the field to draw (default "image", or the largest that can be drawn)`)
	flags.Var(text("FIELD", &opts.Label), "label", `the field for the captions (default "label", or the first scalar)`)
	flags.Var(number(&opts.Start, 0, math.MaxInt), "start", "show records in order, from this number")
	flags.Var(number(&seed, 0, math.MaxInt), "seed", "show the random sample that this chooses")
	flags.Var(number(&opts.Limit, 1, preview.MaxCount), "count", "how many records (default 64, or about 128 planes)")
	whereFlag(cmd, &opts.Where)
	flags.BoolVar(&force, "force", false, "replace FILE if it exists")
	return cmd
}

func (a *app) previewSheet(ctx context.Context, store, path string, opts preview.Options, force bool) error {
	ds, err := inspect.OpenDataset(ctx, store, a.note)
	if err != nil {
		return err
	}
	defer ds.Close()
	img, n, err := preview.Draw(ctx, ds, opts)
	if err != nil {
		return fmt.Errorf("%s: %w", store, err)
	}
	if err := staging.Stream(ctx, path, force, func(w io.Writer) error { return png.Encode(w, img) }); err != nil {
		return err
	}
	return a.line("drew %s in %s", count(n, "record"), path)
}

func (a *app) previewPage(ctx context.Context, store, path string, opts preview.Options, force bool) error {
	ds, err := inspect.OpenMaybeEmpty(ctx, store, a.note)
	if err != nil {
		return err
	}
	defer ds.Close()
	var page *preview.Page
	err = staging.Stream(ctx, path, force, func(w io.Writer) (err error) {
		if page, err = preview.NewPage(ctx, ds, opts); err != nil {
			return err
		}
		return page.Write(w)
	})
	if err != nil {
		return err
	}
	for _, note := range page.Notes {
		a.note(note)
	}
	return a.line("wrote %s", path)
}
