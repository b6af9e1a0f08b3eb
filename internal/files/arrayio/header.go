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
	*s, err = DecodeList[int](json.NewDecoder(bytes.NewReader(text)), "rank", tensor.MaxRank)
	return err
}

// DecodeList decodes a JSON array, and stops at the first item past the limit. An
// error calls the length what. The list is nil only for null.
func DecodeList[T any](d *json.Decoder, what string, limit int) ([]T, error) {
	if entered, err := enter(d, '['); !entered {
		return nil, err
	}
	list := []T{}
	for d.More() {
		if len(list) == limit {
			return nil, &kv.LimitError{What: what, Size: int64(limit) + 1, Limit: int64(limit)}
		}
		var item *T
		if err := d.Decode(&item); err != nil {
			return nil, err
		}
		if item == nil {
			return nil, fmt.Errorf("item %d of a list is null", len(list))
		}
		list = append(list, *item)
	}
	_, err := d.Token()
	return list, err
}

// Metadata is a JSON object of strings whose limits are checked while it is decoded.
type Metadata map[string]string

// UnmarshalJSON adds the object's members.
func (m *Metadata) UnmarshalJSON(text []byte) error {
	if *m == nil {
		*m = Metadata{}
	}
	return m.Decode(json.NewDecoder(bytes.NewReader(text)))
}

// Decode adds the members of the object that comes next.
func (m Metadata) Decode(d *json.Decoder) error {
	var count MetadataCount
	return EachMember(d, func(key string) error {
		var value string
		if err := d.Decode(&value); err != nil {
			return fmt.Errorf("%.200q: %w", key, err)
		}
		m[key] = value
		return count.Add(key, value)
	})
}

// EachMember passes the keys of the object that comes next to visit, which must
// consume each one's value. Null has none. Unlike d.Decode, it holds no copy of the object.
func EachMember(d *json.Decoder, visit func(key string) error) error {
	if entered, err := enter(d, '{'); !entered {
		return err
	}
	for d.More() {
		token, err := d.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		if err := visit(key); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}

// enter moves into the array or the object that comes next, unless that is null.
func enter(d *json.Decoder, open json.Delim) (entered bool, _ error) {
	token, err := d.Token()
	if err == nil && token != nil && token != open {
		err = fmt.Errorf("found %.20q where %q should be", fmt.Sprint(token), open.String())
	}
	return err == nil && token != nil, err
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
