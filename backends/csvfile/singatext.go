package csvfile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logstore"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

// OpenSingaReader opens a text file as SINGA's TextFileReader does: each line is
// a value, and its key is its number, from 0, in decimal.
func OpenSingaReader(path string, opts kv.ReadOptions) (kv.Reader, error) {
	return singaText.OpenReader(context.Background(), path, opts)
}

// OpenSingaWriter opens or makes a text file as SINGA's TextFileWriter does: each
// value becomes a line, unescaped, and keys are dropped. It refuses a value that
// would not read back. The store cannot be checked, and a crash may keep part of
// a batch or of a line.
func OpenSingaWriter(path string, mode kv.Mode, opts kv.WriteOptions) (kv.Writer, error) {
	return singaText.OpenWriter(context.Background(), path, mode, opts)
}

const byteOrderMark = "\uFEFF"

var keylessLines = logstore.Backend(&logstore.Format{Backend: store.SingaText, Framing: lines{}, Sniff: skipByteOrderMark, Lines: true}, "")

var singaText = store.Backend{
	Name: store.SingaText,
	OpenReader: func(ctx context.Context, path string, opts kv.ReadOptions) (store.Reader, error) {
		r, err := keylessLines.OpenReader(ctx, path, opts)
		if err != nil {
			return nil, err
		}
		return numberedReader{r}, nil
	},
	OpenWriter: func(ctx context.Context, path string, mode kv.Mode, opts kv.WriteOptions) (store.Writer, error) {
		if opts.Checked {
			return nil, fmt.Errorf("%s: SINGA's text form holds plain values only, not a dataset: use the csv backend", path)
		}
		w, err := keylessLines.OpenWriter(ctx, path, mode, opts)
		if err != nil {
			return nil, err
		}
		return lineWriter{w}, nil
	},
	Walk: func(ctx context.Context, path string, opts kv.ReadOptions, visit func(store.Piece) error) (kv.Info, error) {
		n := 0
		return keylessLines.Walk(ctx, path, opts, func(p store.Piece) error {
			p.Key = lineKey(n)
			n++
			return visit(p)
		})
	},
}

// lines frames a value as a line.
type lines struct{}

func (lines) Append(dst, _, payload, _ []byte, _ bool) []byte {
	return append(append(dst, payload...), '\n')
}

func (lines) Parse(f *logstore.Frame, data []byte, last bool) (err error) {
	f.Key, f.More, f.Blank = nil, false, false
	f.Value, _, err = cutLine(f, data, last)
	return err
}

func (lines) Next(data []byte) int {
	if i := bytes.IndexByte(data, '\n'); i >= 0 {
		return i + 1
	}
	return -1
}

func skipByteOrderMark(r io.ReaderAt, size int64) (logstore.Framing, int64, error) {
	head, err := readHead(r, min(size, int64(len(byteOrderMark))))
	switch {
	case err != nil:
		return nil, 0, err
	case bytes.HasPrefix(head, []byte{0xFF, 0xFE}), bytes.HasPrefix(head, []byte{0xFE, 0xFF}):
		return nil, 0, errors.New("the file is UTF-16: save it as UTF-8")
	case string(head) == byteOrderMark:
		return lines{}, int64(len(head)), nil
	}
	return lines{}, 0, nil
}

func lineKey(n int) []byte { return strconv.AppendInt(nil, int64(n), 10) }

type lineWriter struct{ store.Writer }

func (w lineWriter) Write(key, value []byte) error {
	return w.WriteBatch([]kv.Record{{Key: key, Value: value}})
}

func (w lineWriter) WriteBatch(records []kv.Record) error {
	values := make([]kv.Record, len(records))
	for i, r := range records {
		if seal.IsReserved(r.Key) {
			return store.KeyError(w.Info().Path, r.Key, errors.New("SINGA's text form holds no reserved records"))
		}
		if bytes.IndexByte(r.Value, '\n') >= 0 || bytes.HasSuffix(r.Value, []byte("\r")) || bytes.HasPrefix(r.Value, []byte(byteOrderMark)) {
			return store.KeyError(w.Info().Path, r.Key, errors.New("the value is not one line of text: use the csv backend"))
		}
		values[i].Value = r.Value
	}
	return w.Writer.WriteBatch(values)
}

// numberedReader gives each record its number as its key.
type numberedReader struct{ store.Reader }

func (r numberedReader) number(key []byte) (int, error) {
	n, err := strconv.Atoi(string(key))
	if err != nil || n < 0 || n >= r.Len() || !bytes.Equal(key, lineKey(n)) {
		return 0, store.KeyError(r.Info().Path, key, kv.ErrNotFound)
	}
	return n, nil
}

func (r numberedReader) Get(key []byte) ([]byte, error) {
	n, err := r.number(key)
	if err != nil {
		return nil, err
	}
	record, err := r.Reader.At(n)
	return record.Value, err
}

func (r numberedReader) At(i int) (kv.Record, error) {
	record, err := r.Reader.At(i)
	if err == nil {
		record.Key = lineKey(i)
	}
	return record, err
}

func (r numberedReader) Scan(prefix []byte) iter.Seq2[kv.Record, error] {
	return func(yield func(kv.Record, error) bool) {
		n := 0
		for record, err := range r.Reader.Scan(nil) {
			record.Key = lineKey(n)
			if n++; (err != nil || bytes.HasPrefix(record.Key, prefix)) && !yield(record, err) {
				return
			}
		}
	}
}

func (r numberedReader) Lend(numbers []int, fn func(i int, key, value []byte) error) error {
	return r.Reader.Lend(numbers, func(i int, _, value []byte) error { return fn(i, lineKey(numbers[i]), value) })
}

func (r numberedReader) LendKeys(keys [][]byte, fn func(i int, value []byte) error) error {
	for i, key := range keys {
		value, err := r.Get(key)
		if err == nil {
			err = fn(i, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
