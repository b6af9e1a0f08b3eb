package record

// SetMemory empties a Column whose rows have one size, and has it keep the next ones
// in memory for as long as they fit. With nil it goes back to memory of its own.
// It reports whether the Column is of that kind.
func (c *Column) SetMemory(memory []byte) bool {
	if c.size < 0 {
		return false
	}
	c.data, c.rows = memory[:0:len(memory)], 0
	return true
}
