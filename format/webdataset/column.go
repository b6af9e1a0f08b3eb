package webdataset

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/npy"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/records"
)

// encoding is the way in which a member holds its value.
type encoding int

const (
	asBytes encoding = iota
	asText
	asInteger
	asArray
)

// encodings are those that the Python package decodes, by last extension.
var encodings = map[string]encoding{
	"cls": asInteger, "cls2": asInteger, "index": asInteger, "inx": asInteger, "id": asInteger,
	"txt": asText, "text": asText, "transcript": asText, "json": asText, "jsn": asText,
	"npy": asArray,
}

func encodingOf(suffix string) encoding {
	return encodings[suffix[strings.LastIndexByte(suffix, '.')+1:]]
}

func (e encoding) decode(data []byte) (tensor.Tensor, error) {
	switch e {
	case asText:
		if !utf8.Valid(data) {
			return tensor.Tensor{}, errors.New("it is not UTF-8 text")
		}
		return tensor.FromOffsets(tensor.String, data, []int{0, len(data)})
	case asInteger:
		n, err := strconv.ParseInt(string(bytes.TrimSpace(data)), 10, 64)
		if err != nil {
			return tensor.Tensor{}, fmt.Errorf("%.40q is not an integer", data)
		}
		return tensor.Scalar(n), nil
	case asArray:
		return npy.Decode(data)
	}
	return tensor.Blob(data), nil
}

// column is the members that have one suffix.
type column struct {
	suffix    string
	encoding  encoding
	described *describedField // nil in other programs' files
	// What the first reading found. A misfit says why the extension was not followed.
	field   format.Field
	samples int
	misfit  error
	// The current sample's member.
	data    []byte
	present bool
}

// observe widens the field to hold the current sample's member.
func (c *column) observe(key string) {
	if !c.present {
		return
	}
	t, err := c.encoding.decode(c.data)
	if err != nil && c.misfit == nil {
		c.misfit = fmt.Errorf("in the sample %.200q %w", key, err)
	}
	// Integers give way to text, and all else to bytes. Either holds all earlier members.
	for err != nil {
		if c.encoding == asInteger {
			c.encoding = asText
		} else {
			c.encoding = asBytes
		}
		t, err = c.encoding.decode(c.data)
	}
	switch {
	case c.samples == 0 || c.encoding != asArray:
		c.field = format.Field{DType: t.DType(), Shape: slices.Clone(t.Shape())}
	case c.field.DType != t.DType() || len(c.field.Shape) != len(t.Shape()):
		c.field = format.Field{}
	default:
		for axis, d := range t.Shape() {
			if c.field.Shape[axis] != d {
				c.field.Shape[axis] = format.Ragged
			}
		}
	}
	c.samples++
}

// settled returns the column as the first reading left it.
func (c *column) settled() records.Column {
	column := records.Column{Field: c.field, Present: c.samples, Value: c.value}
	column.Name = c.suffix
	if c.described != nil {
		column.Field, column.Masked = c.described.Field, c.described.Masked
	}
	return column
}

func (c *column) value() (_ tensor.Tensor, present bool, _ error) {
	if !c.present {
		return tensor.Tensor{}, false, nil
	}
	t, err := c.encoding.decode(c.data)
	return t, true, err
}
