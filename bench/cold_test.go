package bench

import (
	"flag"
	"fmt"

	"github.com/larderdb/larder/bench/internal/peer"
	"github.com/larderdb/larder/internal/sys/region"
	"github.com/larderdb/larder/reader"
)

var beyondSize = flag.Float64("beyond", 2, "the `GB` of images in the races beyond memory")

// coldRunner times opening a store that is not in the page cache, and reading n records.
// Its size is the bytes read from the disk for each. Around each turn it calls enter, and
// what that returns.
func (l *lab) coldRunner(s store, d *dataset, options reader.BatchOptions, n int, enter func() (leave func())) *runner {
	dir := l.stored(s, d)
	open := l.opener(dir, s, d, options)
	evictAll := func() (cold bool) {
		cold = true
		l.eachFile(dir, func(path string, size int64) {
			gone, err := evict(path, size)
			l.check(err)
			cold = cold && gone
		})
		return cold
	}
	leave := enter()
	f := open()
	l.verify(f, d)
	f.close()
	leave()
	if !evictAll() && !l.tiny {
		l.Logf("%v is left out: its files cannot be dropped from the page cache", s)
		return nil
	}

	r := new(runner)
	r.before = func() {
		evictAll()
		leave = enter()
	}
	r.step = func() (done int) {
		before, _ := diskTraffic()
		for f = open(); done < n; {
			done += len(f.next())
		}
		after, _ := diskTraffic()
		r.size = float64(after-before) / float64(done)
		return done
	}
	r.after = func() {
		f.close()
		leave()
	}
	return r
}

func nothing() (leave func()) { return func() {} }

func shuffledCold(l *lab) race {
	d := l.images()
	enter := func(s store) *runner { return l.coldRunner(s, d, shuffled, d.Len()/10, nothing) }
	return race{fmt.Sprintf("opening %v with a cold cache, and a tenth of a shuffled epoch; bytes are those read", d), "records",
		each(enter, bare(peer.LMDB), bare(peer.Flat), level(0), keyless(1))}
}

// beyond is the images repeated up to the size that the flag asks for.
func (l *lab) beyond() *dataset {
	return l.dataset("repeated images", func(d *dataset) {
		images := l.images()
		d.schema, d.lengths, d.Values, d.Ends = images.schema, images.lengths, images.Values, images.Ends
		const storedSize = 802 // a record with no key
		d.number(l.pick(int(*beyondSize*1e9/storedSize), 500))
	})
}

// beyondRunner is coldRunner for a dataset that memory does not hold. If this machine's
// would, Larder is told that it holds half, and the turn ends before that would matter.
func (l *lab) beyondRunner(s store, options reader.BatchOptions, n int) *runner {
	d := l.beyond()
	size := int64(d.Len() * len(d.Value(0)))
	return l.coldRunner(s, d, options, min(n, d.Len()/4), func() func() {
		region.SetRoom(0)() // measures it afresh
		if !region.Fits(size) {
			return nothing()
		}
		return region.SetRoom(size / 2)
	})
}

var manyShards = store{keyless: true, shards: 426}

func beyondShuffled(l *lab) race {
	const records = 100_000
	enter := func(s store) *runner {
		s.shards = min(s.shards, l.pick(s.shards, 3))
		return l.beyondRunner(s, shuffled, records)
	}
	return race{fmt.Sprintf("opening %v with a cold cache, and 100,000 shuffled records; bytes are those read", l.beyond()), "records",
		each(enter, bare(peer.RandomLMDB), manyShards, keyless(0))}
}

func beyondByShard(l *lab) race {
	const records = 600_000
	s := manyShards
	s.shards = l.pick(s.shards, 3)
	read := func(name string, options reader.BatchOptions) contender {
		return contender{name, func() *runner { return l.beyondRunner(s, options, records) }}
	}
	return race{fmt.Sprintf("opening %v in %v with a cold cache, and 600,000 records; bytes are those read", l.beyond(), s), "records", []contender{
		read("shards in order", reader.BatchOptions{}),
		read("shards shuffled one at a time", reader.BatchOptions{Shuffle: true, ByShard: true}),
		read("shards shuffled eight at a time", reader.BatchOptions{Shuffle: true, ByShard: true, Mix: 8}),
	}}
}
