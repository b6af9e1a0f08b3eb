package writer

import (
	"errors"
	"fmt"
	"maps"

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
