package reader

import (
	"fmt"
	"maps"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/catalog"
)

// Len returns the number of records.
func (d *Dataset) Len() int { return d.current.Load().len() }

// Produced returns the number of records that have ever been appended, with those that
// have since been pruned or deleted. It never falls, and no edit raises it.
func (d *Dataset) Produced() int { return d.current.Load().produced }

// Schema returns a copy of the fields. It is nil if nothing has been written yet.
func (d *Dataset) Schema() format.Schema {
	if b := d.current.Load().schema; b != nil {
		return catalog.CloneSchema(b.Schema())
	}
	return nil
}

// Metadata returns a copy of the dataset's metadata. Where shards disagree, the
// later one's entry wins. Of the shards in an object store, only the one that was
// last when the dataset was opened is asked.
func (d *Dataset) Metadata() map[string]string {
	merged := map[string]string{}
	for _, said := range d.current.Load().descriptions(false) {
		maps.Copy(merged, said.Metadata)
	}
	return merged
}

// Info describes where and how a dataset is stored.
type Info struct {
	// Path is what the dataset was opened with.
	Path string
	// Backend is the first shard's backend, such as "binfile".
	Backend string
	// Bytes is the size of all shards, without their sidecar indexes.
	Bytes int64
	// Codecs gives each field's chain, such as "delta+zstd" or "raw", in the newest
	// encoding of each shard. A chain is listed once. The same shards are asked as
	// for [Dataset.Metadata].
	Codecs map[string][]string
	// Level is the highest compression level of those encodings.
	Level int
}

// Info describes the dataset. It reads no record.
func (d *Dataset) Info() Info {
	v := d.current.Load()
	info := Info{Path: d.source.path, Bytes: v.bytes, Codecs: map[string][]string{}}
	if len(v.parts) > 0 {
		info.Backend = v.parts[0].entry.Backend
	}
	for _, said := range v.descriptions(true) {
		if said.schema == nil || !v.fits(said.schema) {
			continue
		}
		info.Level = max(info.Level, said.Level)
		for i, chain := range said.Chains {
			if name := said.schema.Schema()[i].Name; !slices.Contains(info.Codecs[name], chain) {
				info.Codecs[name] = append(info.Codecs[name], chain)
			}
		}
	}
	return info
}

// Shard describes one store of a dataset.
type Shard struct {
	// ID is the store's id. It stays the same when the store grows or is moved.
	ID string
	// Path opens the store by itself, and Backend is its backend's name.
	Path, Backend string
	// Start is the dataset's number for the shard's first record, and Records is
	// how many it has.
	Start, Records int
	// Bytes is the shard's size.
	Bytes int64
	// Closed is set if the shard is known to have stopped growing, as it is once its
	// writer has rolled to the next.
	Closed bool
}

// Shards returns the dataset's stores in order, with the empty ones. It does no I/O.
// In a dataset that is pinned to a snapshot they are the snapshot's stores, so several
// have one Path if they have been merged since.
func (d *Dataset) Shards() []Shard {
	v := d.current.Load()
	list := make([]Shard, len(v.parts))
	for i := range v.parts {
		p := &v.parts[i]
		list[i] = Shard{
			ID: p.id, Path: p.entry.Path, Backend: p.entry.Backend,
			Start: v.starts[i], Records: p.records, Bytes: p.bytes, Closed: p.entry.Closed,
		}
	}
	return list
}

// ShardMetadata returns a copy of the metadata of entry i of [Dataset.Shards].
func (d *Dataset) ShardMetadata(i int) (map[string]string, error) {
	v, err := d.acquire()
	if err != nil {
		return nil, err
	}
	defer v.Unref()
	if i < 0 || i >= len(v.parts) {
		return nil, fmt.Errorf("%s: there is no shard %d among %d", d.source.path, i, len(v.parts))
	}
	said := v.parts[i].summary.description
	if said == nil {
		err := v.read(d.source.ctx, place{shard: v.parts[i].shard}, func(h *handle, _ int) error {
			h.shard.mu.RLock()
			defer h.shard.mu.RUnlock()
			said = h.shard.summary.description
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return maps.Clone(said.Metadata), nil
}
