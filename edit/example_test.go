package edit_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

func Example() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "digits")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)

	// A writer that leaves a shard for each record.
	w, err := writer.Open(folder, kv.Create, writer.Shards("worker", 1))
	if err != nil {
		log.Fatal(err)
	}
	for i := range 10 {
		if err := w.Put(fmt.Sprint("digit/", i), writer.Sample{"label": tensor.Scalar(uint8(i))}); err != nil {
			log.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		log.Fatal(err)
	}

	compacted, err := edit.Compact(ctx, folder)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(compacted.Retired), "shards became", len(compacted.Made))

	deleted, err := edit.Delete(ctx, folder, edit.Where(reader.Where("label", ">=", 8)))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(deleted.Records, "records deleted")

	relabel := func(format.Record) (format.Sample, error) {
		return format.Sample{"label": tensor.Scalar(uint8(7))}, nil
	}
	updated, err := edit.UpdateFunc(ctx, folder, relabel, edit.Keys("digit/1", "digit/9"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(updated.Records, "updated, and not found:", updated.Missing)
	// Output:
	// 10 shards became 1
	// 2 records deleted
	// 1 updated, and not found: [digit/9]
}
