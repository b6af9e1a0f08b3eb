package reader

import (
	"context"
	"fmt"
	"slices"

	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logstore"
	"github.com/larderdb/larder/internal/sys/crc"
	"github.com/larderdb/larder/internal/sys/prefetch"
)

// Gather fills b with the records that have those numbers, in that order. Once
// b's buffers have grown it allocates nothing. After an error b is empty.
func (d *Dataset) Gather(b *Batch, numbers []int) error {
	return d.fill(b, len(numbers), func(v *version, g *gatherer) error { return g.gather(d.source.ctx, v, numbers) })
}

func (d *Dataset) fill(b *Batch, rows int, read func(*version, *gatherer) error) error {
	if b == nil {
		return fmt.Errorf("%s: the batch to fill is nil", d.source.path)
	}
	v, err := d.acquire()
	if err != nil {
		b.reset()
		return err
	}
	defer v.Unref()
	return v.fill(b, rows, read)
}

// fill empties b, has read add the rows, and converts them.
func (v *version) fill(b *Batch, rows int, read func(*version, *gatherer) error) error {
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
		err = v.finishDecoding(b)
	}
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

// finishDecoding decodes the fields that were put off until all rows were there.
func (v *version) finishDecoding(b *Batch) error {
	row, err := record.Finish(b.columns)
	if err == nil {
		return nil
	}
	path := v.source.path
	if row < len(b.numbers) {
		path = v.parts[v.locate(b.numbers[row])].entry.Path
	}
	return b.damaged(path, row, b.Key(row), err)
}

func (b *Batch) damaged(path string, row int, key []byte, err error) error {
	if row < len(b.numbers) {
		err = fmt.Errorf("number %d of the dataset: %w", b.numbers[row], err)
	}
	return undecodable(path, key, err)
}

const (
	// maxHeld is the most rows that are read at a time, and so the most stores that one
	// batch keeps from being closed.
	maxHeld = 256
	// maxStaged is the largest mean record size at which staging pays. The wait
	// for a larger record's first bytes is small beside the cost of a second copy.
	maxStaged = 4 << 10
	// minRun is the mean run of rows from one store below which they are staged.
	minRun = 16
	// maxDecoders bounds a gatherer's decoders, which keep their codebooks alive.
	maxDecoders = 4096
)

// gatherer is the working memory for filling one Batch.
type gatherer struct {
	batch *Batch

	// The codebook of the last record, and the decoder for it.
	codebook *codebook
	decoder  *record.Decoder
	decoders map[*codebook]*record.Decoder

	// The callbacks that stores get are made once, so that a call allocates nothing.
	onRow, onStage func(int, []byte, []byte) error
	onValue        func(int, []byte) error

	// For each row that is being read: its store, and its number there. If all rows are
	// in one store, handles and logs have one entry.
	handles []*handle
	logs    []*logstore.Reader
	local   []int
	held    []*handle // to which the gatherer has references
	first   int       // the row of the first record that a store was asked for
	asked   *handle   // that store, unless it was asked together with others

	copier crc.Copier // checks large records as the columns copy them
	staging
	keys [][]byte // that are being looked up
}

func newGatherer(b *Batch) *gatherer {
	g := &gatherer{batch: b, decoders: map[*codebook]*record.Decoder{}}
	g.onRow, g.onStage, g.onValue = g.addRow, g.addToStage, g.addValue
	return g
}

// use makes decoder the one for a codebook.
func (g *gatherer) use(book *codebook) (err error) {
	decoder := g.decoders[book]
	if decoder == nil {
		// Shards may have the same fields in different orders.
		fields := make([]int, len(g.batch.columns))
		for k := range fields {
			fields[k] = book.positions[g.batch.columns[k].Name]
		}
		if decoder, err = book.NewDecoder(fields); err != nil {
			return err
		}
		if len(g.decoders) == maxDecoders {
			clear(g.decoders)
		}
		g.decoders[book] = decoder
	}
	g.codebook = book
	g.decoder = decoder
	return nil
}

