// Package catalog reads and writes the reserved records that make a store a
// dataset: its schema, its encodings and its metadata. docs/dataset-format.md
// specifies them.
package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/kv"
)

// MaxSize is the most bytes in a metadata or recipe record.
const MaxSize = 256 << 20

const (
	schemaKey      = kv.ReservedPrefix + "schema"
	encodingPrefix = kv.ReservedPrefix + "encoding/"
	recipePrefix   = kv.ReservedPrefix + "recipe/"
	metadataPrefix = kv.ReservedPrefix + "metadata/"
)

// Recipe says how an encoding was made, so that a later writer can tell whether
// it is the one that it would make. Decoding does not need it.
type Recipe struct {
	Level  int               `json:"level"`
	Codecs map[string]string `json:"codecs,omitempty"`
	// Samples is how many records the encoding was trained on, and Final is set if
	// that was as many as training wants.
	Samples int  `json:"samples"`
	Final   bool `json:"final"`
}

// Encoding is the definition of a numbered encoding.
type Encoding struct {
	Number     int
	Definition []byte
}

// Catalog is what a store's reserved records say. The zero value is the catalog
// of an empty store.
type Catalog struct {
	// Schema is nil until the store has one.
	Schema format.Schema
	// Encodings are in rising order of number.
	Encodings []Encoding
	// Recipes are by encoding number.
	Recipes map[int]Recipe
	// Metadata is replaced, never changed, so it may be shared.
	Metadata map[string]string
	// Previous is zero unless a writer rolled to this store.
	Previous ledger.Previous
	// HasLineage is set if there is a record under [ledger.LineageKey].
	HasLineage bool

	lastEncoding, lastMetadata int
}

// Add takes in reserved records of the store at path, given in any order. It
// passes over keys that it does not know.
func (c *Catalog) Add(path string, records ...kv.Record) error {
	records = slices.Clone(records)
	slices.SortStableFunc(records, func(a, b kv.Record) int { return number(string(a.Key)) - number(string(b.Key)) })
	for _, r := range records {
		err := c.add(string(r.Key), r.Value)
		if errors.Is(err, kv.ErrTooLarge) {
			return fmt.Errorf("%s: record %.200q: %w", path, r.Key, err)
		} else if err != nil {
			return &kv.CorruptError{Path: path, Offset: -1, Key: string(r.Key), Cause: err.Error()}
		}
	}
	return nil
}

func (c *Catalog) add(key string, value []byte) (err error) {
	switch n := number(key); {
	case key == schemaKey:
		c.Schema, err = record.UnmarshalSchema(value)
	case key == ledger.PreviousKey:
		err = parse(value, &c.Previous)
	case key == ledger.LineageKey:
		c.HasLineage = true
	case n == 0:
	case key == numbered(encodingPrefix, n) && n > c.lastEncoding:
		c.Encodings, c.lastEncoding = append(c.Encodings, Encoding{n, value}), n
	case key == numbered(recipePrefix, n):
		var recipe Recipe
		if err = parse(value, &recipe); err == nil {
			if c.Recipes == nil {
				c.Recipes = map[int]Recipe{}
			}
			c.Recipes[n] = recipe
		}
	case key == numbered(metadataPrefix, n) && n > c.lastMetadata:
		merged := maps.Clone(c.Metadata)
		if err = parse(value, &merged); err == nil {
			c.Metadata, c.lastMetadata = merged, n
		}
	}
	return err
}

// Load adds all of a store's reserved records.
func (c *Catalog) Load(path string, r kv.Reader) error {
	var records []kv.Record
	for reserved, err := range r.Scan([]byte(kv.ReservedPrefix)) {
		if err != nil {
			return err
		}
		records = append(records, reserved)
	}
	return c.Add(path, records...)
}

// Update adds the schema, encodings and metadata that the store has gained
// since Load, without reading again those that it had.
func (c *Catalog) Update(path string, r kv.Reader) error {
	var err error
	found := func(key string) bool {
		if err != nil {
			return false
		}
		var value []byte
		if value, err = r.Get([]byte(key)); errors.Is(err, kv.ErrNotFound) {
			err = nil
			return false
		}
		if err == nil {
			err = c.Add(path, kv.Record{Key: []byte(key), Value: value})
		}
		return err == nil
	}
	if c.Schema == nil {
		found(schemaKey)
		found(ledger.PreviousKey)
	}
	for n := c.lastEncoding + 1; found(numbered(encodingPrefix, n)); n++ {
		found(numbered(recipePrefix, n))
	}
	for n := c.lastMetadata + 1; found(numbered(metadataPrefix, n)); {
		n++
	}
	return err
}

// LastEncoding returns the number of the newest encoding, and 0 if there is none.
func (c *Catalog) LastEncoding() int { return c.lastEncoding }

// SchemaRecord returns the record that holds a schema.
func SchemaRecord(schema format.Schema) (kv.Record, error) {
	value, err := record.MarshalSchema(schema)
	return kv.Record{Key: []byte(schemaKey), Value: value}, err
}

// EncodingRecords returns the records that add the encoding after LastEncoding.
func (c *Catalog) EncodingRecords(definition []byte, recipe Recipe) ([]kv.Record, error) {
	n := c.lastEncoding + 1
	r, err := jsonRecord(numbered(recipePrefix, n), recipe)
	return []kv.Record{{Key: []byte(numbered(encodingPrefix, n)), Value: definition}, r}, err
}

// MetadataRecords returns the record that adds the entries which are new or
// changed, or none if there are none.
func (c *Catalog) MetadataRecords(entries map[string]string) ([]kv.Record, error) {
	changed := maps.Clone(entries)
	maps.DeleteFunc(changed, func(name, value string) bool {
		old, ok := c.Metadata[name]
		return ok && old == value
	})
	for name, value := range changed {
		if !utf8.ValidString(name) || !utf8.ValidString(value) {
			return nil, fmt.Errorf("metadata %.200q is not UTF-8 text", name)
		}
	}
	if len(changed) == 0 {
		return nil, nil
	}
	r, err := jsonRecord(numbered(metadataPrefix, c.lastMetadata+1), changed)
	return []kv.Record{r}, err
}

func numbered(prefix string, n int) string { return fmt.Sprintf("%s%06d", prefix, n) }

// number returns the number that ends a key, or 0.
func number(key string) int {
	n, err := strconv.ParseUint(key[strings.LastIndexByte(key, '/')+1:], 10, 31)
	if err != nil {
		return 0
	}
	return int(n)
}

func jsonRecord(key string, v any) (kv.Record, error) {
	value, err := json.Marshal(v)
	if err == nil {
		err = checkSize(value)
	}
	return kv.Record{Key: []byte(key), Value: value}, err
}

func checkSize(value []byte) error {
	if len(value) > MaxSize {
		return &kv.LimitError{What: "metadata size", Size: int64(len(value)), Limit: MaxSize}
	}
	return nil
}

func parse(value []byte, into any) error {
	if err := checkSize(value); err != nil {
		return err
	}
	if string(value) == "null" {
		return errors.New("it is not a JSON object")
	}
	return json.Unmarshal(value, into)
}
