package shuffle

import "sort"

// Last says what happens to the records that do not fill a batch on every rank.
type Last int

// The ways to end an epoch.
const (
	Keep Last = iota
	Drop
	Pad
)

// Config is all that an epoch's order depends on.
type Config struct {
	// Counts holds the number of records in each shard.
	Counts []int
	// Shuffle and ByShard choose the mode. Mix is how many shards ByShard shuffles
	// together, at least 1.
	Shuffle, ByShard bool
	Mix              int
	Seed             uint64
	Epoch            int
	// Rank is below Ranks, and Size, the number of records in a batch, at least 1.
	Rank, Ranks int
	Size        int
	Last        Last
	// Start is how many records of the epoch were read before, with other ranks or
	// another size. It is at most the total, and 0 with ByShard.
	Start int
}

// The streams keep apart the keys of one epoch's permutations.
const (
	recordStream = iota
	shardStream
	blockStream
	mixStream
	splitStream
)

// Order is one rank's part of an epoch. It is safe for concurrent use.
type Order struct {
	config Config
	total  int // records in the dataset
	share  int // records that are this rank's
	length int // positions, after dropping or padding

	global permutation // without ByShard
	pieces []piece     // with ByShard
}

// piece is the part of a rank's share that lies in one shard.
type piece struct {
	shard    int
	position int // where it starts in the share
	number   int // its first record
}

// New returns the order that c describes.
func New(c Config) *Order {
	o := &Order{config: c}
	for _, n := range c.Counts {
		o.total += n
	}
	left := o.total - c.Start
	least, extra := left/c.Ranks, left%c.Ranks
	o.share = least
	if c.Rank < extra {
		o.share++
	}
	switch c.Last {
	case Keep:
		o.length = o.share
	case Drop:
		o.length = least / c.Size * c.Size
	case Pad:
		o.length = ceilDiv(ceilDiv(left, c.Ranks), c.Size) * c.Size
	}
	if c.ByShard {
		o.cut(c.Rank*least + min(c.Rank, extra))
	} else if c.Shuffle {
		o.global.init(o.key(recordStream, 0, 0), o.total)
	}
	return o
}

func ceilDiv(a, b int) int { return a/b + min(a%b, 1) }

func (o *Order) key(stream, rank, block int) uint64 {
	return deriveKey(o.config.Seed, uint64(o.config.Epoch), uint64(stream), uint64(rank), uint64(block))
}

// cut lays the shards end to end in this epoch's order, and finds the pieces of
// the share that begins at from.
func (o *Order) cut(from int) {
	counts := o.config.Counts
	shards, starts := make([]int, len(counts)), make([]int, len(counts)+1)
	for i, n := range counts {
		shards[i], starts[i+1] = i, starts[i]+n
	}
	if o.config.Shuffle {
		var p permutation
		p.init(o.key(shardStream, 0, 0), len(shards))
		p.apply(shards)
	}
	at := 0
	for _, s := range shards {
		if begin := max(at, from); begin < min(at+counts[s], from+o.share) {
			o.pieces = append(o.pieces, piece{shard: s, position: begin - from, number: starts[s] + begin - at})
		}
		at += counts[s]
	}
}

// Batches returns the number of batches.
func (o *Order) Batches() int { return ceilDiv(o.length, o.config.Size) }

// Done returns how many records of the epoch have been read once every rank has
// read that many batches.
func (o *Order) Done(batches int) int {
	c := &o.config
	if longest := ceilDiv(o.total-c.Start, c.Ranks); batches >= ceilDiv(longest, c.Size) {
		return o.total
	}
	return c.Start + batches*c.Size*c.Ranks
}

// span returns the positions of a batch.
func (o *Order) span(batch int) (from, to int) {
	from = batch * o.config.Size
	return from, from + min(o.config.Size, o.length-from)
}

// Repeats returns how many records at the end of a batch are padding.
func (o *Order) Repeats(batch int) int {
	from, to := o.span(batch)
	return max(0, to-max(from, o.share))
}

// Numbers returns the record numbers of a batch, in buf if there is room.
func (o *Order) Numbers(buf []int, batch int) []int {
	from, to := o.span(batch)
	if cap(buf) < to-from {
		buf = make([]int, to-from)
	}
	buf = buf[:to-from]
	switch {
	case !o.config.ByShard:
		o.fillGlobal(buf, from)
	case o.share == 0: // more ranks than records, and padding
		for i := range buf {
			buf[i] = o.config.Rank % o.total
		}
	default:
		for done := 0; done < len(buf); {
			done += o.fillBlock(buf[done:], (from+done)%o.share)
		}
	}
	return buf
}

func (o *Order) fillGlobal(numbers []int, position int) {
	at := (o.config.Start + position*o.config.Ranks + o.config.Rank) % o.total
	step := o.config.Ranks % o.total
	for i := range numbers {
		numbers[i] = at
		if at += step; at >= o.total {
			at -= o.total
		}
	}
	if o.config.Shuffle {
		o.global.apply(numbers)
	}
}

// fillBlock fills numbers from a position of the share until either they or
// that position's block end, and returns how many it filled.
func (o *Order) fillBlock(numbers []int, position int) int {
	block := pieceAt(o.pieces, position) / o.config.Mix
	first, last := o.block(block)
	pieces := o.pieces[first:last]
	from, to := pieces[0].position, o.share
	if last < len(o.pieces) {
		to = o.pieces[last].position
	}
	numbers = numbers[:min(len(numbers), to-position)]
	for i := range numbers {
		numbers[i] = position - from + i
	}
	if o.config.Shuffle {
		var p permutation
		p.init(o.key(blockStream, o.config.Rank, block), to-from)
		p.apply(numbers)
	}
	for i, x := range numbers {
		p := pieces[pieceAt(pieces, from+x)]
		numbers[i] = p.number + from + x - p.position
	}
	return len(numbers)
}

// block returns the range of pieces that are shuffled together.
func (o *Order) block(i int) (first, last int) {
	first = i * o.config.Mix
	return first, first + min(o.config.Mix, len(o.pieces)-first)
}

func pieceAt(pieces []piece, position int) int {
	return sort.Search(len(pieces), func(i int) bool { return pieces[i].position > position }) - 1
}

// Route returns, with ByShard, the shards that the rank reads, in the order in
// which it comes to them.
func (o *Order) Route() []int {
	last := 0
	if o.length > 0 {
		_, last = o.Reach(o.Batches() - 1)
	}
	route := make([]int, last)
	for i := range route {
		route[i] = o.pieces[i].shard
	}
	return route
}

// Reach returns the range of Route that a batch may read, padding aside.
func (o *Order) Reach(batch int) (first, last int) {
	from, to := o.span(batch)
	if from >= o.share {
		return len(o.pieces), len(o.pieces)
	}
	first, _ = o.block(pieceAt(o.pieces, from) / o.config.Mix)
	_, last = o.block(pieceAt(o.pieces, to-1) / o.config.Mix)
	return first, last
}
