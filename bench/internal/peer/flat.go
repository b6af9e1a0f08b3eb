package peer

import (
	"bufio"
	"errors"
	"os"

	"github.com/larderdb/larder/internal/sys/region"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// Flat is the physical limit: values of one size end to end in a mapped file, with
// no keys, framing or checksums, and read without prefetching.
var Flat = Peer{Name: "flat file", Keyless: true, Load: loadFlat, Open: openFlat}

func loadFlat(path string, t *Table, commits []int) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(f, 8<<20) // large writes let the kernel map it in huge pages
	return errors.Join(eachCommit(commits, func(from, to int) error {
		for i := from; i < to; i++ {
			_, _ = w.Write(t.Value(i)) // Flush reports it
		}
		return errors.Join(w.Flush(), f.Sync())
	}), f.Close())
}

type flatReader struct {
	*region.Region
	size int
}

func openFlat(path string, t *Table) (Reader, error) {
	f, err := vfs.OS.Open(path)
	if err != nil {
		return nil, err
	}
	size := len(t.Value(0))
	r := region.New(f, int64(size)*int64(t.Len()))
	if r.Data == nil {
		r.Unref()
		return nil, errors.ErrUnsupported
	}
	r.Bulk(t.Len()) // the advice that Larder gives for its own files
	return flatReader{r, size}, nil
}

func (r flatReader) Gather(dst []byte, numbers []int, _ []byte) ([]byte, error) {
	for _, n := range numbers {
		dst = append(dst, r.Data[n*r.size:(n+1)*r.size]...)
	}
	return dst, nil
}

func (r flatReader) Scan(dst []byte, first, n int) ([]byte, error) {
	return append(dst, r.Data[first*r.size:(first+n)*r.size]...), nil
}

func (r flatReader) Close() error {
	r.Unref()
	return nil
}
