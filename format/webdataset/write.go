package webdataset

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/npy"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/files/saveopts"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/kv"
)

// Write writes a file named KEY.FIELD for each value. Unless the field's name has
// an extension that suits it, an integer adds ".cls", a string ".txt", and any other
// value but bytes ".npy". Bytes add ".png", ".jpg" or ".flac" if the first sample's are
// such a file. A scalar has no file where FIELD.valid is false.
//
// A sample with no key gets its number. What WebDataset or a file system would
// misread in a key, such as a dot, is spelled %XX. The schema and the metadata go
// into a comment, which other programs ignore. The format has no compression.
func Write(w io.Writer, src format.Source, opts format.Options) error {
	src, err := saveopts.Source(src, opts)
	if err != nil {
		return err
	}
	out := &writer{tar: tar.NewWriter(w), opts: opts}
	keyed := &keyedSource{Source: src}
	err = table.Each(keyed, opts, func(row []tensor.Tensor) error {
		if out.samples == 0 {
			out.about.Numbered = keyed.key == ""
			if err := out.begin(src, row); err != nil {
				return err
			}
		}
		return out.writeSample(keyed.key, row)
	})
	if err == nil && out.samples == 0 {
		err = out.begin(src, make([]tensor.Tensor, len(src.Schema())))
	}
	if err != nil {
		return err
	}
	return out.tar.Close()
}

// keyedSource remembers the key of the last sample.
type keyedSource struct {
	format.Source
	key string
}

func (s *keyedSource) Next() (_ string, sample format.Sample, err error) {
	s.key, sample, err = s.Source.Next()
	return s.key, sample, err
}

// output is a field that becomes a file in each sample.
type output struct {
	name, suffix string
	// at is its place in the schema, and maskAt that of its mask, or -1.
	at, maskAt int
}

type writer struct {
	tar      *tar.Writer
	opts     format.Options
	about    description
	outputs  []output
	samples  int
	lastStem string
	buf      bytes.Buffer
}

// begin names the outputs after the schema and the first row, and writes the description.
func (w *writer) begin(src format.Source, first []tensor.Tensor) error {
	schema := src.Schema()
	if len(schema) > maxFields {
		return &kv.LimitError{What: "field count", Size: int64(len(schema)), Limit: maxFields}
	}
	masks, isMask := make([]int, len(schema)), map[int]bool{}
	for at, f := range schema {
		masks[at] = -1
		// Only a scalar comes back in its own shape from a file that is not there.
		scalar := !f.IsOpen() && len(f.Shape) == 0 && !strings.HasSuffix(f.Name, table.MaskSuffix)
		if i := schema.Index(f.Name + table.MaskSuffix); scalar && i >= 0 && schema[i].DType == tensor.Bool && len(schema[i].Shape) == 0 {
			masks[at], isMask[i] = i, true
		}
	}
	w.about.Metadata = table.Metadata(src, w.opts)
	nameOf := map[string]string{}
	for at, f := range schema {
		if isMask[at] {
			continue
		}
		suffix := suffixOf(f, first[at])
		if other, taken := nameOf[strings.ToLower(suffix)]; taken {
			return fmt.Errorf("fields %q and %q would both be files that end in .%s; leave one out with --fields", other, f.Name, suffix)
		}
		nameOf[strings.ToLower(suffix)] = f.Name
		w.about.Fields = append(w.about.Fields, describedField{f, strings.ToLower(suffix), masks[at] >= 0})
		w.outputs = append(w.outputs, output{f.Name, suffix, at, masks[at]})
	}
	header, err := w.about.header()
	if err := cmp.Or(err, arrayio.CheckMetadata(w.about.Metadata)); err != nil {
		return err
	}
	return w.tar.WriteHeader(header)
}

// mediaExtensions are those that loaders need in order to decode a file, by its first bytes.
var mediaExtensions = map[string]string{"\x89PNG\r\n": ".png", "\xff\xd8\xff": ".jpg", "fLaC": ".flac"}

// mediaNames matches the name of a field that has such an extension, or any other.
var mediaNames = regexp.MustCompile(`(?i)\.|^(png|jpe?g|flac)$`)

// suffixOf returns what follows the key in the names of a field's files.
func suffixOf(f format.Field, first tensor.Tensor) string {
	want, extension := asArray, ".npy"
	switch {
	case f.IsOpen() || len(f.Shape) > 0:
	case f.DType == tensor.Bytes:
		want, extension = asBytes, ".bin"
	case f.DType == tensor.String:
		want, extension = asText, ".txt"
	case f.DType.IsInteger() && f.DType != tensor.Uint64:
		want, extension = asInteger, ".cls"
	}
	suffix := escape(f.Name, "/")
	if encodingOf(strings.ToLower(suffix)) != want {
		return suffix + extension
	}
	for start, extension := range mediaExtensions {
		if want == asBytes && bytes.HasPrefix(first.Bytes(), []byte(start)) && !mediaNames.MatchString(suffix) {
			return suffix + extension
		}
	}
	return suffix
}

func (w *writer) writeSample(key string, row []tensor.Tensor) error {
	stem := w.about.stem(key, w.samples)
	if stem == w.lastStem {
		return fmt.Errorf("the record before it has the key %.200q too, and WebDataset would take them for one", cmp.Or(key, stem))
	}
	w.lastStem = stem
	w.samples++
	size, files := 0, 0
	for _, o := range w.outputs {
		if o.maskAt >= 0 && row[o.maskAt].Bytes()[0] == 0 {
			continue
		}
		data, err := w.encode(encodingOf(strings.ToLower(o.suffix)), row[o.at])
		if err != nil {
			return fmt.Errorf("field %q: %w", o.name, err)
		}
		if size += len(data); size > maxSampleSize {
			return &kv.LimitError{What: "sample size", Size: int64(size), Limit: maxSampleSize}
		}
		if err := w.tar.WriteHeader(&tar.Header{Name: stem + "." + o.suffix, Size: int64(len(data)), Mode: 0o644}); err != nil {
			return err
		}
		if _, err := w.tar.Write(data); err != nil {
			return err
		}
		files++
	}
	if files == 0 {
		return errors.New("all its values are missing, and a sample needs a file; --key FIELD gives it one")
	}
	return nil
}

// encode returns a file's bytes, which are valid until the next call.
func (w *writer) encode(e encoding, t tensor.Tensor) ([]byte, error) {
	w.buf.Reset()
	switch e {
	case asArray:
		err := npy.Write(&w.buf, []format.Array{format.ArrayOf("", t, nil)}, format.Options{})
		return w.buf.Bytes(), err
	case asInteger:
		wide, err := t.Convert(tensor.Int64)
		if err != nil {
			return nil, err
		}
		n, err := tensor.Value[int64](wide)
		fmt.Fprint(&w.buf, n)
		return w.buf.Bytes(), err
	}
	return t.Bytes(), nil
}
