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

// book is a parsed schema and encodings, shared by all shards that have them.
type book struct {
	*record.Codebook
	decoder *record.Decoder // of all fields
	newest  int             // the highest encoding number
	// content identifies the book, and fields its schema in any order.
	content, fields digest
	// parent, the book with one encoding fewer, is kept so that it stays in the library.
	parent *book
}

// library makes each distinct book once. It forgets those that no shard uses.
type library struct {
	mu    sync.Mutex
	books map[digest]weak.Pointer[book]
	sweep int // the size at which to drop dead entries
}

// root returns the book of a schema with no encodings.
func (l *library) root(schema format.Schema) (*book, error) {
	return l.intern(schemaDigest(schema), func() (*book, error) {
		codebook, err := record.NewCodebook(schema)
		sorted := slices.SortedFunc(slices.Values(schema), func(f, g format.Field) int { return strings.Compare(f.Name, g.Name) })
		return &book{Codebook: codebook, fields: schemaDigest(sorted)}, err
	})
}

func schemaDigest(schema format.Schema) digest { return sha256.Sum256(fmt.Append(nil, schema)) }

// extend returns the book that has one more encoding than parent.
func (l *library) extend(parent *book, e catalog.Encoding) (*book, error) {
	content := sha256.Sum256(fmt.Appendf(nil, "%x %d %x", parent.content, e.Number, sha256.Sum256(e.Definition)))
	return l.intern(content, func() (*book, error) {
		codebook, err := parent.With(e.Number, e.Definition)
		return &book{Codebook: codebook, newest: e.Number, fields: parent.fields, parent: parent}, err
	})
}

func (l *library) intern(content digest, parse func() (*book, error)) (*book, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if b := l.books[content].Value(); b != nil {
		return b, nil
	}
	b, err := parse()
	if err != nil {
		return nil, err
	}
	if b.decoder, err = b.NewDecoder(nil); err != nil {
		return nil, err
	}
	if l.books == nil {
		l.books = map[digest]weak.Pointer[book]{}
	}
	if len(l.books) >= l.sweep {
		maps.DeleteFunc(l.books, func(_ digest, p weak.Pointer[book]) bool { return p.Value() == nil })
		l.sweep = 2*len(l.books) + 16
	}
	b.content, l.books[content] = content, weak.Make(b)
	return b, nil
}
