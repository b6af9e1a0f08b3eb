package convert

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"

	"github.com/larderdb/larder/cmd/larder/internal/formats"
	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/cmd/larder/internal/stream"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/caffe"
	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/files/nested"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/staging"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/selfplay"
)

// ExportOptions say what is written, and in which format.
type ExportOptions struct {
	Options
	// To names the format. Empty means by the file's name.
	To string
	// Channels says how images are laid out, for Caffe's records.
	Channels caffe.Channels
	// Stdout is what the file Stdio writes to.
	Stdout io.Writer
}

// gzipLevel is the level of a ".gz" file for which none was chosen.
const gzipLevel = 6

// export is one run of Export.
type export struct {
	ExportOptions
	from, path string
	format     *formats.Format
	gzip       bool
	ds         stream.Dataset
	// masked lists the fields whose companions the metadata does not vouch for, but their values do.
	masked []*nested.Column
}

// Export writes the dataset at from as a file.
func Export(ctx context.Context, from, path string, opts ExportOptions) (Result, error) {
	e := &export{ExportOptions: opts, from: from, path: path}
	if err := e.chooseFormat(); err != nil {
		return Result{}, err
	}
	ds, err := inspect.OpenDataset(ctx, from, opts.Note)
	if err != nil {
		return Result{}, err
	}
	defer ds.Close()
	if e.ds = ds; e.format.Name == formats.KZero {
		return e.games(ctx)
	}
	if path != Stdio {
		if err := CheckOutput(path, from); err != nil {
			return Result{}, err
		}
	}
	if len(opts.Where) > 0 {
		view, err := reader.Matching(ctx, ds, opts.Where...)
		if err != nil {
			return Result{}, fmt.Errorf("--where: %w", err)
		}
		defer view.Close()
		share := ds.Info()
		share.Bytes = share.Bytes / int64(max(ds.Len(), 1)) * int64(view.Len())
		e.ds = matching{view, share}
	}
	result := Result{Records: e.ds.Len()}
	if opts.Whole {
		result.Records, err = e.tensors(ctx)
	} else {
		err = e.records(ctx)
	}
	if stat, statErr := os.Stat(path); statErr == nil && stat.Mode().IsRegular() {
		result.Bytes = stat.Size()
	}
	if err == nil && opts.Level > 0 && !e.format.Compresses && !e.gzip {
		e.notef("%s is not compressed: the level has no effect on %s", path, e.format.Name)
	}
	return result, err
}

// matching is the records of a dataset that --where chooses.
type matching struct {
	*reader.View
	share reader.Info // the dataset's, with about as many bytes as these records take
}

func (m matching) Info() reader.Info { return m.share }

// Metadata makes no claim to games or episodes, which may have lost steps.
func (m matching) Metadata() map[string]string {
	metadata := m.View.Metadata()
	if episodes.KindOf(metadata, m.Schema()) != episodes.Plain {
		delete(metadata, episodes.GamesKey)
		delete(metadata, episodes.StepsKey)
	}
	return metadata
}

func (e *export) chooseFormat() error {
	f := formats.ByName(e.path)
	if e.To != "" {
		f = formats.Lookup(e.To)
	}
	choices := strings.Join(formats.Names(true), ", ")
	e.format, e.gzip = f, strings.HasSuffix(strings.ToLower(e.path), ".gz")
	switch {
	case vfs.Scheme(e.path) != "":
		return usagef(`%s: files are written only to a local disk; "larder import" copies a store to a URL`, e.path)
	case f == nil && e.To == "":
		return usagef(`the name %s does not tell a format; --to takes %s, and "larder import" copies a store to a store`, e.path, choices)
	case f == nil || !f.Exports():
		return usagef("cannot export to %q; --to takes %s", cmp.Or(e.To, e.path), choices)
	case e.gzip && !f.Gzip && f.Name != formats.IDX:
		return usagef("%s: of the formats only csv, tsv, jsonl, webdataset and idx are gzipped", e.path)
	case e.Whole && e.Key != "":
		return usagef("--whole names each tensor by its record's key, so it takes no --key")
	case f.Name == formats.KZero && (e.path == Stdio || e.Whole || e.Key != "" || len(e.Fields)+len(e.Precision)+len(e.Where) > 0):
		return usagef("kZero's are three files that hold whole games: they need a NAME, and take no --fields, --key, --where, --whole or --precision")
	case e.TensorLists && !slices.Contains([]string{"parquet", "arrow", "arrows"}, f.Name):
		return usagef("--tensors is for Parquet and Arrow")
	case e.Channels != caffe.ChannelsGuessed && f.Name != formats.Caffe:
		return usagef("--channels is for --to caffe")
	case e.Whole && (f.WriteSource != nil || f.Name == formats.Caffe):
		return usagef("--whole is for formats of arrays; in %s, --key FIELD keeps the tensors' names", f.Name)
	}
	if e.gzip {
		e.Level = cmp.Or(e.Level, gzipLevel)
	}
	return f.Check(e.path)
}

