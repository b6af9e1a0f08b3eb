package reader

import (
	"context"
	"fmt"
	"slices"

	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// Gather fills b with the records that have those numbers, in that order. Once
// b's buffers have grown it allocates nothing. After an error b is empty.
func (d *Dataset) Gather(b *Batch, numbers []int) error {
	return d.fill(b, len(numbers), func(v *view, g *gatherer) error { return g.gather(d.source.ctx, v, numbers) })
}

// Lookup fills b with the records that have those keys, in that order. It is
// faster than calling [Dataset.Get] for each. A missing key gives
// [kv.ErrNotFound]. After an error b is empty.
func (d *Dataset) Lookup(b *Batch, keys []string) error {
	return d.fill(b, len(keys), func(v *view, g *gatherer) error { return g.lookup(v, keys) })
}

func (d *Dataset) fill(b *Batch, rows int, read func(*view, *gatherer) error) error {
	if b == nil {
		return fmt.Errorf("%s: the batch to fill is nil", d.source.path)
	}
	v, err := d.acquire()
	if err != nil {
		b.reset()
		return err
	}
	defer v.release()
	return v.fill(b, rows, read)
}

// fill empties b, has read add the rows, and converts them.
func (v *view) fill(b *Batch, rows int, read func(*view, *gatherer) error) error {
	b.reset()
	if v.schema != nil {
		if err := b.bind(v.schema); err != nil {
			return fmt.Errorf("%s: %w", v.source.path, err)
		}
	}
	for k := range b.columns {
		b.columns[k].Grow(rows)
	}
	if b.gatherer == nil || b.gatherer.batch != b {
		b.gatherer = newGatherer(b)
	}
	err := read(v, b.gatherer)
	if err == nil {
		if err = b.finish(); err != nil {
			err = fmt.Errorf("%s: %w", v.source.path, err)
		}
	}
	if err != nil {
		b.reset()
	}
	return err
}

const (
	// maxStaged is the largest mean record size at which staging pays. The wait
	// for a larger record's first bytes is small beside the cost of a second copy.
	maxStaged = 4 << 10
	// maxDecoders bounds a gatherer's decoders, which keep their books alive.
	maxDecoders = 4096
)

// gatherer is the working memory for filling one Batch.
type gatherer struct {
	batch *Batch

	// The shard that is being read, and the decoder for its book.
	contents *contents
	decoder  *record.Decoder
	decoders map[*book]*record.Decoder

	// The callbacks that stores get are made once, so that a call allocates nothing.
	onRecord, onStage func(int, []byte, []byte) error
	onValue           func(int, []byte) error

	local []int    // numbers within one shard
	keys  [][]byte // that are being looked up
	first int      // the row of the first key that the store was given

	rows  []row
	heads []int // by part, 1 + its first row that is not staged, or 0
	group []int // the rows of local
	stage []byte
}

// row is one record of a batch that spans shards.
type row struct {
	part int
	next int // 1 + the next row in the same part, or 0
	// Once it is staged, its key is stage[key:payload] and its payload stage[payload:end].
	key, payload, end int
	contents          *contents
	store             kv.Lender
}

func newGatherer(b *Batch) *gatherer {
	g := &gatherer{batch: b, decoders: map[*book]*record.Decoder{}}
	g.onRecord, g.onStage, g.onValue = g.add, g.addToStage, g.addValue
	return g
}

// use makes c the shard that add decodes for.
func (g *gatherer) use(c *contents) (err error) {
	if g.contents != nil && g.contents.book == c.book {
		g.contents = c
		return nil
	}
	decoder := g.decoders[c.book]
	if decoder == nil {
		// Shards may have the same fields in different orders.
		schema, fields := c.book.Schema(), make([]int, len(g.batch.columns))
		for k := range fields {
			if name := g.batch.columns[k].Name; schema[k].Name == name {
				fields[k] = k
			} else {
				fields[k] = schema.Index(name)
			}
		}
		if decoder, err = c.book.NewDecoder(fields); err != nil {
			return err
		}
		if len(g.decoders) == maxDecoders {
			clear(g.decoders)
		}
		g.decoders[c.book] = decoder
	}
	g.contents, g.decoder = c, decoder
	return nil
}

// add appends one record to the batch.
func (g *gatherer) add(_ int, key, payload []byte) error {
	b := g.batch
	if err := g.decoder.Decode(payload, b.columns); err != nil {
		return g.damaged(key, err)
	}
	if len(key) > 0 {
		b.keys = append(b.keys, key...)
	}
	b.keyEnds = append(b.keyEnds, len(b.keys))
	return nil
}

func (g *gatherer) damaged(key []byte, err error) error {
	if b := g.batch; b.Len() < len(b.numbers) {
		err = fmt.Errorf("number %d of the dataset: %w", b.numbers[b.Len()], err)
	}
	return undecodable(g.contents.info.Path, key, err)
}

func (g *gatherer) gather(ctx context.Context, v *view, numbers []int) error {
	g.batch.numbers = append(g.batch.numbers, numbers...)
	numbers = g.batch.numbers
	total := v.len()
	for _, number := range numbers {
		if uint(number) >= uint(total) {
			return store.RangeError(v.source.path, number, total)
		}
	}
	switch {
	case len(numbers) == 0:
		return nil
	case len(v.parts) == 1:
		return g.lend(ctx, v, 0, numbers)
	}

	g.rows = slices.Grow(g.rows[:0], len(numbers))[:len(numbers)]
	runs := 0
	for i, number := range numbers {
		g.rows[i].part = v.locate(number)
		if i == 0 || g.rows[i].part != g.rows[i-1].part {
			runs++
		}
	}
	if p := &v.parts[g.rows[0].part]; runs > 1+len(numbers)/16 && (p.shard.lazy() || p.bytes/int64(p.records) <= maxStaged) {
		return g.gatherStaged(ctx, v)
	}
	for i := 0; i < len(numbers); {
		part := g.rows[i].part
		for g.local = g.local[:0]; i < len(numbers) && g.rows[i].part == part; i++ {
			g.local = append(g.local, numbers[i]-v.starts[part])
		}
		if err := g.lend(ctx, v, part, g.local); err != nil {
			return err
		}
	}
	return nil
}

// lend decodes records of one part straight into the batch.
func (g *gatherer) lend(ctx context.Context, v *view, part int, local []int) error {
	c, err := v.open(ctx, part)
	if err == nil {
		err = g.use(c)
	}
	if err != nil {
		return err
	}
	return c.store.Lend(local, g.onRecord)
}

// gatherStaged reads rows that are scattered over shards. A store hides the wait
// for memory only when it is asked for many records at once, so each shard's are
// first copied aside together, and then all are decoded in the batch's order.
func (g *gatherer) gatherStaged(ctx context.Context, v *view) (err error) {
	if len(g.heads) < len(v.parts) {
		g.heads = make([]int, 2*len(v.parts))
	}
	for i := range g.rows {
		r := &g.rows[i]
		if r.contents, err = v.open(ctx, r.part); err != nil {
			return err
		}
		r.store = r.contents.store // loaded here, where the misses overlap
	}
	for i := len(g.rows) - 1; i >= 0; i-- {
		r := &g.rows[i]
		r.next, g.heads[r.part] = g.heads[r.part], i+1
	}
	g.stage = g.stage[:0]
	for i := range g.rows {
		if g.heads[g.rows[i].part] != 0 {
			if err := g.stagePart(v, &g.rows[i]); err != nil {
				clear(g.heads)
				return err
			}
		}
	}
	for i := range g.rows {
		r := &g.rows[i]
		if err := g.use(r.contents); err != nil {
			return err
		}
		if err := g.add(i, g.stage[r.key:r.payload], g.stage[r.payload:r.end]); err != nil {
			return err
		}
	}
	return nil
}

// stagePart stages a row and the later ones of its part.
func (g *gatherer) stagePart(v *view, first *row) error {
	part := first.part
	g.local, g.group = g.local[:0], g.group[:0]
	for at := g.heads[part]; at != 0; at = g.rows[at-1].next {
		g.local, g.group = append(g.local, g.batch.numbers[at-1]-v.starts[part]), append(g.group, at-1)
	}
	g.heads[part] = 0
	return first.store.Lend(g.local, g.onStage)
}

func (g *gatherer) addToStage(i int, key, payload []byte) error {
	r := &g.rows[g.group[i]]
	r.key, r.payload = len(g.stage), len(g.stage)+len(key)
	g.stage = append(append(g.stage, key...), payload...)
	r.end = len(g.stage)
	return nil
}

func (g *gatherer) lookup(v *view, keys []string) error {
	g.keys, g.stage = g.keys[:0], g.stage[:0]
	for _, key := range keys {
		g.stage = append(g.stage, key...)
	}
	rest := g.stage
	for _, key := range keys {
		if !isUserKey(rest[:len(key)]) {
			return store.KeyError(v.source.path, []byte(key), kv.ErrNotFound)
		}
		g.keys, rest = append(g.keys, rest[:len(key)]), rest[len(key):]
	}

	count := 1
	lend := func(c *contents) error {
		if err := g.use(c); err != nil {
			return err
		}
		g.first = g.batch.Len()
		return c.store.LendKeys(g.keys[g.first:g.first+count], g.onValue)
	}
	if len(v.parts) == 1 && v.len() > 0 {
		count = len(keys)
		return v.byKey(0, lend)
	}
	for _, key := range g.keys {
		if err := v.find(key, lend); err != nil {
			return err
		}
	}
	return nil
}

func (g *gatherer) addValue(i int, payload []byte) error { return g.add(i, g.keys[g.first+i], payload) }
