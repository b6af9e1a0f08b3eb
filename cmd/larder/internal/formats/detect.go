package formats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/larderdb/larder/format/jsonl"
	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/torsh"
	"github.com/larderdb/larder/format/zarr"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/files/filetype"
	"github.com/larderdb/larder/internal/files/textfile"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/sys/vfs"
)

const headSize = 64 << 10

// Detect returns the format of what is at path, or nil if that is a store or a
// folder of shards. Content decides. The name only breaks ties, and chooses who
// explains a file that nothing recognises. Sure is false for a table that is one
// only because it is text.
func Detect(ctx context.Context, path string) (f *Format, sure bool, err error) {
	if vfs.Scheme(path) != "" {
		return nil, true, nil
	}
	stat, err := os.Stat(path)
	switch {
	case err == nil && stat.IsDir() && zarr.Detect(path):
		return Lookup(Zarr), true, nil
	case err == nil && stat.IsDir():
		if list, _, err := shards.List(ctx, path, ""); err != nil || len(list) > 0 {
			return nil, true, err
		}
		return Lookup(Images), false, nil
	case err == nil && !stat.Mode().IsRegular():
		return nil, false, fmt.Errorf("%s is not a regular file", path)
	case kzero.Detect(path):
		return Lookup(KZero), true, nil
	case err != nil:
		return nil, false, tidy(err)
	}
	head, err := readHead(path, headSize)
	if err != nil {
		return nil, false, tidy(err)
	}
	named := ByName(path)
	if named != nil && (len(head) == 0 || named.sniff != nil && named.sniff(head)) {
		return named, len(head) > 0, nil
	}
	if _, err := store.Detect(ctx, path); !errors.Is(err, store.ErrNotStore) {
		return nil, true, err
	}
	if logindex.Sniff(head) {
		return nil, false, fmt.Errorf("%s is only a store's index; the store is %s", path, strings.TrimSuffix(path, logindex.Suffix))
	}
	decoded := textfile.Head(head)
	text := decoded != nil
	// Protocol buffers have no magic number, and some text parses as one.
	sniffed := find(func(f *Format) bool { return f.sniff != nil && (f.Name != "onnx" || !text) && f.sniff(head) })
	if sniffed == nil && (named == nil || named.Name == "torsh-json") && jsonl.Sniff(decoded) && !torsh.SniffJSON(decoded) {
		sniffed = Lookup(JSONL) // gzipped, or in UTF-16
	}
	switch {
	case sniffed != nil || named != nil:
		return cmp.Or(sniffed, named), true, nil
	case text:
		return Lookup(CSV), false, nil
	}
	return nil, false, fmt.Errorf(`%s is neither a store nor in a format that "larder formats" lists; %w`, path, filetype.Explain(head))
}

// tidy leaves out the name of the system call.
func tidy(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s: %w", pathErr.Path, pathErr.Err)
	}
	return err
}

func readHead(path string, size int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, size))
}

// NotStore explains why path, which could not be listed as a store, is not one.
// It returns nil if it has nothing to add.
func NotStore(ctx context.Context, path string) error {
	switch f, sure, err := Detect(ctx, path); {
	case err != nil || f == nil:
		return err
	case f.Name == Images:
		return fmt.Errorf(`%s is a folder with no store and no shards in it`, path)
	case f.Name == CSV && !sure:
		return fmt.Errorf(`%s is text, not a store; "larder import" makes a store of a table, and --from singa-text reads a value from each line`, path)
	case f.Name == CSV:
		return fmt.Errorf(`%s is a table, not a store; "larder import" makes a store of it, and --from singa-text reads a value from each line`, path)
	default:
		return fmt.Errorf(`%s is a file (%s), not a store; "larder import" makes a store of it`, path, f.About)
	}
}
