package record

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/kv"
)

// MarshalSchema returns a schema's stored form, which is JSON.
func MarshalSchema(schema format.Schema) ([]byte, error) {
	if err := schema.Validate(); err != nil {
		return nil, err
	}
	data, err := json.Marshal(cloneSchema(schema))
	if err != nil {
		return nil, err
	}
	if err := checkSchemaSize(data); err != nil {
		return nil, err
	}
	return data, nil
}

// UnmarshalSchema is the inverse of [MarshalSchema].
func UnmarshalSchema(data []byte) (format.Schema, error) {
	if err := checkSchemaSize(data); err != nil {
		return nil, err
	}
	var schema format.Schema
	if err := json.Unmarshal(data, &schema); err != nil {
		return nil, fmt.Errorf("schema: %w", err)
	}
	if err := schema.Validate(); err != nil {
		return nil, fmt.Errorf("schema: %w", err)
	}
	for i, f := range schema {
		if len(f.Shape) == 0 {
			schema[i].Shape = nil
		}
	}
	return schema, nil
}

func checkSchemaSize(data []byte) error {
	if len(data) > MaxSchemaSize {
		return &kv.LimitError{What: "schema size", Size: int64(len(data)), Limit: MaxSchemaSize}
	}
	return nil
}

// cloneSchema returns a deep copy in which no shape is nil.
func cloneSchema(schema format.Schema) format.Schema {
	schema = slices.Clone(schema)
	for i, f := range schema {
		schema[i].Shape = append([]int{}, f.Shape...)
	}
	return schema
}
