package edit

import (
	"context"
	"errors"
	"fmt"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// lendAtOnce is how many records are read between looks at the context.
const lendAtOnce = 1024

// input is a shard that is open for reading its payloads.
type input struct {
	shard
	store   store.Reader
	catalog catalog.Catalog
	lineage ledger.Lineage

	codebook *record.Codebook // nil until it is needed
	decoder  *record.Decoder  // of all fields, likewise
	release  func()           // of the local copy of a remote shard, once there is one
}

// visitor is told of a record. Its slices are valid until it returns.
type visitor func(number int, key, payload []byte) error

func openInput(ctx context.Context, s shard) (*input, error) {
	r, err := shards.Open(ctx, s.Shard, kv.ReadOptions{SkipSavingIndex: true})
	if err != nil {
		return nil, err
	}
	in := &input{shard: s, store: r}
	if err = in.catalog.Load(s.Path, r); err == nil {
		in.lineage, err = shards.ReadLineage(r)
	}
	if err == nil && (r.Info().ID != s.ID && s.records > 0 || r.Len() < s.records) {
		err = fmt.Errorf("%s: it was replaced during the edit", s.Path)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	// New records shift the numbers in a store that is in key order.
	if r.Info().KeyOrder && in.lineage.Len() != r.Len() {
		in.lineage = ledger.Lineage{ID: in.lineage.ID, Deleted: in.lineage.Deleted}
	}
	return in, nil
}

func (in *input) close() {
	if in.release != nil {
		in.release()
	}
	_ = in.store.Close() // it was only read
}

// all returns the range of the records that the edit knows of.
func (in *input) all() ledger.Run { return ledger.Run{Records: in.records} }

// fetch brings a remote shard close, because much of it will be read.
func (in *input) fetch(ctx context.Context) (err error) {
	if remote, ok := in.store.(store.Prefetcher); ok && in.release == nil {
		in.release, err = remote.Prefetch(ctx)
	}
	return err
}

// visit shows a range of records to fn, in order.
func (in *input) visit(ctx context.Context, run ledger.Run, fn visitor) error {
	if err := in.fetch(ctx); err != nil {
		return err
	}
	numbers := make([]int, min(run.Records, lendAtOnce))
	lent := func(i int, key, payload []byte) error { return fn(numbers[i], key, payload) }
	for next, end := run.Start, run.Start+run.Records; next < end; next += len(numbers) {
		if err := ctx.Err(); err != nil {
			return err
		}
		numbers = numbers[:min(len(numbers), end-next)]
		for i := range numbers {
			numbers[i] = next + i
		}
		if err := in.store.Lend(numbers, lent); err != nil {
			return err
		}
	}
	return nil
}

// codes returns the shard's schema and encodings. The shard must have records.
func (in *input) codes() (*record.Codebook, error) {
	if in.codebook != nil {
		return in.codebook, nil
	}
	codebook, err := record.NewCodebook(in.catalog.Schema)
	for i := 0; i < len(in.catalog.Encodings) && err == nil; i++ {
		codebook, err = codebook.With(in.catalog.Encodings[i].Number, in.catalog.Encodings[i].Definition)
	}
	if err != nil {
		return nil, in.undecodable(nil, err)
	}
	in.codebook = codebook
	return codebook, nil
}

// newDecoder returns a decoder of the named fields, or of all if they are nil.
func (in *input) newDecoder(names []string) (*record.Decoder, error) {
	codebook, err := in.codes()
	if err != nil {
		return nil, err
	}
	var fields []int
	for _, name := range names {
		fields = append(fields, in.catalog.Schema.Index(name))
	}
	return codebook.NewDecoder(fields)
}

// sample decodes all the fields of a record.
func (in *input) sample(key, payload []byte) (sample format.Sample, err error) {
	if in.decoder == nil {
		if in.decoder, err = in.newDecoder(nil); err != nil {
			return nil, err
		}
	}
	if sample, err = in.decoder.Sample(payload); err != nil {
		return nil, in.undecodable(key, err)
	}
	return sample, nil
}

// undecodable reports bytes that passed their checksum, but make no sense.
func (in *input) undecodable(key []byte, err error) error {
	if errors.Is(err, kv.ErrVersion) || errors.Is(err, kv.ErrTooLarge) {
		return fmt.Errorf("%s: %w", in.Path, err)
	}
	return &kv.CorruptError{Path: in.Path, Offset: -1, Key: string(key), Cause: err.Error()}
}

// source describes the shard for the lineage of one that has the kept records.
func (in *input) source(kept []ledger.Run) ledger.Source {
	return ledger.Source{Lineage: in.lineage, Records: in.records, Writer: in.Writer, Serial: in.Serial, Time: in.Stamp.Modified, Kept: kept}
}

// level returns the compression level that the shard was last written at.
func (in *input) level() int {
	if in.lineage.Recoded != nil {
		return in.lineage.Recoded.Level
	}
	return in.catalog.Recipes[in.catalog.LastEncoding()].Level
}

// recoded returns how a compaction encoded all of the shard's records, or nil.
func (in *input) recoded() *ledger.Recoding {
	if in.lineage.Len() != in.records {
		return nil // some were appended since
	}
	return in.lineage.Recoded
}
