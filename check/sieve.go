package check

import (
	"errors"
	"fmt"

	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/kv"
)

// sieve tells the sound records of one store from those whose bytes are intact
// but of no use.
type sieve struct {
	run     *run
	path    string
	keep    func(kv.Record) error // or nil
	damaged bool
	torn    bool
	seen    int

	described map[string]bool
	catalog   catalog.Catalog
	book      *record.Codebook // nil without a schema
	encodings int              // how many of the catalog's have been added to it
	decoder   *record.Decoder
	columns   []record.Column
	kind      episodes.Kind
	header    int // the column with an episode's header, or -1 if there is none

	episode episode
	orphans int // records whose schema or encoding is lost
}

func newSieve(r *run, path string, keep func(kv.Record) error) *sieve {
	return &sieve{run: r, path: path, keep: keep, described: make(map[string]bool), header: -1}
}

// describe takes in reserved records, and passes over those that it has had.
func (s *sieve) describe(reserved ...kv.Record) error {
	for _, r := range reserved {
		if s.described[string(r.Key)] {
			continue
		}
		s.described[string(r.Key)] = true
		err := s.catalog.Add(s.path, r)
		if damage, ok := errors.AsType[*kv.CorruptError](err); ok {
			s.run.problem(s.path, damage.Key, damage.Cause)
			s.damaged = true
			continue
		}
		s.decoder = nil
		if err == nil && s.keep != nil && !namesStoreID(r) {
			err = s.keep(r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// prepare makes the decoder for what the store has said of itself so far.
func (s *sieve) prepare() (err error) {
	if s.book == nil {
		if s.book, err = record.NewCodebook(s.catalog.Schema); err != nil {
			return fmt.Errorf("%s: %w", s.path, err)
		}
	}
	for _, e := range s.catalog.Encodings[s.encodings:] {
		switch book, err := s.book.With(e.Number, e.Definition); {
		case errors.Is(err, kv.ErrVersion):
			return fmt.Errorf("%s: %w", s.path, err)
		case err != nil:
			s.run.problem(s.path, "", err.Error())
		default:
			s.book = book
		}
	}
	s.encodings = len(s.catalog.Encodings)
	if s.decoder, err = s.book.NewDecoder(nil); err != nil {
		return fmt.Errorf("%s: %w", s.path, err)
	}
	s.columns = s.decoder.NewColumns()
	if s.kind = episodes.KindOf(s.catalog.Metadata, s.catalog.Schema); s.kind == episodes.Plain {
		return nil
	}
	s.header = s.catalog.Schema.Index(s.kind.HeaderField().Name)
	if s.kind == episodes.Games {
		_, err = games.Describe(s.catalog.Metadata)
	} else {
		err = episodes.CheckVersion(s.catalog.Metadata)
	}
	if errors.Is(err, kv.ErrVersion) {
		return fmt.Errorf("%s: %w", s.path, err)
	}
	return nil
}

// record takes in an intact numbered record.
func (s *sieve) record(r kv.Record) error {
	s.seen++
	if s.catalog.Schema == nil {
		if s.damaged && s.run.schema != nil {
			s.orphans++ // with them the folder would not open
			return nil
		}
		return s.pass(r)
	}
	if s.decoder == nil {
		if err := s.prepare(); err != nil {
			return err
		}
	}
	for i := range s.columns {
		s.columns[i].Reset()
	}
	switch err := s.decoder.Decode(r.Value, s.columns); {
	case errors.Is(err, record.ErrUnknownEncoding):
		s.orphans++
	case err != nil:
		s.run.report.Unusable++
		s.run.problem(s.path, string(r.Key), fmt.Sprintf("intact record %d does not decode: %v", s.seen-1, err))
	case s.header >= 0:
		return s.step(r)
	default:
		return s.pass(r)
	}
	return nil
}

// pass counts a sound record, and hands it on.
func (s *sieve) pass(r kv.Record) error {
	if s.run.report.Records++; s.keep == nil {
		return nil
	}
	return s.keep(r)
}

func (s *sieve) finish() {
	s.dropEpisode()
	if s.orphans > 0 {
		s.run.report.Unusable += s.orphans
		s.run.problem(s.path, "", fmt.Sprintf("%d intact records cannot be decoded, as their schema or encoding is lost", s.orphans))
	}
}
