package convert

import (
	"context"
	"fmt"

	"github.com/larderdb/larder/format"
)

// parked is a Source that is closed until it is read, so that thousands of
// sources take no more files and buffers than a few.
type parked struct {
	schema   format.Schema
	metadata map[string]string
	n        int
	reopen   func() (format.Source, error)
	src      format.Source
}

func (p *parked) Schema() format.Schema       { return p.schema }
func (p *parked) Metadata() map[string]string { return p.metadata }
func (p *parked) Len() int                    { return p.n }

func (p *parked) Next() (_ string, _ format.Sample, err error) {
	if p.src == nil {
		if p.src, err = p.reopen(); err != nil {
			return "", nil, err
		}
	}
	return p.src.Next()
}

func (p *parked) Close() error {
	src := p.src
	if p.src = nil; src == nil {
		return nil
	}
	return src.Close()
}

func (in *input) park(ctx context.Context, src format.Source, opts ImportOptions, notes *notebook) (format.Source, error) {
	opts.Note = nil // it has been told
	p := &parked{schema: src.Schema(), metadata: src.Metadata(), n: src.Len()}
	p.reopen = func() (format.Source, error) {
		part, err := in.open(ctx, opts, notes)
		src := part.Source
		if err == nil && (src == nil || !src.Schema().Equal(p.schema)) {
			if src != nil {
				_ = src.Close()
			}
			return nil, fmt.Errorf("%s changed while it was being imported", in.path)
		}
		return src, err
	}
	return p, src.Close()
}
