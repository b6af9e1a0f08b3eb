package kzero

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
)

// Reader streams the games of a set, and checks the three files against each other.
type Reader struct {
	rules
	jsonPath, binPath, offPath string
	files                      []*os.File
	bin, offsets, starts       *bufio.Reader
	offset, size               int64 // in the .bin
	want, seen                 summary
	values                     []float32
	word                       [8]byte
	game                       []Position
	err                        error
}

// Open opens the set with this name, which may end in .json, .bin or .off.
func Open(name string) (*Reader, error) {
	r := &Reader{}
	r.jsonPath, r.binPath, r.offPath = Files(name)
	text, err := readHead(r.jsonPath, MaxJSONSize+1)
	if errors.Is(err, fs.ErrNotExist) && (exists(r.binPath) || exists(r.offPath)) {
		return nil, fmt.Errorf("the kZero set is unfinished, since its .json is written last and is missing: %w", err)
	}
	if err != nil {
		return nil, err
	}
	if err := r.describe(text); err != nil {
		return nil, err
	}
	bin, binSize, err := r.open(r.binPath)
	if err != nil {
		return nil, err
	}
	off, offSize, err := r.open(r.offPath)
	if err == nil {
		err = r.attach(bin, binSize, off, offSize)
	}
	if err != nil {
		_ = r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Reader) open(path string) (*os.File, int64, error) {
	f, size, err := openRegular(path)
	if err != nil {
		return nil, 0, fmt.Errorf("the kZero set %s is incomplete: %w", r.jsonPath, err)
	}
	r.files = append(r.files, f)
	return f, size, nil
}

func (r *Reader) describe(text []byte) (err error) {
	if r.want, err = parseSummary(text); err == nil {
		r.rules, err = newRules(Layout{r.want.Spec, r.want.ScalarNames, !r.want.FinalPositions, !r.want.GameStarts})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", r.jsonPath, err)
	}
	return nil
}

func (r *Reader) attach(bin io.ReaderAt, binSize int64, off io.ReaderAt, offSize int64) error {
	positions, entries := int64(r.want.Positions), uint64(r.want.Positions)
	if !r.NoGameStarts {
		entries += uint64(r.want.Games)
	}
	if offSize%8 != 0 || uint64(offSize/8) != entries {
		return fmt.Errorf("%s: cut short or inconsistent: it has %d bytes, but the position_count and game_count of %s call for %d entries of 8",
			r.offPath, offSize, r.jsonPath, entries)
	}
	r.recogniseFloats(bin, off)
	r.values = make([]float32, len(r.slots))
	if positions > binSize/int64(r.fixedSize()) {
		return fmt.Errorf("%s: cut short: %d bytes cannot hold the %d positions that %s lists", r.binPath, binSize, positions, r.jsonPath)
	}
	r.bin, r.size = bufio.NewReaderSize(io.NewSectionReader(bin, 0, binSize), int(min(binSize, 256<<10))), binSize
	r.offsets = bufio.NewReader(io.NewSectionReader(off, 0, 8*positions))
	r.starts = bufio.NewReader(io.NewSectionReader(off, 8*positions, offSize-8*positions))
	return nil
}

// Layout returns what the set holds. The caller must not change its slices.
func (r *Reader) Layout() Layout { return r.rules.Layout }

// Len returns the number of games and of positions that the .json lists.
func (r *Reader) Len() (games, positions int) { return r.want.Games, r.want.Positions }

// Next returns the positions of the next game, which are valid until the next
// call. The error after the last game is io.EOF; only then has the whole set
// been checked. Any error is final.
func (r *Reader) Next() ([]Position, error) {
	if r.err == nil {
		if r.seen.Games < r.want.Games {
			r.err = r.readGame()
		} else {
			r.err = r.checkEnd()
		}
	}
	if r.err != nil {
		return nil, r.err
	}
	return r.game, nil
}

func (r *Reader) checkEnd() error {
	want, seen := &r.want, &r.seen
	switch {
	case seen.Positions != want.Positions:
		return fmt.Errorf("%s: inconsistent: position_count is %d, but the %d games of its game_count have %d positions",
			r.jsonPath, want.Positions, seen.Games, seen.Positions)
	case r.offset != r.size:
		return fmt.Errorf("%s: inconsistent: %d bytes follow the last position, at offset %d", r.binPath, r.size-r.offset, r.offset)
	case seen.Games > 0 && (seen.Shortest != want.Shortest || seen.Longest != want.Longest):
		return fmt.Errorf("%s: inconsistent: min_game_length and max_game_length are %d and %d, but the games have %d to %d moves",
			r.jsonPath, want.Shortest, want.Longest, seen.Shortest, seen.Longest)
	}
	return io.EOF
}

func (r *Reader) readGame() error {
	r.game = r.game[:0]
	start := r.offset
	for ply, n := 0, 1; ply < n; ply++ {
		if r.seen.Positions+ply == r.want.Positions {
			return fmt.Errorf("%s: inconsistent: its position_count of %d runs out at game %d, ply %d, with a game_count of %d",
				r.jsonPath, r.want.Positions, r.seen.Games, ply, r.want.Games)
		}
		at := r.offset
		if err := r.expect(r.offsets, at, ply, "the position's offset"); err != nil {
			return err
		}
		// Growing within the capacity reuses the buffers of earlier games.
		r.game = slices.Grow(r.game, 1)[:ply+1]
		err := r.readPosition(ply)
		if err == nil && ply == 0 {
			n, err = r.positions(&r.game[0].Scalars)
		}
		if err == nil {
			err = checkLimit("game size", int(r.offset-start), MaxGameSize)
		}
		if err != nil {
			return fmt.Errorf("%s: game %d, ply %d, at offset %d: %w", r.binPath, r.seen.Games, ply, at, err)
		}
	}
	if !r.NoGameStarts {
		if err := r.expect(r.starts, int64(r.seen.Positions), 0, "the game's first position"); err != nil {
			return err
		}
	}
	r.seen.add(int(r.game[0].Scalars.GameLength), len(r.game))
	return nil
}

// expect reads the next entry of a list in the .off, which must be want.
func (r *Reader) expect(list *bufio.Reader, want int64, ply int, what string) error {
	if _, err := io.ReadFull(list, r.word[:]); err != nil {
		return fmt.Errorf("%s: game %d, ply %d: %w", r.offPath, r.seen.Games, ply, notEOF(err))
	}
	if got := binary.LittleEndian.Uint64(r.word[:]); got != uint64(want) {
		return fmt.Errorf("%s: inconsistent at game %d, ply %d: it gives %s as %d, but %s and %s give %d",
			r.offPath, r.seen.Games, ply, what, got, r.binPath, r.jsonPath, want)
	}
	return nil
}

func (r *Reader) readPosition(ply int) error {
	p := &r.game[ply]
	if err := r.need(r.fixedSize()); err != nil {
		return err
	}
	p.Planes, p.FloatPlanes, p.InputScalars = resize(p.Planes, r.packedSize), resize(p.FloatPlanes, r.floatPlanes), resize(p.InputScalars, r.inputs)
	if err := r.read(asBytes(r.values), p.Planes, asBytes(p.FloatPlanes), asBytes(p.InputScalars)); err != nil {
		return err
	}
	r.spread(p, r.values)
	if err := checkPlace(&p.Scalars, &r.game[0].Scalars, ply); err != nil {
		return err
	}
	moves, err := count("available_mv_count", p.Scalars.MoveCount, MaxPolicySize)
	if err == nil {
		err = r.need(8 * moves)
	}
	if err != nil {
		return err
	}
	p.PolicyIndex, p.PolicyValue = resize(p.PolicyIndex, moves), resize(p.PolicyValue, moves)
	if err := r.read(asBytes(p.PolicyIndex), asBytes(p.PolicyValue)); err != nil {
		return err
	}
	return r.checkContent(p)
}

func (r *Reader) need(n int) error {
	if int64(n) > r.size-r.offset {
		return fmt.Errorf("cut short: the file ends after %d bytes, inside the position", r.size)
	}
	return nil
}

func (r *Reader) read(parts ...[]byte) error {
	for _, part := range parts {
		if _, err := io.ReadFull(r.bin, part); err != nil {
			return notEOF(err)
		}
		r.offset += int64(len(part))
	}
	return nil
}

// notEOF keeps a file that shrinks while it is read from passing for the end of the set.
func notEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// Close releases the files. It is safe to call twice.
func (r *Reader) Close() (err error) {
	for _, f := range r.files {
		err = errors.Join(err, f.Close())
	}
	r.files, r.err = nil, fmt.Errorf("%s: %w", r.jsonPath, fs.ErrClosed)
	return err
}
