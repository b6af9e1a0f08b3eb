package bench

import (
	"fmt"
	"iter"
	"runtime"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/reader"
)

// views races each kind of view against its sources. A view's "bytes each" is the
// heap that it keeps for each of its records.
func views(l *lab, d *dataset) race {
	ctx, path := l.Context(), storeIn(l.stored(level(0), d))
	ds, again := l.open(path), l.open(path)
	logits := l.open(storeIn(l.stored(level(0), l.logits(d))))
	sources := func(name string, list ...reader.Source) contender {
		return contender{name, func() *runner { return l.epochs(list...) }}
	}
	view := func(name string, create func() (*reader.View, error)) contender {
		return contender{name, func() *runner {
			before := liveHeap()
			v, err := create()
			l.check(err)
			kept := max(0, liveHeap()-before)
			r := l.epochs(v)
			r.size = kept / float64(v.Len())
			return r
		}}
	}
	contenders := []contender{
		sources("dataset", ds),
		view("subset", func() (*reader.View, error) { return reader.Subset(ds, newRandom().Perm(d.Len())[:d.Len()/2]) }),
		view("split", func() (*reader.View, error) {
			rest, _, err := reader.Split(ctx, ds, 0.1, 0)
			return rest, err
		}),
		sources("both sources of the mix", ds, again),
		view("mix", func() (*reader.View, error) { return reader.Mix([]reader.Source{ds, again}, nil, reader.MixOptions{}) }),
		sources("both sources of the join", ds, logits),
		view("join by key", func() (*reader.View, error) { return reader.Join(ctx, ds, logits, reader.ByKey) }),
		view("join by position", func() (*reader.View, error) { return reader.Join(ctx, ds, logits, reader.ByPosition) }),
	}
	if d.schema.Index("label") >= 0 {
		contenders = append(contenders,
			view("matching", func() (*reader.View, error) { return reader.Matching(ctx, ds, reader.Where("label", "<", 5)) }),
			view("balance", func() (*reader.View, error) { return reader.Balance(ctx, ds, "label", reader.MixOptions{}) }))
	}
	return race{fmt.Sprintf("shuffled batches of %d from views of %v", d.batch, d), "records", contenders}
}

// logits has ten floats under each of d's keys.
func (l *lab) logits(d *dataset) *dataset {
	return l.dataset("logits of "+d.name, func(logits *dataset) {
		logits.add(format.Sample{"logits": tensor.New(make([]float32, 10))})
		logits.Keys, logits.KeySize = d.Keys, d.KeySize
	})
}

// epochs returns a runner whose step is a shuffled batch from each source. Batches of
// sources with different fields count as one, since together they make one of a join.
func (l *lab) epochs(sources ...reader.Source) *runner {
	var pulls []func() (*reader.Batch, error, bool)
	for i, source := range sources {
		options := reader.BatchOptions{Size: l.pick(256, 16), Shuffle: true, Seed: uint64(i)}
		pull, stop := iter.Pull2(func(yield func(*reader.Batch, error) bool) {
			for ; ; options.Epoch++ {
				for batch, err := range source.Batches(l.Context(), options) {
					if !yield(batch, err) {
						return
					}
				}
			}
		})
		l.Cleanup(stop)
		pulls = append(pulls, pull)
	}
	sameFields := sources[0].Schema()[0].Equal(sources[len(sources)-1].Schema()[0])
	step := func() (records int) {
		for i, pull := range pulls {
			batch, err, _ := pull()
			if l.check(err); i == 0 || sameFields {
				records += batch.Len()
			}
		}
		return records
	}
	return &runner{step: step, prepare: func() {
		for n := 0; n < sources[0].Len(); { // maps the pages
			n += step()
		}
	}}
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
