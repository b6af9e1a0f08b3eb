// Package wire walks protocol buffer messages that are held in memory.
package wire

import "google.golang.org/protobuf/encoding/protowire"

// Field is one field of a message.
type Field struct {
	Number protowire.Number
	Type   protowire.Type
	// Value is encoded as in the message, without any length before it.
	Value []byte
}

// IsBytes reports whether the field has that number, and a length.
func (f Field) IsBytes(number protowire.Number) bool {
	return f.Number == number && f.Type == protowire.BytesType
}

// Varint returns the value of a field of that type.
func (f Field) Varint() uint64 {
	value, _ := protowire.ConsumeVarint(f.Value)
	return value
}

// Each calls visit with each field of a message, and stops at the first error.
func Each(message []byte, visit func(Field) error) error {
	for len(message) > 0 {
		number, kind, n := protowire.ConsumeTag(message)
		if n >= 0 {
			message = message[n:]
			n = protowire.ConsumeFieldValue(number, kind, message)
		}
		if n < 0 {
			return protowire.ParseError(n)
		}
		f := Field{number, kind, message[:n]}
		if kind == protowire.BytesType {
			f.Value, _ = protowire.ConsumeBytes(f.Value)
		}
		if err := visit(f); err != nil {
			return err
		}
		message = message[n:]
	}
	return nil
}
