package stream

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
)

// mapped is a Source with another schema. Its samples hold the fields that both
// schemas have, as changed by edit.
type mapped struct {
	format.Source
	schema format.Schema
	place  func() string // if set, it names the record in errors
	edit   func(key string, in, out format.Sample) (string, error)
	name   string // for messages; may be empty
	at     int
	sample format.Sample
}

func (m *mapped) Schema() format.Schema { return m.schema }

func (m *mapped) Next() (string, format.Sample, error) {
	key, in, err := m.Source.Next()
	if err != nil {
		return "", nil, err
	}
	if m.sample == nil {
		m.sample = make(format.Sample, len(m.schema))
	}
	for _, f := range m.schema {
		m.sample[f.Name] = in[f.Name]
	}
	if m.edit != nil {
		if key, err = m.edit(key, in, m.sample); err != nil {
			if m.place != nil {
				return "", nil, fmt.Errorf("%s: %w", m.place(), err)
			}
			return "", nil, fmt.Errorf("%srecord %d: %w", m.name, m.at, err)
		}
	}
	m.at++
	return key, m.sample, nil
}

// Select returns src with only those of the named fields that it has, in the
// order of the names.
func Select(src format.Source, names []string) format.Source {
	if slices.Equal(src.Schema().Names(), names) {
		return src
	}
	return &mapped{Source: src, schema: subset(src.Schema(), names)}
}

func subset(all format.Schema, names []string) (schema format.Schema) {
	for _, name := range names {
		if i := all.Index(name); i >= 0 {
			schema = append(schema, all[i])
		}
	}
	return schema
}

// KeysFrom returns src with its keys taken from a field of text, bytes or
// integers. The field stays in the samples only if keep is set.
func KeysFrom(src Joined, name string, keep bool) (format.Source, error) {
	schema := src.Schema()
	if err := CheckNames("--key", []string{name}, schema.Names()); err != nil {
		return nil, err
	}
	i := schema.Index(name)
	if f := schema[i]; len(f.Shape) > 0 || !f.DType.IsVariable() && !f.DType.IsInteger() {
		return nil, fmt.Errorf("--key: field %v is not one string or integer in each record", f)
	}
	if !keep && len(schema) > 1 {
		schema = slices.Delete(slices.Clone(schema), i, i+1)
	}
	return &mapped{Source: src, schema: schema, place: src.Place, edit: func(_ string, in, _ format.Sample) (string, error) {
		key := keyText(in[name])
		if key == "" {
			return "", fmt.Errorf("--key: field %q is empty", name)
		}
		return key, nil
	}}, nil
}

// keyText returns a tensor's only element as text: an integer in decimal, and a
// string or bytes as they are.
func keyText(t tensor.Tensor) string {
	d := t.DType()
	if d.IsVariable() {
		return string(t.Item(0))
	}
	var word [8]byte
	copy(word[:], t.Bytes())
	bits := binary.LittleEndian.Uint64(word[:])
	if d >= tensor.Uint8 {
		return strconv.FormatUint(bits, 10)
	}
	unused := 64 - 8*d.Size()
	return strconv.FormatInt(int64(bits<<unused)>>unused, 10)
}

// KeysInto returns src with its keys also in a first field, of text or bytes.
func KeysInto(src format.Source, f format.Field) format.Source {
	return &mapped{Source: src, schema: append(format.Schema{f}, src.Schema()...), edit: func(key string, _, out format.Sample) (_ string, err error) {
		out[f.Name], err = tensor.FromOffsets(f.DType, []byte(key), []int{0, len(key)})
		return key, err
	}}
}

// Fit returns p with the schema of the store that it is appended to. It fails
// unless the store can hold each field without changing a value.
func Fit(p Part, schema format.Schema) (format.Source, error) {
	have := p.Schema()
	if len(have) != len(schema) || CheckNames("", have.Names(), schema.Names()) != nil {
		return nil, fmt.Errorf("the store has the fields %s, but %s has %s", List(schema.Names()), p.Name, List(have.Names()))
	}
	for _, f := range schema {
		g := have[have.Index(f.Name)]
		if wide, ok := widen(f, g, false, p.Guessed); !ok || !wide.Equal(f) {
			return nil, fmt.Errorf("the store has %v, but %s has %v%s", f, p.Name, g, dtypeHint(f, g, p.Guessed))
		}
	}
	return exactly(p, schema), nil
}

// exactly converts the fields of p to the dtypes of a schema that widen gave.
func exactly(p Part, schema format.Schema) format.Source {
	have := p.Schema()
	changed := slices.DeleteFunc(slices.Clone(schema), func(f format.Field) bool {
		return f.IsOpen() || f.DType == have[have.Index(f.Name)].DType
	})
	if slices.EqualFunc(have, schema, format.Field.Equal) {
		return p.Source
	}
	return &mapped{Source: p.Source, schema: schema, name: p.Name + ": ", edit: func(key string, in, out format.Sample) (string, error) {
		for _, f := range changed {
			t, err := in[f.Name].Convert(f.DType)
			if err != nil {
				return "", fmt.Errorf("field %q: %w", f.Name, err)
			}
			if back, err := t.Convert(in[f.Name].DType()); err != nil || !back.Equal(in[f.Name]) {
				return "", fmt.Errorf("field %q holds an integer that %v would round", f.Name, f.DType)
			}
			out[f.Name] = t
		}
		return key, nil
	}}
}
