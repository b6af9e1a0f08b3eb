package reader

import (
	"fmt"
	"maps"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/catalog"
)

// Len returns the number of records.
func (d *Dataset) Len() int { return d.view.Load().len() }

// Schema returns a copy of the fields. It is nil if nothing has been written yet.
func (d *Dataset) Schema() format.Schema {
	if b := d.view.Load().schema; b != nil {
		return catalog.CloneSchema(b.Schema())
	}
	return nil
}

// Metadata returns a copy of the dataset's metadata. Where shards disagree, the
// later one's entry wins. Of the shards in an object store, only the one that was
// last when the dataset was opened is asked.
func (d *Dataset) Metadata() map[string]string {
	merged := map[string]string{}
	for _, c := range d.view.Load().described() {
		maps.Copy(merged, c.metadata)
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
	v := d.view.Load()
	info := Info{Path: d.source.path, Codecs: map[string][]string{}}
	for i, p := range v.parts {
		if info.Bytes += p.bytes; i == 0 {
			info.Backend = p.shard.backend
		}
	}
	seen := map[*book]bool{}
	for _, c := range v.described() {
		if c.book == nil || seen[c.book] || !v.fits(c.book) || c.records == 0 && v.len() > 0 {
			continue
		}
		seen[c.book], info.Level = true, max(info.Level, c.level)
		for i, chain := range c.book.Chains(c.book.newest) {
			if name := c.book.Schema()[i].Name; !slices.Contains(info.Codecs[name], chain) {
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
func (d *Dataset) Shards() []Shard {
	v := d.view.Load()
	list := make([]Shard, len(v.parts))
	for i, p := range v.parts {
		list[i] = Shard{
			ID: p.id, Path: p.shard.path, Backend: p.shard.backend,
			Start: v.starts[i], Records: p.records, Bytes: p.bytes, Closed: p.listing.Closed,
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
	defer v.release()
	if i < 0 || i >= len(v.parts) {
		return nil, fmt.Errorf("%s: there is no shard %d among %d", d.source.path, i, len(v.parts))
	}
	c, err := v.parts[i].shard.open(d.source.ctx)
	if err != nil {
		return nil, err
	}
	return maps.Clone(c.metadata), nil
}
