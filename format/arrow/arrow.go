// Package arrow reads and writes Arrow IPC files (Feather version 2) and streams.
//
// A row is a sample and a column is a field. Lists are dimensions, the members
// of a struct are fields with dotted names, and a field of fixed shape is a
// fixed-shape tensor column. Nulls and lists of unequal lists get companion
// fields, FIELD.valid and FIELD.lengths, which [Write] turns back; [format.Notes] tells of them.
//
// A source holds one record batch in memory. It is not safe for concurrent use,
// and each sample is valid until the next is asked for.
package arrow

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/files/arrowconv"
	"github.com/larderdb/larder/internal/files/filetype"
)

const defaultBatchSize = 8 << 20

// ReadOptions say what to read. The zero value reads all.
type ReadOptions struct {
	// Fields names the fields to read. The others may be of any type. A struct's
	// name stands for its members.
	Fields []string
	// MaskNulls lets integers and bools be null too.
	MaskNulls bool
}

// Sniff reports whether head starts an Arrow file or stream.
func Sniff(head []byte) bool {
	if len(head) >= 12 && bytes.HasPrefix(head, []byte("\xff\xff\xff\xff")) {
		size, root := binary.LittleEndian.Uint32(head[4:]), binary.LittleEndian.Uint32(head[8:])
		return size <= arrowconv.MaxMetadataSize && root >= 4 && root < size
	}
	return bytes.HasPrefix(head, []byte(arrowconv.FileMagic+"\x00\x00"))
}

// Open opens a file in either the file or the stream format, or of several streams
// with one schema. It reads the file once to settle the schema.
func Open(path string, opts ReadOptions) (format.Source, error) {
	f, _, err := arrayio.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	src, err := open(f, opts)
	if err != nil {
		f.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return src, nil
}

func open(f *os.File, opts ReadOptions) (_ format.Source, err error) {
	defer arrowconv.Recover(&err)
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	file := arrowconv.File{Path: f.Name(), Rows: -1, Limit: arrowconv.LimitFor(info.Size()), Closer: f}
	settings := []ipc.Option{
		ipc.WithAllocator(file.Limit), ipc.WithEnsureNativeEndian(true),
		ipc.WithBodySizeLimit(info.Size()), ipc.WithMetadataSizeLimit(min(info.Size(), arrowconv.MaxMetadataSize)),
	}
	head, _ := io.ReadAll(io.NewSectionReader(f, 0, filetype.HeadSize))
	if bytes.HasPrefix(head, []byte("FEA1")) {
		return nil, errors.New("this is Feather version 1; save it again as version 2")
	}
	start := func() (batchReader, error) {
		all := io.NewSectionReader(f, 0, info.Size())
		if bytes.HasPrefix(head, []byte(arrowconv.FileMagic)) {
			return ipc.NewFileReader(all, settings...)
		}
		s := &streams{in: bufio.NewReader(all), settings: settings}
		return s, s.open()
	}
	var first batchReader
	if err = arrowconv.Verify(f, info.Size()); err == nil {
		first, err = start()
	}
	if err != nil && !Sniff(head) {
		return nil, filetype.NotA("an Arrow file or stream", head)
	} else if err != nil {
		return nil, fmt.Errorf("truncated or damaged: %w", err)
	}
	file.Schema, file.Declared = first.Schema(), first.Schema()
	file.Metadata = file.Schema.Metadata().ToMap()
	file.Scan = func(columns []int) arrowconv.Batches {
		reader, err := start()
		return func() ([]arrow.Array, error) {
			if err != nil {
				return nil, err
			}
			return readColumns(reader, columns)
		}
	}
	return arrowconv.NewSource(file, arrowconv.Options(opts))
}

type batchReader interface {
	Schema() *arrow.Schema
	Read() (arrow.RecordBatch, error)
}

func readColumns(reader batchReader, columns []int) ([]arrow.Array, error) {
	batch, err := reader.Read()
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("truncated: %w", err)
	} else if err != nil {
		return nil, err
	}
	arrays := make([]arrow.Array, len(columns))
	for i, column := range columns {
		arrays[i] = batch.Column(column)
	}
	return arrays, nil
}

// streams reads streams that were written end to end as one.
type streams struct {
	*ipc.Reader
	in       *bufio.Reader
	settings []ipc.Option
}

func (s *streams) open() (err error) {
	s.Reader, err = ipc.NewReader(s.in, s.settings...)
	return err
}

func (s *streams) Read() (arrow.RecordBatch, error) {
	for {
		batch, err := s.Reader.Read()
		if !errors.Is(err, io.EOF) {
			return batch, err
		}
		// Zeros after a stream are padding.
		for next, err := s.in.Peek(4); err != nil || string(next) == "\x00\x00\x00\x00"; next, err = s.in.Peek(4) {
			if _, _ = s.in.Discard(len(next)); err != nil {
				return nil, err
			}
		}
		schema := s.Schema()
		if err := s.open(); err != nil {
			return nil, fmt.Errorf("what follows the end of the stream is no stream: %v", err.Error())
		}
		if !s.Schema().Equal(schema) {
			return nil, errors.New("another stream follows, with other columns; save each as a file of its own")
		}
	}
}

// Write writes the rest of src in the file format. Levels 1 to 3 compress with
// LZ4 and higher ones with zstd. ChunkSize is the size of a record batch.
func Write(w io.Writer, src format.Source, opts format.Options) error {
	return write(src, opts, func(settings ...ipc.Option) (batchWriter, error) { return ipc.NewFileWriter(w, settings...) })
}

// WriteStream is like [Write], in the stream format.
func WriteStream(w io.Writer, src format.Source, opts format.Options) error {
	return write(src, opts, func(settings ...ipc.Option) (batchWriter, error) { return ipc.NewWriter(w, settings...), nil })
}

type batchWriter interface {
	Write(arrow.RecordBatch) error
	Close() error
}

func write(src format.Source, opts format.Options, create func(...ipc.Option) (batchWriter, error)) (err error) {
	defer arrowconv.Recover(&err)
	encoder, err := arrowconv.NewEncoder(src, opts)
	if err != nil {
		return err
	}
	settings := []ipc.Option{ipc.WithSchema(encoder.Schema)}
	if level := arrowconv.ZstdLevel(opts.Level); level > 0 {
		settings = append(settings, ipc.WithZstd(), ipc.WithZstdLevel(level))
	} else if opts.Level > 0 {
		settings = append(settings, ipc.WithLZ4())
	}
	out, err := create(settings...)
	if err != nil {
		return err
	}
	err = encoder.Encode(cmp.Or(opts.ChunkSize, defaultBatchSize), func(batch arrow.RecordBatch, _ int) error { return out.Write(batch) })
	if err != nil {
		return err
	}
	return out.Close()
}
