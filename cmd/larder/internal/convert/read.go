package convert

import (
	"context"
	"errors"

	"github.com/larderdb/larder/format"
)

// Read returns the records that Import would store, with their keys.
func Read(ctx context.Context, sources []string, opts ImportOptions) (format.Source, error) {
	if err := opts.checkText(); err != nil {
		return nil, err
	}
	pipes := &spool{stdin: opts.Stdin}
	inputs, err := findInputs(ctx, sources, pipes, &opts)
	if err != nil {
		return nil, pipes.finish(err)
	}
	d, err := assemble(ctx, inputs, &target{}, &opts)
	if err != nil {
		return nil, pipes.finish(err)
	}
	return spooled{d.Source, pipes}, nil
}

// spooled is a Source that removes the copies of its pipes when it is closed.
type spooled struct {
	format.Source
	pipes *spool
}

func (s spooled) Close() error { return errors.Join(s.Source.Close(), s.pipes.finish(nil)) }
