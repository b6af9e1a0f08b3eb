package tfrecord_test

import (
	"fmt"
	"log"

	"github.com/larderdb/larder/format/tfrecord"
)

// Opening a file checks all of it, and settles a field for each feature.
func Example() {
	examples, err := tfrecord.Open("train.tfrecord", tfrecord.ReadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer examples.Close()
	_, first, err := examples.Next()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(examples.Schema(), first["label"])
}
