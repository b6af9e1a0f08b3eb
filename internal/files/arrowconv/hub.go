package arrowconv

import (
	"encoding/json"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/larderdb/larder/format"
)

const (
	// hubKey names the metadata in which Hugging Face's datasets describes the columns.
	hubKey = "huggingface"
	// Its types Array2D to Array5D are lists of lists, with an extension that has the shape.
	hubArrayPrefix, hubArraySuffix = "datasets.features.features.", "ExtensionType"
)

// HubFeature is what Hugging Face's datasets says of a column.
type HubFeature struct {
	Type  string   `json:"_type"`
	Names []string `json:"names,omitempty"` // of a ClassLabel
	Shape []*int   `json:"shape,omitempty"` // of an array; nil is any length
	DType string   `json:"dtype,omitempty"`
}

type hubMetadata struct {
	Info struct {
		Features map[string]HubFeature `json:"features"`
	} `json:"info"`
}

// HubFeatures returns the columns that a dataset's metadata describes, by name.
func HubFeatures(metadata map[string]string) map[string]HubFeature {
	var hub hubMetadata
	_ = json.Unmarshal([]byte(metadata[hubKey]), &hub) // features of other forms stay zero
	return hub.Info.Features
}

// hubArrayShape returns the shape in an array type's metadata, which is [shape, dtype].
func hubArrayShape(metadata string) (shape []int) {
	var lengths []*int
	if json.Unmarshal([]byte(metadata), &[]any{&lengths}) != nil {
		return nil
	}
	for _, n := range lengths {
		if n == nil || *n < 0 {
			n = new(format.Ragged)
		}
		shape = append(shape, *n)
	}
	return shape
}

// arrayExtension returns the extension of an array type, if the field still has that type.
func (h HubFeature) arrayExtension(f format.Field) (name, metadata string) {
	same := func(want *int, got int) bool { return want == nil || *want == got }
	if len(h.Shape) < 2 || h.DType != f.DType.String() || !slices.EqualFunc(h.Shape, f.Shape, same) {
		return "", ""
	}
	text, _ := json.Marshal([]any{h.Shape, h.DType}) // these always can be
	return hubArrayPrefix + h.Type + hubArraySuffix, string(text)
}

// describeClasses gives the column "label" the names in the metadata "classes", unless
// Hugging Face has described the table itself.
func describeClasses(metadata map[string]string, fields []arrow.Field) {
	label := HubFeature{Type: "ClassLabel"}
	labelled := slices.ContainsFunc(fields, func(f arrow.Field) bool { return f.Name == "label" && f.Type.ID() == arrow.INT64 })
	if !labelled || metadata[hubKey] != "" || json.Unmarshal([]byte(metadata["classes"]), &label.Names) != nil {
		return
	}
	var hub hubMetadata
	hub.Info.Features = map[string]HubFeature{"label": label}
	text, _ := json.Marshal(hub) // these always can be
	metadata[hubKey] = string(text)
}
