package main

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/selfplay"
	"github.com/larderdb/larder/writer"
)

var errNotOpen = errors.New("no such writer is open")

// spec is the game that play makes up. Its planes do not fill their last byte.
var spec = selfplay.Spec{Name: "noise", PlaneShape: []int{2, 3, 5}, InputScalars: 2, PolicyShape: []int{3, 4}}

type openArgs struct {
	Schema    format.Schema
	Level     int
	Codecs    map[string]string
	ShardSize int64 `json:"shard_size"`
	Overwrite bool
	Games     bool
}

func (p *peer) open(ctx context.Context, name writerName, a openArgs) (err error) {
	mode, options := kv.Append, []writer.Option{writer.Level(a.Level)}
	if a.Overwrite {
		mode, options = kv.Create, append(options, writer.Overwrite())
	}
	if a.Schema != nil {
		options = append(options, writer.Schema(a.Schema))
	}
	if name.shard != "" {
		options = append(options, writer.Shards(name.shard, a.ShardSize))
	}
	for field, chain := range a.Codecs {
		options = append(options, writer.Codec(field, chain))
	}
	if a.Games {
		p.gameWriters[name], err = selfplay.OpenWriter(ctx, name.path, mode, spec, options...)
	} else {
		p.writers[name], err = writer.OpenContext(ctx, name.path, mode, options...)
	}
	return err
}

func (p *peer) close(name writerName) error {
	defer delete(p.writers, name)
	defer delete(p.gameWriters, name)
	if w := p.writers[name]; w != nil {
		return w.Close()
	}
	if w := p.gameWriters[name]; w != nil {
		return w.Close()
	}
	return errNotOpen
}

type value struct {
	DType   tensor.DType
	Shape   []int
	Data    []byte
	Offsets []int
}

func (v value) tensor() (tensor.Tensor, error) {
	if v.DType.IsVariable() {
		return tensor.FromOffsets(v.DType, v.Data, v.Offsets, v.Shape...)
	}
	return tensor.FromBytes(v.DType, v.Data, v.Shape...)
}

// putArgs are one batch of records.
type putArgs struct {
	Records []struct {
		Key    []byte
		Fields map[string]value
	}
	Metadata map[string]string
	Flush    bool
}

func (p *peer) put(name writerName, a putArgs) (err error) {
	w := p.writers[name]
	if w == nil {
		return errNotOpen
	}
	records := make([]writer.Record, len(a.Records))
	for i, r := range a.Records {
		records[i] = writer.Record{Key: string(r.Key), Sample: writer.Sample{}}
		for field, v := range r.Fields {
			if records[i].Sample[field], err = v.tensor(); err != nil {
				return err
			}
		}
	}
	if err = errors.Join(w.AddMetadata(a.Metadata), w.PutBatch(records)); err != nil || !a.Flush {
		return err
	}
	return w.Flush()
}

type playArgs struct {
	Seed  uint64
	Games int
}

// play appends games of random content.
func (p *peer) play(name writerName, a playArgs) error {
	w := p.gameWriters[name]
	if w == nil {
		return errNotOpen
	}
	random := rand.New(rand.NewPCG(a.Seed, 0))
	for range a.Games {
		game := selfplay.Game{Final: randomBoard(random), Outcome: selfplay.Won, Winner: random.IntN(2)}
		for range 1 + random.IntN(12) {
			game.Positions = append(game.Positions, randomPosition(random))
		}
		if _, err := w.Append(game); err != nil {
			return err
		}
	}
	return w.Flush()
}

func randomBoard(random *rand.Rand) selfplay.Board {
	board := selfplay.Board{Mover: random.IntN(2), InputScalars: []float32{random.Float32(), 1}}
	for range spec.PlaneSize() {
		board.Planes = append(board.Planes, random.IntN(4) == 0)
	}
	return board
}

func randomPosition(random *rand.Rand) selfplay.Position {
	moves := random.Perm(spec.PolicySize())[:1+random.IntN(8)]
	position := selfplay.Position{Board: randomBoard(random), Move: moves[0], FullSearch: random.IntN(3) == 0}
	for i, move := range moves {
		position.Moves = append(position.Moves, uint32(move))
		position.Policy = append(position.Policy, float32(2*(i+1))/float32(len(moves)*(len(moves)+1)))
	}
	return position
}
