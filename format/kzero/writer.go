package kzero

import (
	"bufio"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/larderdb/larder/internal/sys/vfs"
)

// Writer makes a set. Its files appear only at Finish.
type Writer struct {
	rules
	jsonPath  string
	overwrite bool
	bin, off  draft
	offset    uint64
	starts    []byte
	seen      summary
	rootWDL   [3]float64
	cutShort  int
	values    []float32
	err       error
}

// draft is a file that is written under a temporary name.
type draft struct {
	*bufio.Writer
	file *os.File
	path string
}

func newDraft(path, suffix string, flag int) (draft, error) {
	f, err := os.OpenFile(path+suffix, os.O_WRONLY|os.O_CREATE|flag, 0o666)
	if err != nil {
		return draft{}, fmt.Errorf("cannot make %s: %w", path, errors.Unwrap(err))
	}
	return draft{bufio.NewWriterSize(f, 256<<10), f, path}, nil
}

func (d *draft) sync() error { return errors.Join(d.Flush(), d.file.Sync(), d.file.Close()) }

func (d *draft) discard() {
	if d.file != nil {
		_ = d.file.Close()
		_ = os.Remove(d.file.Name())
		d.file = nil
	}
}

// Create starts the set with this name, which may end in .json, .bin or .off.
// Unless overwrite is set, it fails with [fs.ErrExist] if one of the three is there.
func Create(name string, layout Layout, overwrite bool) (*Writer, error) {
	jsonPath, binPath, offPath := Files(name)
	rules, err := newRules(layout)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", jsonPath, err)
	}
	w := &Writer{rules: rules, jsonPath: jsonPath, overwrite: overwrite, values: make([]float32, len(rules.slots))}
	if err := w.checkFree(); err != nil {
		return nil, err
	}
	suffix := ".tmp-" + rand.Text()[:8]
	if w.bin, err = newDraft(binPath, suffix, os.O_EXCL); err == nil {
		w.off, err = newDraft(offPath, suffix, os.O_EXCL)
	}
	if err != nil {
		w.bin.discard()
		return nil, err
	}
	return w, nil
}

func (w *Writer) checkFree() error {
	jsonPath, binPath, offPath := Files(w.jsonPath)
	for _, path := range []string{jsonPath, binPath, offPath} {
		switch info, err := os.Lstat(path); {
		case err != nil:
		case info.IsDir():
			return fmt.Errorf("%s is a directory", path)
		case !w.overwrite:
			return fmt.Errorf("%s: %w", path, fs.ErrExist)
		}
	}
	return nil
}

// Append adds one game's positions. It writes the game's number in the set as
// their GameID. A game that is refused leaves no trace, and the Writer goes on.
func (w *Writer) Append(game []Position) error {
	if w.err != nil {
		return w.err
	}
	if err := w.checkGame(game); err != nil {
		return fmt.Errorf("%s: game %d, %w", w.bin.path, w.seen.Games, err)
	}
	for i := range game {
		p := &game[i]
		scalars := p.Scalars
		scalars.GameID = float32(w.seen.Games)
		w.collect(w.values, &scalars, p.Extra)
		// A bufio.Writer keeps its first error, so one look after the loop finds it.
		_, _ = w.off.Write(binary.LittleEndian.AppendUint64(w.off.AvailableBuffer(), w.offset))
		for _, part := range [][]byte{asBytes(w.values), p.Planes, asBytes(p.InputScalars), asBytes(p.PolicyIndex), asBytes(p.PolicyValue)} {
			_, _ = w.bin.Write(part)
			w.offset += uint64(len(part))
		}
	}
	for _, d := range []draft{w.bin, w.off} {
		if _, w.err = d.Write(nil); w.err != nil {
			return w.err
		}
	}
	if !w.NoGameStarts {
		w.starts = binary.LittleEndian.AppendUint64(w.starts, uint64(w.seen.Positions))
	}
	first := &game[0].Scalars
	w.seen.add(int(first.GameLength), len(game))
	for i, p := range []float32{first.Result.Win, first.Result.Draw, first.Result.Loss} {
		w.rootWDL[i] += float64(p)
	}
	if game[len(game)-1].Scalars.HitMoveLimit == 1 {
		w.cutShort++
	}
	return nil
}

func (w *Writer) checkGame(game []Position) error {
	if len(game) == 0 {
		return errors.New("ply 0: the game has no positions")
	}
	first := &game[0].Scalars
	n, err := w.positions(first)
	if err != nil {
		return fmt.Errorf("ply 0: %w", err)
	}
	if n != len(game) {
		return fmt.Errorf("ply 0: a game of %v moves needs %d positions in this set, not %d", first.GameLength, n, len(game))
	}
	size := 0
	for ply := range game {
		p := &game[ply]
		size += w.fixedSize() + 8*len(p.PolicyIndex)
		for _, err := range []error{checkPlace(&p.Scalars, first, ply), w.checkContent(p), checkLimit("game size", size, MaxGameSize)} {
			if err != nil {
				return fmt.Errorf("ply %d: %w", ply, err)
			}
		}
	}
	return nil
}

// Finish makes the set durable and moves it into place, the .json last. It
// refuses a set with no games, which kZero cannot read.
func (w *Writer) Finish() error {
	defer w.Close()
	if w.err != nil {
		return w.err
	}
	if w.seen.Games == 0 {
		return fmt.Errorf("%s: there are no games, and kZero cannot read an empty set", w.jsonPath)
	}
	text, err := json.MarshalIndent(w.summary(), "", "  ")
	if err != nil {
		return fmt.Errorf("%s: %w", w.jsonPath, err)
	}
	description, err := newDraft(w.jsonPath, ".tmp", os.O_TRUNC)
	if err != nil {
		return err
	}
	defer description.discard()
	_, _ = description.Write(text) // sync reports a failure
	_, _ = w.off.Write(w.starts)
	if err := errors.Join(w.bin.sync(), w.off.sync(), description.sync(), w.checkFree()); err != nil {
		return err
	}
	// An old description must never be seen beside new data, nor the new one beside old.
	if err := os.Remove(w.jsonPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := vfs.OS.SyncDir(filepath.Dir(w.jsonPath)); err != nil {
		return err
	}
	for _, d := range []*draft{&w.bin, &w.off, &description} {
		if err := vfs.Publish(vfs.OS, d.file.Name(), d.path, vfs.PublishOptions{Replace: true}); err != nil {
			return err
		}
		d.file = nil
	}
	return nil
}

func (w *Writer) summary() summary {
	s := w.seen
	s.Spec, s.ScalarNames = w.Spec, w.ScalarNames
	s.FinalPositions, s.GameStarts = !w.NoFinalPositions, !w.NoGameStarts
	if s.FinalPositions {
		games := float64(s.Games)
		s.CutShort = new(float32(float64(w.cutShort) / games))
		if sum := w.rootWDL[0] + w.rootWDL[1] + w.rootWDL[2]; math.Abs(sum) <= math.MaxFloat32 {
			s.RootWDL = []float32{float32(w.rootWDL[0] / games), float32(w.rootWDL[1] / games), float32(w.rootWDL[2] / games)}
		}
	}
	return s
}

// Close discards the set unless Finish has succeeded. It is safe to call twice.
func (w *Writer) Close() error {
	w.bin.discard()
	w.off.discard()
	w.err = fmt.Errorf("%s: %w", w.jsonPath, fs.ErrClosed)
	return nil
}
