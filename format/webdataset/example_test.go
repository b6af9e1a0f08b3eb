package webdataset_test

import (
	"errors"
	"fmt"
	"io"
	"log"

	"github.com/larderdb/larder/format/webdataset"
)

// The files cat/0001.jpg and cat/0001.cls are one sample. The image stays encoded.
func Example() {
	samples, err := webdataset.Open("train-000000.tar", webdataset.ReadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer samples.Close()
	for {
		key, sample, err := samples.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			log.Fatal(err)
		}
		fmt.Println(key, sample["cls"], len(sample["jpg"].Bytes()))
	}
}
