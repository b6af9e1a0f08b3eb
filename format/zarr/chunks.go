package zarr

import (
	"encoding/binary"
	"fmt"
	"math"
	"path/filepath"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
)

const (
	// An entry of a shard's index is a chunk's offset and size.
	indexEntrySize = 16
	absent         = math.MaxUint64

	// codecOverhead is room for the headers and checksums of any list of codecs.
	codecOverhead = 64 << 10
	// widestNumber is how many times larger the delta filter can make a value.
	widestNumber = 8
)

// chunks reads the chunks of one array.
type chunks struct {
	*layout
	dir string
	// index is that of the shard indexOf, which was read last.
	index   []byte
	indexOf string
}

// count returns the number of values in a chunk.
func (c *chunks) count() int {
	n, _ := tensor.Count(c.chunk) // checkLimits has passed it
	return n
}

// limit returns the most bytes that a chunk can take at any stage of its decoding.
func (c *chunks) limit() int {
	if c.element.size == 0 {
		return maxChunkSize + codecOverhead
	}
	return min(c.count()*max(2*c.element.size, widestNumber), maxChunkSize) + codecOverhead
}

// read passes the decoded chunk at a place in the grid to use, unless it is absent.
func (c *chunks) read(place []int, use func(chunk []byte) error) error {
	name, entry := c.locate(place)
	err := withFile(filepath.Join(c.dir, filepath.FromSlash(name)), func(file arrayio.File) (err error) {
		if c.shard != nil {
			var present bool
			if file, present, err = c.findInShard(file, name, entry); err != nil || !present {
				return err
			}
		}
		if file.Size() > int64(c.limit()) {
			return tooLarge("stored size", file.Size(), int64(c.limit()))
		}
		data, err := file.Append(nil, 0, file.Size())
		if err != nil {
			return err
		}
		if data, err = c.codecs.decode(data, c.limit()); err != nil {
			return fmt.Errorf("damaged: %w", err)
		}
		return use(data)
	})
	if err != nil {
		return fmt.Errorf("chunk %s: %w", name, err)
	}
	return nil
}

// locate returns the file that holds a chunk, and the chunk's entry in its index.
func (c *chunks) locate(place []int) (name string, entry int) {
	if c.shard == nil {
		return c.fileName(place), 0
	}
	shardPlace := make([]int, len(c.shard.chunks))
	for axis, n := range c.shard.chunks {
		shardPlace[axis] = place[axis] / n
		entry = entry*n + place[axis]%n
	}
	return c.fileName(shardPlace), entry
}

func (c *chunks) findInShard(shard arrayio.File, name string, entry int) (_ arrayio.File, present bool, _ error) {
	if c.indexOf != name {
		var offset int64
		if !c.shard.indexFirst {
			offset = max(shard.Size()-c.shard.indexSize, 0)
		}
		index, err := shard.Append(nil, offset, c.shard.indexSize)
		if err == nil {
			index, err = c.shard.codecs.decode(index, maxIndexSize)
		}
		if err != nil {
			return shard, false, fmt.Errorf("the shard's index is damaged: %w", err)
		}
		c.index, c.indexOf = index, name
	}
	offset := binary.LittleEndian.Uint64(c.index[entry*indexEntrySize:])
	size := binary.LittleEndian.Uint64(c.index[entry*indexEntrySize+8:])
	if offset == absent && size == absent {
		return shard, false, nil
	}
	part, err := shard.Part("the chunk", int64(offset), int64(size))
	return part, true, err
}
