package arrayio

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/larderdb/larder/internal/files/filetype"
)

// Data is a run of bytes that may be too long to hold in memory.
type Data interface {
	// Append appends the n bytes at offset to dst. It allocates only for bytes
	// that the input really has.
	Append(dst []byte, offset, n int64) ([]byte, error)
}

// Truncated returns the error for an input that ends too soon.
func Truncated(what string, need, have int64) error {
	return fmt.Errorf("truncated: %s needs %d bytes, but only %d are there", what, need, max(have, 0))
}

// File is a file, or a part of one.
type File struct{ section *io.SectionReader }

// NewFile returns the first size bytes of r.
func NewFile(r io.ReaderAt, size int64) File { return File{io.NewSectionReader(r, 0, size)} }

// Size returns the number of bytes.
func (f File) Size() int64 { return f.section.Size() }

// Reader returns a new reader at the start.
func (f File) Reader() *io.SectionReader { return io.NewSectionReader(f.section, 0, f.Size()) }

// Head returns enough of the start to tell what kind of file it is.
func (f File) Head() ([]byte, error) { return f.Append(nil, 0, min(f.Size(), filetype.HeadSize)) }

// Part returns the n bytes at offset. An error calls them what.
func (f File) Part(what string, offset, n int64) (File, error) {
	if offset < 0 || n < 0 || offset > f.Size() || n > f.Size()-offset {
		return File{}, Truncated(fmt.Sprintf("%s at offset %d", what, offset), n, f.Size()-offset)
	}
	outer, base, _ := f.section.Outer()
	return File{io.NewSectionReader(outer, base+offset, n)}, nil
}

// Append implements [Data].
func (f File) Append(dst []byte, offset, n int64) ([]byte, error) {
	if offset < 0 || n < 0 || n > f.Size()-offset {
		return nil, Truncated(fmt.Sprintf("the data at offset %d", offset), n, f.Size()-offset)
	}
	start := len(dst)
	dst = slices.Grow(dst, int(n))[:start+int(n)]
	if got, err := f.section.ReadAt(dst[start:], offset); int64(got) < n {
		if errors.Is(err, io.EOF) {
			err = errors.New("truncated while it was being read")
		}
		return nil, err
	}
	return dst, nil
}

// CheckCRC returns an error unless the CRC-32 (IEEE) of the bytes is want.
func (f File) CheckCRC(want uint32) error {
	sum := crc32.NewIEEE()
	if _, err := io.CopyBuffer(sum, f.Reader(), make([]byte, min(f.Size()+1, 256<<10))); err != nil {
		return err
	}
	if sum.Sum32() != want {
		return fmt.Errorf("damaged: the CRC-32 checksum is %08x, but the file says %08x", sum.Sum32(), want)
	}
	return nil
}

// Checked is Data that is read only if Check succeeds. Check runs before each
// read, so it should remember its result.
type Checked struct {
	Data
	Check func() error
}

// Append implements [Data].
func (c Checked) Append(dst []byte, offset, n int64) ([]byte, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	return c.Data.Append(dst, offset, n)
}

// Stream is Data that can only be decoded from its start, such as a compressed
// file. Going back starts it again. Reading its last byte also reads to the
// decoder's end, where checksums are checked.
type Stream struct {
	// Size is the number of bytes that the decoder must give.
	Size int64
	// Start returns a new decoder, which needs no closing.
	Start func() (io.Reader, error)

	r   io.Reader
	pos int64
}

// Append implements [Data].
func (s *Stream) Append(dst []byte, offset, n int64) (_ []byte, err error) {
	if n == 0 {
		return dst, nil
	}
	defer func() {
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = Truncated("the data", s.Size, s.pos)
		}
		if err != nil || s.pos == s.Size {
			s.r = nil
		}
	}()
	if s.r == nil || offset < s.pos {
		s.pos = 0
		if s.r, err = s.Start(); err != nil {
			return nil, err
		}
	}
	skipped, err := io.CopyN(io.Discard, s.r, offset-s.pos)
	if s.pos += skipped; err != nil {
		return nil, err
	}
	for end := offset + n; s.pos < end; {
		start := len(dst)
		step := int(min(end-s.pos, int64(max(start, cap(dst)-start, 1<<20))))
		dst = slices.Grow(dst, step)[:start+step]
		got, err := io.ReadFull(s.r, dst[start:])
		if s.pos += int64(got); err != nil {
			return nil, err
		}
	}
	if s.pos == s.Size {
		return dst, s.end()
	}
	return dst, nil
}

func (s *Stream) end() error {
	switch _, err := io.ReadFull(s.r, make([]byte, 1)); {
	case err == nil:
		return fmt.Errorf("the data goes on past the %d bytes that its shape holds", s.Size)
	case errors.Is(err, io.EOF):
		return nil
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("truncated just after the data")
	default:
		return err
	}
}

// Swap reverses the byte order of each element of the given size.
func Swap(data []byte, size int) {
	le, be := binary.LittleEndian, binary.BigEndian
	switch size {
	case 2:
		for ; len(data) >= 2; data = data[2:] {
			le.PutUint16(data, be.Uint16(data))
		}
	case 4:
		for ; len(data) >= 4; data = data[4:] {
			le.PutUint32(data, be.Uint32(data))
		}
	case 8:
		for ; len(data) >= 8; data = data[8:] {
			le.PutUint64(data, be.Uint64(data))
		}
	}
}
