package npy

import (
	"slices"

	"github.com/larderdb/larder/internal/files/arrayio"
)

// fortran shows an array in Fortran order as if it were in C order.
//
// In the file, a row's items are as far apart as the array has rows, so each
// read is a pass over the whole array. It therefore reads a band of many rows at
// a time.
type fortran struct {
	data          arrayio.Data
	shape         []int
	rows, columns int64 // the first dimension, and the product of the others
	itemSize      int64
	bandSize      int64

	band     []byte // rows from to to, still column by column
	from, to int64
}

func newFortran(data arrayio.Data, shape []int, itemSize int) *fortran {
	return &fortran{
		data: data, shape: shape, itemSize: int64(itemSize), bandSize: 64 << 20,
		rows: int64(shape[0]), columns: int64(arrayio.RowLen(shape)),
	}
}

// Append implements [arrayio.Data] for runs of whole items.
func (f *fortran) Append(dst []byte, offset, n int64) ([]byte, error) {
	if n == 0 {
		return dst, nil
	}
	for item, end := offset/f.itemSize, (offset+n)/f.itemSize; item < end; {
		row, column := item/f.columns, item%f.columns
		if row < f.from || row >= f.to {
			if err := f.load(row); err != nil {
				return nil, err
			}
		}
		// Whole rows go many at a time, since a column's items share cache lines.
		rows, columns := int64(1), min(f.columns-column, end-item)
		if columns == f.columns {
			rows = min((end-item)/f.columns, f.to-row, 64)
		}
		dst = f.appendBlock(dst, row, rows, column, columns)
		item += rows * columns
	}
	if offset+n == f.rows*f.columns*f.itemSize {
		f.band, f.from, f.to = nil, 0, 0
	}
	return dst, nil
}

func (f *fortran) appendBlock(dst []byte, row, rows, column, columns int64) []byte {
	start, size := len(dst), f.itemSize
	dst = slices.Grow(dst, int(rows*columns*size))[:start+int(rows*columns*size)]
	for c := range columns {
		in := f.band[(f.place(column+c)*(f.to-f.from)+row-f.from)*size:]
		out := dst[int64(start)+c*size:]
		for r := range rows {
			copy(out[r*columns*size:], in[r*size:(r+1)*size])
		}
	}
	return dst
}

// place returns the position in Fortran order of a column counted in C order.
func (f *fortran) place(column int64) (place int64) {
	for _, d := range slices.Backward(f.shape[1:]) {
		place, column = place*int64(d)+column%int64(d), column/int64(d)
	}
	return place
}

// load reads the band that starts at a row.
func (f *fortran) load(row int64) (err error) {
	rows := min(max(f.bandSize/(f.columns*f.itemSize), 1), f.rows-row)
	run, stride := rows*f.itemSize, f.rows*f.itemSize
	// Where columns are short, one read of many is cheaper than a read of each.
	group := int64(1)
	if stride-run < 4096 {
		group = max((1<<20)/stride, 1)
	}
	var span []byte
	f.band, f.from, f.to = f.band[:0], 0, 0
	for c := int64(0); c < f.columns; c += group {
		n := min(group, f.columns-c)
		if span, err = f.data.Append(span[:0], c*stride+row*f.itemSize, (n-1)*stride+run); err != nil {
			return err
		}
		for i := range n {
			f.band = append(f.band, span[i*stride:][:run]...)
		}
	}
	f.from, f.to = row, row+rows
	return nil
}
