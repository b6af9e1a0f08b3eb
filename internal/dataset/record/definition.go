package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/codec"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
)

// How much [Train] wants to see: TrainSamples samples, or fewer if their
// elements reach TrainBytes first.
const (
	TrainSamples = 4096
	TrainBytes   = 4 << 20
)

// Train returns the definition of an encoding, or nil if it would store every
// field raw. A field named in chains gets that chain, such as "delta+zstd".
// The level, 0 to 9, chooses for the others by trying codecs on the samples.
// With no samples the choice rests on the schema alone.
//
// The encoding holds any sample that fits the schema, however unlike these.
// The same arguments give the same definition.
func Train(schema format.Schema, samples []format.Sample, level int, chains map[string]string) ([]byte, error) {
	if err := schema.Validate(); err != nil {
		return nil, err
	}
	unknown := maps.Clone(chains)
	for _, f := range schema {
		delete(unknown, f.Name)
	}
	if len(unknown) > 0 {
		name := slices.Min(slices.Collect(maps.Keys(unknown)))
		return nil, fmt.Errorf("a codec is given for field %q, but the schema has %q", name, schema.Names())
	}
	for i, s := range samples {
		if err := schema.Check(s); err != nil {
			return nil, fmt.Errorf("sample %d: %w", i, err)
		}
	}
	var definition []byte
	coded := false
	values := make([]tensor.Tensor, len(samples))
	for _, f := range schema {
		for i, s := range samples {
			values[i] = s[f.Name]
		}
		var chain *codec.Chain
		var err error
		if spec, ok := chains[f.Name]; ok {
			chain, err = codec.New(spec, f, values, level)
		} else {
			chain, err = codec.Choose(f, values, level)
		}
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", f.Name, err)
		}
		stored := chain.Marshal()
		coded = coded || !chain.IsRaw()
		definition = append(binary.AppendUvarint(definition, uint64(len(stored))), stored...)
	}
	if !coded {
		return nil, nil
	}
	if err := checkDefinitionSize(definition); err != nil {
		return nil, err
	}
	return definition, nil
}

func checkDefinitionSize(definition []byte) error {
	if len(definition) > MaxDefinitionSize {
		return &kv.LimitError{What: "definition size", Size: int64(len(definition)), Limit: MaxDefinitionSize}
	}
	return nil
}

func parseDefinition(schema format.Schema, definition []byte) ([]*codec.Chain, error) {
	if err := checkDefinitionSize(definition); err != nil {
		return nil, err
	}
	chains := make([]*codec.Chain, len(schema))
	for i, f := range schema {
		size, at := uvarint(definition, 0)
		rest := definition[at:]
		if size < 0 || size > len(rest) {
			return nil, fmt.Errorf("field %q: the definition ends too soon", f.Name)
		}
		chain, err := codec.Unmarshal(f, rest[:size])
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", f.Name, err)
		}
		if !chain.IsRaw() {
			chains[i] = chain
		}
		definition = rest[size:]
	}
	if len(definition) > 0 {
		return nil, errors.New("the definition has more fields than the schema")
	}
	return chains, nil
}
