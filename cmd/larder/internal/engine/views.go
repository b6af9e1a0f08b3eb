package engine

import (
	"errors"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/reader"
)

func init() {
	method("view.subset", viewCall(subset))
	method("view.where", viewCall(where))
	method("view.select", viewCall(func(_ *call, source reader.Source, args struct{ Fields []string }) (*reader.View, error) {
		return reader.Select(source, args.Fields...)
	}))
	method("view.balance", viewCall(balance))
	method("view.join", viewCall(join))
	method("view.mix", viewCall(mix))
	method("view.split", split)
	method("split.side", func(c *call, both *sides, args struct{ Side uint8 }) (any, error) {
		return keepView(c, both[args.Side%2]), nil
	})
}

// viewCall turns the making of a view into a method that keeps and describes it.
func viewCall[A any](create func(*call, reader.Source, A) (*reader.View, error)) func(*call, reader.Source, A) (any, error) {
	return func(c *call, source reader.Source, args A) (any, error) {
		view, err := create(c, source, args)
		if err != nil {
			return nil, err
		}
		return keepView(c, view), nil
	}
}

func keepView(c *call, view *reader.View) description {
	c.keep(view)
	return describe(view)
}

// subset takes numbers of any width, since Python keeps them to make the view again.
func subset(c *call, source reader.Source, _ none) (*reader.View, error) {
	numbers, err := c.array("numbers").Convert(tensor.Int64)
	if err != nil {
		return nil, err
	}
	return reader.Subset(source, asInts(numbers.Bytes()))
}

// where takes its values as bytes, since JSON would change those that are not UTF-8.
func where(c *call, source reader.Source, args struct {
	Field, Op string
	Values    [][]byte
}) (*reader.View, error) {
	return reader.Matching(c.ctx, source, reader.Where(args.Field, args.Op, args.Values...))
}

func balance(c *call, source reader.Source, args struct {
	Field string
	reader.MixOptions
}) (*reader.View, error) {
	return reader.Balance(c.ctx, source, args.Field, args.MixOptions)
}

func join(c *call, left reader.Source, args struct {
	Right uint64
	By    reader.JoinBy
}) (*reader.View, error) {
	right, err := object[reader.Source](c, args.Right)
	if err != nil {
		return nil, err
	}
	return reader.Join(c.ctx, left, right, args.By)
}

func mix(c *call, first reader.Source, args struct {
	Others  []uint64
	Weights []float64
	reader.MixOptions
}) (*reader.View, error) {
	sources := []reader.Source{first}
	for _, number := range args.Others {
		source, err := object[reader.Source](c, number)
		if err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	return reader.Mix(sources, args.Weights, args.MixOptions)
}

// sides is both results of a split, which one pass over the records gives.
type sides [2]*reader.View

func (s *sides) Close() error { return errors.Join(s[0].Close(), s[1].Close()) }

func split(c *call, source reader.Source, args struct {
	Share float64
	Seed  uint64
}) (any, error) {
	rest, heldOut, err := reader.Split(c.ctx, source, args.Share, args.Seed)
	if err == nil {
		c.keep(&sides{rest, heldOut})
	}
	return nil, err
}
