package writer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/store"
)

// An Option changes a setting of [Open]. Options apply in order: metadata,
// codecs and precisions add up, and otherwise the last one wins.
type Option func(*config)

type config struct {
	format.Options
	hasLevel  bool
	schema    format.Schema
	codecs    map[string]string
	backend   string
	overwrite bool
	sharding  *store.Sharding

	required   format.Schema
	flushEvery time.Duration
}

func newConfig(options []Option) (config, error) {
	c := config{codecs: map[string]string{}}
	c.Metadata, c.Precision = map[string]string{}, map[string]tensor.DType{}
	for _, option := range options {
		if option == nil {
			return c, errors.New("an option is nil")
		}
		option(&c)
	}
	if c.sharding != nil && c.sharding.Size < 0 {
		return c, fmt.Errorf("shard size %d is negative", c.sharding.Size)
	}
	if c.flushEvery < 0 {
		return c, fmt.Errorf("flush interval %v is negative", c.flushEvery)
	}
	if c.schema != nil {
		var err error
		if c.schema, err = withRequired(c.schema, c.required); err != nil {
			return c, err
		}
	}
	if _, err := new(catalog.Catalog).MetadataRecords(c.Metadata); err != nil {
		return c, err
	}
	return c, c.Validate()
}

// Schema declares the dataset's fields. Without it the first sample gives them,
// with every dimension fixed. A store that has a schema must have this one.
func Schema(schema format.Schema) Option {
	schema = append(format.Schema{}, catalog.CloneSchema(schema)...)
	return func(c *config) { c.schema = schema }
}

// Require names fields that the dataset must have beside its own, for a package that
// adds them to its callers' samples. They come first in a declared [Schema], which
// need not list them.
func Require(fields ...format.Field) Option {
	fields = catalog.CloneSchema(fields)
	return func(c *config) { c.required = append(c.required, fields...) }
}

// withRequired returns the required fields, and then the other declared ones.
func withRequired(declared, required format.Schema) (format.Schema, error) {
	all := append(format.Schema{}, required...)
	for _, f := range declared {
		if i := required.Index(f.Name); i < 0 {
			all = append(all, f)
		} else if !f.Equal(required[i]) {
			return nil, fmt.Errorf("the schema has %v, but that name is taken by %v; give the field another", f, required[i])
		}
	}
	return all, nil
}

// checkRequired returns an error unless the schema of some store has the required fields.
func (c *config) checkRequired(schema format.Schema) error {
	for _, f := range c.required {
		if !slices.ContainsFunc(schema, f.Equal) {
			return fmt.Errorf("the schemas differ: the writer needs the field %v, but the dataset has %q", f, schema.Names())
		}
	}
	return nil
}

// FlushEvery flushes in the background, so that no record waits longer than this for
// a [Writer.Flush] to begin. While such flushes fail, writes are refused with their
// error. Zero turns it off.
func FlushEvery(interval time.Duration) Option {
	return func(c *config) { c.flushEvery = interval }
}

// Metadata stores entries with the dataset, as [Writer.AddMetadata] does.
func Metadata(entries map[string]string) Option {
	return func(c *config) { maps.Copy(c.Metadata, entries) }
}

// Level sets the compression level: 0 stores raw, 1-3 decode at gigabytes a
// second, 4-6 balance, and 7-9 are smallest. With no level and no [Codec], a new
// store is raw and an existing one goes on as it was last written.
func Level(level int) Option {
	return func(c *config) { c.Level, c.hasLevel = level, true }
}

// Codec stores a field through a chain of codecs, such as "delta+zstd", in place
// of the chain that the level would choose.
func Codec(field, chain string) Option {
	return func(c *config) { c.codecs[field] = chain }
}

// Format applies the options that stores share with file formats, such as those
// of a [format.Preset]. Settings that are zero change nothing. ChunkSize is the
// size of the write buffer. A Writer stores every field that it is given, so
// Gradients and History have no effect here.
func Format(options format.Options) Option {
	return func(c *config) {
		if options.Level != 0 {
			Level(options.Level)(c)
		}
		if options.ChunkSize != 0 {
			c.ChunkSize = options.ChunkSize
		}
		c.SkipValidation = c.SkipValidation || options.SkipValidation
		maps.Copy(c.Metadata, options.Metadata)
		maps.Copy(c.Precision, options.Precision)
	}
}

// Fast is the preset "fast": level 0, a large buffer, and no check that text is UTF-8.
func Fast() Option { return preset("fast") }

// Compact is the preset "compact": level 9.
func Compact() Option { return preset("compact") }

// Debug is the preset "debug": level 1.
func Debug() Option { return preset("debug") }

func preset(name string) Option {
	options, _ := format.Preset(name) // the callers' names exist
	return func(c *config) {
		Format(options)(c)
		Level(options.Level)(c)
	}
}

// Backend names the backend, such as "bolt". Without it an existing store is
// recognised by its content and a new one by its extension.
func Backend(name string) Option {
	return func(c *config) { c.backend = name }
}

// Overwrite lets [kv.Create] replace a store, or any other file at the path.
func Overwrite() Option {
	return func(c *config) { c.overwrite = true }
}

// Shards makes the path a folder that many writers share. This one writes
// NAME-000001.bin, and rolls to the next number once a shard has size bytes. An
// empty name means a random one, and a zero size the default.
func Shards(name string, size int64) Option {
	return func(c *config) { c.sharding = &store.Sharding{Name: name, Size: size} }
}
