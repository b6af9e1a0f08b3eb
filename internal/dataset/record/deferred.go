package record

// Start is like [Decoder.Decode], but may put off the decoding of fields that
// are faster to decode many at a time. It copies what it still needs of the
// payload. Call [Finish] before reading the columns.
func (d *Decoder) Start(payload []byte, columns []Column) error {
	return d.Decode(payload, columns)
}

// Finish decodes what [Decoder.Start] has put off. If that fails it returns the
// row at fault, and the columns must be reset.
func Finish(columns []Column) (row int, err error) {
	return 0, nil
}
