package inspect

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/larderdb/larder/internal/dataset/shuffle"
	"github.com/larderdb/larder/reader"
)

// Choice says which of a dataset's records to look at.
type Choice struct {
	// Where lists conditions that must all hold.
	Where []reader.Condition
	// Random takes the records in the order that Seed gives. Otherwise they come in
	// their own, from number Start.
	Random bool
	Seed   uint64
	Start  int
	// Limit, unless it is 0, is the most records.
	Limit int
	// Progress, if set, is told how many of all records have been considered.
	Progress func(done, total int64)
}

// Batches start small, so that the first records come soon even from a server, and
// double up to these bounds.
const (
	mostBatchRecords = 4096
	mostBatchBytes   = 8 << 20
)

// Batches yields the chosen records with some fields, or with all if that is nil. No
// batch is empty. It ends after the first error.
func (c Choice) Batches(ctx context.Context, ds *reader.Dataset, fields []string) iter.Seq2[*reader.Batch, error] {
	return func(yield func(*reader.Batch, error) bool) {
		if err := c.read(ctx, ds, fields, func(b *reader.Batch) bool { return yield(b, nil) }); err != nil {
			yield(nil, err)
		}
	}
}

func (c Choice) read(ctx context.Context, ds *reader.Dataset, fields []string, visit func(*reader.Batch) bool) error {
	filter, err := reader.NewFilter(ds.Schema(), c.Where...)
	if err != nil {
		return fmt.Errorf("%s: --where: %w", ds.Info().Path, err)
	}
	if fields == nil {
		fields = ds.Schema().Names()
	}
	tested, batch := reader.NewBatch(filter.Fields(), nil), reader.NewBatch(fields, nil)
	total, left := ds.Len(), c.Limit
	if left == 0 {
		left = total
	}

	var numbers []int
	for done, size := c.Start, 1; done < total && left > 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		numbers = c.numbers(numbers, done, min(size, total-done), total)
		done += len(numbers)
		if len(c.Where) > 0 {
			if numbers, err = matching(ds, filter, tested, numbers); err != nil {
				return err
			}
		}
		numbers = numbers[:min(len(numbers), left)]
		if err := ds.Gather(batch, numbers); err != nil {
			return err
		}
		if c.Progress != nil {
			c.Progress(int64(done), int64(total))
		}
		if left -= batch.Len(); batch.Len() > 0 && !visit(batch) {
			break
		}
		if batch.Len() > 0 || size < mostBatchRecords/16 { // the next that match may be large
			size = min(2*size, mostBatchRecords, max(1, mostBatchBytes*max(1, batch.Len())/(1+memory(batch, fields))))
		}
	}
	return nil
}

// numbers returns the numbers at count positions of the order, in buf if there is room.
func (c Choice) numbers(buf []int, from, count, total int) []int {
	order := shuffle.New(shuffle.Config{Counts: []int{total}, Shuffle: c.Random, Seed: c.Seed, Ranks: 1, Size: count, Start: from})
	return order.Numbers(buf, 0)
}

func matching(ds *reader.Dataset, filter *reader.Filter, b *reader.Batch, numbers []int) ([]int, error) {
	err := ds.Gather(b, numbers)
	row := -1
	return slices.DeleteFunc(numbers, func(int) bool {
		row++
		return !filter.MatchRow(b, row)
	}), err
}

// memory returns about how many bytes a batch holds.
func memory(b *reader.Batch, fields []string) (bytes int) {
	for _, name := range fields {
		bytes += max(len(b.Field(name).Bytes()), b.StoredSize(name))
	}
	return bytes
}

// Row returns a record of a batch. It shares the batch's memory.
func Row(b *reader.Batch, fields []string, i int) reader.Record {
	sample := make(reader.Sample, len(fields))
	for _, name := range fields {
		sample[name] = b.Row(name, i)
	}
	return reader.Record{Key: string(b.Key(i)), Sample: sample}
}
