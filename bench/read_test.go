package bench

import (
	"fmt"
	"slices"

	"github.com/larderdb/larder/bench/internal/peer"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/reader"
)

var shuffled = reader.BatchOptions{Shuffle: true, Seed: 1}

// batches returns what enters a store in a race of batches from a warm cache.
func (l *lab) batches(d *dataset, options reader.BatchOptions) func(store) *runner {
	return func(s store) *runner {
		dir := l.stored(s, d)
		r := l.drain(l.opener(dir, s, d, options)(), dir, d)
		r.cores = options.Workers
		return l.weigh(r, dir, d.Len())
	}
}

func (l *lab) shuffledRace(d *dataset, stores ...store) race {
	return race{fmt.Sprintf("shuffled batches of %d from %v", d.batch, d), "records", each(l.batches(d, shuffled), stores...)}
}

// variant is a contender that reads a store with other options.
func (l *lab) variant(d *dataset, s store, how string, options reader.BatchOptions) contender {
	return contender{fmt.Sprint(s, ", ", how), func() *runner { return l.batches(d, options)(s) }}
}

var twoCores = reader.BatchOptions{Shuffle: true, Seed: 1, Workers: 2}

func shuffledImages(l *lab) race {
	d, floats := l.images(), shuffled
	floats.Convert = map[string]reader.Conversion{"image": {DType: tensor.Float32, Divide: 255}}
	r := l.shuffledRace(d, bare(peer.LMDB), bare(peer.Flat), bare(peer.Bolt), bare(peer.Badger), level(0), keyless(0), keyless(1), keyless(9))
	r.contenders = append(r.contenders,
		l.variant(d, level(0), "two cores", twoCores), l.variant(d, keyless(9), "two cores", twoCores), l.variant(d, level(0), "as float32", floats))
	return r
}

func shuffledBackends(l *lab) race { return l.shuffledRace(l.images().once(), everyBackend...) }

func shuffledChess(l *lab) race {
	return l.shuffledRace(l.chess(), bare(peer.LMDB), bare(peer.Bolt), level(0), level(1), level(9))
}

func shuffledTensors(l *lab) race {
	return l.shuffledRace(l.tensors(), bare(peer.LMDB), bare(peer.Flat), bare(peer.Bolt), level(0), level(9))
}

func shuffledPictures(l *lab) race {
	return l.shuffledRace(l.pictures(), bare(peer.LMDB), bare(peer.Flat), level(0))
}

func shuffledShards(l *lab) race {
	return l.shuffledRace(l.images(), keyless(0), store{keyless: true, shards: 10}, store{keyless: true, shards: l.pick(1000, 20)})
}

// levels weighs and reads the dataset without repeats at each level.
func levels(l *lab, d *dataset) race {
	var stores []store
	for n := range 10 {
		stores = append(stores, store{level: n, keyless: d == l.images()})
	}
	return l.shuffledRace(d.once(), stores...)
}

func scanImages(l *lab) race {
	d := l.images()
	contenders := slices.Concat(
		each(l.batches(d, reader.BatchOptions{}), bare(peer.LMDB), bare(peer.Flat), bare(peer.Bolt), bare(peer.Badger), level(0), keyless(1), keyless(9)),
		each(l.batches(d.once(), reader.BatchOptions{}), backend("lmdb"), backend("bolt"), backend("badger"), backend("csv")))
	return race{fmt.Sprintf("batches in order from %v (a tenth as many in the other backends)", d), "records", contenders}
}
