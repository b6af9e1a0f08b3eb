package writer

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// maxTensors ends the wait for training early on wide samples, such as the rows of
// a table, whose copies take far more memory than their elements do.
const maxTensors = 1 << 18

// trainer is a Writer's state from when its schema is fixed until its encoding
// is settled. It keeps copies of the first samples to train on, and holds back
// their records so that they can be written in the trained encoding.
type trainer struct {
	// recipe is how to train. Its Samples is how many records interim has seen.
	recipe catalog.Recipe
	// interim writes records that cannot wait. It is nil until it is needed.
	interim *plan
	running bool

	samples        []Sample
	bytes, tensors int

	held        [][]Record // batches that are accepted but not written
	heldKeys    map[string]bool
	heldRecords int
}

// chooseRecipe settles the encoding if it needs no training.
func (w *Writer) chooseRecipe() (err error) {
	last, known := w.catalog.Recipes[w.catalog.LastEncoding()]
	want := catalog.Recipe{Level: w.config.Level, Codecs: w.config.codecs}
	goOn := !w.config.hasLevel && len(want.Codecs) == 0 || known && want.Level == last.Level && maps.Equal(want.Codecs, last.Codecs)

	t := &w.trainer
	t.recipe, t.heldKeys = want, map[string]bool{}
	switch {
	case goOn && len(w.catalog.Encodings) > 0:
		e := w.catalog.Encodings[len(w.catalog.Encodings)-1]
		if t.interim, err = w.raw.with(e.Number, e.Definition); err != nil {
			return err
		}
		if t.recipe = last; last.Final || !known {
			w.settled.Store(t.interim)
		}
	case want.Level == 0 && len(want.Codecs) == 0:
		w.settled.Store(w.raw)
	}
	return nil
}

// begin writes records while the schema or the encoding is not settled. If there
// is no schema yet it uses the one given, or else the first sample's.
func (w *Writer) begin(records []Record, schema format.Schema) error {
	p, err := w.admit(records, schema)
	if p == nil || err != nil {
		return err
	}
	return p.write(w.store, records)
}

// admit returns the plan to write the records with, or nil if it has dealt with them.
func (w *Writer) admit(records []Record, schema format.Schema) (p *plan, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.awaitTraining()
	if w.err != nil || len(records) == 0 {
		return nil, w.err
	}
	if p := w.settled.Load(); p != nil {
		return p, nil
	}

	raw := w.raw
	if raw == nil {
		if schema == nil {
			if schema, err = format.SchemaOf(records[0].Sample); err != nil {
				return nil, (&rules{path: w.path}).refuse(records[0].Key, 0, len(records), err)
			}
		}
		if raw, err = w.planFor(schema); err != nil {
			return nil, err
		}
	}
	if err := raw.encode(records, w.acceptable); err != nil {
		return nil, err
	}
	if w.raw == nil {
		if err := w.fix(raw); err != nil {
			return nil, err
		}
		if p := w.settled.Load(); p != nil {
			return p, nil
		}
	}

	t := &w.trainer
	if t.collect(raw, records); !t.full() {
		t.hold(records)
		return nil, nil
	}
	err = w.train()
	return w.settled.Load(), err
}

// acceptable returns the error that the store would refuse the records with.
func (w *Writer) acceptable(records []kv.Record) error {
	info := w.store.Info()
	if err := store.CheckBatch(&info, records); err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, r := range records {
		if len(r.Key) == 0 {
			continue
		}
		stored, err := w.store.Has(r.Key)
		if err != nil {
			return err
		}
		if stored || seen[string(r.Key)] || w.trainer.heldKeys[string(r.Key)] {
			return store.KeyError(w.path, r.Key, kv.ErrKeyExists)
		}
		seen[string(r.Key)] = true
	}
	return nil
}

func (t *trainer) full() bool {
	return len(t.samples) >= record.TrainSamples || t.bytes >= record.TrainBytes || t.tensors >= maxTensors
}

