package edit

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/codec"
	"github.com/larderdb/larder/reader"
)

// An Option changes a setting of an edit. One that the edit has no use for is an error.
type Option struct {
	name  string
	apply func(*config) error
}

type config struct {
	dryRun, force bool
	notify        func(message string)
	progress      func(done, total int64)

	selection

	shardSize int64
	level     int // or unset
	codecs    map[string]string

	keep      int   // or unset
	keepBytes int64 // or unset
}

// unset stands for a number that no option has given.
const unset = -1

// newConfig applies the options of an edit, which accepts those with the given names.
func newConfig(path, edit string, options []Option, accepted ...string) (*config, error) {
	c := &config{level: unset, keep: unset, keepBytes: unset, notify: func(string) {}, progress: func(_, _ int64) {}}
	accepted = append(accepted, "Notify", "Progress")
	for _, option := range options {
		var err error
		switch {
		case option.apply == nil:
			err = errors.New("an option is zero")
		case !slices.Contains(accepted, option.name):
			err = fmt.Errorf("the option %s does not apply to %s", option.name, edit)
		default:
			err = option.apply(c)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return c, nil
}

// setting returns an Option that cannot fail.
func setting(name string, set func(*config)) Option {
	return Option{name, func(c *config) error {
		set(c)
		return nil
	}}
}

// DryRun makes [Delete], [Update], [UpdateFunc] or [Prune] change nothing, and return
// what it would do. It does not wait for other edits.
func DryRun() Option { return setting("DryRun", func(c *config) { c.dryRun = true }) }

// Force lets [Compact] merge, and [Prune] remove, the files of a folder that no rolling
// writer made, such as train.bin beside test.bin. Games and episodes do not need it.
func Force() Option { return setting("Force", func(c *config) { c.force = true }) }

// Notify has fn told why an edit waits, or does less than was asked.
func Notify(fn func(message string)) Option {
	return setting("Notify", func(c *config) {
		if fn != nil {
			c.notify = fn
		}
	})
}

// Progress has fn told how many records an edit has gone through.
func Progress(fn func(done, total int64)) Option {
	return setting("Progress", func(c *config) {
		if fn != nil {
			c.progress = fn
		}
	})
}

// ShardSize sets the bytes up to which [Compact] merges shards. The default is 256 MiB.
func ShardSize(size int64) Option {
	return Option{"ShardSize", func(c *config) error {
		if size < 1 {
			return fmt.Errorf("shard size %d is not positive", size)
		}
		c.shardSize = size
		return nil
	}}
}

// Level has [Compact] encode records anew at a compression level, from 0 to 9.
func Level(level int) Option {
	return Option{"Level", func(c *config) error {
		c.level = level
		return format.Options{Level: level}.Validate()
	}}
}

// Codec has [Compact] encode a field anew through a chain of codecs, such as
// "delta+zstd". Without [Level], the other fields keep the level that they have.
func Codec(field, chain string) Option {
	return Option{"Codec", func(c *config) error {
		if err := codec.Check(chain); err != nil {
			return fmt.Errorf("field %.200q: %w", field, err)
		}
		if c.codecs == nil {
			c.codecs = map[string]string{}
		}
		c.codecs[field] = chain
		return nil
	}}
}

// Keep has [Prune] keep the shards that hold any of the newest records.
func Keep(records int) Option {
	return Option{"Keep", func(c *config) error {
		if records < 0 {
			return fmt.Errorf("cannot keep %d records", records)
		}
		c.keep = records
		return nil
	}}
}

// KeepBytes has [Prune] remove the oldest shards until the rest, with their indexes, fit
// in a budget. With [Keep] too, a shard stays if either keeps it.
func KeepBytes(budget int64) Option {
	return Option{"KeepBytes", func(c *config) error {
		if budget < 0 {
			return fmt.Errorf("cannot keep %d bytes", budget)
		}
		c.keepBytes = budget
		return nil
	}}
}

// selectors are the options that choose records. A record must meet all that are given.
var selectors = []string{"Keys", "Where", "Generation", "Match"}

// Keys chooses the records that have any of the keys. The id of a game or an episode
// stands for all of its keys. Repeats add up.
func Keys(keys ...string) Option {
	given := make(map[string]bool, len(keys))
	for _, key := range keys {
		given[key] = false
	}
	return Option{"Keys", func(c *config) error {
		if _, empty := given[""]; empty {
			return errors.New("a key is empty")
		}
		if c.keys == nil {
			c.keys = make(map[string]bool, len(given))
		}
		maps.Copy(c.keys, given)
		return nil
	}}
}

// Where chooses the records that meet all of the conditions.
func Where(conditions ...reader.Condition) Option {
	return setting("Where", func(c *config) { c.conditions = append(c.conditions, conditions...) })
}

// Generation chooses the games or episodes of a generation. Repeats add up.
func Generation(generation int64) Option {
	return setting("Generation", func(c *config) { c.generations = append(c.generations, generation) })
}

// Match chooses the records for which fn returns true. It is called in record order, for
// those that the other options choose, and its error ends the edit with nothing changed.
func Match(fn func(format.Record) (bool, error)) Option {
	return Option{"Match", func(c *config) error {
		if fn == nil {
			return errors.New("the function to match with is nil")
		}
		c.matchers = append(c.matchers, fn)
		return nil
	}}
}
