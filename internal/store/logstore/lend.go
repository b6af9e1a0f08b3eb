package logstore

import (
	"bytes"

	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/crc"
	"github.com/larderdb/larder/internal/sys/region"
)

// Lend implements kv.Lender.
func (r *Reader) Lend(numbers []int, fn func(i int, key, value []byte) error) error {
	return LendCopying([]*Reader{r}, numbers, 0, nil, fn)
}

// LendCopying is Lend for a batch that is spread over many stores: row i is record
// numbers[i] of readers[i], or of the only reader if there is one. datasetBytes is the
// size of all that such batches are drawn from, or 0 if that is all open.
//
// If fn copies large values out through copier, they are checked on the way. With a nil
// copier each value is checked before it is lent.
//
// An error may come after the last call of fn, and then takes back what was lent.
func LendCopying(readers []*Reader, numbers []int, datasetBytes int64, copier *crc.Copier, fn func(i int, key, value []byte) error) error {
	if len(numbers) == 0 && len(readers) == 1 && readers[0].view.Closed() {
		return readers[0].errClosed()
	}
	for done := 0; done < len(numbers); {
		end := min(done+lendChunk, len(numbers))
		err := withCursor(func(c *cursor) error {
			rows, err := c.holdRows(readers, done, end)
			if err == nil {
				err = c.locateRows(rows, numbers[done:end], datasetBytes)
			}
			if err != nil {
				return err
			}
			for i := range rows {
				row := &rows[i]
				c.current = row.held
				prefetchFor(i, rows)
				if row.size >= crc.MinCopy && copier != nil && row.verify && row.checked {
					err = row.lendUnchecked(c, copier, done, fn)
				} else if err = row.read(c, row.span, row.verify); err == nil {
					err = fn(done, c.Key, c.Value)
				}
				if err != nil {
					return err
				}
				done++
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// lendUnchecked passes a record to fn as row i, and checks it afterwards.
func (r *row) lendUnchecked(c *cursor, copier *crc.Copier, i int, fn func(i int, key, value []byte) error) error {
	if err := r.read(c, r.span, false); err != nil {
		return err
	}
	copier.Begin(crc.Update(0, c.Key), c.Value)
	err := fn(i, c.Key, c.Value)
	if !seal.Matches(c.stored, copier.End(), c.More) {
		return r.damaged(r.off, c.Key, errChecksum.Error())
	}
	return err
}

// holdRows returns the rows of a batch from one up to end, each with its view.
func (c *cursor) holdRows(readers []*Reader, from, end int) (rows []row, err error) {
	rows = c.rows[:end-from]
	var last heldView
	for i := range rows {
		if r := readers[min(from+i, len(readers)-1)]; r != last.reader {
			last.reader = r
			if last.view, err = c.hold(r); err != nil {
				return nil, err
			}
		}
		rows[i] = row{view: last.view, held: len(c.held) - 1}
	}
	return rows, nil
}

// locateRows finds the rows' spans, and sets the disk to work on those that need it.
func (c *cursor) locateRows(rows []row, numbers []int, datasetBytes int64) (err error) {
	for i, n := range numbers {
		row := &rows[i]
		row.off = int64(n) * row.meanSize // near enough for the choice of read-ahead
		if uint(n) < uint(row.inBase) {
			row.base.PrefetchSpan(n)
		}
	}
	scattered := c.chooseReadAhead(rows, datasetBytes)
	if scattered {
		// The offsets are used far more often than any record, but compete with them for memory.
		const share = 4
		records := max(datasetBytes, rows[0].end) / rows[0].meanSize
		stay := logindex.OffsetBytes(records) <= region.Room()/share
		for i, n := range numbers {
			if row := &rows[i]; uint(n) < uint(row.inBase) {
				row.base.FetchSpan(n, stay)
			}
		}
	}
	// The files are checked after the reads. One store's is worth a look before, too.
	if len(c.held) == 1 {
		err = c.checkFiles()
	} else {
		err = c.checkIndexes()
	}
	if err != nil {
		return err
	}
	for i, n := range numbers {
		row := &rows[i]
		c.current = row.held
		if row.span, err = row.locate(n); err != nil {
			return err
		}
		if scattered {
			row.fetch(row.span)
		}
	}
	return nil
}

// LendKeys implements kv.Lender.
func (r *Reader) LendKeys(keys [][]byte, fn func(i int, value []byte) error) error {
	done := 0
	return r.with(func(v *view, c *cursor) error {
		for done < len(keys) {
			chunk := keys[done:min(done+lendChunk, len(keys))]
			rows := c.rows[:len(chunk)]
			for i, key := range chunk {
				rows[i] = v.keyRow(logindex.Hash(key))
			}
			if err := c.locateKeys(v, rows, c.chooseReadAhead(rows, 0)); err != nil {
				return err
			}
			for i, key := range chunk {
				prefetchFor(i, rows)
				// The first match is nearly always the record. If not, get looks again.
				if s := rows[i].span; s == noSpan || v.read(c, s, v.verify) != nil || !bytes.Equal(c.Key, key) {
					if err := v.get(c, key, rows[i].hash); err != nil {
						return err
					}
				}
				if err := fn(done, c.Value); err != nil {
					return err
				}
				done++
			}
		}
		return nil
	})
}

// noSpan stands for a key that has no match. It is harmless to prefetch.
var noSpan = span{size: 1}

// keyRow returns the row of a key, with a place as random as the record's for the
// choice of read-ahead.
func (v *view) keyRow(hash uint32) row {
	return row{view: v, hash: hash, span: span{off: (v.end >> 16) * int64(hash>>16)}}
}

// locateKeys is locateRows for the first match of each row's hash.
func (c *cursor) locateKeys(v *view, rows []row, scattered bool) (err error) {
	for i := 0; i < len(rows) && v.base != nil; i++ {
		v.base.PrefetchMatches(rows[i].hash)
		if scattered {
			v.base.FetchMatches(rows[i].hash)
		}
	}
	if err := c.checkFiles(); err != nil {
		return err
	}
	for i := range rows {
		row := &rows[i]
		if c.matches, err = v.appendMatches(c.matches[:0], row.hash); err != nil {
			return err
		}
		row.span = noSpan
		if len(c.matches) > 0 {
			row.span = span{off: c.matches[0]}
		}
		if scattered {
			v.fetch(row.span)
		}
	}
	return nil
}