// collect takes acceptable records to train on, until there are enough. It does
// not copy them: either they are held, or training ends before their Put does.
func (t *trainer) collect(raw *plan, records []Record) {
	for i := 0; i < len(records) && !t.full(); i++ {
		sample, _ := raw.prepare(records[i].Sample) // it has just been encoded
		t.samples = append(t.samples, sample)
		t.bytes += len(records[i].Key) + sampleSize(sample)
		t.tensors += len(sample)
	}
}

// hold keeps copies of the records that were collected last.
func (t *trainer) hold(records []Record) {
	samples, copies := t.samples[len(t.samples)-len(records):], make([]Record, len(records))
	for i, r := range records {
		samples[i] = samples[i].Clone()
		copies[i] = Record{Key: strings.Clone(r.Key), Sample: samples[i]}
		t.heldKeys[copies[i].Key] = true
	}
	t.held = append(t.held, copies)
	t.heldRecords += len(copies)
}

func (w *Writer) awaitTraining() {
	for w.trainer.running {
		w.idle.Wait()
	}
}

// train settles the encoding and writes the held records in it. It lets go of
// the lock while it trains, so that Flush need not wait.
func (w *Writer) train() error {
	t := &w.trainer
	recipe := t.recipe
	recipe.Samples, recipe.Final = len(t.samples), t.full()

	t.running = true
	w.mu.Unlock()
	definition, err := record.Train(w.raw.schema, t.samples, recipe.Level, recipe.Codecs)
	w.mu.Lock()
	t.running = false
	w.idle.Broadcast()

	if w.err != nil {
		return w.err
	}
	var p *plan
	if err == nil {
		p, err = w.define(definition, recipe)
	} else {
		err = fmt.Errorf("%s: training an encoding: %w", w.path, err)
	}
	if err != nil {
		// The held records were accepted, so they are written before the writer fails.
		w.err = errors.Join(err, w.release(w.raw))
		return w.err
	}
	if err := w.release(p); err != nil {
		return err
	}
	*t = trainer{}
	w.settled.Store(p)
	return nil
}

// define stores an encoding and returns its plan. A nil definition is raw.
func (w *Writer) define(definition []byte, recipe catalog.Recipe) (*plan, error) {
	if definition == nil {
		return w.raw, nil
	}
	p, err := w.raw.with(w.catalog.LastEncoding()+1, definition)
	if err != nil {
		return nil, err
	}
	records, err := w.catalog.EncodingRecords(definition, recipe)
	if err != nil {
		return nil, err
	}
	return p, w.reserve(records...)
}

// releaseEarly writes the held records without training.
func (w *Writer) releaseEarly() error {
	t := &w.trainer
	if len(t.held) == 0 {
		return nil
	}
	if t.interim == nil {
		definition, err := record.Train(w.raw.schema, nil, t.recipe.Level, t.recipe.Codecs)
		if err == nil {
			t.interim, err = w.define(definition, t.recipe)
		}
		if err != nil {
			w.err = errors.Join(err, w.release(w.raw))
			return w.err
		}
	}
	return w.release(t.interim)
}

// releaseLast writes the held records at Close. A new encoding takes room, so it
// trains one only on at least twice the records that the last has seen, and only
// if most of them will be written in it.
func (w *Writer) releaseLast() error {
	t := &w.trainer
	if len(t.samples) >= 2*t.recipe.Samples && 2*t.heldRecords > len(t.samples) {
		return w.train()
	}
	return w.releaseEarly()
}

// release writes the held records. If that fails, so does the Writer.
func (w *Writer) release(p *plan) error {
	t := &w.trainer
	for _, batch := range t.held {
		err := p.write(w.store, batch)
		if errors.Is(err, kv.ErrTooLarge) {
			err = w.raw.write(w.store, batch) // the size that was accepted
		}
		if err != nil {
			w.err = err
			return err
		}
		t.heldRecords -= len(batch)
	}
	t.held = nil
	clear(t.heldKeys)
	return nil
}
