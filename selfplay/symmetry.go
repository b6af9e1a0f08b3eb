package selfplay

import (
	"fmt"
	"slices"
)

// squareSymmetries is the number of ways to turn and mirror a square.
const squareSymmetries = 8

// SquareSymmetry returns a [SamplerOptions].Symmetry for a game such as Go, Gomoku or
// Othello. The planes must end in two axes of one length n, and the first n*n moves must
// be the squares in C order. Up to n-1 more, such as a pass, stay as they are. The
// game's own fields turn too, if their last two axes are the board's.
//
// If bit 2 of the choice is set, rows and columns change places. Then bit 1 reverses the
// rows, and bit 0 the columns.
func SquareSymmetry(spec Spec) (func(choice uint64, p *Position), error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	n := spec.PlaneShape[len(spec.PlaneShape)-1]
	isBoard := func(shape []int) bool { return len(shape) >= 2 && shape[len(shape)-2] == n && shape[len(shape)-1] == n }
	if n == 0 || !isBoard(spec.PlaneShape) {
		return nil, fmt.Errorf("planes of shape %v do not end in a square board", spec.PlaneShape)
	}
	if others := spec.PolicySize() - n*n; others < 0 || others >= n {
		return nil, fmt.Errorf("a policy of shape %v is not the squares of a board of %d by %d, and perhaps a pass, so its moves have no known symmetries",
			spec.PolicyShape, n, n)
	}
	var targets [squareSymmetries][]uint32
	for choice := range targets {
		targets[choice] = squareTargets(n, choice)
	}
	return func(choice uint64, p *Position) {
		to := targets[choice%squareSymmetries]
		moveSquares(p.Planes, to, 1)
		for _, field := range p.Fields {
			if isBoard(field.Shape()) {
				moveSquares(field.Bytes(), to, field.DType().Size())
			}
		}
		for i, move := range p.Moves {
			if int(move) < len(to) {
				p.Moves[i] = to[move]
			}
		}
		if p.Move >= 0 && p.Move < len(to) {
			p.Move = int(to[p.Move])
		}
	}, nil
}

// squareTargets returns where a symmetry takes each square.
func squareTargets(n, choice int) []uint32 {
	to := make([]uint32, n*n)
	for square := range to {
		row, column := square/n, square%n
		if choice&4 != 0 {
			row, column = column, row
		}
		if choice&2 != 0 {
			row = n - 1 - row
		}
		if choice&1 != 0 {
			column = n - 1 - column
		}
		to[square] = uint32(row*n + column)
	}
	return to
}

// moveSquares rearranges boards that lie end to end, with size entries for each square.
func moveSquares[T any](boards []T, to []uint32, size int) {
	var room [512]T // enough for most boards, so that a position allocates nothing
	before := room[:0]
	for board := range slices.Chunk(boards, len(to)*size) {
		before = append(before[:0], board...)
		if size == 1 {
			for square, target := range to {
				board[target] = before[square]
			}
			continue
		}
		for square, target := range to {
			copy(board[int(target)*size:], before[square*size:(square+1)*size])
		}
	}
}
