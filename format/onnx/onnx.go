// Package onnx reads and writes ONNX tensors: a TensorProto by itself, or the
// initializers of a model's main graph. It does not look at operators.
//
// External data is read only from inside the model's folder. Both directions
// stream. An open file is not safe for concurrent use, and the rows that an array
// returns are valid until its next read.
package onnx

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/files/filetype"
)

// Sniff reports whether a file that starts with head looks like an ONNX model
// or tensor. ONNX has no signature, so try other formats first.
func Sniff(head []byte) bool {
	m := wholeFile(arrayio.NewFile(bytes.NewReader(head), int64(len(head))))
	first, err := m.next()
	if err != nil {
		return false
	}
	f := first
	for err == nil && f.number == tensorDims {
		f, err = m.next()
	}
	// The field after these may be longer than head.
	if f.isVarint(tensorType) {
		after, _ := m.next()
		return err == nil && f.value > 0 && f.value < 32 && after.number > tensorType && after.number <= tensorMetadata
	}
	return first.isVarint(modelIRVersion) && first.value > 0 && first.value < 64 &&
		(f.isBytes(modelProducer) || f.isBytes(modelProducerVersion) || f.isBytes(modelGraph) || f.isBytes(modelOpset))
}

// Open opens a model or a TensorProto, whichever its content shows it to be. An
// initializer that cannot be read has no dtype, and its Rows says why.
func Open(path string) (format.Archive, error) {
	return arrayio.Open(path, func(archive *arrayio.Archive, file arrayio.File) error {
		head, err := file.Head()
		if err != nil {
			return err
		}
		if filetype.Download(head) != nil {
			return filetype.NotA("an ONNX file", head)
		}
		r := reader{archive: archive, file: file, external: &folder{path: filepath.Dir(path)}}
		archive.OnClose(r.external)
		isTensor, isModel := false, false
		err = wholeFile(file).each(func(f field) error {
			isTensor, isModel = isTensor || f.isVarint(tensorType), isModel || f.isBytes(modelGraph)
			return nil
		})
		switch {
		case err != nil && Sniff(head):
			return err
		case err == nil && isTensor:
			return r.addSingle()
		case err == nil && isModel:
			return r.addModel()
		}
		return filetype.NotA("an ONNX model or tensor", head)
	})
}

type reader struct {
	archive  *arrayio.Archive
	file     arrayio.File
	external *folder
	producer string
	metadata arrayio.MetadataCount
}

func (r *reader) addSingle() error {
	t, err := parseTensor(wholeFile(r.file), &r.metadata)
	if err != nil {
		return err
	}
	maps.Copy(r.archive.Meta, t.metadata)
	info, read, err := r.locate(t)
	if err != nil {
		return arrayio.Named(t.name, err)
	}
	return r.archive.Add(info, nil, read)
}

func (r *reader) addModel() error {
	var producer, version string
	model := wholeFile(r.file)
	err := model.each(func(f field) (err error) {
		switch {
		case f.isBytes(modelProducer):
			producer, err = model.text(f)
		case f.isBytes(modelProducerVersion):
			version, err = model.text(f)
		case f.isBytes(modelMetadata):
			err = model.entry(f, r.archive.Meta, &r.metadata)
		}
		return err
	})
	if err != nil {
		return err
	}
	r.producer = strings.TrimSpace(producer + " " + version)
	err = wholeFile(r.file).each(func(f field) error {
		if !f.isBytes(modelGraph) {
			return nil
		}
		return r.addGraph(model.open(f))
	})
	if err == nil && len(r.archive.Arrays()) == 0 {
		err = errors.New("the model has no initializers")
	}
	return err
}

func (r *reader) addGraph(graph *message) error {
	return graph.each(func(f field) error {
		switch {
		case f.isBytes(graphInitializer):
			return r.addInitializer(graph.open(f), nil)
		case f.isBytes(graphSparse):
			return graph.open(f).each(func(f field) error {
				if !f.isBytes(sparseValues) {
					return nil
				}
				return r.addInitializer(graph.open(f), errors.New("it is sparse, and Larder holds dense tensors"))
			})
		}
		return nil
	})
}

// addInitializer adds a tensor, as unreadable if there is a cause.
func (r *reader) addInitializer(m *message, cause error) error {
	t, err := parseTensor(m, &r.metadata)
	if err != nil {
		return fmt.Errorf("initializer %d: %w", len(r.archive.Arrays()), err)
	}
	if cause != nil {
		return r.archive.AddUnreadable(t.name, cause)
	}
	info, read, cause := r.locate(t)
	if cause != nil {
		return r.archive.AddUnreadable(t.name, cause)
	}
	return r.archive.Add(info, t.metadata, read)
}
