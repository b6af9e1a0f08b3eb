package convert

import (
	"context"

	"github.com/larderdb/larder/format"
)

// meter counts work, reports it now and then, and notices cancellation.
type meter struct {
	ctx         context.Context
	report      func(done, total int64)
	done, total int64
}

func (o *Options) meter(ctx context.Context, total int) *meter {
	return &meter{ctx: ctx, report: o.Progress, total: int64(total)}
}

func (m *meter) add(n int) error {
	before := m.done
	if m.done += int64(n); m.report != nil && (m.done < 4096 || before>>8 != m.done>>8) {
		m.report(m.done, m.total)
	}
	return m.ctx.Err()
}

// metered is a Source whose records are counted.
type metered struct {
	format.Source
	*meter
}

func (m metered) Next() (string, format.Sample, error) {
	key, sample, err := m.Source.Next()
	if err == nil {
		err = m.add(1)
	}
	return key, sample, err
}

// interruptible runs work that takes no context, such as a pass over a large
// table, and leaves it behind if ctx ends first. The work must make no output.
func interruptible[T any](ctx context.Context, work func() (T, error), abandon func(T)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome)
	go func() {
		value, err := work()
		select {
		case done <- outcome{value, err}:
		case <-ctx.Done():
			if err == nil {
				abandon(value)
			}
		}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		var zero T
		return zero, ctx.Err()
	}
}
