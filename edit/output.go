package edit

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// draft is a store that no reader sees before the commit.
type draft interface {
	store.Writer
	// Publish closes it, and makes it durable.
	Publish(ctx context.Context) (shards.Entry, error)
	// Discard gives it up, unless it has been published.
	Discard()
}

// draftOptions fix the size of the buffer, which a writer would otherwise grow in steps.
var draftOptions = kv.WriteOptions{Checked: true, BufferSize: 2 << 20}

// output is a shard that an edit writes from the records of others.
type output struct {
	draft
	catalog  catalog.Catalog
	metadata map[string]string
	numbers  map[string]int // of its encodings, by definition
	sources  []ledger.Source
	mode     os.FileMode // what all of the inputs permit, or 0 if that is not known

	// A game or an episode is one batch, so its records wait here until it is whole.
	layout  *layout
	pending []kv.Record
	buffer  []byte

	payload []byte
}

func (t *turn) newOutput(ctx context.Context, inputs []shard) (*output, error) {
	d, err := t.newDraft(ctx, inputs)
	if err != nil {
		return nil, err
	}
	if w, ok := d.(store.Grower); ok {
		w.Grow(totalRecords(inputs))
	}
	out := &output{draft: d, metadata: map[string]string{}, numbers: map[string]int{}, mode: commonMode(inputs)}
	out.restrict(d.Info().Path)
	return out, nil
}

// commonMode returns the permissions that some local files share, or 0.
func commonMode(inputs []shard) os.FileMode {
	mode := os.ModePerm
	for _, s := range inputs {
		info, err := os.Stat(s.Path)
		if vfs.Scheme(s.Path) != "" || err != nil || info.IsDir() {
			return 0
		}
		mode &= info.Mode()
	}
	return mode
}

// restrict shows a file of the output's to nobody who could not read the inputs.
func (o *output) restrict(path string) {
	if o.mode != 0 {
		_ = os.Chmod(path, o.mode) // not every file system has modes
	}
}

// reserve writes reserved records, and notes them in the catalog.
func (o *output) reserve(records ...kv.Record) error {
	if len(records) == 0 {
		return nil
	}
	if err := o.WriteBatch(records); err != nil {
		return err
	}
	return o.catalog.Add(o.Info().Path, records...)
}

// adopt takes on an input's schema and metadata, ahead of its records.
func (o *output) adopt(in *input) (err error) {
	if o.catalog.Schema == nil && in.catalog.Schema != nil {
		schema, err := catalog.SchemaRecord(in.catalog.Schema)
		if err != nil {
			return err
		}
		if err := o.reserve(schema); err != nil {
			return err
		}
	}
	maps.Copy(o.metadata, in.catalog.Metadata)
	if o.layout == nil {
		if o.layout, err = layoutOf(in.Path, in.catalog.Metadata, in.catalog.Schema); err != nil {
			return err
		}
	}
	// The first metadata goes before any record, so that a copy that is cut short still
	// says what it holds. What later inputs change is written once, at the end.
	if o.Len() == 0 {
		return o.writeMetadata()
	}
	return nil
}

func (o *output) writeMetadata() error {
	records, err := o.catalog.MetadataRecords(o.metadata)
	if err != nil {
		return err
	}
	return o.reserve(records...)
}

// define returns the number of an encoding, and adds it if it is new.
func (o *output) define(definition []byte, recipe catalog.Recipe) (int, error) {
	if number, ok := o.numbers[string(definition)]; ok {
		return number, nil
	}
	records, err := o.catalog.EncodingRecords(definition, recipe)
	if err == nil {
		err = o.reserve(records...)
	}
	o.numbers[string(definition)] = o.catalog.LastEncoding()
	return o.catalog.LastEncoding(), err
}

// copier returns a visitor that adds an input's payloads without decoding them. Only the
// number that starts each may change, since encodings are numbered store by store.
func (o *output) copier(in *input) (visitor, error) {
	renumbered := make([]uint64, min(in.catalog.LastEncoding(), record.MaxEncoding)+1)
	for _, e := range in.catalog.Encodings {
		number, err := o.define(e.Definition, in.catalog.Recipes[e.Number])
		if err != nil {
			return nil, err
		}
		if e.Number < len(renumbered) {
			renumbered[e.Number] = uint64(number) //nolint:gosec // it is positive
		}
	}
	return func(_ int, key, payload []byte) error {
		old, size := binary.Uvarint(payload)
		// In the output, an unknown number could come to name another input's encoding.
		if size <= 0 || old > 0 && (old >= uint64(len(renumbered)) || renumbered[old] == 0) {
			return in.undecodable(key, record.ErrUnknownEncoding)
		}
		if number := renumbered[old]; number != old {
			o.payload = append(binary.AppendUvarint(o.payload[:0], number), payload[size:]...)
			payload = o.payload
		}
		return o.put(key, payload)
	}, nil
}

// put adds a record whose payload is in one of the output's encodings.
func (o *output) put(key, payload []byte) error {
	if o.layout == nil {
		o.pending = append(o.pending, kv.Record{Key: key, Value: payload})
		return o.writePending()
	}
	if o.layout.starts(key) {
		if err := o.writePending(); err != nil {
			return err
		}
	}
	start := len(o.buffer)
	o.buffer = append(append(o.buffer, key...), payload...)
	copied := o.buffer[start:]
	o.pending = append(o.pending, kv.Record{Key: copied[:len(key)], Value: copied[len(key):]})
	return nil
}

func (o *output) writePending() (err error) {
	if len(o.pending) > 0 {
		err = o.WriteBatch(o.pending)
	}
	o.pending = o.pending[:0]
	o.buffer = o.buffer[:0]
	return err
}

// add writes the kept records of an input through a visitor, and notes where they were.
func (o *output) add(ctx context.Context, in *input, kept []ledger.Run, write visitor) error {
	kept = slices.DeleteFunc(kept, func(run ledger.Run) bool { return run.Records == 0 })
	for _, run := range kept {
		if err := in.visit(ctx, run, write); err != nil {
			return err
		}
	}
	o.sources = append(o.sources, in.source(kept))
	return o.writePending()
}

// finish writes the lineage, and publishes the output.
func (o *output) finish(ctx context.Context, recoded *ledger.Recoding) (*shards.Entry, error) {
	lineage := ledger.Derive(o.Info().ID, o.sources)
	lineage.Recoded = recoded
	value, err := lineage.Encode()
	if err = errors.Join(err, o.writeMetadata()); err != nil {
		return nil, err
	}
	if err := o.Write([]byte(ledger.LineageKey), value); err != nil {
		return nil, err
	}
	entry, err := o.Publish(ctx)
	if err != nil {
		return nil, err
	}
	o.restrict(entry.Path + logindex.Suffix)
	return &entry, nil
}

// sameFields reports whether payloads of one schema are payloads of the other.
func sameFields(a, b format.Schema) bool { return slices.EqualFunc(a, b, format.Field.Equal) }
