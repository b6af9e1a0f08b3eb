package torsh

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/kv"
)

// ToRSh 0.1.2 compresses with oxiarc-zstd 0.2, whose frames look like zstd's but
// whose compressed blocks do not follow RFC 8878: neither side reads the other's.
// Raw and run-length blocks are the same in both. So both kinds of frame are read
// here, and only those two kinds of block are written.
const (
	rawBlock = iota
	runBlock
	compressedBlock

	maxBlockSize  = 128 << 10
	maxWindowSize = 128 << 20
)

// unpacker returns a function that starts to decode a frame of size bytes. Only
// decoding tells the two kinds apart, and standard zstd gets the first try.
func unpacker(stored arrayio.File, size int64) func() (io.Reader, error) {
	standard := func() (io.Reader, error) {
		// With no concurrency the decoder starts no goroutine, and needs no closing.
		return zstd.NewReader(stored.Reader(), zstd.WithDecoderConcurrency(1),
			zstd.WithDecoderMaxWindow(maxWindowSize), zstd.WithDecoderMaxMemory(maxWindowSize))
	}
	try := sync.OnceValue(func() error {
		r, err := standard()
		if err == nil {
			_, err = io.Copy(io.Discard, io.LimitReader(r, size+1))
		}
		return err
	})
	return func() (io.Reader, error) {
		if try() == nil {
			return standard()
		}
		head, err := stored.Head()
		if err != nil {
			return nil, err
		}
		var frame zstd.Header
		if err := frame.Decode(head); err != nil {
			return nil, fmt.Errorf("the data is not a zstd frame: %w", err)
		}
		cause := fmt.Errorf("damaged zstd frame: %w", try())
		if errors.Is(try(), zstd.ErrWindowSizeExceeded) || errors.Is(try(), zstd.ErrDecoderSizeExceeded) {
			if frame.SingleSegment {
				frame.WindowSize = frame.FrameContentSize
			}
			cause = &kv.LimitError{What: "zstd window size", Size: int64(min(frame.WindowSize, math.MaxInt64)), Limit: maxWindowSize}
		}
		if !frame.HasCheckSum { // ToRSh's have one, and nothing else would prove the guess right
			return nil, cause
		}
		return newOxiarcReader(io.NewSectionReader(stored.Reader(), int64(frame.HeaderSize), stored.Size()), cause), nil
	}
}

// packer writes a zstd frame of raw and run-length blocks.
type packer struct {
	w       *bufio.Writer // which repeats its first error
	pending []byte
}

func newPacker(w io.Writer, size int64) *packer {
	const header = "\x28\xb5\x2f\xfd\xc0\x38" // the magic, an 8-byte size, a 128 KiB window
	p := &packer{w: bufio.NewWriterSize(w, maxBlockSize)}
	_, _ = p.w.Write(binary.LittleEndian.AppendUint64([]byte(header), uint64(size)))
	return p
}

func (p *packer) Write(data []byte) (n int, err error) {
	for n < len(data) && err == nil {
		if len(p.pending) == maxBlockSize {
			err = p.pack(false)
		}
		step := min(len(data)-n, maxBlockSize-len(p.pending))
		p.pending, n = append(p.pending, data[n:n+step]...), n+step
	}
	return n, err
}

func (p *packer) Close() error {
	if err := p.pack(true); err != nil {
		return err
	}
	return p.w.Flush()
}

func (p *packer) pack(last bool) (err error) {
	const minRun = 8 // a run costs its own 4 bytes and 3 for the raw block after it
	data, raw := p.pending, 0
	block := func(kind, from, to int, content []byte) {
		header := (to-from)<<3 | kind<<1
		if last && to == len(data) {
			header |= 1
		}
		if from < to {
			_, err = p.w.Write(append(append(p.w.AvailableBuffer(), byte(header), byte(header>>8), byte(header>>16)), content...))
		}
	}
	for start, end := 0, 0; start < len(data); start = end {
		for end < len(data) && data[end] == data[start] {
			end++
		}
		if end-start >= minRun {
			block(rawBlock, raw, start, data[raw:start])
			block(runBlock, start, end, data[start:start+1])
			raw = end
		}
	}
	block(rawBlock, raw, len(data), data[raw:])
	p.pending = data[:0]
	return err
}
