package writer

import (
	"fmt"
	"maps"
	"runtime"
	"strings"
	"sync"
	"unicode/utf8"
	"unsafe"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// rules are what happens to a sample before it is encoded.
type rules struct {
	path      string
	schema    format.Schema
	precision map[string]tensor.DType
	texts     []string // fields that may hold text to validate
	declared  bool     // the caller gave the schema
}

func newRules(path string, schema format.Schema, c *config) rules {
	r := rules{path: path, schema: schema, precision: c.Precision, declared: c.schema != nil}
	for _, f := range schema {
		if !c.SkipValidation && (f.DType == tensor.String || f.IsOpen()) {
			r.texts = append(r.texts, f.Name)
		}
	}
	return r
}

// narrows reports whether a precision changes a dtype. It never widens one.
func narrows(from, to tensor.DType) bool {
	return from.IsFloat() && from != to && from.Size() >= to.Size()
}

// prepare validates a sample's values and returns it at the stored precision.
func (r *rules) prepare(sample Sample) (Sample, error) {
	for _, name := range r.texts {
		t := sample[name]
		if t.DType() != tensor.String {
			continue
		}
		for i := range t.Len() {
			if !utf8.Valid(t.Item(i)) {
				return nil, fmt.Errorf("field %q: element %d is not UTF-8 text; store it as bytes", name, i)
			}
		}
	}
	if len(r.precision) == 0 {
		return sample, nil
	}
	sample = maps.Clone(sample)
	for name, to := range r.precision {
		if t := sample[name]; narrows(t.DType(), to) {
			var err error
			if sample[name], err = t.Convert(to); err != nil {
				return nil, fmt.Errorf("field %q: %w", name, err)
			}
		}
	}
	return sample, nil
}

// refuse says which of n records err is about.
func (r *rules) refuse(key string, i, n int, err error) error {
	if n > 1 {
		err = fmt.Errorf("sample %d of the batch: %w", i, err)
	}
	if key != "" {
		return store.KeyError(r.path, []byte(key), err)
	}
	return fmt.Errorf("%s: %w", r.path, err)
}

// plan turns samples into payloads of one encoding. It is safe for concurrent use.
type plan struct {
	rules
	book     *record.Codebook
	encoding int
	spare    sync.Pool // of *scratch
}

// scratch is one goroutine's encoder and buffers.
type scratch struct {
	encoder  *record.Encoder
	payloads []byte
	records  []kv.Record
	err      error
}

// with returns a plan for the same schema and a stored encoding.
func (p *plan) with(number int, definition []byte) (*plan, error) {
	book, err := p.book.With(number, definition)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.path, err)
	}
	return &plan{rules: p.rules, book: book, encoding: number}, nil
}

func (p *plan) take() (*scratch, error) {
	if s, ok := p.spare.Get().(*scratch); ok {
		return s, nil
	}
	encoder, err := p.book.NewEncoder(p.encoding)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.path, err)
	}
	return &scratch{encoder: encoder}, nil
}

func (p *plan) appendPayload(s *scratch, key string, sample Sample) error {
	if strings.HasPrefix(key, kv.ReservedPrefix) {
		return fmt.Errorf("keys that start with %q are reserved", kv.ReservedPrefix)
	}
	sample, err := p.prepare(sample)
	if err != nil {
		return err
	}
	payloads, err := s.encoder.Append(s.payloads, sample)
	if err != nil {
		return p.advise(sample, err)
	}
	s.payloads = payloads
	return nil
}

// advise adds the way out to err if the sample is refused for a length, by a schema
// that the caller may not know the first sample has fixed.
func (r *rules) advise(sample Sample, err error) error {
	if r.declared {
		return err
	}
	for _, f := range r.schema {
		if t := sample[f.Name]; f.Check(t) != nil {
			if t.Err() == nil && t.DType() == f.DType && len(t.Shape()) == len(f.Shape) {
				return fmt.Errorf("%w; for lengths that vary, make the dataset with writer.Schema and format.Ragged", err)
			}
			break
		}
	}
	return err
}

// keyBytes lends a key to a store, which copies it and does not change it.
func keyBytes(key string) []byte { return unsafe.Slice(unsafe.StringData(key), len(key)) }

func (p *plan) writeOne(to kv.Writer, key string, sample Sample) error {
	s, err := p.take()
	if err != nil {
		return err
	}
	defer p.spare.Put(s)
	s.payloads = s.payloads[:0]
	if err := p.appendPayload(s, key, sample); err != nil {
		return p.refuse(key, 0, 1, err)
	}
	return to.Write(keyBytes(key), s.payloads)
}

func (p *plan) write(to kv.Writer, records []Record) error {
	return p.encode(records, to.WriteBatch)
}

// encode calls use with the encoded records, which are valid until it returns.
func (p *plan) encode(records []Record, use func([]kv.Record) error) error {
	s, err := p.take()
	if err != nil {
		return err
	}
	defer p.spare.Put(s)
	n := len(records)
	if cap(s.records) < n {
		s.records = make([]kv.Record, n)
	}
	out := s.records[:n]
	defer clear(out)

	parts := p.parts(records)
	if parts == 1 {
		if p.encodeRange(s, records, out, 0, n); s.err != nil {
			return s.err
		}
		return use(out)
	}
	all := make([]*scratch, parts)
	for i := range all {
		if all[i], err = p.take(); err != nil {
			return err
		}
		defer p.spare.Put(all[i])
	}
	var group sync.WaitGroup
	for i, part := range all {
		group.Go(func() { p.encodeRange(part, records, out, i*n/parts, (i+1)*n/parts) })
	}
	group.Wait()
	for _, part := range all {
		if part.err != nil {
			return part.err
		}
	}
	return use(out)
}

// parts returns how many goroutines are worth starting for a batch.
func (p *plan) parts(records []Record) int {
	// Each part should take far longer than waking a goroutine does.
	least := 1 << 20
	if p.encoding != 0 {
		least = 32 << 10
	}
	if len(records) < 2 {
		return 1
	}
	worth := sampleSize(records[0].Sample) * len(records) / least
	if worth < 2 {
		return 1
	}
	return min(worth, len(records), runtime.GOMAXPROCS(0))
}

func sampleSize(sample Sample) (size int) {
	for _, t := range sample {
		size += len(t.Memory())
	}
	return size
}

// encodeRange fills out[from:to] with slices of s, and sets s.err.
func (p *plan) encodeRange(s *scratch, records []Record, out []kv.Record, from, to int) {
	s.payloads, s.err = s.payloads[:0], nil
	for i := from; i < to; i++ {
		r, start := &records[i], len(s.payloads)
		if err := p.appendPayload(s, r.Key, r.Sample); err != nil {
			s.err = p.refuse(r.Key, i, len(records), err)
			return
		}
		out[i] = kv.Record{Key: keyBytes(r.Key), Value: s.payloads[start:]}
	}
	s.repoint(out[from:to])
}

// repoint makes the values of out slices of s.payloads again. The buffer may have
// moved as it grew, and its earlier copies can then be freed.
func (s *scratch) repoint(out []kv.Record) {
	rest := s.payloads
	for i := range out {
		size := len(out[i].Value)
		out[i].Value, rest = rest[:size:size], rest[size:]
	}
}
