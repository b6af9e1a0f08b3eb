package engine

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/replay"
	"github.com/larderdb/larder/selfplay"
)

// This file has the samplers of episodes and of games. No call here waits for new steps:
// Python does, so that it can refresh the dataset that the user sees.

func init() {
	raises("larder.replay.EmptyError", replay.ErrEmpty)
	method("replay.sampler", newEpisodeSampler)
	method("selfplay.sampler", newGameSampler)
	afterUpdate("sampler.next", nextBatch)
	afterUpdate("sampler.state", func(c *call, s *sampler) (any, error) { return s.State(c.ctx) })
	afterUpdate("sampler.update", func(*call, *sampler) (any, error) { return nil, nil })
	method("sampler.change", func(_ *call, s *sampler, changes replay.Changes) (any, error) {
		switch {
		case changes.Window != nil:
			return nil, s.Resize(*changes.Window)
		case changes.Generations != nil:
			return nil, s.SetGenerations(*changes.Generations)
		case changes.Beta != nil:
			return nil, s.SetBeta(*changes.Beta)
		}
		return nil, errProtocol
	})
}

// afterUpdate registers a method that first updates priorities, if the call has some.
func afterUpdate(name string, run func(*call, *sampler) (any, error)) {
	method(name, func(c *call, s *sampler, _ none) (any, error) {
		if len(c.received) > 0 {
			ids, idsErr := tensor.Values[int64](c.array("ids"))
			priorities, err := tensor.Values[float64](c.array("priorities"))
			if err = cmp.Or(idsErr, err); err == nil {
				err = s.UpdatePriorities(ids, priorities)
			}
			if err != nil {
				return nil, err
			}
		}
		return run(c, s)
	})
}

// sampler is the object behind both kinds of Sampler in Python.
type sampler struct {
	*replay.Sampler
	// mu is held from drawing a batch until it has been sent.
	mu      sync.Mutex
	drawing *call
	// send draws a batch, adds it to the reply, and returns the seed that follows it.
	send func(*call) (seed uint64, err error)
}

// reserve has a batch's large arrays made in the reply.
func (s *sampler) reserve(bytes int) []byte { return s.drawing.reserve(bytes) }

// samplerSettings are the options that both kinds have.
type samplerSettings struct {
	Size, Window, History, Unroll int
	Seed                          uint64
	Growth                        *replay.Growth
	Generations                   *replay.Generations
	MaxReuse                      float64 `json:"max_reuse"`
	Weights                       *replay.Weights
	Priorities                    *replay.Priorities
	Resume                        *replay.State
	CatchUp                       bool `json:"catch_up"`
}

// nextBatch sends a batch and the seed that follows it, or nothing if the sampler must wait.
// The seed is not the result, since Python reads a reply fastest if it has had the same before.
func nextBatch(c *call, s *sampler) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if lacking, err := s.Lacking(c.ctx); lacking > 0 || err != nil {
		return nil, err
	}
	s.drawing = c
	seed, err := s.send(c)
	c.send("seed", formNumber, tensor.Scalar(seed))
	return nil, err
}

func newEpisodeSampler(c *call, d *replay.Dataset, args struct {
	samplerSettings
	Returns *replay.Returns
	Fields  []string
	Convert map[string]conversion
}) (any, error) {
	kept := new(sampler)
	s, err := d.NewSampler(c.ctx, replay.SamplerOptions{
		Size: args.Size, Seed: args.Seed, Window: args.Window, Growth: args.Growth, Generations: args.Generations, MaxReuse: args.MaxReuse,
		Weights: args.Weights, Priorities: args.Priorities, History: args.History, Unroll: args.Unroll, Returns: args.Returns,
		Fields: args.Fields, Convert: conversions(args.Convert), Memory: kept.reserve, Resume: args.Resume, CatchUp: args.CatchUp,
	})
	if err != nil {
		return nil, err
	}
	var fields, next format.Schema
	var names [][]byte
	kept.Sampler, kept.send = s, func(c *call) (uint64, error) {
		b, err := s.Next(c.ctx)
		if err != nil {
			return 0, err
		}
		if fields == nil {
			fields = selected(d.Schema(), args.Fields)
			if next = fields; args.Returns != nil && args.Returns.Next != nil {
				next = selected(d.Schema(), args.Returns.Next)
			}
		}
		if b.Next != nil {
			c.sendSteps(b.Next, next)
			c.endPart()
			c.sendArray("returns", tensor.New(b.Returns))
			c.sendArray("discounts", tensor.New(b.Discounts))
		}
		if b.Terminal != nil {
			c.sendArray("terminal", tensor.New(b.Terminal))
		}
		c.sendSteps(&b.Steps, fields)
		c.sendArray("indexes", intTensor(b.Indexes))
		c.sendArray("choices", tensor.New(b.Choices))
		names = names[:0]
		for i := range b.Size {
			names = append(names, b.EpisodeID(i))
		}
		sendDraws(c, b.IDs, b.Weights, b.Generations, names)
		return b.Seed, nil
	}
	c.keep(kept)
	return nil, nil
}

