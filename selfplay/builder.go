package selfplay

import (
	"fmt"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/cast"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/replay"
)

// builder lays out a replay.Batch as a Batch, over the same memory where it can.
type builder struct {
	dataset       *Dataset
	symmetry      func(uint64, *Position)
	packed, dense bool
	memory        func(bytes int) []byte

	rows  rows
	batch Batch
	lent  Batch    // the caller's copy, so that changes to its members do no harm
	shown Position // to the symmetry

	// The builder's own memory for the arrays that it makes.
	own    struct{ planes, moves, policy, dense []byte }
	ids    []byte
	idEnds []int
}

// init learns the game, and checks that so many rows of it fit in a batch.
func (b *builder) init(rows int) error {
	l, err := b.dataset.layout()
	if err != nil {
		return err
	}
	planeSize, denseSize := l.PlaneSize(), 0
	if b.packed {
		planeSize = 0
	}
	if b.dense {
		denseSize = l.PolicySize()
	}
	if size := int64(rows) * int64(planeSize+4*l.InputScalars+4*denseSize); size > MaxBatchBytes {
		return fmt.Errorf("%s: %w", b.dataset.path, &kv.LimitError{What: "batch size in bytes", Size: size, Limit: MaxBatchBytes})
	}
	b.rows.layout = l
	return nil
}

// build makes b.lent.
func (b *builder) build(steps *replay.Batch) error {
	if b.rows.layout == nil {
		if err := b.init(len(steps.Valid)); err != nil {
			return err
		}
	}
	r, out := &b.rows, &b.batch
	if err := r.bind(b.dataset.path, steps); err != nil {
		return err
	}
	out.Size, out.Steps, out.Valid, out.Records = steps.Size, steps.Length, steps.Valid, steps.Records
	out.Generations, out.IDs, out.Weights, out.Choices = steps.Generations, steps.IDs, steps.Weights, steps.Choices
	out.Seed = steps.Seed
	out.Movers, out.Scalars, out.InputScalars = r.movers, r.scalars, nilIfEmpty(r.inputs)
	b.addPlanes()
	b.addOwn(steps)
	b.addGameIDs(steps)
	if err := b.checkMoves(); err != nil {
		return err
	}
	for row := 0; b.symmetry != nil && row < len(out.Valid); row++ {
		if !out.Valid[row] {
			continue
		}
		if err := b.transform(row, out.Choices[row/out.Steps]); err != nil {
			return fmt.Errorf("%s: position %.300q: the symmetry %w", b.dataset.path, steps.Key(row), err)
		}
	}
	b.addPolicies()
	b.lent = *out
	return nil
}

func nilIfEmpty[T any](s []T) []T {
	if len(s) == 0 {
		return nil
	}
	return s
}

func (b *builder) addPlanes() {
	r, out := &b.rows, &b.batch
	if b.packed {
		out.PackedPlanes = nilIfEmpty(r.planes)
		return
	}
	planeSize, packedSize := r.PlaneSize(), r.PackedSize()
	out.Planes = cast.Room[bool](b.memory, &b.own.planes, len(out.Valid)*planeSize)
	for row := range out.Valid {
		games.Unpack(rowOf(out.Planes, row, planeSize), rowOf(r.planes, row, packedSize))
	}
}

func (b *builder) addOwn(steps *replay.Batch) {
	out := &b.batch
	if len(b.rows.own) > 0 {
		out.Fields, out.Offsets = format.Sample{}, map[string][]int{}
	}
	for _, f := range b.rows.own {
		if values := steps.Field(f.Name); f.IsRagged() {
			out.Fields[f.Name], out.Offsets[f.Name] = values, steps.Offsets(f.Name)
		} else {
			out.Fields[f.Name] = values.Reshape(append([]int{len(out.Valid)}, f.Shape...)...)
		}
	}
}

// addGameIDs makes one string for them all.
func (b *builder) addGameIDs(steps *replay.Batch) {
	ids, ends := b.ids[:0], resize(b.idEnds, steps.Size)
	for i := range ends {
		ids = append(ids, steps.EpisodeID(i)...)
		ends[i] = len(ids)
	}
	all, each, start := string(ids), resize(b.batch.GameIDs, steps.Size), 0
	for i, end := range ends {
		each[i], start = all[start:end], end
	}
	b.ids, b.idEnds, b.batch.GameIDs = ids, ends, each
}

// transform applies the symmetry to a row.
func (b *builder) transform(row int, choice uint64) error {
	r, out, policySize := &b.rows, &b.batch, b.rows.PolicySize()
	board := Board{Mover: int(out.Movers[row]), Planes: rowOf(out.Planes, row, r.PlaneSize()), InputScalars: rowOf(r.inputs, row, r.InputScalars)}
	for _, f := range r.own {
		if !f.IsRagged() && !f.DType.IsVariable() {
			if board.Fields == nil {
				board.Fields = make(format.Sample, len(r.own))
			}
			board.Fields[f.Name] = out.Fields[f.Name].Row(row)
		}
	}
	moves, weights := r.policy(row)
	p := &b.shown
	*p = newPosition(board, &out.Scalars[row], moves, weights)
	b.symmetry(choice, p)

	if len(p.Planes) != len(board.Planes) || len(p.InputScalars) != r.InputScalars || len(p.Moves) != len(moves) || len(p.Policy) != len(moves) {
		return fmt.Errorf("changed a length: it gave %d bools, %d input scalars, %d moves and %d weights",
			len(p.Planes), len(p.InputScalars), len(p.Moves), len(p.Policy))
	}
	if i := outOfRange(p.Moves, policySize); i >= 0 {
		return fmt.Errorf("gave move index %d, which is out of range for a policy of %d", p.Moves[i], policySize)
	}
	if p.Move < -1 || p.Move >= policySize {
		return fmt.Errorf("gave the move played as %d, which is out of range for a policy of %d", p.Move, policySize)
	}

	// It may have put new slices and tensors in place of these.
	copy(board.Planes, p.Planes)
	copy(board.InputScalars, p.InputScalars)
	copy(moves, p.Moves)
	copy(weights, p.Policy)
	out.Scalars[row].Move = float32(p.Move)
	for _, f := range r.own {
		if value, ok := p.Fields[f.Name]; ok && !f.IsRagged() && !f.DType.IsVariable() {
			if err := f.Check(value); err != nil {
				return fmt.Errorf("changed a field: %w", err)
			}
			copy(out.Fields[f.Name].Row(row).Bytes(), value.Bytes())
		}
	}
	return nil
}
