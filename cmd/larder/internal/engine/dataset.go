package engine

import (
	"errors"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
)

// Python opens a path once, and reads only from datasets that are pinned from that
// one. So each of its snapshots can be made again, exactly, in another engine.

func init() {
	function("dataset.open", openDataset)
	method("dataset.pin", pin)
	method("dataset.codecs", func(_ *call, d *reader.Dataset, _ none) (any, error) { return d.Info().Codecs, nil })
	method("source.key", key)
	method("source.find", find)
}

// description is what Python's EngineRecords knows without asking.
type description struct {
	Count    int               `json:"count"`
	Schema   format.Schema     `json:"schema"`
	Metadata map[string]string `json:"metadata"`
	// A view has neither of these.
	Snapshot reader.Snapshot `json:"snapshot"`
	Produced int             `json:"produced"`
}

func describe(source reader.Source) description {
	d := description{Count: source.Len(), Schema: source.Schema(), Metadata: source.Metadata()}
	if dataset, ok := source.(*reader.Dataset); ok {
		d.Snapshot, d.Produced = dataset.Snapshot(), dataset.Produced()
	}
	return d
}

func openDataset(c *call, args readerSettings) (any, error) {
	d, err := reader.OpenContext(c.ctx, string(args.Path), args.options()...)
	if err != nil {
		return nil, err
	}
	c.keep(d)
	return nil, nil
}

// pin keeps a snapshot's records, or with no snapshot the present ones.
func pin(c *call, d *reader.Dataset, args struct {
	Snapshot reader.Snapshot
	Refresh  bool
	Describe bool
}) (any, error) {
	if args.Refresh {
		if err := d.Refresh(c.ctx); err != nil {
			return nil, err
		}
	}
	pinned, err := d.Pin(c.ctx, args.Snapshot)
	if err != nil {
		return nil, err
	}
	c.keep(pinned)
	if !args.Describe {
		return nil, nil
	}
	return describe(pinned), nil
}

// key returns bytes, since JSON would change text that is not UTF-8.
func key(_ *call, source reader.Source, args struct{ Number int }) (any, error) {
	key, err := source.Key(args.Number)
	return []byte(key), err
}

// absent is the number of a key that no record has.
const absent = -1

// find sends the number of the record that has each of the call's keys.
func find(c *call, source interface{ Number(string) (int, error) }, _ none) (any, error) {
	keys := c.texts("keys")
	numbers := make([]int, len(keys))
	for i, key := range keys {
		number, err := source.Number(key)
		if errors.Is(err, kv.ErrNotFound) {
			number = absent
		} else if err != nil {
			return nil, err
		}
		numbers[i] = number
	}
	c.sendArray("numbers", intTensor(numbers))
	return nil, nil
}
