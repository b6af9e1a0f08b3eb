// Package arrowconv converts between Arrow record batches and samples, for the
// Arrow and Parquet formats. It turns the Arrow library's panics into errors.
package arrowconv

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/nested"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/kv"
)

const (
	tensorExtension = "arrow.fixed_shape_tensor"
	// fieldKey names the field metadata that holds what Arrow's type cannot say.
	fieldKey = "larder:field"
	// typePrefix starts the dataset metadata that holds a field's Arrow type.
	typePrefix = "arrow.type."
)

// TypeKey returns the key of the dataset metadata that holds a field's Arrow type.
func TypeKey(field string) string { return typePrefix + field }

// tensorType is the metadata of the fixed-shape tensor extension.
type tensorType struct {
	Shape       []int `json:"shape"`
	Permutation []int `json:"permutation,omitempty"`
	Plural      []int `json:"permutations,omitempty"` // as Arrow's Rust library spells it
}

// leaf is one field: the way from a column down to values, through structs and lists.
type leaf struct {
	nested.Column
	column  int
	members []int // the member to take at each struct
	lists   []int // the length at each list, or Ragged
	fixed   []int // the lengths that Hugging Face's array type gives the lists to come
	tensor  *tensorType
	values  arrow.DataType
	stored  tensor.DType // the dtype of values, which the Column may narrow
	either  bool         // one of a file's bytes and path, of which Hugging Face may leave one null
	int96   bool         // a timestamp of 12 bytes, as Spark writes to Parquet
	err     error        // why the field cannot be read
}

var dtypes = map[arrow.Type]tensor.DType{
	arrow.BOOL: tensor.Bool, arrow.NULL: tensor.Float64,
	arrow.INT8: tensor.Int8, arrow.INT16: tensor.Int16, arrow.INT32: tensor.Int32, arrow.INT64: tensor.Int64,
	arrow.UINT8: tensor.Uint8, arrow.UINT16: tensor.Uint16, arrow.UINT32: tensor.Uint32, arrow.UINT64: tensor.Uint64,
	arrow.FLOAT16: tensor.Float16, arrow.FLOAT32: tensor.Float32, arrow.FLOAT64: tensor.Float64,
	arrow.STRING: tensor.String, arrow.LARGE_STRING: tensor.String, arrow.STRING_VIEW: tensor.String,
	arrow.BINARY: tensor.Bytes, arrow.LARGE_BINARY: tensor.Bytes, arrow.BINARY_VIEW: tensor.Bytes, arrow.FIXED_SIZE_BINARY: tensor.Bytes,
}

// standIns are the types whose values are kept as a dtype that says less, so
// the type's name goes into the metadata.
var standIns = map[arrow.Type]tensor.DType{
	arrow.DATE32: tensor.Int32, arrow.TIME32: tensor.Int32, arrow.INTERVAL_MONTHS: tensor.Int32,
	arrow.DATE64: tensor.Int64, arrow.TIME64: tensor.Int64, arrow.TIMESTAMP: tensor.Int64, arrow.DURATION: tensor.Int64,
	arrow.DECIMAL32: tensor.String, arrow.DECIMAL64: tensor.String, arrow.DECIMAL128: tensor.String, arrow.DECIMAL256: tensor.String,
}

// plain strips the wrappers that only say how values are stored.
func plain(t arrow.DataType) arrow.DataType {
	for {
		switch wrapper := t.(type) {
		case arrow.ExtensionType:
			t = wrapper.StorageType()
		case *arrow.DictionaryType:
			t = wrapper.ValueType
		case *arrow.RunEndEncodedType:
			t = wrapper.Encoded()
		default:
			return t
		}
	}
}

// leaves appends the fields under l, whose arrays have type t. The same column
// as its writer declared it gives the fixed lengths and tensor shapes.
func (l leaf) leaves(out []leaf, t arrow.DataType, declared arrow.Field) []leaf {
	if depth := len(l.members) + len(l.lists); depth > tensor.MaxRank {
		l.err = &kv.LimitError{What: "nesting depth", Size: int64(depth), Limit: tensor.MaxRank}
		return append(out, l)
	}
	switch t := plain(t).(type) {
	case *arrow.StructType:
		return l.structLeaves(out, t, declared)
	case arrow.ListLikeType:
		return l.listLeaves(out, t, declared)
	default:
		l.settle(t, plain(declared.Type))
		return append(out, l)
	}
}

// namedLeaves is leaves for a column or a member, about which Write may have left a note.
func (l leaf) namedLeaves(out []leaf, name string, t arrow.DataType, declared arrow.Field) []leaf {
	first := len(out)
	l.Path = append(slices.Clip(l.Path), nested.Member+name)
	if out = l.leaves(out, t, declared); len(out) == first+1 {
		out[first].restore(declared)
	}
	return out
}

