package reader

import (
	"context"
	"fmt"
	"hash/maphash"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/internal/dataset/shuffle"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// Len returns the number of records, which for a mix is the length of an epoch.
func (v *View) Len() int { return v.root.len() }

// Schema returns a copy of the fields. It is nil if nothing has been written yet.
func (v *View) Schema() format.Schema { return catalog.CloneSchema(v.root.fields()) }

func (n *node) fields() format.Schema {
	if s := n.schema(); s != nil {
		return s.Schema()
	}
	return nil
}

// Metadata returns a copy of the datasets' metadata. Where they disagree, the
// first one's entry wins.
func (v *View) Metadata() map[string]string {
	merged := map[string]string{}
	for _, d := range slices.Backward(v.root.datasets) {
		maps.Copy(merged, d.pinned.Metadata())
	}
	return merged
}

// Gather fills b with the records that have those numbers in the View, as
// [Dataset.Gather] does.
func (v *View) Gather(b *Batch, numbers []int) error {
	if b == nil {
		return fmt.Errorf("%s: the batch to fill is nil", v.path())
	}
	n, err := v.node(context.Background())
	if err != nil {
		b.reset()
		return err
	}
	defer n.Unref()
	for _, number := range numbers {
		if uint(number) >= uint(n.len()) {
			b.reset()
			return store.RangeError(n.path()+": "+n.name, number, n.len())
		}
	}
	return n.gather(b, numbers, 0)
}

// gather fills b with the records at first plus each number.
func (n *node) gather(b *Batch, numbers []int, first int) error {
	s := &b.buffers
	s.asked = append(s.asked[:0], numbers...) // numbers may be b's own
	s.numbers = append(s.numbers[:0], numbers...)
	for i := range s.numbers {
		s.numbers[i] += first
	}
	if err := n.fill(b, s.numbers); err != nil {
		b.reset()
		return err
	}
	b.numbers = append(b.numbers[:0], s.asked...)
	return nil
}

// viewBuffers is a Batch's working memory for reading views.
type viewBuffers struct {
	// asked is the view's numbers, and numbers what they become on the way down.
	asked, numbers []int
	// parts has a Batch for each input of owner, a mix or a join. They were made for
	// the columns of schema.
	parts  []*Batch
	owner  arrangement
	schema *codebook
	// A mix's draws, where each is among the parts, and one column of each part.
	draws   []shuffle.Draw
	rows    []record.Pick
	columns []*record.Column
}

// beginParts empties b for the rows of a mix or a join, and returns a Batch for each
// input, which takes those of b's fields that the input has.
func (b *Batch) beginParts(owner arrangement, inputs []*node) ([]*Batch, error) {
	b.reset()
	if schema := owner.schema(); schema != nil {
		if err := b.bind(schema); err != nil {
			return nil, fmt.Errorf("%s: %w", pathOf(inputs...), err)
		}
	}
	s := &b.buffers
	if s.owner == owner && s.schema == b.schema {
		return s.parts, nil
	}
	s.parts, s.owner, s.schema = nil, owner, b.schema
	for _, input := range inputs {
		has := map[string]bool{}
		for _, f := range input.fields() {
			has[f.Name] = true
		}
		names := []string{}
		for k := range b.columns {
			if name := b.columns[k].Name; has[name] {
				names = append(names, name)
			}
		}
		s.parts = append(s.parts, NewBatch(names, nil))
	}
	return s.parts, nil
}

// finishParts converts the rows that b has been given since beginParts.
func (b *Batch) finishParts(inputs []*node) error {
	b.numbers = append(b.numbers, b.buffers.asked...) // for a message that names a record
	if err := b.finish(); err != nil {
		return fmt.Errorf("%s: %w", pathOf(inputs...), err)
	}
	return nil
}

// At returns record i, or [kv.ErrNotFound] if i is not in [0, Len).
func (v *View) At(i int) (Record, error) {
	b := NewBatch(nil, nil)
	if err := v.Gather(b, []int{i}); err != nil {
		return Record{}, err
	}
	sample := make(Sample, len(b.columns))
	for k := range b.columns {
		sample[b.columns[k].Name] = b.columns[k].Row(0)
	}
	return Record{Key: string(b.Key(0)), Sample: sample}, nil
}

// Key returns the key of record i without decoding its sample.
func (v *View) Key(i int) (string, error) {
	b := NewBatch([]string{}, nil)
	err := v.Gather(b, []int{i})
	return string(b.Key(0)), err
}

// Get returns the first sample of the View that has a key, or [kv.ErrNotFound]. The
// first lookup by key reads all of the View's keys, and keeps a table of
// them. Where it will do, ask the dataset instead.
func (v *View) Get(key string) (Sample, error) {
	number, err := v.Number(key)
	if err != nil {
		return nil, err
	}
	r, err := v.At(number)
	return r.Sample, err
}

// Lookup fills b with the records that have those keys, as [Dataset.Lookup] does,
// at the cost that [View.Get] states.
func (v *View) Lookup(b *Batch, keys []string) error {
	numbers := make([]int, len(keys))
	for i, key := range keys {
		var err error
		if numbers[i], err = v.Number(key); err != nil {
			_ = v.Gather(b, nil) // empties it
			return err
		}
	}
	return v.Gather(b, numbers)
}

// Number returns the number of the first record that has a key, or [kv.ErrNotFound],
// at the cost that [View.Get] states.
func (v *View) Number(key string) (int, error) {
	n, err := v.node(context.Background())
	if err != nil {
		return 0, err
	}
	defer n.Unref()
	v.mu.Lock()
	if v.keys == nil {
		v.keys, err = n.indexKeys(context.Background())
	}
	keys := v.keys
	v.mu.Unlock()
	number, found := keys[hashKey([]byte(key))]
	if err == nil && !found {
		err = store.KeyError(n.path()+": "+n.name, []byte(key), kv.ErrNotFound)
	}
	return number, err
}

// Scan yields, in the View's order, the records whose keys start with prefix: all
// records if it is empty. It ends after the first error.
func (v *View) Scan(prefix string) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for number := range v.Len() {
			if prefix != "" {
				if key, err := v.Key(number); err == nil && !strings.HasPrefix(key, prefix) {
					continue
				}
			}
			if r, err := v.At(number); !yield(r, err) || err != nil {
				return
			}
		}
	}
}

