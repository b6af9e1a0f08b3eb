package selfplay

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/kv"
)

// builder fills a Batch row by row.
type builder struct {
	Batch
	lent     Batch // the caller's copy, so that changes to its fields do no harm
	symmetry func(uint64, *Position)
	shown    Position // to the symmetry

	// Row widths. One of the first two is 0.
	planeSize, packedSize, inputs, policySize int

	// The policies wait here, end to end, until Width is known.
	moves   []uint32
	weights []float32
	ends    []int
	minus   []int32 // all -1
}

func (b *builder) init(spec Spec, o *SamplerOptions) error {
	*b = builder{symmetry: o.Symmetry, inputs: spec.InputScalars, policySize: spec.PolicySize()}
	b.Size, b.Steps = o.Size, o.Unroll+1
	rows, denseSize := b.Size*b.Steps, 0
	if o.Packed {
		b.packedSize = spec.PackedSize()
	} else {
		b.planeSize = spec.PlaneSize()
	}
	if o.Dense {
		denseSize = b.policySize
	}
	if size := int64(rows) * int64(b.planeSize+b.packedSize+4*b.inputs+4*denseSize); size > MaxBatchBytes {
		return &kv.LimitError{What: "batch size in bytes", Size: size, Limit: MaxBatchBytes}
	}
	b.Valid, b.Records, b.Movers, b.Scalars = make([]bool, rows), make([]int, rows), make([]uint8, rows), make([]Scalars, rows)
	// resize leaves a slice of no length nil.
	b.Planes, b.PackedPlanes = resize(b.Planes, rows*b.planeSize), resize(b.PackedPlanes, rows*b.packedSize)
	b.InputScalars, b.DensePolicy = resize(b.InputScalars, rows*b.inputs), resize(b.DensePolicy, rows*denseSize)
	return nil
}

func (b *builder) reset() {
	b.moves, b.weights, b.ends, b.Width = b.moves[:0], b.weights[:0], b.ends[:0], 0
}

// add copies position i of r into the next row.
func (b *builder) add(r *rows, i, record int, choice uint64) error {
	row, start := len(b.ends), len(b.moves)
	b.Valid[row], b.Records[row], b.Movers[row], b.Scalars[row] = true, record, r.movers[i], r.scalars[i]
	if packed := rowOf(r.planes, i, r.packedSize); b.planeSize == 0 {
		copy(rowOf(b.PackedPlanes, row, b.packedSize), packed)
	} else {
		games.Unpack(rowOf(b.Planes, row, b.planeSize), packed)
	}
	copy(rowOf(b.InputScalars, row, b.inputs), rowOf(r.inputs, i, b.inputs))
	moves, weights := r.policy(i)
	if move, ok := outOfRange(moves, b.policySize); ok {
		return r.broken(i, "move index %d is out of range for a policy of %d", move, b.policySize)
	}
	b.moves, b.weights = append(b.moves, moves...), append(b.weights, weights...)
	b.ends, b.Width = append(b.ends, len(b.moves)), max(b.Width, len(moves))
	if b.symmetry == nil {
		return nil
	}
	if err := b.transform(row, start, choice); err != nil {
		return fmt.Errorf("%s: position %.300q: the symmetry %w", r.view.path, r.batch.Key(i), err)
	}
	return nil
}

func outOfRange(moves []uint32, policySize int) (uint32, bool) {
	for _, move := range moves {
		if move >= uint32(policySize) {
			return move, true
		}
	}
	return 0, false
}

// transform applies the symmetry to the last row, whose policy begins at start.
func (b *builder) transform(row, start int, choice uint64) error {
	board := Board{int(b.Movers[row]), rowOf(b.Planes, row, b.planeSize), rowOf(b.InputScalars, row, b.inputs)}
	moves, weights := slices.Clip(b.moves[start:]), slices.Clip(b.weights[start:])
	p := &b.shown
	*p = newPosition(board, &b.Scalars[row], moves, weights)
	b.symmetry(choice, p)
	if len(p.Planes) != len(board.Planes) || len(p.InputScalars) != b.inputs || len(p.Moves) != len(moves) || len(p.Policy) != len(moves) {
		return fmt.Errorf("changed a length: it gave %d bools, %d input scalars, %d moves and %d weights",
			len(p.Planes), len(p.InputScalars), len(p.Moves), len(p.Policy))
	}
	if move, ok := outOfRange(p.Moves, b.policySize); ok {
		return fmt.Errorf("gave move index %d, which is out of range for a policy of %d", move, b.policySize)
	}
	if p.Move < -1 || p.Move >= b.policySize {
		return fmt.Errorf("gave the move played as %d, which is out of range for a policy of %d", p.Move, b.policySize)
	}
	// It may have put new slices in place of these.
	copy(board.Planes, p.Planes)
	copy(board.InputScalars, p.InputScalars)
	copy(moves, p.Moves)
	copy(weights, p.Policy)
	b.Scalars[row].Move = float32(p.Move)
	return nil
}

// pad adds a row that is not valid.
func (b *builder) pad() {
	row := len(b.ends)
	b.Valid[row], b.Records[row], b.Movers[row], b.Scalars[row] = false, -1, 0, Scalars{}
	clear(rowOf(b.Planes, row, b.planeSize))
	clear(rowOf(b.PackedPlanes, row, b.packedSize))
	clear(rowOf(b.InputScalars, row, b.inputs))
	b.ends = append(b.ends, len(b.moves))
}

// finish lays out the policies, once every row is in.
func (b *builder) finish() *Batch {
	b.Moves, b.Policy = resize(b.Moves, len(b.ends)*b.Width), resize(b.Policy, len(b.ends)*b.Width)
	for len(b.minus) < b.Width {
		b.minus = append(b.minus, -1)
	}
	clear(b.DensePolicy)
	// Every move is below 2^24, so it reads the same as an int32.
	signed, start := unsafe.Slice((*int32)(unsafe.Pointer(unsafe.SliceData(b.moves))), len(b.moves)), 0
	for row, end := range b.ends {
		moves, weights := rowOf(b.Moves, row, b.Width), rowOf(b.Policy, row, b.Width)
		copy(moves[copy(moves, signed[start:end]):], b.minus)
		clear(weights[copy(weights, b.weights[start:end]):])
		if b.DensePolicy != nil {
			dense := rowOf(b.DensePolicy, row, b.policySize)
			for i, move := range moves[:end-start] {
				dense[move] += weights[i]
			}
		}
		start = end
	}
	b.lent = b.Batch
	return &b.lent
}
