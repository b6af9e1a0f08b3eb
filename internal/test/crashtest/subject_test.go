package crashtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/larderdb/larder/backends"
	_ "github.com/larderdb/larder/backends/csvfile"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// A record is known by a number, from which its key and value follow.
func keyOf(id int) string { return strconv.Itoa(id) }

func valueOf(id int) []byte { return bytes.Repeat(fmt.Appendf(nil, "sg\x01\x00%d\n", id), id%7) }

func identify(key string, value []byte) (int, error) {
	id, err := strconv.Atoi(key)
	if err != nil || !bytes.Equal(value, valueOf(id)) {
		return 0, fmt.Errorf("%w: key %q has value %q", errMisread, key, value)
	}
	return id, nil
}

var errMisread = errors.New("misread")

type appender interface {
	put(ids []int) error
	Flush() error
	Close() error
}

// subject is a kind of store under test.
type subject struct {
	name string
	// plain stores have no checksums, so they cannot tell garbage from records.
	plain, folder bool
	open          func(root string, mode kv.Mode, overwrite bool) (appender, error)
	read          func(root string) ([]int, error)
}

func subjects() []subject {
	return []subject{
		storeSubject("checked.bin", true), storeSubject("checked.csv", true),
		storeSubject("plain.bin", false), storeSubject("plain.csv", false),
		datasetSubject("dataset.bin", false, writer.Level(1)),
		datasetSubject("binfile-shards", true, writer.Shards("w", 700)),
		datasetSubject("csv-shards", true, writer.Shards("w", 700), writer.Backend("csv")),
	}
}

type storeAppender struct{ kv.Writer }

func (a storeAppender) put(ids []int) error {
	var records []kv.Record
	for _, id := range ids {
		records = append(records, kv.Record{Key: []byte(keyOf(id)), Value: valueOf(id)})
	}
	return a.WriteBatch(records)
}

func storeSubject(name string, checked bool) subject {
	return subject{
		name: name, plain: !checked,
		open: func(root string, mode kv.Mode, overwrite bool) (appender, error) {
			opts := kv.WriteOptions{Checked: checked, Overwrite: overwrite, BufferSize: 150}
			w, err := backends.OpenWriter(context.Background(), root+"/"+name, mode, backends.WriteOptions{WriteOptions: opts})
			return storeAppender{w}, err
		},
		read: func(root string) (ids []int, err error) {
			r, err := backends.OpenReader(context.Background(), root+"/"+name, backends.ReadOptions{})
			if err != nil {
				return nil, err
			}
			defer r.Close()
			for record, err := range r.Scan(nil) {
				var id int
				var value []byte
				if err == nil {
					id, err = identify(string(record.Key), record.Value)
				}
				if err == nil {
					value, err = r.Get(record.Key)
				}
				if err == nil {
					_, err = identify(string(record.Key), value)
				}
				if err != nil {
					return nil, err
				}
				ids = append(ids, id)
			}
			return ids, nil
		},
	}
}

type datasetAppender struct{ *writer.Writer }

func (a datasetAppender) put(ids []int) error {
	var records []writer.Record
	for _, id := range ids {
		records = append(records, writer.Record{Key: keyOf(id), Sample: writer.Sample{"v": tensor.New(valueOf(id), len(valueOf(id)))}})
	}
	return a.PutBatch(records)
}

var schema = writer.Schema(format.Schema{{Name: "v", DType: tensor.Uint8, Shape: []int{format.Ragged}}})

func datasetSubject(name string, folder bool, options ...writer.Option) subject {
	options = append(options, schema, writer.Metadata(map[string]string{"about": "crashes"}))
	return subject{
		name: name, folder: folder,
		open: func(root string, mode kv.Mode, overwrite bool) (appender, error) {
			options := slices.Clone(options)
			if overwrite {
				options = append(options, writer.Overwrite())
			}
			w, err := writer.Open(root+"/"+name, mode, options...)
			return datasetAppender{w}, err
		},
		read: func(root string) (ids []int, err error) {
			ds, err := reader.Open(root + "/" + name)
			if err != nil {
				return nil, err
			}
			defer ds.Close()
			for record, err := range ds.Scan("") {
				var id int
				if err == nil {
					id, err = identify(record.Key, record.Sample["v"].Bytes())
				}
				if err != nil {
					return nil, err
				}
				ids = append(ids, id)
			}
			return ids, nil
		},
	}
}