func (e *export) games(ctx context.Context) (Result, error) {
	json, bin, off := kzero.Files(e.path)
	files := []string{json, bin, off}
	for _, file := range files {
		if err := CheckOutput(file, e.from); err != nil {
			return Result{}, err
		}
		if _, err := os.Lstat(file); !e.Force && !errors.Is(err, fs.ErrNotExist) {
			return Result{}, cmp.Or(err, staging.ExistsError(file))
		}
	}
	if stat, err := os.Stat(bin); err == nil && stat.Size() > 0 {
		if _, err := store.Detect(ctx, bin); err == nil {
			return Result{}, fmt.Errorf("%s is a store, which not even --force replaces with one of kZero's three files; choose another NAME", bin)
		}
	}
	played, err := selfplay.Open(ctx, e.from)
	if err != nil {
		return Result{}, err
	}
	defer played.Close()
	result, err := Result{Records: e.ds.Len()}, played.ExportKZero(ctx, e.path, e.Force)
	for _, file := range files {
		if stat, err := os.Stat(file); err == nil {
			result.Bytes += stat.Size()
		}
	}
	return result, err
}

// records writes a row, or an entry of each array, for each record.
func (e *export) records(ctx context.Context) error {
	schema := e.ds.Schema()
	// The key's field may be listed too, as it is when the file is imported.
	if schema.Index(e.Key) < 0 {
		e.Fields = slices.DeleteFunc(slices.Clone(e.Fields), func(name string) bool { return name == e.Key })
	}
	if err := checkFields("--fields", e.Fields, schema.Names()); err != nil {
		return err
	}
	// An array format gets just the fields that are named, since some hold only one.
	withCompanions := never
	if e.format.WriteSource != nil {
		withCompanions = describedBy(e.ds.Metadata())
	}
	names := e.choose(e.from, schema.Names(), withCompanions)
	e.noteLostMasks(schema, names)
	if slices.Contains(names, e.Key) {
		return fmt.Errorf("--key: %s already has a field %q; give the keys another name", e.from, e.Key)
	}
	if err := e.checkPrecision(names); err != nil {
		return err
	}
	keys, keyed, err := e.keyField(ctx)
	if err != nil {
		return err
	}
	if e.format.WriteSource != nil || e.format.Name == formats.Caffe {
		err = e.table(ctx, names, keys)
	} else {
		err = e.columns(ctx, names, keys)
	}
	if err == nil && keyed && e.Key == "" && !e.format.Keyed {
		e.notef("the keys of %s were left out; --key FIELD writes them into a field", e.from)
	}
	return err
}

// keyField returns the field for the keys, which holds bytes if one of them is not
// text. If the keys are not wanted it only looks at the ends to see if there are any.
func (e *export) keyField(ctx context.Context) (f format.Field, keyed bool, err error) {
	f, step := format.Field{Name: e.Key, DType: tensor.String}, 1
	if e.Key == "" {
		step = max(1, e.ds.Len()-1)
	}
	for i := 0; i < e.ds.Len(); i += step {
		key, err := e.ds.Key(i)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return f, false, err
		}
		if keyed = keyed || key != ""; !utf8.ValidString(key) {
			f.DType = tensor.Bytes
		}
	}
	if e.Key != "" && !keyed && e.ds.Len() > 0 {
		err = fmt.Errorf("--key: the records of %s have no keys", e.from)
	}
	return f, keyed, err
}

func (e *export) table(ctx context.Context, names []string, keys format.Field) error {
	src := stream.Records(ctx, e.ds, names)
	defer src.Close()
	if err := e.findMasks(ctx, src.Schema()); err != nil {
		return err
	}
	if e.Key != "" {
		src = stream.KeysInto(src, keys)
	}
	opts := e.formatOptions()
	src = metered{src, e.meter(ctx, src.Len())}
	if e.format.Name == formats.Caffe {
		return e.datums(ctx, src, opts)
	}
	return e.stream(ctx, func(w io.Writer) error {
		if !e.gzip {
			return e.format.WriteSource(w, src, opts)
		}
		packed, err := gzip.NewWriterLevel(w, opts.Level)
		if err != nil {
			return err
		}
		if err := e.format.WriteSource(packed, src, opts); err != nil {
			return err
		}
		return packed.Close()
	})
}

// formatOptions returns what is left for a format to apply.
func (e *export) formatOptions() format.Options {
	opts := e.Options.Options
	opts.Metadata = map[string]string{}
	opts.Gradients, opts.History = true, true // the fields are chosen
	maps.Copy(opts.Metadata, e.ds.Metadata())
	maps.Copy(opts.Metadata, e.Metadata)
	nested.Describe(opts.Metadata, e.masked)
	return opts
}

func (e *export) stream(ctx context.Context, write func(io.Writer) error) error {
	buffered := func(w io.Writer) error {
		b := bufio.NewWriterSize(w, 256<<10)
		if err := write(b); err != nil {
			return e.explain(err)
		}
		return b.Flush()
	}
	if e.path == Stdio {
		return buffered(e.Stdout)
	}
	return staging.Stream(ctx, e.path, e.Force, buffered)
}

// explain names the file in an error of a format, which knows only a Writer.
func (e *export) explain(err error) error {
	if _, named := errors.AsType[*fs.PathError](err); named || err == nil {
		return err
	}
	return fmt.Errorf("cannot write %s: %w", e.path, err)
}