// conversions turns Python's conversions into the reader's.
func conversions(given map[string]conversion) map[string]reader.Conversion {
	all := make(map[string]reader.Conversion, len(given))
	for name, g := range given {
		made := reader.Conversion{DType: g.DType, Divide: float64(g.Divide), Shape: g.Shape, Truncate: g.Truncate}
		if g.Pad != nil {
			made.Pad, made.PadValue = true, float64(*g.Pad)
		}
		all[name] = made
	}
	return all
}

// selected returns the named fields of a schema, which has them all, or all if names is nil.
func selected(schema format.Schema, names []string) format.Schema {
	if names == nil {
		return schema
	}
	fields := make(format.Schema, len(names))
	for i, name := range names {
		fields[i] = schema[schema.Index(name)]
	}
	return fields
}

// rowsShape returns the shape of an array that has a value of some shape for each step.
func rowsShape(size, length int, shape ...int) []int {
	if length == 1 {
		return append([]int{size}, shape...)
	}
	return append([]int{size, length}, shape...)
}

func (c *call) sendSteps(s *replay.Steps, fields format.Schema) {
	c.sendArray("valid", tensor.New(s.Valid, rowsShape(s.Size, s.Length)...))
	for _, f := range fields {
		values := s.Field(f.Name)
		if padded := len(values.Shape()) > 1; !f.IsOpen() && (!f.IsRagged() || padded) {
			c.sendField(f.Name, values)
		} else {
			c.sendVarying(s, f)
		}
	}
}

// sendVarying adds a field whose shape varies. A row that is not valid is empty.
func (c *call) sendVarying(s *replay.Steps, f format.Field) {
	if f.IsOpen() {
		rows := slices.Repeat([]tensor.Tensor{tensor.New([]uint8{})}, len(s.Valid))
		for row, valid := range s.Valid {
			if valid {
				rows[row] = s.Row(f.Name, row)
			}
		}
		c.send(f.Name, formRows, rows...)
		return
	}
	shapes := make([]int, 0, len(s.Valid)*len(f.Shape))
	for row, valid := range s.Valid {
		if valid {
			shapes = append(shapes, s.Row(f.Name, row).Shape()...)
			continue
		}
		for _, length := range f.Shape {
			shapes = append(shapes, max(length, 0))
		}
	}
	c.send(f.Name, formRagged, s.Field(f.Name), intTensor(shapes, len(s.Valid), len(f.Shape)))
}

// sendDraws adds what both kinds of batch say of each sample. The episodes' ids go as rows
// of bytes that end in zeros, and Python makes text of them only if it is asked to.
func sendDraws[Text string | []byte](c *call, ids []int64, weights []float32, generations []int64, episodes []Text) {
	c.sendArray("ids", tensor.New(ids))
	c.sendArray("weights", tensor.New(weights))
	c.sendArray("generations", tensor.New(generations))
	width := 1
	for _, name := range episodes {
		width = max(width, len(name))
	}
	names := c.reserve(width * len(episodes))
	clear(names)
	for i, name := range episodes {
		copy(names[i*width:], name)
	}
	c.sendArray("_names", tensor.New(names, len(episodes), width))
}