// structLeaves appends the members' leaves, and then one for the struct's own mask.
func (l leaf) structLeaves(out []leaf, t *arrow.StructType, declared arrow.Field) []leaf {
	other, ok := plain(declared.Type).(*arrow.StructType)
	if !ok || other.NumFields() != t.NumFields() {
		other = t
	}
	_, hasBytes := t.FieldIdx("bytes")
	_, hasPath := t.FieldIdx("path")
	for i, member := range t.Fields() {
		child := l
		child.Name += "." + member.Name
		child.members = append(slices.Clip(l.members), i)
		child.either = hasBytes && hasPath && t.NumFields() == 2 && len(l.lists) == 0
		out = child.namedLeaves(out, member.Name, member.Type, other.Field(i))
	}
	if _, taken := t.FieldIdx(table.MaskSuffix[1:]); taken || t.NumFields() == 0 {
		return out
	}
	l.Name += table.MaskSuffix
	l.Path = append(slices.Clip(l.Path), nested.Presence)
	l.DType, l.stored, l.values, l.either = tensor.Bool, tensor.Bool, t, false
	l.Shape = slices.Repeat([]int{format.Ragged}, len(l.lists))
	return append(out, l)
}

func (l leaf) listLeaves(out []leaf, t arrow.ListLikeType, declared arrow.Field) []leaf {
	other, ok := plain(declared.Type).(arrow.ListLikeType)
	if !ok {
		other = t
	}
	name, meta := extension(declared)
	if strings.HasPrefix(name, hubArrayPrefix) {
		l.fixed = hubArrayShape(meta)
	}
	length := format.Ragged
	if fixed, ok := other.(*arrow.FixedSizeListType); ok {
		length = int(fixed.Len())
	} else if len(l.fixed) > 0 {
		length, l.fixed = l.fixed[0], l.fixed[1:]
	}
	l.lists = append(slices.Clip(l.lists), length)
	step := nested.List
	if t.ID() == arrow.MAP {
		step = nested.Map
	}
	l.Path = append(slices.Clip(l.Path), step)
	if l.tensor != nil {
		l.err = fmt.Errorf("a tensor's elements are of type %v", t)
	} else if name == tensorExtension {
		l.tensor, l.err = parseTensorType(meta, length)
	}
	return l.leaves(out, t.Elem(), other.ElemField())
}

// settle gives the leaf its dtype and shape, from the type of its values and the type
// that they were declared with.
func (l *leaf) settle(t, was arrow.DataType) {
	l.values, l.stored = t, max(dtypes[t.ID()], standIns[t.ID()])
	wasTime, _ := was.(*arrow.TimestampType)
	switch now, isTime := t.(*arrow.TimestampType); {
	case t.ID() == arrow.INT64 && was.ID() == arrow.DURATION:
		l.values = was
	case l.stored == tensor.Bytes && dtypes[was.ID()] == tensor.String: // Parquet's JSON
		l.stored = tensor.String
	case isTime && wasTime != nil:
		l.values = &arrow.TimestampType{Unit: now.Unit, TimeZone: wasTime.TimeZone}
	case wasTime != nil && arrow.TypeEqual(t, &arrow.FixedSizeBinaryType{ByteWidth: Int96Size}):
		l.values = &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: wasTime.TimeZone}
		l.stored, l.int96 = tensor.Int64, true
	case l.stored == 0:
		l.err = fmt.Errorf("no dtype holds the type %v", t)
	}
	l.DType, l.Shape = l.stored, slices.Clone(l.lists)
	if l.tensor != nil {
		l.Shape = l.Shape[:len(l.lists)-1]
		for _, axis := range l.tensor.Permutation {
			l.Shape = append(l.Shape, l.tensor.Shape[axis])
		}
	}
	// The shape tells of the lists inside the last member.
	for !strings.HasPrefix(l.Path[len(l.Path)-1], nested.Member) {
		l.Path = l.Path[:len(l.Path)-1]
	}
	if len(l.Path) == 1 {
		l.Path = nil
	}
}

func extension(f arrow.Field) (name, metadata string) {
	if t, ok := f.Type.(arrow.ExtensionType); ok {
		return t.ExtensionName(), t.Serialize()
	}
	name, _ = f.Metadata.GetValue(ipc.ExtensionTypeKeyName)
	metadata, _ = f.Metadata.GetValue(ipc.ExtensionMetadataKeyName)
	return name, metadata
}

// parseTensorType returns a type that always has a permutation.
func parseTensorType(metadata string, length int) (*tensorType, error) {
	var t tensorType
	if err := json.Unmarshal([]byte(metadata), &t); err != nil {
		return nil, fmt.Errorf("tensor metadata: %w", err)
	}
	if n, err := tensor.Count(t.Shape); err != nil {
		return nil, err
	} else if n != length {
		return nil, fmt.Errorf("tensor shape %v does not match its lists of %d elements", t.Shape, length)
	}
	axes := make([]int, len(t.Shape))
	for i := range axes {
		axes[i] = i
	}
	if len(t.Permutation) == 0 {
		t.Permutation = t.Plural
	}
	if len(t.Permutation) == 0 {
		t.Permutation = axes
	} else if !slices.Equal(slices.Sorted(slices.Values(t.Permutation)), axes) {
		return nil, fmt.Errorf("tensor permutation %.64v does not match shape %v", t.Permutation, t.Shape)
	}
	return &t, nil
}

// restore applies what Write noted about a column, if it still fits.
func (l *leaf) restore(declared arrow.Field) {
	var was format.Field
	if note, ok := declared.Metadata.GetValue(fieldKey); !ok || json.Unmarshal([]byte(note), &was) != nil {
		return
	}
	if was.DType == tensor.BFloat16 && l.stored == tensor.Float32 {
		l.DType = tensor.BFloat16
	}
	if l.tensor == nil && len(was.Shape) == len(l.Shape) {
		for i, d := range was.Shape {
			if d == 0 {
				l.Shape[i] = 0
			}
		}
	}
}