// add appends one record of a store to the batch.
func (g *gatherer) add(h *handle, key, payload []byte) error {
	if book := h.codebook.Load(); book != g.codebook {
		if err := g.use(book); err != nil {
			return err
		}
	}
	b := g.batch
	if err := g.decoder.Start(payload, b.columns); err != nil {
		return b.damaged(h.path(), b.Len(), key, err)
	}
	if len(key) > 0 {
		b.keys = append(b.keys, key...)
	}
	b.keyEnds = append(b.keyEnds, len(b.keys))
	return nil
}

func (g *gatherer) addRow(i int, key, payload []byte) error {
	return g.add(g.handles[min(g.first+i, len(g.handles)-1)], key, payload)
}

// gather adds the records that have those numbers to the empty batch.
func (g *gatherer) gather(ctx context.Context, v *version, numbers []int) error {
	b := g.batch
	b.numbers = append(b.numbers, numbers...)
	total := v.len()
	for _, number := range b.numbers {
		if uint(number) >= uint(total) {
			return store.RangeError(v.source.path, number, total)
		}
	}
	defer g.release()
	for b.Len() < len(b.numbers) {
		if err := g.hold(ctx, v, b.numbers[b.Len():]); err != nil {
			return err
		}
		err := g.lend(v)
		if isGone(err) && g.asked != nil { // the next round finds where an edit has moved the records
			g.asked.shard.markGone()
		} else if err != nil {
			return err
		}
		g.release()
	}
	return nil
}

// hold opens the stores of the first few numbers, or of all if there is one store.
func (g *gatherer) hold(ctx context.Context, v *version, numbers []int) error {
	if len(v.parts) > 1 {
		numbers = numbers[:min(len(numbers), maxHeld)]
	}
	// Each row's part is found first, since those searches can overlap.
	g.local = slices.Grow(g.local[:0], len(numbers))[:len(numbers)]
	for i, number := range numbers {
		g.local[i] = v.locate(number)
	}
	if len(v.parts) > 1 {
		v.prefetch(g.local)
	}
	g.handles, g.logs = g.handles[:0], g.logs[:0]
	var h *handle
	last, shift := -1, 0
	for i, part := range g.local {
		if part != last {
			var offset int
			var err error
			if h, offset, err = v.open(ctx, v.parts[part].place); err != nil {
				return err
			}
			g.held = append(g.held, h)
			last = part
			shift = offset - v.starts[part]
		}
		if i == 0 || len(v.parts) > 1 {
			g.handles = append(g.handles, h)
			g.logs = append(g.logs, h.log)
		}
		g.local[i] = numbers[i] + shift
	}
	return nil
}

// prefetch starts loading the handles of some parts. Taking a reference waits for all
// loads before it, so the misses would otherwise come one at a time.
func (v *version) prefetch(parts []int) {
	for _, i := range parts {
		prefetch.Value(v.parts[i].shard.handle.Load())
	}
}

func (g *gatherer) release() {
	for _, h := range g.held {
		h.Unref()
	}
	g.held = g.held[:0]
}

func (g *gatherer) setCopier(c *crc.Copier) {
	for k := range g.batch.columns {
		g.batch.columns[k].Copier = c
	}
}

// lend decodes the rows that are held into the batch.
func (g *gatherer) lend(v *version) error {
	g.first = 0
	g.asked = nil
	if !slices.Contains(g.logs, nil) {
		g.setCopier(&g.copier)
		defer g.setCopier(nil) // the columns may be cloned, or lent to another Batch
		return logstore.LendCopying(g.logs, g.local, v.bytes, &g.copier, g.onRow)
	}
	remote := g.handles[0].shard.listing.ID != ""
	if len(g.held) > 1+len(g.local)/minRun && (remote || v.bytes/int64(v.len()) <= maxStaged) {
		return g.lendStaged()
	}
	for g.first < len(g.local) {
		g.asked = g.handles[g.first]
		end := g.first + 1
		for end < len(g.local) && (end >= len(g.handles) || g.handles[end] == g.asked) {
			end++
		}
		if err := g.asked.store.Lend(g.local[g.first:end], g.onRow); err != nil {
			return err
		}
		g.first = end
	}
	return nil
}
