// Package inspect opens any store, with a schema or without one, to look at it.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"strconv"
	"strings"

	"github.com/larderdb/larder/cmd/larder/internal/formats"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/printable"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
)

// Options say how to read a store whose content does not tell.
type Options struct {
	// Backend names the backend. Empty means that it is detected.
	Backend string
	// Bucket names the bucket of another program's bbolt database.
	Bucket string
	// Raw takes a single store for keys and values, even if it is a dataset.
	Raw bool
	// Note, if set, is told of what is left unread.
	Note func(message string)
}

// ValueField is the one field that a plain store's records seem to have.
const ValueField = "value"

// Store is a dataset, or a plain key-value store. It is not safe for concurrent use.
type Store struct {
	// Dataset is nil if the store has no schema.
	Dataset *reader.Dataset
	// Shards lists the store, or those of a folder.
	Shards []store.Shard
	// Folder is set if the path is a folder of shards.
	Folder bool
	Path   string
	opts   Options
	// only is the reader of a store that has one shard, once Readers has opened it.
	only store.Reader
}

// Open opens the store at path, or the folder there, which must have a shard.
func Open(ctx context.Context, path string, opts Options) (*Store, error) {
	s, err := Find(ctx, path, opts)
	if err == nil && len(s.Shards) == 0 {
		err = fmt.Errorf("%s holds no store and no shards", path)
	}
	if err != nil {
		return nil, Explain(ctx, path, opts, err)
	}
	return s, nil
}

// Find is [Open] for a folder that may be empty. It does not say what else is at path.
func Find(ctx context.Context, path string, opts Options) (_ *Store, err error) {
	s := &Store{Path: path, opts: opts}
	if opts.Raw || opts.Bucket != "" {
		err = s.list(ctx)
	}
	if err == nil && opts.Bucket == "" && len(s.Shards) != 1 {
		err = s.openDataset(ctx)
	}
	if err != nil {
		return nil, err
	}
	if opts.Note != nil {
		if n := s.unread(ctx); n > 0 {
			opts.Note(fmt.Sprintf(`%s ends in an unfinished write (%s), which is not read: a writer is at work or was killed, or the file was cut short`, path, printable.Size(n)))
		}
	}
	return s, nil
}

// list finds the shards without opening them.
func (s *Store) list(ctx context.Context) (err error) {
	s.Shards, s.Folder, err = shards.List(ctx, s.Path, s.opts.Backend)
	if len(s.Shards) > 0 && s.opts.Bucket != "" && s.Shards[0].Backend != store.Bolt {
		return fmt.Errorf("--bucket is for bbolt databases, and the backend of %s is %s", s.Path, s.Shards[0].Backend)
	}
	return err
}

// openDataset sets Dataset if there is a schema, and takes the shards from it.
func (s *Store) openDataset(ctx context.Context) error {
	d, err := reader.OpenContext(ctx, s.Path, reader.Backend(s.opts.Backend))
	if errors.Is(err, reader.ErrNoSchema) {
		return s.list(ctx)
	} else if err != nil {
		return err
	}
	s.Shards = nil
	for _, shard := range d.Shards() {
		s.Shards = append(s.Shards, store.Shard{
			Path: shard.Path, Backend: shard.Backend, Size: shard.Bytes, Closed: shard.Closed, ID: shard.ID, Records: shard.Records,
		})
	}
	s.Folder = len(s.Shards) != 1 || s.Shards[0].Path != s.Path
	if len(d.Schema()) == 0 {
		return d.Close()
	}
	s.Dataset = d
	return nil
}

// unread returns how many bytes of a local BinFile lie past its last whole batch.
// In a folder such ends are the ordinary trace of workers.
func (s *Store) unread(ctx context.Context) int64 {
	if len(s.Shards) != 1 || s.Shards[0].Backend != store.BinFile || vfs.Scheme(s.Path) != "" {
		return 0
	}
	file, err := os.Stat(s.Shards[0].Path)
	if err != nil {
		return 0
	}
	if s.Dataset != nil {
		return file.Size() - s.Dataset.Info().Bytes
	}
	for r, err := range s.Readers(ctx) {
		if err == nil {
			return file.Size() - r.Info().Bytes
		}
	}
	return 0
}

// Explain returns err, or a plainer reason if what is at path is not a store at all.
func Explain(ctx context.Context, path string, opts Options, err error) error {
	if opts.Backend != "" || ctx.Err() != nil {
		return err
	}
	return cmp.Or(formats.NotStore(ctx, path), err)
}

// OpenDataset opens a store that must have a schema.
func OpenDataset(ctx context.Context, path string, note func(string)) (*reader.Dataset, error) {
	s, err := Open(ctx, path, Options{Note: note})
	if err != nil {
		return nil, err
	}
	if s.Dataset == nil {
		return nil, errors.Join(fmt.Errorf("%s has no schema, so it holds no tensors; info, head, ls, get, verify and import work on such a store", path), s.Close())
	}
	return s.Dataset, nil
}

