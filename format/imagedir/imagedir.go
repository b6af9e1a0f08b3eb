// Package imagedir reads a folder that has a folder of PNG and JPEG files for
// each class.
//
// A sample has the fields "image" and "label", and the file's path inside the
// folder is its key. Classes are numbered from 0 in the order of their names,
// which the metadata "classes" lists as JSON. Images that lie in the folder
// itself, with no class folders beside them, have no label. [format.Notes] tells
// of the files that were left out.
//
// A source is not safe for concurrent use, and each sample is valid until the
// next is asked for.
package imagedir

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/imagefile"
	"github.com/larderdb/larder/internal/files/nested"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/internal/sys/printable"
	"github.com/larderdb/larder/kv"
)

// ReadOptions say how to read the images. The zero value decodes them.
type ReadOptions struct {
	// KeepEncoded gives each file's bytes instead of height x width x channels.
	KeepEncoded bool
	// Classes is a JSON list of names, as in the metadata "classes". Each class folder's
	// label is the place of its name in the list.
	Classes string
	// NumericClasses orders the class folders as numbers, 2 before 10.
	NumericClasses bool
	// SkipBad leaves out the images that do not decode. Len is then -1.
	SkipBad bool
}

type entry struct {
	key   string
	label int64
}

type source struct {
	dir      string
	opts     ReadOptions
	files    []entry
	schema   format.Schema
	metadata map[string]string
	next     int
	others   table.Tally // the files that are no images
	notes    []string
}

// Open lists the folder and reads the header of each image, to settle the schema.
func Open(dir string, opts ReadOptions) (format.Source, error) {
	s := &source{dir: dir, opts: opts, metadata: map[string]string{}, others: table.Tally{}}
	folders, loose, err := s.list(".")
	if err != nil {
		return nil, err
	}
	if opts.NumericClasses {
		slices.SortFunc(folders, table.CompareNumbered)
	}
	for label, class := range folders {
		if err := s.walk(class, int64(label), nil); err != nil {
			return nil, err
		}
	}
	labelled := len(s.files) > 0
	if !labelled {
		s.add(loose, 0)
	} else if err := s.settleClasses(folders); err != nil {
		return nil, err
	} else if len(loose) > 0 {
		s.notef("left out %s beside the class folders, such as %.80q; move them into one, or the folders away", nested.Count(len(loose), "image"), loose[0])
	}
	if len(s.files) == 0 {
		return nil, fmt.Errorf("%s: no PNG or JPEG files in the folder or in its class folders; to import files of another kind, name the files", dir)
	}
	if len(s.others) > 0 {
		s.notef("left out the files that are no images (%v); packed as a WebDataset tar, files that share a name become the fields of one record", s.others)
	}
	image := format.Field{Name: "image", DType: tensor.Bytes}
	if !opts.KeepEncoded {
		if image, err = s.inspect(); err != nil {
			return nil, err
		}
	}
	s.schema = format.Schema{image}
	if labelled {
		s.schema = append(s.schema, format.Field{Name: "label", DType: tensor.Int64})
	}
	return s, nil
}

