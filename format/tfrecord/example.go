package tfrecord

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/internal/files/wire"
	"github.com/larderdb/larder/kv"
)

// Field numbers, from TensorFlow's example.proto and feature.proto.
const (
	exampleFeatures = 1
	sequenceLists   = 2 // only in a SequenceExample
	featuresEntry   = 1
	entryName       = 1
	entryFeature    = 2
	listValues      = 1
)

// listTypes are the dtypes of the lists that a Feature can be, by field number.
var listTypes = map[protowire.Number]tensor.DType{1: tensor.Bytes, 2: tensor.Float32, 3: tensor.Int64}

// keptSize is the most memory that a feature keeps for the next record, so that
// many features that were each large once do not add up.
const keptSize = 4 << 20

// feature is a named list of values.
type feature struct {
	name string

	// What it held in the last record that had it. A Feature with no list has no dtype.
	record int
	dtype  tensor.DType
	length int
	values table.Buffer
	binary bool

	// all sums up the records of the first reading.
	all struct {
		records, length int
		dtype           tensor.DType
		binary          bool
	}
}

// observe adds the current record to the summary.
func (f *feature) observe() error {
	if f.all.records == 0 {
		f.all.length = f.length
	} else if f.all.length != f.length {
		f.all.length = format.Ragged
	}
	f.all.records++
	f.all.binary = f.all.binary || f.binary
	f.all.dtype = cmp.Or(f.all.dtype, f.dtype)
	if f.dtype != 0 && f.dtype != f.all.dtype {
		return fmt.Errorf("it holds %v, but in earlier records %v", f.dtype, f.all.dtype)
	}
	return nil
}

func (f *feature) reset(dtype tensor.DType) {
	f.dtype, f.length, f.binary = dtype, 0, false
	f.values.Reset()
}

// inEach calls visit with the messages in a message, which must all have one number.
func inEach(message []byte, number protowire.Number, visit func([]byte) error) error {
	return wire.Each(message, func(f wire.Field) error {
		if !f.IsBytes(number) {
			return unexpected(f)
		}
		return visit(f.Value)
	})
}

func unexpected(f wire.Field) error {
	return fmt.Errorf("field %d, of wire type %d, does not belong there", f.Number, f.Type)
}

func (r *reader) parseExample(message []byte) error {
	for _, f := range r.current {
		if f.values.Size() > keptSize {
			f.values = table.Buffer{}
		}
	}
	r.current, r.decoded = r.current[:0], 0
	err := wire.Each(message, func(f wire.Field) error {
		switch {
		case f.IsBytes(exampleFeatures):
			return inEach(f.Value, featuresEntry, r.parseEntry)
		case f.IsBytes(sequenceLists):
			return errors.New("it may be a SequenceExample, which is not read")
		}
		return unexpected(f)
	})
	if err != nil && !errors.Is(err, kv.ErrTooLarge) {
		return fmt.Errorf("not an Example: %w", err)
	}
	return err
}

// parseEntry parses a name and its Feature. Of two with one name, the last counts.
func (r *reader) parseEntry(entry []byte) error {
	var name, lists []byte
	err := wire.Each(entry, func(f wire.Field) error {
		switch {
		case f.IsBytes(entryName):
			name = f.Value
		case f.IsBytes(entryFeature):
			lists = f.Value
		default:
			return unexpected(f)
		}
		return nil
	})
	if err != nil {
		return err
	}
	f, err := r.feature(name)
	if err != nil {
		return err
	}
	f.reset(0)
	err = wire.Each(lists, func(list wire.Field) error {
		dtype := listTypes[list.Number]
		if dtype == 0 || list.Type != protowire.BytesType {
			return unexpected(list)
		}
		if dtype != f.dtype {
			f.reset(dtype)
		}
		return wire.Each(list.Value, func(values wire.Field) error { return f.add(values, maxRecordSize-r.decoded) })
	})
	r.decoded += f.values.Size()
	if err != nil {
		return fmt.Errorf("feature %q: %w", f.name, err)
	}
	return nil
}

// feature returns the feature of that name, as part of the current record.
func (r *reader) feature(name []byte) (*feature, error) {
	f := r.features[string(name)]
	switch {
	case f != nil:
	case len(name) > format.MaxNameSize:
		return nil, &kv.LimitError{What: "feature name size", Size: int64(len(name)), Limit: format.MaxNameSize}
	case len(r.features) == format.MaxFields:
		return nil, &kv.LimitError{What: "feature count", Size: format.MaxFields + 1, Limit: format.MaxFields}
	default:
		f = &feature{name: string(name)}
		r.features[f.name] = f
	}
	if f.record != r.number {
		f.record = r.number
		r.current = append(r.current, f)
	}
	return f, nil
}

// add appends one value, or a packed run of numbers, within room bytes of memory.
func (f *feature) add(values wire.Field, room int) error {
	packed, data := values.Type == protowire.BytesType, values.Value
	switch {
	case values.Number != listValues:
		return unexpected(values)
	case f.dtype == tensor.Bytes && packed:
		f.values.Data = append(f.values.Data, data...)
		f.values.EndItem()
		f.length++
		// Raw arrays of small numbers are valid UTF-8 too, but have zeros.
		f.binary = f.binary || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0
	case f.dtype == tensor.Float32 && (values.Type == protowire.Fixed32Type || packed && len(data)%4 == 0):
		f.values.Data = append(f.values.Data, data...)
		f.length += len(data) / 4
	case f.dtype == tensor.Int64 && (values.Type == protowire.VarintType || packed):
		for len(data) > 0 && f.values.Size() <= room {
			value, n := protowire.ConsumeVarint(data)
			if n < 0 {
				return protowire.ParseError(n)
			}
			f.values.Data = binary.LittleEndian.AppendUint64(f.values.Data, value)
			f.length++
			data = data[n:]
		}
	default:
		return unexpected(values)
	}
	if f.values.Size() > room {
		return &kv.LimitError{What: "decoded record size", Size: maxRecordSize + 1, Limit: maxRecordSize}
	}
	return nil
}
