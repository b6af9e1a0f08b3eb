package record

// AppendRow adds a copy of row i of another Column of the same field.
func (c *Column) AppendRow(from *Column, i int) {
	if c.size >= 0 {
		copy(c.extend(c.size), from.data[i*c.size:])
		c.rows++
		return
	}
	if c.rows == 0 {
		c.offsets = append(c.offsets[:0], 0)
	}
	p, count := from.place(i), from.offsets[i+1]-from.offsets[i]
	c.offsets = append(c.offsets, c.offsets[c.rows]+count)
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