// OpenMaybeEmpty is OpenDataset that also takes a folder with nothing in it, as a run's
// is before its first writer starts.
func OpenMaybeEmpty(ctx context.Context, path string, note func(string)) (*reader.Dataset, error) {
	if entries, err := os.ReadDir(path); err == nil && len(entries) == 0 {
		return reader.OpenContext(ctx, path)
	}
	return OpenDataset(ctx, path, note)
}

// Legend returns the dataset's Legend, or for a plain store one of [ValueField].
func (s *Store) Legend() *Legend {
	if s.Dataset == nil {
		return &Legend{Schema: format.Schema{{Name: ValueField, DType: tensor.Bytes}}}
	}
	return NewLegend(s.Dataset)
}

// Close releases the store. [Store.Readers] can still open it again.
func (s *Store) Close() error {
	err := s.Dataset.Close()
	if s.only != nil {
		err = errors.Join(err, s.only.Close())
		s.only = nil
	}
	return err
}

// Readers opens each shard in turn, for as long as the loop's body runs. If there is
// only one, it stays open for the next loop.
func (s *Store) Readers(ctx context.Context) iter.Seq2[store.Reader, error] {
	return func(yield func(store.Reader, error) bool) {
		if s.only != nil {
			yield(s.only, nil)
			return
		}
		for _, shard := range s.Shards {
			r, err := shards.Open(ctx, shard, kv.ReadOptions{Bucket: s.opts.Bucket})
			if err != nil {
				yield(nil, err)
				return
			}
			more := yield(r, nil)
			if len(s.Shards) == 1 {
				s.only = r
			} else {
				_ = r.Close() // it was only read
			}
			if !more {
				return
			}
		}
	}
}

// Records yields the stored records whose keys start with prefix, but no
// reserved ones. It ends after the first error.
func (s *Store) Records(ctx context.Context, prefix string) iter.Seq2[kv.Record, error] {
	return func(yield func(kv.Record, error) bool) {
		if s.hides(prefix) {
			return
		}
		for r, err := range s.Readers(ctx) {
			if err != nil {
				yield(kv.Record{}, err)
				return
			}
			for record, err := range r.Scan([]byte(prefix)) {
				if err = cmp.Or(err, ctx.Err()); !yield(record, err) || err != nil {
					return
				}
			}
		}
	}
}

func (s *Store) hides(key string) bool {
	return s.Dataset != nil && strings.HasPrefix(key, kv.ReservedPrefix)
}

// Ref names one record: by Key, or by Index if Key is empty.
type Ref struct {
	Key   string
	Index int
}

// Raw returns a record as it is stored, without its checksum.
func (s *Store) Raw(ctx context.Context, ref Ref) (kv.Record, error) {
	return find(s, ref, func(ref Ref) (kv.Record, error) {
		for r, err := range s.Readers(ctx) {
			switch {
			case err != nil:
				return kv.Record{}, err
			case ref.Key != "":
				if value, err := r.Get([]byte(ref.Key)); !errors.Is(err, kv.ErrNotFound) {
					return kv.Record{Key: []byte(ref.Key), Value: value}, err
				}
			case ref.Index < r.Len():
				return r.At(ref.Index)
			default:
				ref.Index -= r.Len()
			}
		}
		return kv.Record{}, kv.ErrNotFound
	})
}

// Record returns a record's tensors.
func (s *Store) Record(ctx context.Context, ref Ref) (reader.Record, error) {
	if s.Dataset == nil {
		raw, err := s.Raw(ctx, ref)
		return reader.Record{Key: string(raw.Key), Sample: format.Sample{ValueField: tensor.Blob(raw.Value)}}, err
	}
	return find(s, ref, func(ref Ref) (reader.Record, error) {
		if ref.Key == "" {
			return s.Dataset.At(ref.Index)
		}
		sample, err := s.Dataset.Get(ref.Key)
		return reader.Record{Key: ref.Key, Sample: sample}, err
	})
}

// find looks a key up as it is, and then with the escapes that ls shows undone,
// since a command line cannot hold every byte.
func find[R any](s *Store, ref Ref, get func(Ref) (R, error)) (record R, err error) {
	if err = kv.ErrNotFound; !s.hides(ref.Key) {
		record, err = get(ref)
	}
	if errors.Is(err, kv.ErrNotFound) && strings.Contains(ref.Key, `\`) {
		if key, bad := strconv.Unquote(`"` + strings.ReplaceAll(ref.Key, `"`, `\"`) + `"`); bad == nil && !s.hides(key) {
			record, err = get(Ref{Key: key})
		}
	}
	switch {
	case !errors.Is(err, kv.ErrNotFound):
	case ref.Key != "":
		err = fmt.Errorf("%s: key %.200q: %w", s.Path, ref.Key, kv.ErrNotFound)
		if _, bad := strconv.ParseUint(ref.Key, 10, 63); bad == nil {
			err = fmt.Errorf("%w; for a record's number, use --index %s", err, ref.Key)
		}
	case s.Dataset != nil:
		err = store.RangeError(s.Path, ref.Index, s.Dataset.Len())
	default:
		err = fmt.Errorf("%s: number %d: %w", s.Path, ref.Index, kv.ErrNotFound)
	}
	return record, err
}
