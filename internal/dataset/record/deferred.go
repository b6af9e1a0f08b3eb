package record

import (
	"fmt"
	"slices"

	"github.com/larderdb/larder/format/codec"
)

// minDeferred is the fewest bytes of elements for which decoding in lockstep
// saves more than the bookkeeping costs.
const minDeferred = 16

// backlog is the rows of a Column that have their place but not yet their elements.
type backlog struct {
	rows   []deferred
	bodies []byte // the rows' coded bytes

	// Working memory of finish.
	chains map[*codec.Chain]int // numbers the chains in order of appearance
	jobs   []codec.Job
}

// deferred is one row of a backlog.
type deferred struct {
	row        int
	chain      *codec.Chain
	group      int // the chain's number
	start, end int // in bodies
}

// Start is like [Decoder.Decode], but may put off the decoding of fields that
// are faster to decode many at a time. It copies what it still needs of the
// payload. Call [Finish] before reading the columns.
func (d *Decoder) Start(payload []byte, columns []Column) error {
	return d.add(payload, columns, true)
}

// Finish decodes what [Decoder.Start] has put off. If that fails it returns a
// row at fault, and the columns must be reset.
func Finish(columns []Column) (row int, err error) {
	for k := range columns {
		c := &columns[k]
		if c.backlog == nil || len(c.backlog.rows) == 0 {
			continue
		}
		// Lockstep takes much working memory, so all columns use the first one's.
		if row, err := c.finish(&columns[0].scratch); err != nil {
			return row, fmt.Errorf("field %q: %w", c.Name, err)
		}
	}
	return 0, nil
}

// putOff notes that the last row is still to be decoded from src.
func (c *Column) putOff(chain *codec.Chain, src []byte) {
	if c.backlog == nil {
		c.backlog = &backlog{chains: map[*codec.Chain]int{}}
	}
	b := c.backlog
	b.rows = append(b.rows, deferred{row: c.rows - 1, chain: chain, start: len(b.bodies), end: len(b.bodies) + len(src)})
	b.bodies = append(b.bodies, src...)
}

// truncate forgets all but the Column's first rows.
func (b *backlog) truncate(rows int) {
	b.rows = slices.DeleteFunc(b.rows, func(d deferred) bool { return d.row >= rows })
	if len(b.rows) == 0 {
		b.bodies = b.bodies[:0]
	}
}

// group brings together the rows that have the same chain. Each shard may have its own.
func (b *backlog) group() {
	first := b.rows[0].chain
	if !slices.ContainsFunc(b.rows, func(d deferred) bool { return d.chain != first }) {
		return
	}
	for i, d := range b.rows {
		number, known := b.chains[d.chain]
		if !known {
			number = len(b.chains)
			b.chains[d.chain] = number
		}
		b.rows[i].group = number
	}
	clear(b.chains)
	slices.SortFunc(b.rows, func(x, y deferred) int { return x.group - y.group })
}

func (c *Column) finish(scratch *codec.Scratch) (row int, err error) {
	b := c.backlog
	defer b.truncate(0)
	b.group()
	for rest := b.rows; len(rest) > 0; rest = rest[len(b.jobs):] {
		b.jobs = b.jobs[:0]
		for _, d := range rest {
			if d.chain != rest[0].chain {
				break
			}
			dst, shape := c.elements(d.row)
			b.jobs = append(b.jobs, codec.Job{Dst: dst, Src: b.bodies[d.start:d.end], Shape: shape})
		}
		failed, err := rest[0].chain.DecodeBatch(b.jobs, scratch)
		clear(b.jobs) // the Column's buffers may be the caller's
		if err != nil {
			return rest[failed].row, err
		}
	}
	return 0, nil
}

// elements returns the bytes and the shape of a row.
func (c *Column) elements(row int) (data []byte, shape []int) {
	if c.size >= 0 {
		return c.data[row*c.size : (row+1)*c.size], c.Shape
	}
	p := c.place(row)
	return c.data[p.data : p.data+p.size], c.dims[p.dim : p.dim+p.rank]
}
