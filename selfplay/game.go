// Package selfplay stores the games of self-play workers, and samples the
// newest positions for a trainer while the workers go on. It suits any board
// game that a network sees as bool planes and a few numbers.
//
// Each worker process opens a [Writer] and appends whole games. A trainer opens
// the same folder as a [Dataset], calls [Dataset.Refresh] now and then, and
// draws batches from a [Sampler]. Games are episodes of package replay, with a
// step for each position, and so an ordinary dataset: the options of packages
// writer and reader apply.
//
// A Writer and a Dataset are safe for concurrent use. A Sampler is not: give
// each goroutine its own. A Writer copies what it is given. A [Game] that is
// read belongs to the caller, and a [Batch] is valid until its Sampler's next one.
package selfplay

import (
	"time"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/kzero"
)

// Spec describes a board game: its name and the shapes of its planes and policy.
type Spec = kzero.Spec

// Values judge a position from the view of the player to move.
type Values = kzero.Values

// Scalars are the targets of a stored position, and its place in its game.
type Scalars = kzero.Scalars

// Game is one game, from its first position to its end.
//
// A game that was read, and is appended with the same moves, searches and outcome, is a
// copy. It keeps its Scalars and, if it has an ID, its Time. To have such a game
// derived and timed anew, set its Scalars to nil.
type Game struct {
	// ID names the game: text of up to 255 bytes, without "/". If it is empty,
	// Append makes one up.
	ID string
	// Generation is free for the number of the model that played the game.
	Generation int64
	// Time is when the game was first appended. Append ignores it, but for a copy.
	Time time.Time
	// Positions has an entry for each move.
	Positions []Position
	// Final is the board after the last move.
	Final Board
	// Outcome is how the game ended.
	Outcome Outcome
	// Winner is the player who won, if the Outcome is Won.
	Winner int
	// Scalars holds what Append derived, for each of Positions and then for Final.
	// Append ignores it, but for a copy. Games from older kZero files have no final
	// position.
	Scalars []Scalars
}

// Outcome is how a game ended.
type Outcome int

const (
	// Unknown is refused by Append, but in a copy. A game from older kZero files has
	// it if nobody won, since those do not say why.
	Unknown Outcome = iota
	// Won means that [Game].Winner won, and every other player lost.
	Won
	// Drawn means that the rules ended the game with no winner.
	Drawn
	// CutShort means that the game hit a move limit. It counts as a draw.
	CutShort
)

// Board is what the network is shown.
type Board struct {
	// Mover is the player to move, from 0 to 255. Players need not alternate.
	Mover int
	// Planes holds the bool planes, flat and in C order.
	Planes []bool
	// InputScalars are the network's other inputs.
	InputScalars []float32
	// Fields holds the game's own fields, such as ownership or float planes, which
	// [OpenWriter] was given in a schema. Each board needs them all, but a final board
	// may leave out any, and then has zeros there.
	Fields format.Sample
}

// Position is a board, the search that was made from it, and the move played.
type Position struct {
	Board
	// Moves lists the legal moves, each once, as flat indices into the policy.
	Moves []uint32
	// Policy is the search's weight for each of Moves. It sums to 1 within 0.001.
	Policy []float32
	// NetPolicy is the network's weight for each of Moves, or nil. Only its
	// divergence from Policy is stored.
	NetPolicy []float32
	// Move is the move played, which is one of Moves, or -1 if it has no index.
	Move int
	// Visits is the size of the search.
	Visits int
	// FullSearch is unset for a fast search, whose policy is a poor target.
	FullSearch bool
	// Search and Net are the estimates of the search and of the network alone.
	Search, Net Values
}
