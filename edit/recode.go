package edit

import (
	"context"
	"fmt"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/internal/store"
)

// maxTrainingTensors bounds the memory for training on samples of very many fields.
const maxTrainingTensors = 1 << 18

// recoder encodes the records of a group of shards anew, in one encoding.
type recoder struct {
	want   ledger.Recoding
	inputs []shard
	// needed is unset if the group's first shard with records is encoded as wanted.
	needed bool

	// definition is nil if the encoding is raw. It and recipe hold once trained is set.
	definition []byte
	recipe     catalog.Recipe
	trained    bool
}

// newRecoder returns nil unless the options ask for an encoding and there are records.
func (t *turn) newRecoder(ctx context.Context, inputs []shard) (*recoder, error) {
	i := slices.IndexFunc(inputs, func(s shard) bool { return s.records > 0 })
	if i < 0 || t.level == unset && len(t.codecs) == 0 {
		return nil, nil
	}
	first, err := openInput(ctx, inputs[i])
	if err != nil {
		return nil, err
	}
	defer first.close()
	r := &recoder{want: ledger.Recoding{Level: t.level, Codecs: t.codecs}, inputs: inputs}
	if t.level == unset {
		r.want.Level = first.level()
	}
	r.needed = !r.isEncoded(first)

	// A shard that is being added to lends its encoding, if that was trained in full.
	if recipe := first.catalog.Recipes[first.catalog.LastEncoding()]; !r.needed && recipe.Final {
		r.definition = first.catalog.Encodings[len(first.catalog.Encodings)-1].Definition
		r.recipe = recipe
		r.trained = true
	}
	return r, nil
}

func (r *recoder) isRaw() bool { return r.want.Level == 0 && len(r.want.Codecs) == 0 }

// isEncoded reports whether a shard's records are known to be encoded as wanted. A
// writer's recipe does not show that, since it flushes some before it has trained.
func (r *recoder) isEncoded(in *input) bool {
	return sameRecoding(in.recoded(), &r.want) || r.isRaw() && len(in.catalog.Encodings) == 0
}

// isDone reports whether a shard's payloads are best copied. If its encoding was trained on
// only a few records, the merge is a chance to train a better one.
func (r *recoder) isDone(in *input) bool {
	return r.isEncoded(in) && (r.isRaw() || in.catalog.Recipes[in.catalog.LastEncoding()].Final)
}

// visitor returns one that adds an input's records to an output, in the new encoding.
func (r *recoder) visitor(ctx context.Context, out *output, in *input) (visitor, error) {
	if !r.trained && !r.isRaw() {
		if err := r.train(ctx, in); err != nil {
			return nil, err
		}
	}
	codebook, err := record.NewCodebook(in.catalog.Schema)
	number := 0
	if err == nil && r.definition != nil {
		if number, err = out.define(r.definition, r.recipe); err == nil {
			codebook, err = codebook.With(number, r.definition)
		}
	}
	if err != nil {
		return nil, err
	}
	encoder, err := codebook.NewEncoder(number)
	var encoded []byte
	return func(_ int, key, payload []byte) error {
		sample, err := in.sample(key, payload)
		if err != nil {
			return err
		}
		if encoded, err = encoder.Append(encoded[:0], sample); err != nil {
			return store.KeyError(in.Path, key, err)
		}
		return out.put(key, encoded)
	}, err
}

// train makes the encoding from records that are spread over the whole group.
func (r *recoder) train(ctx context.Context, model *input) (err error) {
	records := totalRecords(r.inputs)
	set := trainingSet{schema: model.catalog.Schema}
	if err := set.add(model, 0); err != nil {
		return err
	}
	// The first record's size says how many to take.
	most := min(record.TrainSamples, maxTrainingTensors/len(set.schema), record.TrainBytes/max(set.bytes, 1)+1)
	set.wanted = min(most, records)
	set.samples, set.bytes = nil, 0

	start := 0
	for _, s := range r.inputs {
		if err := set.pick(ctx, s, start, records); err != nil {
			return err
		}
		start += s.records
	}
	r.recipe = catalog.Recipe{Level: r.want.Level, Codecs: r.want.Codecs, Samples: len(set.samples), Final: records >= most || set.isFull()}
	if r.definition, err = record.Train(set.schema, set.samples, r.want.Level, r.want.Codecs); err != nil {
		return fmt.Errorf("%s: training an encoding: %w", model.Path, err)
	}
	r.trained = true
	return nil
}

// trainingSet is samples that are taken at even steps.
type trainingSet struct {
	schema       format.Schema
	samples      []format.Sample
	bytes        int
	wanted, step int
}

// isFull ends the picking early, if the records are far larger than the first.
func (set *trainingSet) isFull() bool { return set.bytes >= 2*record.TrainBytes }

// pick takes the steps that fall in a shard, which starts at a number among total records.
func (set *trainingSet) pick(ctx context.Context, s shard, start, total int) (err error) {
	var in *input
	for ; set.step < set.wanted && !set.isFull(); set.step++ {
		number := set.step*total/set.wanted - start
		if number >= s.records {
			break
		}
		if in == nil {
			if in, err = openInput(ctx, s); err != nil {
				return err
			}
			defer in.close()
			if err := in.fetch(ctx); err != nil {
				return err
			}
		}
		if err := set.add(in, number); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (set *trainingSet) add(in *input, number int) error {
	stored, err := in.store.At(number)
	if err != nil {
		return err
	}
	sample, err := in.sample(stored.Key, stored.Value)
	if err != nil {
		return err
	}
	set.samples = append(set.samples, sample)
	for _, t := range sample {
		set.bytes += len(t.Bytes())
	}
	return nil
}
