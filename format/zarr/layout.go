package zarr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
)

// stringSize is the memory that a string takes besides its bytes.
const stringSize = 16

// layout says where an array's values are, whichever version described it.
type layout struct {
	element element
	fill    []byte
	// A scalar has the shape [1] here, in one chunk.
	shape, chunk []int
	scalar       bool
	// order lists a decoded chunk's axes, from the slowest in memory to the fastest.
	order  []int
	codecs pipeline
	// A file's name is the prefix, if any, and its place in the grid.
	prefix, separator string
	// shard is nil if each file is one chunk.
	shard *sharding
}

// sharding describes files that hold several chunks and an index of them.
type sharding struct {
	chunks     []int // how many lie along each axis
	indexFirst bool
	indexSize  int64
	codecs     pipeline // of the index
}

// layout returns the array's layout, or why it cannot be read.
func (n *node) layout() (_ *layout, err error) {
	if n.Shape == nil {
		return nil, errors.New("its metadata has no shape")
	}
	l := &layout{shape: n.Shape}
	for axis := range l.shape {
		l.order = append(l.order, axis)
	}
	if n.Version == 2 {
		err = l.fromV2(n)
	} else {
		err = l.fromV3(n)
	}
	if err != nil {
		return nil, err
	}
	if l.separator != "." && l.separator != "/" {
		return nil, fmt.Errorf("its chunks' names are separated by %.20q, not by . or /", l.separator)
	}
	if l.fill, err = l.element.parseFill(n.Fill); err != nil {
		return nil, err
	}
	if len(l.shape) == 0 {
		l.scalar, l.shape, l.chunk, l.order = true, []int{1}, []int{1}, []int{0}
	}
	return l, l.checkLimits()
}

func (l *layout) fromV2(n *node) (err error) {
	if isNull(n.DType) {
		return errors.New("its metadata has no dtype")
	}
	if l.element, err = parseNumPyType(attributeText(n.DType)); err != nil {
		return err
	}
	if err := l.setChunk(n.Chunks); err != nil {
		return err
	}
	l.separator = cmp.Or(n.Separator, ".")
	if n.Order == "F" {
		slices.Reverse(l.order)
	} else if n.Order != "C" {
		return fmt.Errorf("its order, %.20q, is neither C nor F", n.Order)
	}
	codecs := n.Filters
	if l.element.kind == 'O' {
		if len(codecs) == 0 || variableCodecs[codecs[0].name] == 0 {
			return errors.New("it holds Python objects, which are read only with the filter vlen-utf8 or vlen-bytes; save it as strings")
		}
		l.element.dtype, codecs = variableCodecs[codecs[0].name], codecs[1:]
	}
	if l.element.bigEndian {
		l.codecs.addSwap(l.element.wordSize())
	}
	if n.Compressor != nil {
		codecs = append(codecs, *n.Compressor)
	}
	return l.codecs.add(codecs...)
}

// variableCodecs are those that write each value with its length.
var variableCodecs = map[string]tensor.DType{"vlen-utf8": tensor.String, "vlen-bytes": tensor.Bytes}

func (l *layout) fromV3(n *node) (err error) {
	if l.element, err = parseDataType(n.DataType); err != nil {
		return err
	}
	if len(n.Transformers) > 0 {
		return fmt.Errorf("its storage transformer %.40q is not supported", n.Transformers[0].name)
	}
	if n.ChunkGrid.name != "regular" {
		return fmt.Errorf("its chunk grid is %.40q, and only a regular one is supported", n.ChunkGrid.name)
	}
	var config struct {
		Shape     arrayio.Shape `json:"chunk_shape"`
		Separator string
	}
	if err := cmp.Or(n.ChunkGrid.settings(&config), n.KeyEncoding.settings(&config)); err != nil {
		return err
	}
	if err := l.setChunk(config.Shape); err != nil {
		return err
	}
	switch n.KeyEncoding.name {
	case "default":
		l.prefix, l.separator = "c", cmp.Or(config.Separator, "/")
	case "v2":
		l.separator = cmp.Or(config.Separator, ".")
	default:
		return fmt.Errorf("its chunk key encoding %.40q is not supported", n.KeyEncoding.name)
	}
	codecs := n.Codecs
	if len(codecs) == 1 && codecs[0].name == "sharding_indexed" {
		if codecs, err = l.setSharding(codecs[0]); err != nil {
			return err
		}
	}
	return l.setCodecs(codecs)
}

func (l *layout) setChunk(chunk []int) error {
	if len(chunk) != len(l.shape) {
		return fmt.Errorf("chunks of %v do not fit the shape %v", chunk, l.shape)
	}
	l.chunk = slices.Clone(chunk)
	for axis, d := range chunk {
		if d == 0 && l.shape[axis] == 0 { // zarr-python writes this for an empty array
			l.chunk[axis] = 1
		} else if d <= 0 {
			return fmt.Errorf("chunks of %v hold nothing", chunk)
		}
	}
	return nil
}

