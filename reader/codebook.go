package reader

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"weak"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/record"
)

type digest = [sha256.Size]byte

// codebook is a parsed schema and encodings, shared by all shards that have them.
type codebook struct {
	// fields identifies the schema, in any order, and content the whole codebook.
	fields, content digest
	*record.Codebook
	decoder *record.Decoder // of all fields
	chains  []string        // of each field, in the newest encoding
	// positions has the place of each field in the schema, by name.
	positions map[string]int
	// parent has one encoding fewer. It is kept so that codebooks does not forget it.
	parent *codebook
}

// root returns the codebook of b's schema with no encodings.
func (b *codebook) root() *codebook {
	for b.parent != nil {
		b = b.parent
	}
	return b
}

// codebooks parses each distinct codebook once. It forgets those that no shard uses.
type codebooks struct {
	mu      sync.Mutex
	parsed  map[digest]weak.Pointer[codebook]
	sweepAt int // the size at which to drop dead entries
}

// root returns the codebook of a schema with no encodings.
func (c *codebooks) root(schema format.Schema) (*codebook, error) {
	return c.intern(schemaDigest(schema), func() (*codebook, error) {
		parsed, err := record.NewCodebook(schema)
		if err != nil {
			return nil, err
		}
		sorted := slices.SortedFunc(slices.Values(schema), func(f, g format.Field) int { return strings.Compare(f.Name, g.Name) })
		b := &codebook{Codebook: parsed, fields: schemaDigest(sorted), chains: parsed.Chains(0), positions: make(map[string]int, len(schema))}
		for i, f := range schema {
			b.positions[f.Name] = i
		}
		return b, nil
	})
}

func schemaDigest(schema format.Schema) digest { return sha256.Sum256(fmt.Append(nil, schema)) }

// extend returns the codebook that has one more encoding than parent.
func (c *codebooks) extend(parent *codebook, e catalog.Encoding) (*codebook, error) {
	content := sha256.Sum256(fmt.Appendf(nil, "%x %d %x", parent.content, e.Number, sha256.Sum256(e.Definition)))
	return c.intern(content, func() (*codebook, error) {
		parsed, err := parent.With(e.Number, e.Definition)
		if err != nil {
			return nil, err
		}
		return &codebook{Codebook: parsed, fields: parent.fields, chains: parsed.Chains(e.Number), positions: parent.positions, parent: parent}, nil
	})
}

func (c *codebooks) intern(content digest, parse func() (*codebook, error)) (*codebook, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b := c.parsed[content].Value(); b != nil {
		return b, nil
	}
	b, err := parse()
	if err != nil {
		return nil, err
	}
	if b.decoder, err = b.NewDecoder(nil); err != nil {
		return nil, err
	}
	if c.parsed == nil {
		c.parsed = map[digest]weak.Pointer[codebook]{}
	}
	if len(c.parsed) >= c.sweepAt {
		maps.DeleteFunc(c.parsed, func(_ digest, p weak.Pointer[codebook]) bool { return p.Value() == nil })
		c.sweepAt = 2*len(c.parsed) + 16
	}
	b.content = content
	c.parsed[content] = weak.Make(b)
	return b, nil
}
