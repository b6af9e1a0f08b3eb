package arrayio

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
)

// Limits on all the metadata of a file. An entry costs far more in memory than in
// a file, so the size of a header does not bound it.
const (
	// MaxMetadataEntries is the most entries.
	MaxMetadataEntries = 1 << 20
	// MaxMetadataSize is the most bytes in their keys and values.
	MaxMetadataSize = 256 << 20
)

// MetadataCount adds up the metadata of a file while it is read.
type MetadataCount struct{ entries, size int64 }

// Add counts an entry, and returns an error once a limit has been passed.
func (c *MetadataCount) Add(key, value string) error {
	c.entries++
	c.size += int64(len(key) + len(value))
	if c.entries > MaxMetadataEntries {
		return &kv.LimitError{What: "count of metadata entries", Size: c.entries, Limit: MaxMetadataEntries}
	}
	if c.size > MaxMetadataSize {
		return &kv.LimitError{What: "metadata size", Size: c.size, Limit: MaxMetadataSize}
	}
	return nil
}

// Shape is a list of dimensions whose length is checked while its JSON is decoded.
type Shape []int

// UnmarshalJSON refuses more than [tensor.MaxRank] dimensions.
func (s *Shape) UnmarshalJSON(text []byte) (err error) {
	*s, err = DecodeList[int](text, "rank", tensor.MaxRank)
	return err
}

// DecodeList decodes a JSON array, and stops at the first item past the limit. An
// error calls the length what. The list is nil only for null.
func DecodeList[T any](text []byte, what string, limit int) ([]T, error) {
	d, err := enter(text, '[')
	if d == nil {
		return nil, err
	}
	list := []T{}
	for d.More() {
		if len(list) == limit {
			return nil, &kv.LimitError{What: what, Size: int64(limit) + 1, Limit: int64(limit)}
		}
		var item T
		if err := d.Decode(&item); err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	return list, nil
}

// Metadata is a JSON object of strings whose limits are checked while it is decoded.
type Metadata map[string]string

// UnmarshalJSON adds the object's members.
func (m *Metadata) UnmarshalJSON(text []byte) error {
	if *m == nil {
		*m = Metadata{}
	}
	var count MetadataCount
	return EachMember(text, func(key, value string) error {
		(*m)[key] = value
		return count.Add(key, value)
	})
}

// EachMember decodes the members of a JSON object one at a time. Null has none.
func EachMember[V any](text []byte, visit func(key string, value V) error) error {
	d, err := enter(text, '{')
	for err == nil && d != nil && d.More() {
		var token json.Token
		if token, err = d.Token(); err != nil {
			break
		}
		key, _ := token.(string)
		var value V
		if err := d.Decode(&value); err != nil {
			return fmt.Errorf("%.200q: %w", key, err)
		}
		err = visit(key, value)
	}
	return err
}

// enter returns a decoder that stands inside an array or an object, or nil for null.
func enter(text []byte, open json.Delim) (*json.Decoder, error) {
	if len(text) == 0 || string(text) == "null" {
		return nil, nil
	}
	d := json.NewDecoder(bytes.NewReader(text))
	if token, err := d.Token(); err != nil || token != open {
		return nil, fmt.Errorf("%.20q does not start with %v", text, open)
	}
	return d, nil
}

// NumPyCodes are NumPy's names for dtypes, without a byte order.
var NumPyCodes = map[tensor.DType]string{
	tensor.Bool: "b1",
	tensor.Int8: "i1", tensor.Int16: "i2", tensor.Int32: "i4", tensor.Int64: "i8",
	tensor.Uint8: "u1", tensor.Uint16: "u2", tensor.Uint32: "u4", tensor.Uint64: "u8",
	tensor.Float16: "f2", tensor.Float32: "f4", tensor.Float64: "f8",
}

// NumPyDType is the inverse of NumPyCodes.
func NumPyDType(code string) (_ tensor.DType, known bool) {
	for dtype, c := range NumPyCodes {
		if c == code {
			return dtype, true
		}
	}
	return 0, false
}