// setCodecs takes Zarr 3's list: the codecs of arrays, one that makes bytes of an
// array, and the codecs of bytes.
func (l *layout) setCodecs(codecs extensions) error {
	wordSize := l.element.wordSize()
	for i, c := range codecs {
		var config struct {
			Order  arrayio.Shape
			Endian string
		}
		switch {
		case c.name == "transpose" && len(l.codecs) == 0:
			if err := c.settings(&config); err != nil {
				return err
			}
			if err := l.transpose(config.Order); err != nil {
				return err
			}
		case c.name == "numcodecs.delta":
			d, err := parseDelta(c)
			if err != nil {
				return err
			}
			// The codec "bytes" alone decides the byte order.
			d.decoded.bigEndian, d.stored.bigEndian = false, false
			l.codecs = append(l.codecs, d.stage())
			wordSize = d.stored.size
		case c.name == "bytes" && l.element.size > 0:
			if err := c.settings(&config); err != nil {
				return err
			}
			if config.Endian == "big" {
				l.codecs.addSwap(wordSize)
			}
			return l.codecs.add(codecs[i+1:]...)
		case variableCodecs[c.name] != 0 && l.element.size == 0:
			return l.codecs.add(codecs[i+1:]...)
		default:
			return unknownCodec(c.name)
		}
	}
	return errors.New("none of its codecs makes bytes of an array")
}

func (l *layout) transpose(axes []int) error {
	if !slices.Equal(slices.Sorted(slices.Values(axes)), slices.Sorted(slices.Values(l.order))) {
		return fmt.Errorf("the transposition %v is not an order of its %d axes", axes, len(l.order))
	}
	before := slices.Clone(l.order)
	for i, axis := range axes {
		l.order[i] = before[axis]
	}
	return nil
}

// setSharding makes the grid's cells shards, and returns the codecs of their chunks.
func (l *layout) setSharding(c extension) (extensions, error) {
	var config struct {
		Shape         arrayio.Shape `json:"chunk_shape"`
		Codecs        extensions
		IndexCodecs   extensions `json:"index_codecs"`
		IndexLocation string     `json:"index_location"`
	}
	if err := c.settings(&config); err != nil {
		return nil, err
	}
	shape := l.chunk
	if err := l.setChunk(config.Shape); err != nil {
		return nil, err
	}
	s := &sharding{indexFirst: config.IndexLocation == "start"}
	for axis, d := range shape {
		if d%l.chunk[axis] != 0 {
			return nil, fmt.Errorf("chunks of %v do not divide shards of %v", l.chunk, shape)
		}
		s.chunks = append(s.chunks, d/l.chunk[axis])
	}
	size, err := arrayio.ByteSize(s.chunks, indexEntrySize)
	if err != nil {
		return nil, err
	}
	if size > maxIndexSize {
		return nil, tooLarge("shard index size", size, maxIndexSize)
	}
	// The index is an array of its own, whose stored size must be known.
	index := layout{element: element{dtype: tensor.Uint64, size: 8}}
	if err := index.setCodecs(config.IndexCodecs); err != nil {
		return nil, fmt.Errorf("its shards' index: %w", err)
	}
	for _, stage := range index.codecs {
		if stage.name == "crc32c" {
			size += checksumSize
		} else if stage.name != "" {
			return nil, fmt.Errorf("its shards' index has the codec %s, which leaves its size unknown", stage.name)
		}
	}
	s.indexSize, s.codecs = size, index.codecs
	l.shard = s
	return config.Codecs, nil
}

// checkLimits bounds what one row can cost. The files do not, since chunks may be absent.
func (l *layout) checkLimits() error {
	itemSize := cmp.Or(l.element.size, stringSize)
	if _, err := arrayio.ByteSize(l.shape, itemSize); err != nil {
		return err
	}
	chunkSize, err := arrayio.ByteSize(l.chunk, itemSize)
	if err != nil {
		return err
	}
	if chunkSize > maxChunkSize {
		return fmt.Errorf("%w; save it in smaller chunks", tooLarge("chunk size", chunkSize, maxChunkSize))
	}
	if rowSize := arrayio.RowLen(l.shape) * itemSize; rowSize > maxChunkSize {
		return tooLarge("row size", rowSize, maxChunkSize)
	}
	if n := arrayio.RowLen(l.grid()); n > maxChunksInRow {
		return tooLarge("count of chunks in a row", n, maxChunksInRow)
	}
	return nil
}

// grid returns how many chunks lie along each axis.
func (l *layout) grid() []int {
	grid := make([]int, len(l.shape))
	for axis, d := range l.shape {
		grid[axis] = (d + l.chunk[axis] - 1) / l.chunk[axis]
	}
	return grid
}

// fileName returns the name of the chunk or shard at a place in the grid.
func (l *layout) fileName(place []int) string {
	if l.scalar {
		return cmp.Or(l.prefix, "0")
	}
	var parts []string
	if l.prefix != "" {
		parts = append(parts, l.prefix)
	}
	for _, i := range place {
		parts = append(parts, fmt.Sprint(i))
	}
	return strings.Join(parts, l.separator)
}
