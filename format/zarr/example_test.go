package zarr_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/format/zarr"
)

// A folder's arrays are described without being read.
func Example() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "train.zarr")
	images := format.ArrayOf("images", tensor.New(make([]uint8, 100*28*28), 100, 28, 28), nil)
	if err := zarr.Write(path, []format.Array{images}, format.Options{Level: 3}); err != nil {
		log.Fatal(err)
	}

	folder, err := zarr.Open(path, zarr.ReadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer folder.Close()
	info := format.InfoOf(folder.Arrays()[0])
	fmt.Println(info.Name, info.DType, info.Shape)
	// Output: images uint8 [100 28 28]
}
