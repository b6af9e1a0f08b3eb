package reader_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// One record in ten is of class 1, and the view has as many of each class.
func ExampleBalance() {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	w, err := writer.Open(filepath.Join(dir, "train.bin"), kv.Create)
	must(err)
	for i := range 1000 {
		must(w.Put(fmt.Sprint(i), writer.Sample{"label": tensor.Scalar(uint8(i % 10 / 9))}))
	}
	must(w.Close())

	ctx := context.Background()
	ds, err := reader.Open(filepath.Join(dir, "train.bin"))
	must(err)
	defer ds.Close()
	train, _, err := reader.Split(ctx, ds, 0.1, 0)
	must(err)
	balanced, err := reader.Balance(ctx, train, "label", reader.MixOptions{Length: 600})
	must(err)

	var counts [2]int
	for batch, err := range balanced.Batches(ctx, reader.BatchOptions{Size: 64, Shuffle: true}) {
		must(err)
		for _, label := range batch.Field("label").Bytes() {
			counts[label]++
		}
	}
	fmt.Println(counts)
	// Output: [300 300]
}
