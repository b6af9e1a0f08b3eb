package record

import (
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
)

// rawPlan is a short cut for the commonest payloads: raw ones, whose fields have at most
// one ragged axis. In a small record, asking what kind each field is costs more than
// copying it. What the plan declines, damage included, is left to [Decoder.decode].
type rawPlan struct {
	usable bool
	spans  []span
	tail   int // the bytes after the last span
	// size is that of every raw payload, or -1 if that varies or the plan is not usable.
	size int
}

// span is a field that is chosen, or that is ragged and so must be looked at.
type span struct {
	field
	skip   int // the bytes between the span before and this one
	column int // or -1
}

// newRawPlan takes the column of each field, or -1.
func newRawPlan(fields []field, columns []int) rawPlan {
	p := rawPlan{usable: true, tail: 1, size: 1} // the encoding's number comes first
	for i, f := range fields {
		chosen, ragged := columns[i] >= 0, f.size < 0
		if ragged && f.step == 0 || chosen && f.DType == tensor.Bool { // whose bytes must be checked
			return rawPlan{size: -1}
		}
		if chosen || ragged {
			p.spans, p.tail = append(p.spans, span{f, p.tail, columns[i]}), 0
		} else {
			p.tail += f.size
		}
		if ragged {
			p.size = -1
		} else if p.size > 0 {
			p.size += f.size
		}
	}
	return p
}

// copy adds a row to each column, or else leaves their rows alone and returns false.
func (p *rawPlan) copy(payload []byte, columns []Column) bool {
	if !p.usable || len(payload) == 0 || payload[0] != 0 {
		return false
	}
	at := 0
	for i := range p.spans {
		s := &p.spans[i]
		at += s.skip
		size, start, length := s.size, at, 0
		if size < 0 {
			if length, at = uvarint(payload, at); uint(length) > uint(s.maxLength) {
				return p.undo(columns, i)
			}
			size = length * s.entry
		}
		if size > len(payload)-at {
			return p.undo(columns, i)
		}
		at += size
		if s.column < 0 {
			continue
		}
		c := &columns[s.column]
		if c.kind != s.kind {
			return p.undo(columns, i)
		}
		if s.size < 0 {
			c.beginRagged(length)
			c.excess += at - start
		}
		c.rows++
		if dst := c.extend(size); size == 1 {
			dst[0] = payload[at-1]
		} else if size > 0 {
			c.Copier.Copy(dst, payload[at-size:at])
		}
	}
	return at+p.tail == len(payload) || p.undo(columns, len(p.spans))
}

// undo removes the rows that the first spans have added, and returns false.
func (p *rawPlan) undo(columns []Column, spans int) bool {
	for _, s := range p.spans[:spans] {
		if s.column >= 0 {
			columns[s.column].truncate(columns[s.column].rows - 1)
		}
	}
	return false
}

// sample returns the chosen fields of a raw payload that has the plan's size.
func (p *rawPlan) sample(payload []byte) format.Sample {
	sample := make(format.Sample, len(p.spans))
	for i := range p.spans {
		s := &p.spans[i]
		src := payload[s.skip:][:s.size]
		data := make([]byte, len(src)) // its size is a multiple of the dtype's, so it is aligned
		copy(data, src)
		sample[s.Name], payload = newTensor(s.DType, data, nil, s.Shape), payload[s.skip+s.size:]
	}
	return sample
}