func (s *source) notef(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

// settleClasses names the classes, and turns the files' labels from places among the
// folders into places among those names.
func (s *source) settleClasses(folders []string) error {
	if s.opts.Classes == "" {
		classes, _ := json.Marshal(folders) // strings always can be
		s.metadata["classes"] = string(classes)
		numbers := !slices.ContainsFunc(folders, func(name string) bool { return !strings.ContainsAny(name, "0123456789") })
		if numbers && !slices.IsSortedFunc(folders, table.CompareNumbered) {
			s.notef("the %d class folders are ordered as text, 10 before 2; --numeric-classes orders them as numbers", len(folders))
		}
		return nil
	}
	var names []string
	if err := json.Unmarshal([]byte(s.opts.Classes), &names); err != nil {
		return fmt.Errorf(`the metadata "classes" must be a JSON list of names, as in ["cat","dog"]: %w`, err)
	}
	s.metadata["classes"] = s.opts.Classes
	labels := make([]int, len(folders))
	for i, folder := range folders {
		labels[i] = slices.Index(names, folder)
	}
	if slices.Max(labels) < 0 && len(names) == len(folders) {
		s.notef("no folder is named as one of the classes, so the %d names go to the folders in order: %.80q is %.80q", len(names), folders[0], names[0])
		return nil
	}
	for i, e := range s.files {
		if labels[e.label] < 0 {
			return fmt.Errorf(`%s: the class folder %q is not among the %d names in the metadata "classes"`, s.dir, folders[e.label], len(names))
		}
		s.files[i].label = int64(labels[e.label])
	}
	return nil
}

func (s *source) path(key string) string { return filepath.Join(s.dir, filepath.FromSlash(key)) }

// list returns the keys of a folder's folders and images, sorted by name.
func (s *source) list(folder string) (folders, images []string, err error) {
	entries, err := os.ReadDir(s.path(folder))
	if err != nil {
		return nil, nil, err
	}
	for _, e := range entries {
		name, mode := e.Name(), e.Type()
		if table.IsLitter(name) {
			continue
		}
		// An image that cannot be decoded here is listed too: to skip it would lose a sample.
		key := path.Join(folder, name)
		isImage, _ := imagefile.ByName(name)
		if mode&fs.ModeSymlink != 0 {
			if info, err := os.Stat(s.path(key)); err == nil {
				mode = info.Mode()
			} else if isImage || path.Ext(name) == "" {
				return nil, nil, fmt.Errorf("broken link: %w", err)
			}
		}
		if mode.IsDir() {
			folders = append(folders, key)
		} else if isImage && mode.IsRegular() {
			images = append(images, key)
		} else {
			s.others.Add(name)
		}
	}
	return folders, images, nil
}

func (s *source) add(keys []string, label int64) {
	for _, key := range keys {
		s.files = append(s.files, entry{key, label})
	}
}

// walk adds the images at any depth under a folder, which lies in parents.
func (s *source) walk(folder string, label int64, parents []fs.FileInfo) error {
	info, err := os.Stat(s.path(folder))
	if err != nil {
		return err
	}
	if slices.ContainsFunc(parents, func(p fs.FileInfo) bool { return os.SameFile(p, info) }) {
		return fmt.Errorf("%s: a link leads back to a folder that holds it", s.path(folder))
	}
	folders, images, err := s.list(folder)
	if err != nil {
		return err
	}
	if len(parents) == 0 && len(images) == 0 && len(folders) > 1 && slices.Contains([]string{"train", "training"}, strings.ToLower(folder)) {
		return fmt.Errorf("%s: %q is a split with classes of its own, not a class; import %s by itself", s.dir, folder, s.path(folder))
	}
	s.add(images, label)
	for _, inner := range folders {
		if err := s.walk(inner, label, append(parents, info)); err != nil {
			return err
		}
	}
	return nil
}

// inspect returns the field that holds all the images.
func (s *source) inspect() (field format.Field, err error) {
	var (
		sound            []entry
		encoded, decoded int64
	)
	for _, e := range s.files {
		f, err := os.Open(s.path(e.key))
		if err != nil {
			return field, err
		}
		l, err := imagefile.Inspect(f)
		size, _ := f.Seek(0, io.SeekEnd) // it is only for a note
		f.Close()
		if err != nil {
			if err := s.undecodable(e, err); err != nil {
				return field, err
			}
			continue
		}
		imagefile.Widen(&field, l.DType, l.Height, l.Width, l.Channels)
		sound = append(sound, e)
		encoded += size
		decoded += int64(l.Height * l.Width * l.Channels * l.DType.Size())
	}
	if s.files = sound; len(sound) == 0 {
		return field, fmt.Errorf("%s: none of the images can be decoded; --keep-encoded stores them as they are", s.dir)
	}
	// Less growth than this is not worth a word.
	const growth, leastSize = 3, 100_000
	if decoded > growth*encoded && decoded > leastSize {
		s.notef("decoding makes %s of %s of images; --keep-encoded stores the files as they are", printable.Size(decoded), printable.Size(encoded))
	}
	return field, nil
}

// undecodable returns the error for an image, or nil if it is to be skipped.
func (s *source) undecodable(e entry, err error) error {
	if s.opts.SkipBad {
		s.notef("--skip-bad left out %s: %v", e.key, err)
		return nil
	}
	return fmt.Errorf("%s: %w; leave such files out with --skip-bad, or store all files as they are with --keep-encoded", s.path(e.key), err)
}

func (s *source) Next() (string, format.Sample, error) {
	for s.next < len(s.files) {
		e := s.files[s.next]
		image, skip, err := s.read(e)
		if err != nil {
			return "", nil, err
		}
		if s.next++; skip {
			continue
		}
		sample := format.Sample{"image": image}
		if len(s.schema) > 1 {
			sample["label"] = tensor.Scalar(e.label)
		}
		return e.key, sample, nil
	}
	return "", nil, io.EOF
}

func (s *source) read(e entry) (image tensor.Tensor, skip bool, err error) {
	if info, err := os.Stat(s.path(e.key)); err == nil && info.Size() > kv.MaxValueSize {
		return image, false, fmt.Errorf("%s: %w", s.path(e.key), &kv.LimitError{What: "file size", Size: info.Size(), Limit: kv.MaxValueSize})
	}
	data, err := os.ReadFile(s.path(e.key))
	if err != nil {
		return image, false, err
	}
	if _, decodes := imagefile.ByName(e.key); !s.opts.KeepEncoded || s.opts.SkipBad && decodes {
		if image, err = imagefile.Decode(data); err != nil {
			return image, true, s.undecodable(e, err)
		}
	}
	if s.opts.KeepEncoded {
		return tensor.Blob(data), false, nil
	}
	if err := s.schema[0].Check(image); err != nil {
		return image, false, fmt.Errorf("%s changed while it was read: %w", s.path(e.key), err)
	}
	return image, false, nil
}

func (s *source) Len() int {
	if s.opts.SkipBad {
		return -1
	}
	return len(s.files)
}

func (s *source) Schema() format.Schema       { return s.schema }
func (s *source) Metadata() map[string]string { return s.metadata }
func (s *source) Notes() []string             { return s.notes }
func (s *source) Close() error                { return nil }
