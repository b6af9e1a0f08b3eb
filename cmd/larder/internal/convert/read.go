package convert

import (
	"context"

	"github.com/larderdb/larder/format"
)

// Read returns the records that Import would store, with their keys.
func Read(ctx context.Context, sources []string, opts ImportOptions) (format.Source, error) {
	if err := opts.checkText(); err != nil {
		return nil, err
	}
	pipes := &spool{stdin: opts.Stdin}
	opts.Note = pipes.tell(opts.Note)
	inputs, err := findInputs(ctx, sources, pipes, &opts)
	if err != nil {
		return nil, pipes.finish(err)
	}
	d, err := assemble(ctx, inputs, &target{}, &opts)
	if err != nil {
		return nil, pipes.finish(err)
	}
	return owning{d.Source, func() error { return pipes.finish(nil) }}, nil
}
