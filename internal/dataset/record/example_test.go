package record_test

import (
	"fmt"
	"log"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/record"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	schema := format.Schema{
		{Name: "x", DType: tensor.Uint8, Shape: []int{format.Ragged}},
		{Name: "y", DType: tensor.Uint8},
	}
	definition, err := record.Train(schema, nil, 0, map[string]string{"x": "delta+sparse"})
	check(err)
	book, err := record.NewCodebook(schema)
	check(err)
	book, err = book.With(1, definition)
	check(err)

	encoder, err := book.NewEncoder(1)
	check(err)
	payload, err := encoder.Append(nil, format.Sample{
		"x": tensor.New([]uint8{7, 7, 7, 7, 7, 7, 9, 9, 9, 9}),
		"y": tensor.Scalar(uint8(3)),
	})
	check(err)
	fmt.Printf("% x\n% x\n", definition, payload)

	decoder, err := book.NewDecoder(nil)
	check(err)
	columns := decoder.NewColumns()
	check(decoder.Decode(payload, columns))
	check(decoder.Decode(payload, columns))
	fmt.Printf("%v %v %d\n", columns[0].Values(), columns[0].Offsets(), columns[1].Bytes())
	// Output:
	// 04 01 00 05 00 00
	// 01 0a 04 41 00 07 02 03
	// uint8[20] [0 10 20] [3 3]
}
