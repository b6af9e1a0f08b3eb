package selfplay

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
)

// OpenKZero opens kZero sets of one game as a single stream of the records that
// a [Writer] would store. Each name may end in .json, .bin or .off. Games get
// new ids and the present time; their scalars stay as they are.
//
// TrueZero's float layouts (see [kzero.Reader.Floats]) have no bool planes, and so
// are no games. They give episodes of package replay, with every value as it is, and
// with a field for each of their scalars.
//
// A key that ends in "/000" starts a game. To keep games whole across a crash,
// end each batch of writes before such a key.
func OpenKZero(names ...string) (format.Source, error) {
	if len(names) == 0 {
		return nil, errors.New("no kZero set was named")
	}
	s := &kzeroSource{}
	given := make(map[string]string, len(names))
	for _, name := range names {
		// A shell's NAME.* gives all three names of one set.
		set, _, _ := kzero.Files(name)
		if other, ok := given[set]; ok && other != name {
			continue
		}
		given[set] = name
		r, err := s.open(name)
		if err != nil {
			return nil, err
		}
		_, positions := r.Len()
		s.positions += positions
		s.names = append(s.names, name)
		if err := r.Close(); err != nil {
			return nil, err
		}
	}
	return s, nil
}

type kzeroSource struct {
	games.Description
	first     string   // the set that gave the Description
	names     []string // the sets not yet opened
	positions int
	reader    *kzero.Reader
	absent    int64
	floats    []string // the scalars' names, if the sets have a float layout
	labeller  *episodes.Labeller
	game      []kzero.Position
	ply       int
	maker     sampleMaker
	err       error
}

// open opens a set, and checks that it fits those before it.
func (s *kzeroSource) open(name string) (*kzero.Reader, error) {
	r, err := kzero.Open(name)
	if err != nil {
		return nil, err
	}
	layout, known := r.Layout(), kzero.ScalarNames()
	extra := slices.DeleteFunc(slices.Clone(layout.ScalarNames), func(n string) bool { return slices.Contains(known, n) })
	switch {
	case s.first == "":
		s.first, s.Spec, s.Extra, s.labeller = name, layout.Spec, extra, episodes.NewLabeller(episodes.Games)
		if r.Floats() {
			s.floats, s.labeller = layout.ScalarNames, episodes.NewLabeller(episodes.Steps)
		}
	case r.Floats() != (s.floats != nil):
		err = fmt.Errorf("only one of %s and %s has a float layout of TrueZero's", name, s.first)
	case !s.Equal(layout.Spec):
		err = fmt.Errorf("%s holds %v, but %s holds %v", name, layout.Spec, s.first, s.Spec)
	case !slices.Equal(s.Extra, extra):
		err = fmt.Errorf("%s has the extra scalars %.100q, but %s has %.100q", name, extra, s.first, s.Extra)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%w; import them into separate stores", err), r.Close())
	}
	s.absent = 0
	for i, name := range known {
		if !slices.Contains(layout.ScalarNames, name) {
			s.absent |= 1 << i
		}
	}
	if layout.NoGameStarts {
		s.absent |= games.NoGameStarts
	}
	return r, nil
}

func (s *kzeroSource) Len() int { return s.positions }

func (s *kzeroSource) Schema() format.Schema {
	if s.floats != nil {
		return floatSchema(s.floats)
	}
	return s.Description.Schema()
}

func (s *kzeroSource) Metadata() map[string]string {
	if s.floats != nil {
		return episodes.Metadata()
	}
	return s.Description.Metadata()
}

// Notes returns what a user should be told of the import.
func (s *kzeroSource) Notes() []string {
	if s.floats == nil {
		return nil
	}
	return []string{"it has TrueZero's float layout of 2023, whatever its .json says, so its games become replay episodes with " +
		"their values as they are; final_v is the game's result only in a final position"}
}

func (s *kzeroSource) Next() (string, format.Sample, error) {
	for s.err == nil && s.ply == len(s.game) {
		s.err = s.advance()
	}
	if s.err != nil {
		return "", nil, s.err
	}
	var sample format.Sample
	if p := &s.game[s.ply]; s.floats != nil {
		sample = floatSample(p, s.floats)
	} else {
		sample = s.maker.sample(p, inferMover(s.game, s.ply))
	}
	s.ply++
	return s.labeller.Label(sample), sample, nil
}

// advance moves on to the next game, or to the next set.
func (s *kzeroSource) advance() (err error) {
	if s.reader == nil {
		if len(s.names) == 0 {
			return io.EOF
		}
		if s.reader, err = s.open(s.names[0]); err != nil {
			return err
		}
		s.names = s.names[1:]
	}
	s.ply = 0
	if s.game, err = s.reader.Next(); errors.Is(err, io.EOF) {
		return s.closeSet()
	} else if err != nil {
		return err
	}
	h := episodes.Header{Steps: len(s.game)}
	if s.floats != nil {
		h.SetTerminal(s.game[len(s.game)-1].Scalars.HitMoveLimit != 1)
	} else {
		h.Flags = s.absent
	}
	s.labeller.Begin("", h)
	return nil
}

// inferMover says who is to move, which kZero's files leave out. Player 0 moves
// first. A won game tells the players apart by their results, and in any other
// they are taken to alternate.
func inferMover(game []kzero.Position, ply int) uint8 {
	switch agreement := game[0].Scalars.Result.Value * game[ply].Scalars.Result.Value; {
	case agreement > 0:
		return 0
	case agreement < 0:
		return 1
	}
	return uint8(ply % 2)
}

func (s *kzeroSource) closeSet() error {
	r := s.reader
	if s.reader = nil; r == nil {
		return nil
	}
	return r.Close()
}

func (s *kzeroSource) Close() error {
	s.err = fmt.Errorf("%s: %w", s.first, fs.ErrClosed)
	return s.closeSet()
}
