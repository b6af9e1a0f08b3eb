package edit

import (
	"context"
	"errors"
	"maps"

	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/kv"
)

// maxEncodings is the most that merging gives a shard. A reader parses them all, and up to
// this number they take one byte of a payload.
const maxEncodings = 127

// errApart means that a shard cannot join those before it.
var errApart = errors.New("the shards must stay apart")

// merge makes one shard of as many of a group's first shards as can share one. The
// replacement has no output if that is one shard which needs no change.
func (t *turn) merge(ctx context.Context, group []shard) (r replacement, err error) {
	r.inputs = group
	if len(group) > 1 {
		if apart, err := plainlyApart(ctx, group[0], group[1]); err != nil {
			return r, err
		} else if apart {
			r.inputs = group[:1]
		}
	}
	// That a later shard does not fit shows only on the way. It is rare, so the output is
	// then made again without it.
	for {
		fitting, output, err := t.tryMerge(ctx, r.inputs)
		if !errors.Is(err, errApart) {
			r.output = output
			return r, err
		}
		r.inputs = group[:fitting]
	}
}

// plainlyApart reports whether a look at two shards shows that they cannot be merged, as
// when all writers number their keys alike.
func plainlyApart(ctx context.Context, a, b shard) (bool, error) {
	first, err := openInput(ctx, a)
	if err != nil {
		return false, err
	}
	defer first.close()
	second, err := openInput(ctx, b)
	if err != nil {
		return false, err
	}
	defer second.close()
	if differs := !alike(&first.catalog, &second.catalog); differs || second.records == 0 {
		return differs, nil
	}
	record, err := second.store.At(0)
	if err != nil || len(record.Key) == 0 {
		return false, err
	}
	return shards.Has(first.store, record.Key)
}

// alike reports whether two shards' records mean the same. A shard that has said nothing
// of itself yet is like any.
func alike(a, b *catalog.Catalog) bool {
	return (a.Schema == nil || b.Schema == nil || sameFields(a.Schema, b.Schema)) && sameLayout(a.Metadata, b.Metadata)
}

// tryMerge makes one shard of the inputs. With errApart it says how many of them fit.
func (t *turn) tryMerge(ctx context.Context, inputs []shard) (fitting int, _ *shards.Entry, err error) {
	m := merger{turn: t}
	if m.recoder, err = t.newRecoder(ctx, inputs); err != nil {
		return 0, nil, err
	}
	if len(inputs) == 1 && (m.recoder == nil || !m.recoder.needed) {
		return 1, nil, nil
	}
	if m.out, err = t.newOutput(ctx, inputs); err != nil {
		return 0, nil, err
	}
	defer m.out.Discard()
	for i, s := range inputs {
		err := m.add(ctx, s, i == 0)
		if i > 0 && errors.Is(err, kv.ErrKeyExists) {
			err = errApart
		}
		if err != nil {
			return i, nil, err
		}
	}
	entry, err := m.out.finish(ctx, m.recoded)
	return len(inputs), entry, err
}

// merger adds one shard after another to an output.
type merger struct {
	*turn
	out     *output
	recoder *recoder // nil unless the options ask for an encoding
	// recoded is how a compaction encoded all the records so far, or nil.
	recoded *ledger.Recoding
}

func (m *merger) add(ctx context.Context, s shard, first bool) error {
	in, err := openInput(ctx, s)
	if err != nil {
		return err
	}
	defer in.close()
	if !first && !alike(&catalog.Catalog{Schema: m.out.catalog.Schema, Metadata: m.out.metadata}, &in.catalog) {
		return errApart
	}
	if err := m.out.adopt(in); err != nil {
		return err
	}
	if in.records == 0 {
		return m.out.add(ctx, in, nil, nil)
	}

	var write visitor
	recoded := in.recoded()
	if m.recoder != nil && !m.recoder.isDone(in) {
		recoded = &m.recoder.want
		write, err = m.recoder.visitor(ctx, m.out, in)
	} else {
		write, err = m.out.copier(in)
	}
	if err != nil {
		return err
	}
	if !first && m.out.catalog.LastEncoding() > maxEncodings {
		return errApart
	}
	if m.out.Len() == 0 {
		m.recoded = recoded
	} else if !sameRecoding(m.recoded, recoded) {
		m.recoded = nil
	}
	return m.out.add(ctx, in, whole(in), write)
}

func whole(in *input) []ledger.Run { return []ledger.Run{in.all()} }

func sameRecoding(a, b *ledger.Recoding) bool {
	return a != nil && b != nil && a.Level == b.Level && maps.Equal(a.Codecs, b.Codecs)
}
