package record

// Pick names a row of one of several Columns.
type Pick struct{ Column, Row int }

// AppendRows adds copies of rows of other Columns of the same field.
func (c *Column) AppendRows(from []*Column, picks []Pick) {
	switch {
	case c.size >= 0:
		to := c.extend(len(picks) * c.size)
		for i, p := range picks {
			copy(to[i*c.size:][:c.size], from[p.Column].data[p.Row*c.size:])
		}
		c.rows += len(picks)
	case len(c.Shape) == 1 && c.DType.Size() > 0:
		c.appendVectors(from, picks)
	default:
		for _, p := range picks {
			c.appendRow(from[p.Column], p.Row)
		}
	}
}

// appendVectors is appendRow for the commonest ragged field: numbers on one axis.
func (c *Column) appendVectors(from []*Column, picks []Pick) {
	width := c.DType.Size()
	for _, p := range picks {
		source := from[p.Column]
		start, end := source.offsets[p.Row], source.offsets[p.Row+1]
		c.beginRagged(end - start)
		c.rows++
		copy(c.extend((end-start)*width), source.data[start*width:])
	}
}

// appendRow adds one row to a field whose size varies.
func (c *Column) appendRow(from *Column, i int) {
	p, count := from.place(i), from.offsets[i+1]-from.offsets[i]
	c.addOffset(count)
	c.rows++
	if c.IsOpen() {
		clear(c.extend(-len(c.data) & 7)) // aligns the row for any dtype
		c.places = append(c.places, place{p.dtype, len(c.data), len(c.dims), len(c.items), p.size, p.rank})
	}
	c.dims = append(c.dims, from.dims[p.dim:p.dim+p.rank]...)
	if p.dtype.IsVariable() {
		if c.IsOpen() || c.rows == 1 {
			c.items = append(c.items, len(c.data))
		}
		for _, end := range from.items[p.item+1:][:count] {
			c.items = append(c.items, len(c.data)+end-p.data)
		}
	}
	copy(c.extend(p.size), from.data[p.data:])
}
