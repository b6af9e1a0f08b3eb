package stream

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/reader"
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
	return &mapped{Source: src, schema: Subset(src.Schema(), names)}
}

// Subset returns those of the named fields that a schema has, in the order of the names.
func Subset(all format.Schema, names []string) (schema format.Schema) {
	fields := make(map[string]format.Field, len(all))
	for _, f := range all {
		fields[f.Name] = f
	}
	for _, name := range names {
		if f, ok := fields[name]; ok {
			schema = append(schema, f)
		}
	}
	return schema
}

// KeysFrom returns src with its keys taken from a field of text, bytes or
// integers. The field stays in the samples only if keep is set. Place names the
// last record.
func KeysFrom(src format.Source, place func() string, name string, keep bool) (format.Source, error) {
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
	return &mapped{Source: src, schema: schema, place: place, edit: func(_ string, in, _ format.Sample) (string, error) {
		return keyOf(in, name)
	}}, nil
}

// keyOf returns the key in a sample's field.
func keyOf(sample format.Sample, name string) (string, error) {
	t := sample[name]
	if len(t.Shape()) > 0 || !t.DType().IsVariable() && !t.DType().IsInteger() {
		return "", fmt.Errorf("--key: field %q is not one string or integer", name)
	}
	valid, masked := sample[name+table.MaskSuffix]
	if key := keyText(t); key != "" && (!masked || !valid.Equal(tensor.Scalar(false))) {
		return key, nil
	}
	return "", fmt.Errorf("--key: field %q is empty", name)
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

// Where returns those of src's records that meet the conditions.
func Where(src format.Source, conditions []reader.Condition) (format.Source, error) {
	filter, err := reader.NewFilter(src.Schema(), conditions...)
	if err != nil {
		return nil, fmt.Errorf("--where: %w", err)
	}
	return filtered{src, filter}, nil
}

type filtered struct {
	format.Source
	filter *reader.Filter
}

func (filtered) Len() int { return -1 }

func (f filtered) Next() (string, format.Sample, error) {
	for {
		key, sample, err := f.Source.Next()
		if err != nil || f.filter.Match(sample) {
			return key, sample, err
		}
	}
}

// WithConstants returns src with more fields, which are the same in each record.
func WithConstants(src format.Source, fields format.Schema, values format.Sample) format.Source {
	return &mapped{Source: src, schema: slices.Concat(src.Schema(), fields), edit: func(key string, _, out format.Sample) (string, error) {
		for _, f := range fields {
			out[f.Name] = values[f.Name]
		}
		return key, nil
	}}
}

// WithKey returns src with one key for all of its records.
func WithKey(src format.Source, key string) format.Source {
	return &mapped{Source: src, schema: src.Schema(), edit: func(string, format.Sample, format.Sample) (string, error) { return key, nil }}
}
