package convert

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/larderdb/larder/check"
	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/internal/sys/staging"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// Repair is [check.Repair] with the care that Import takes of its output. A copy
// that is to lie at a URL is made in a temporary folder and imported from there.
func Repair(ctx context.Context, src, dest string, opts check.Options) (*check.Report, error) {
	if dest == Stdio {
		return nil, usagef("a store cannot be written to standard output")
	}
	if err := CheckOutput(dest, src); err != nil {
		return nil, err
	}
	t := &target{name: dest}
	if err := t.checkNotData(ctx); err != nil {
		return nil, err
	}
	local := dest
	if vfs.Scheme(dest) != "" {
		dir, err := os.MkdirTemp("", "larder-")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(dir)
		local = filepath.Join(dir, "repaired")
	}
	report, err := check.Repair(ctx, src, local, opts)
	switch {
	case errors.Is(err, kv.ErrExists) && !opts.Overwrite:
		return nil, staging.ExistsError(dest)
	case err != nil:
		return nil, inspect.Explain(ctx, src, inspect.Options{Backend: opts.Backend}, err)
	case local != dest:
		_, err = Import(ctx, []string{local}, dest, ImportOptions{Options: Options{Force: opts.Overwrite}})
	}
	return report, staging.Rename(err, local, "the repaired copy")
}
