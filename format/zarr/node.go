package zarr

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"

	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/files/filetype"
)

// node is the metadata of an array or a group, in either version.
type node struct {
	Version int             `json:"zarr_format"`
	Shape   arrayio.Shape   `json:"shape"`
	Fill    json.RawMessage `json:"fill_value"`

	// Zarr 2
	DType      json.RawMessage `json:"dtype"`
	Chunks     arrayio.Shape   `json:"chunks"`
	Order      string          `json:"order"`
	Separator  string          `json:"dimension_separator"`
	Filters    extensions      `json:"filters"`
	Compressor *extension      `json:"compressor"`

	// Zarr 3
	NodeType       string          `json:"node_type"`
	DataType       extension       `json:"data_type"`
	ChunkGrid      extension       `json:"chunk_grid"`
	KeyEncoding    extension       `json:"chunk_key_encoding"`
	Codecs         extensions      `json:"codecs"`
	Transformers   extensions      `json:"storage_transformers"`
	DimensionNames json.RawMessage `json:"dimension_names"`
	Attributes     json.RawMessage `json:"attributes"`

	attributes map[string]string
}

func (n *node) isArray() bool { return n.NodeType == "array" }

// extension is a codec, a data type or another named part of the metadata.
type extension struct {
	name   string
	config json.RawMessage
}

// UnmarshalJSON takes a bare name, Zarr 3's name and configuration, or Zarr 2's
// object, in which the settings stand beside an id.
func (e *extension) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		return json.Unmarshal(text, &e.name)
	}
	var object struct {
		ID, Name      string
		Configuration json.RawMessage
	}
	err := json.Unmarshal(text, &object)
	e.name, e.config = object.Name, object.Configuration
	if object.ID != "" {
		e.name, e.config = object.ID, bytes.Clone(text)
	}
	return err
}

// settings decodes the configuration, if there is one, into a struct.
func (e extension) settings(into any) error {
	if e.config == nil {
		return nil
	}
	if err := json.Unmarshal(e.config, into); err != nil {
		return fmt.Errorf("the configuration of %.40q: %w", e.name, err)
	}
	return nil
}

// extensions is a list of at most maxCodecs.
type extensions []extension

func (list *extensions) UnmarshalJSON(text []byte) (err error) {
	*list, err = arrayio.DecodeList[extension](json.NewDecoder(bytes.NewReader(text)), "codec count", maxCodecs)
	return err
}

func readNode(dir string, count *arrayio.MetadataCount) (*node, error) {
	n := &node{attributes: map[string]string{}}
	var file string
	for _, file = range []string{nodeFile, arrayFile, groupFile} {
		found, err := readJSON(dir, file, n)
		if err != nil {
			return nil, err
		}
		if found {
			break
		}
	}
	switch {
	case file == nodeFile && n.Version != 3, file != nodeFile && n.Version != 2:
		return nil, fmt.Errorf("%s: zarr_format is %d, but %s must have 3, and %s and %s 2", file, n.Version, nodeFile, arrayFile, groupFile)
	case file == nodeFile && n.NodeType != "array" && n.NodeType != "group":
		return nil, fmt.Errorf("%s: node_type %.40q is neither array nor group", file, n.NodeType)
	case file == arrayFile:
		n.NodeType = "array"
	}
	if n.Version == 2 {
		if _, err := readJSON(dir, attributesFile, &n.Attributes); err != nil {
			return nil, err
		}
	}
	if !isNull(n.DimensionNames) {
		n.attributes[dimensionsKey] = attributeText(n.DimensionNames)
	}
	if n.Attributes == nil {
		return n, nil
	}
	d := json.NewDecoder(bytes.NewReader(n.Attributes))
	err := arrayio.EachMember(d, func(key string) error {
		var value json.RawMessage
		if err := d.Decode(&value); err != nil {
			return err
		}
		n.attributes[key] = attributeText(value)
		return count.Add(key, n.attributes[key])
	})
	if err != nil {
		return nil, fmt.Errorf("its attributes: %w", err)
	}
	return n, nil
}

func isNull(value json.RawMessage) bool { return value == nil || string(value) == "null" }

// attributeText returns a string as it is, and anything else as compact JSON.
func attributeText(value json.RawMessage) (text string) {
	if value[0] == '"' {
		_ = json.Unmarshal(value, &text) // it has been parsed once
		return text
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, value)
	return compact.String()
}

// stringOrNonFinite finds the bare NaN and Infinity that Python writes into JSON.
// It matches strings too, so as not to look inside them.
var stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

func readJSON(dir, name string, into any) (found bool, _ error) {
	err := withFile(filepath.Join(dir, name), func(f arrayio.File) error {
		found = true
		if f.Size() > maxMetadataSize {
			return tooLarge("metadata size", f.Size(), maxMetadataSize)
		}
		text, err := f.Append(nil, 0, f.Size())
		if err != nil {
			return err
		}
		if err := filetype.Download(text[:min(len(text), filetype.HeadSize)]); err != nil {
			return err
		}
		text = bytes.TrimPrefix(text, []byte("\uFEFF"))
		if !json.Valid(text) {
			text = stringOrNonFinite.ReplaceAllFunc(text, func(match []byte) []byte {
				if match[0] == '"' {
					return match
				}
				return fmt.Appendf(nil, "%q", match)
			})
		}
		err = json.Unmarshal(text, into)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return fmt.Errorf("it is not JSON at byte %d: %w", syntax.Offset, err)
		}
		return err
	})
	if err != nil {
		return found, fmt.Errorf("%s: %w", name, err)
	}
	return found, nil
}
