package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/larderdb/larder/internal/files/arrayio"
)

// folder reads external data. It keeps one file open at a time, since a model
// may have a file for each of thousands of tensors.
type folder struct {
	path string
	name string
	file *os.File
	size int64
}

// open opens a file in the folder. os.Root refuses a link that leads out of it.
func (d *folder) open(name string) (arrayio.File, error) {
	if d.file != nil && d.name == name {
		return arrayio.NewFile(d.file, d.size), nil
	}
	if !filepath.IsLocal(name) {
		return arrayio.File{}, errors.New("it is not inside the model's folder")
	}
	root, err := os.OpenRoot(d.path)
	if err != nil {
		return arrayio.File{}, err
	}
	defer root.Close()
	info, err := root.Stat(name)
	if err != nil {
		return arrayio.File{}, fmt.Errorf("it must be a file inside the model's folder, and no link out of it: %w", errors.Unwrap(err))
	}
	if !info.Mode().IsRegular() {
		return arrayio.File{}, errors.New("it is not a regular file")
	}
	d.Close()
	if d.file, err = root.Open(name); err != nil {
		return arrayio.File{}, err
	}
	d.name, d.size = name, info.Size()
	return arrayio.NewFile(d.file, d.size), nil
}

func (d *folder) Close() error {
	f := d.file
	if d.file = nil; f == nil {
		return nil
	}
	return f.Close()
}

// locate returns the size bytes that a tensor's external_data points to.
func (d *folder) locate(entries map[string]string, size int64) (arrayio.Data, error) {
	data := externalData{folder: d, name: filepath.FromSlash(entries["location"]), size: size}
	var err error
	if data.offset, err = strconv.ParseInt(cmp.Or(entries["offset"], "0"), 10, 64); err != nil {
		return nil, fmt.Errorf("the offset of its external data, %.40q, is not a number", entries["offset"])
	}
	if length := entries["length"]; length != "" && length != strconv.FormatInt(size, 10) {
		return nil, fmt.Errorf("it takes %d bytes, but the length of its external data is %.40q", size, length)
	}
	_, err = data.Append(nil, 0, 0)
	return data, err
}

type externalData struct {
	folder       *folder
	name         string
	offset, size int64
}

func (e externalData) Append(dst []byte, offset, n int64) ([]byte, error) {
	file, err := e.folder.open(e.name)
	if err == nil {
		file, err = file.Part("the tensor", e.offset, e.size)
	}
	if err != nil {
		return nil, fmt.Errorf("external data %.200q: %w", e.name, err)
	}
	return file.Append(dst, offset, n)
}