// scanRows is how many records a scan reads at once. It reads keys and scalars, so
// they take little memory.
const scanRows = 1024

// scan reads some fields of every record, and calls visit with each in order.
func (n *node) scan(ctx context.Context, fields []string, visit func(b *Batch, row, number int) error) error {
	b, numbers := NewBatch(append([]string{}, fields...), nil), make([]int, scanRows)
	for i := range numbers {
		numbers[i] = i
	}
	for first := 0; first < n.len(); first += scanRows {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := n.gather(b, numbers[:min(scanRows, n.len()-first)], first); err != nil {
			return err
		}
		for row := range b.Len() {
			if err := visit(b, row, first+row); err != nil {
				return err
			}
		}
	}
	return nil
}

// keyIndex gives the first record that has each key. It holds 128 bits of a key's
// hash in place of the key, which no two keys of a dataset will share.
type keyIndex map[[2]uint64]int

var keySeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func hashKey(key []byte) [2]uint64 {
	return [2]uint64{maphash.Bytes(keySeeds[0], key), maphash.Bytes(keySeeds[1], key)}
}

func (n *node) indexKeys(ctx context.Context) (keyIndex, error) {
	index := keyIndex{}
	err := n.scan(ctx, nil, func(b *Batch, row, number int) error {
		hash := hashKey(b.Key(row))
		if _, seen := index[hash]; !seen && len(b.Key(row)) > 0 {
			index[hash] = number
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return index, nil
}
