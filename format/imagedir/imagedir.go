// Package imagedir reads a folder that has a folder of PNG and JPEG files for
// each class.
//
// A sample has the fields "image" and "label", and the file's path inside the
// folder is its key. Classes are numbered from 0 in the order of their names,
// which the metadata "classes" lists as JSON. Images that lie in the folder
// itself, with no class folders beside them, have no label.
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
	"github.com/larderdb/larder/kv"
)

// ReadOptions say how to read the images. The zero value decodes them.
type ReadOptions struct {
	// KeepEncoded gives each file's bytes instead of height x width x channels.
	KeepEncoded bool
}

// otherImages are the extensions of images that cannot be decoded here. To skip
// them like stray files would lose samples.
var otherImages = []string{".avif", ".bmp", ".gif", ".heic", ".jp2", ".pbm", ".pgm", ".ppm", ".tif", ".tiff", ".webp"}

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
}

// Open lists the folder and reads the header of each image, to settle the schema.
func Open(dir string, opts ReadOptions) (format.Source, error) {
	s := &source{dir: dir, opts: opts, metadata: map[string]string{}}
	folders, loose, err := s.list(".")
	if err != nil {
		return nil, err
	}
	for label, class := range folders {
		if err := s.walk(class, int64(label), nil); err != nil {
			return nil, err
		}
	}
	labelled := len(s.files) > 0
	if !labelled {
		s.add(loose, 0)
	}
	if len(s.files) == 0 {
		return nil, fmt.Errorf("%s: no PNG or JPEG files in the folder or in its class folders; to import files of another kind, name the files", dir)
	}
	image := format.Field{Name: "image", DType: tensor.Bytes}
	if !opts.KeepEncoded {
		if image, err = s.inspect(); err != nil {
			return nil, err
		}
	}
	s.schema = format.Schema{image}
	if labelled {
		classes, _ := json.Marshal(folders)
		s.metadata["classes"] = string(classes)
		s.schema = append(s.schema, format.Field{Name: "label", DType: tensor.Int64})
	}
	return s, nil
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
		if strings.HasPrefix(name, ".") || name == "__MACOSX" || name == "__pycache__" || name == "@eaDir" {
			continue
		}
		key, ext := path.Join(folder, name), strings.ToLower(path.Ext(name))
		isImage := slices.Contains([]string{".png", ".jpg", ".jpeg", ".jpe", ".jfif"}, ext) || slices.Contains(otherImages, ext)
		if mode&fs.ModeSymlink != 0 {
			if info, err := os.Stat(s.path(key)); err == nil {
				mode = info.Mode()
			} else if isImage || ext == "" {
				return nil, nil, fmt.Errorf("broken link: %w", err)
			}
		}
		if mode.IsDir() {
			folders = append(folders, key)
		} else if isImage && mode.IsRegular() {
			images = append(images, key)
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

func (s *source) inspect() (field format.Field, err error) {
	for _, e := range s.files {
		f, err := os.Open(s.path(e.key))
		if err != nil {
			return field, err
		}
		l, err := imagefile.Inspect(f)
		f.Close()
		if err != nil {
			return field, s.undecodable(e, err)
		}
		imagefile.Widen(&field, l.DType, l.Height, l.Width, l.Channels)
	}
	return field, nil
}

func (s *source) undecodable(e entry, err error) error {
	return fmt.Errorf("%s: %w; remove the file, or store all files as they are with --keep-encoded", s.path(e.key), err)
}

func (s *source) Next() (string, format.Sample, error) {
	if s.next >= len(s.files) {
		return "", nil, io.EOF
	}
	e := s.files[s.next]
	if info, err := os.Stat(s.path(e.key)); err == nil && info.Size() > kv.MaxValueSize {
		return "", nil, fmt.Errorf("%s: %w", s.path(e.key), &kv.LimitError{What: "file size", Size: info.Size(), Limit: kv.MaxValueSize})
	}
	data, err := os.ReadFile(s.path(e.key))
	if err != nil {
		return "", nil, err
	}
	image := tensor.Blob(data)
	if !s.opts.KeepEncoded {
		if image, err = imagefile.Decode(data); err != nil {
			return "", nil, s.undecodable(e, err)
		}
		if err := s.schema[0].Check(image); err != nil {
			return "", nil, fmt.Errorf("%s changed while it was read: %w", s.path(e.key), err)
		}
	}
	sample := format.Sample{"image": image}
	if len(s.schema) > 1 {
		sample["label"] = tensor.Scalar(e.label)
	}
	s.next++
	return e.key, sample, nil
}

func (s *source) Schema() format.Schema       { return s.schema }
func (s *source) Metadata() map[string]string { return s.metadata }
func (s *source) Len() int                    { return len(s.files) }
func (s *source) Close() error                { return nil }