func newGameSampler(c *call, d *selfplay.Dataset, args struct {
	samplerSettings
	SkipFinal       bool `json:"skip_final"`
	SkipFast        bool `json:"skip_fast"`
	Split           selfplay.Split
	ValidationShare float64 `json:"validation_share"`
	Packed, Dense   bool
	Symmetries      bool
}) (any, error) {
	kept := new(sampler)
	options := selfplay.SamplerOptions{
		Size: args.Size, Seed: args.Seed, Window: args.Window, Growth: args.Growth, Generations: args.Generations, MaxReuse: args.MaxReuse,
		Weights: args.Weights, Priorities: args.Priorities, History: args.History, Unroll: args.Unroll, Resume: args.Resume, CatchUp: args.CatchUp,
		SkipFinal: args.SkipFinal, SkipFast: args.SkipFast, Split: args.Split, ValidationShare: args.ValidationShare, Packed: args.Packed, Dense: args.Dense,
		Memory: kept.reserve,
	}
	// What depends on the game is made once the dataset has one.
	var (
		spec     selfplay.Spec
		schema   format.Schema
		symmetry func(uint64, *selfplay.Position)
	)
	learn := func() (err error) {
		if schema != nil || d.Len() == 0 {
			return nil
		}
		if spec = d.Spec(); args.Symmetries {
			if symmetry, err = selfplay.SquareSymmetry(spec); err != nil {
				return err
			}
		}
		schema = d.Replay().Schema()
		return nil
	}
	if args.Symmetries {
		options.Symmetry = func(choice uint64, p *selfplay.Position) { symmetry(choice, p) }
	}
	s, err := d.NewSampler(options)
	if err = cmp.Or(err, learn()); err != nil {
		return nil, err
	}
	kept.Sampler, kept.send = s.Sampler, func(c *call) (uint64, error) {
		if err := learn(); err != nil {
			return 0, err
		} else if schema == nil {
			return 0, fmt.Errorf("%w: there are no games yet", replay.ErrEmpty)
		}
		b, err := s.Next(c.ctx)
		if err != nil {
			return 0, err
		}
		c.sendPositions(b, spec, &options)
		c.sendOwnFields(b, schema)
		sendDraws(c, b.IDs, b.Weights, b.Generations, b.GameIDs)
		return b.Seed, nil
	}
	c.keep(kept)
	return nil, nil
}

// sendPositions adds the fields that Python's NumPy sampler gives, in its order.
func (c *call) sendPositions(b *selfplay.Batch, spec selfplay.Spec, o *selfplay.SamplerOptions) {
	shape := func(shape ...int) []int { return rowsShape(b.Size, b.Steps, shape...) }
	if o.Packed {
		c.sendField("planes", tensor.New(b.PackedPlanes, shape(spec.PackedSize())...))
	} else {
		c.sendField("planes", tensor.New(b.Planes, shape(spec.PlaneShape...)...))
	}
	c.sendField("input_scalars", tensor.New(b.InputScalars, shape(spec.InputScalars)...))
	c.sendField("scalars", tensor.New(flatScalars(b.Scalars), shape(kzero.NumScalars)...))
	c.sendField("movers", tensor.New(b.Movers, shape()...))
	c.sendWidened("moves", tensor.New(b.Moves, shape(b.Width)...), tensor.Int64)
	c.sendField("policy", tensor.New(b.Policy, shape(b.Width)...))
	if o.Dense {
		c.sendField("dense_policy", tensor.New(b.DensePolicy, shape(spec.PolicyShape...)...))
	}
	c.sendField("valid", tensor.New(b.Valid, shape()...))
	c.sendField("records", intTensor(b.Records, shape()...))
	c.sendField("choices", tensor.New(b.Choices))
}

func (c *call) sendOwnFields(b *selfplay.Batch, schema format.Schema) {
	for _, f := range schema {
		values, own := b.Fields[f.Name]
		switch {
		case !own:
		case f.IsRagged():
			c.send(f.Name, formRagged, values, intTensor(raggedShapes(f, b.Offsets[f.Name]), len(b.Valid), len(f.Shape)))
		default:
			c.sendField(f.Name, values.Reshape(rowsShape(b.Size, b.Steps, f.Shape...)...))
		}
	}
}

// raggedShapes returns the shape of each row of a field that has one ragged axis.
func raggedShapes(f format.Field, offsets []int) (shapes []int) {
	entry := 1
	for _, length := range f.Shape {
		entry *= max(length, -length, 1)
	}
	for row, end := range offsets[1:] {
		for _, length := range f.Shape {
			if length == format.Ragged {
				length = (end - offsets[row]) / entry
			}
			shapes = append(shapes, length)
		}
	}
	return shapes
}
