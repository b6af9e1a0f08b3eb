package selfplay

import (
	"encoding/binary"
	"unsafe"

	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/writer"
)

// draft is the memory in which one goroutine turns a game into records. These
// are samples for package writer to encode or, where it would store them raw,
// finished payloads, which cost far less than a map of tensors.
type draft struct {
	deriver
	header  [games.HeaderSize]int64
	keys    []byte
	keyEnds []int

	makers  []*sampleMaker
	records []writer.Record

	payloads    []byte
	payloadEnds []int
	raw         []kv.Record
}

// prepare does all that needs neither the game's id nor its header.
func (d *draft) prepare(game *Game, raw bool) error {
	if game.ID != "" {
		if err := games.CheckID(game.ID); err != nil {
			return err
		}
	}
	positions, err := d.derive(game)
	if err != nil {
		return err
	}
	d.records, d.payloads, d.payloadEnds = d.records[:0], d.payloads[:0], d.payloadEnds[:0]
	header := d.header[:]
	for ply := range positions {
		p, mover := &positions[ply], uint8(game.Final.Mover)
		if ply < len(game.Positions) {
			mover = uint8(game.Positions[ply].Mover)
		}
		if raw {
			// Encoding 0, with the fields in the order of games.Description.Schema.
			out := append(append(d.payloads, 0), bytesOf(p.Scalars.Array()[:])...)
			out = append(append(out, p.Planes...), bytesOf(p.InputScalars)...)
			out = appendRagged(appendRagged(out, p.PolicyIndex), p.PolicyValue)
			d.payloads = appendRagged(append(out, mover), header)
			d.payloadEnds = append(d.payloadEnds, len(d.payloads))
		} else {
			if ply == len(d.makers) {
				d.makers = append(d.makers, new(sampleMaker))
			}
			d.records = append(d.records, writer.Record{Sample: d.makers[ply].sample(p, mover, header)})
		}
		header = nil
	}
	return nil
}

func bytesOf[T float32 | uint32 | int64](values []T) []byte {
	var element T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(element)))
}

func appendRagged[T float32 | uint32 | int64](dst []byte, values []T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(values))), bytesOf(values)...)
}

func (d *draft) makeKeys(id string) {
	d.keys, d.keyEnds = d.keys[:0], d.keyEnds[:0]
	for ply := range d.positions {
		d.keys = games.AppendKey(d.keys, id, ply)
		d.keyEnds = append(d.keyEnds, len(d.keys))
	}
}

// samples returns the records of a game that was not prepared raw.
func (d *draft) samples(id string) []writer.Record {
	d.makeKeys(id)
	keys, start := string(d.keys), 0
	for ply, end := range d.keyEnds {
		d.records[ply].Key, start = keys[start:end], end
	}
	return d.records
}

// encoded returns the records of a game that was prepared raw.
func (d *draft) encoded(id string) []kv.Record {
	d.makeKeys(id)
	header := bytesOf(d.header[:])
	copy(d.payloads[d.payloadEnds[0]-len(header):], header)
	d.raw = resize(d.raw, len(d.positions))
	key, payload := 0, 0
	for ply := range d.raw {
		d.raw[ply] = kv.Record{Key: d.keys[key:d.keyEnds[ply]], Value: d.payloads[payload:d.payloadEnds[ply]]}
		key, payload = d.keyEnds[ply], d.payloadEnds[ply]
	}
	return d.raw
}
