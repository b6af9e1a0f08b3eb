package csvfile

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logstore"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

// rows frames a record as one line: key, value, checksum, and whether the batch
// goes on. encoding/csv cannot parse from an offset of a mapped file, nor tell a
// torn line from a whole one.
type rows struct{}

const (
	sumPrefix = "x" // keeps a spreadsheet from taking the digits for a number
	batchMore = "more"
	batchEnd  = "end"
)

// maxLine is the most bytes in a line: escapes and quotes at worst double a cell.
const maxLine = 2*(kv.MaxKeySize+kv.MaxValueSize) + 64

func (rows) Append(dst, key, payload, sum []byte, more bool) []byte {
	dst = append(appendCell(dst, key), ',')
	dst = append(appendCell(dst, payload), ',')
	if len(sum) > 0 {
		dst = hex.AppendEncode(append(dst, sumPrefix...), []byte{sum[3], sum[2], sum[1], sum[0]})
	}
	if more {
		return append(dst, ","+batchMore+"\n"...)
	}
	return append(dst, ","+batchEnd+"\n"...)
}

// cutLine returns the line that data starts with, without its line end, and sets
// f.Size. ended is false for a last line that has no line feed.
func cutLine(f *logstore.Frame, data []byte, last bool) (line []byte, ended bool, err error) {
	line, _, ended = bytes.Cut(data, []byte("\n"))
	if int64(len(line)) > maxLine {
		return nil, false, &kv.LimitError{What: "line size", Size: int64(len(line)), Limit: maxLine}
	}
	if f.Size = len(line) + 1; !ended {
		if !last || len(line) == 0 {
			return nil, false, logstore.ErrShort
		}
		f.Size--
	}
	return bytes.TrimSuffix(line, []byte("\r")), ended, nil
}

func (rows) Parse(f *logstore.Frame, data []byte, last bool) error {
	line, ended, err := cutLine(f, data, last)
	if err != nil {
		return err
	}
	f.Key, f.Value, f.More = nil, nil, false
	if f.Blank = len(bytes.Trim(line, ", ")) == 0 && ended; f.Blank {
		return nil
	}
	// A last line with no line feed is whole only if its last cell says so.
	if err = parseCells(f, line, !ended); err != nil && !ended {
		f.Size++
		return logstore.ErrShort
	}
	return err
}

// parseCells fills f from a line. A person who adds a line to a plain store may
// leave out the last two cells, unless all are required.
func parseCells(f *logstore.Frame, line []byte, all bool) (err error) {
	var cells [4][]byte
	n := 0
	for ; line != nil; n++ {
		if n == len(cells) {
			return errors.New("the line has more than 4 cells")
		}
		if cells[n], line, err = cutCell(line); err != nil {
			return err
		}
	}
	switch batch := string(cells[3]); {
	case n < 2:
		return errors.New("the line has no value")
	case batch == batchMore:
		f.More = true
	case batch != batchEnd && (all || batch != "" || len(cells[2]) > 0):
		return fmt.Errorf("the last cell is %.20q, not %q or %q", batch, batchMore, batchEnd)
	}
	if f.Scratch, err = appendDecoded(f.Scratch[:0], cells[0]); err != nil {
		return fmt.Errorf("the key: %w", err)
	}
	keySize := len(f.Scratch)
	if f.Scratch, err = appendDecoded(f.Scratch, cells[1]); err != nil {
		return fmt.Errorf("the value: %w", err)
	}
	if len(cells[2]) > 0 {
		var sum [seal.Size]byte
		digits, ok := bytes.CutPrefix(cells[2], []byte(sumPrefix))
		if ok = ok && len(digits) == 2*len(sum) && !bytes.ContainsAny(digits, "ABCDEF"); ok {
			_, err = hex.Decode(sum[:], digits)
		}
		if !ok || err != nil {
			return fmt.Errorf("%.20q is not a checksum", cells[2])
		}
		f.Scratch = append(f.Scratch, sum[3], sum[2], sum[1], sum[0])
	}
	f.Key, f.Value = f.Scratch[:keySize:keySize], f.Scratch[keySize:]
	return nil
}

// Next also tries the place after a line feed that damage has replaced.
func (rows) Next(data []byte) int {
	for i, b := range data {
		if b == '\n' || bytes.HasSuffix(data[:i], []byte(","+batchEnd)) || bytes.HasSuffix(data[:i], []byte(","+batchMore)) {
			return i + 1
		}
	}
	return -1
}

func readHead(r io.ReaderAt, n int64) ([]byte, error) {
	head := make([]byte, n)
	got, err := r.ReadAt(head, 0)
	if got < len(head) && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return head[:got], nil
}

// sniffHeader finds the end of the header line.
func sniffHeader(r io.ReaderAt, size int64) (logstore.Framing, int64, error) {
	head, err := readHead(r, min(size, 128))
	if err != nil {
		return nil, 0, err
	}
	if line, _, _ := bytes.Cut(head, []byte("\n")); store.IsCSVHeader(line) {
		return rows{}, int64(min(len(line)+1, len(head))), nil
	}
	err = fmt.Errorf("the first line is not %q, so this is no CSV store", store.CSVHeader)
	if at := bytes.Index(head, []byte(seal.HeaderKey+",")); at > 0 {
		return rows{}, int64(at), err
	}
	return nil, 0, err
}
