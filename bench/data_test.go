package bench

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/larderdb/larder/bench/internal/peer"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/mnist"
)

// dataset is records in the forms that Larder and its peers take. A peer's value
// is a sample's fields end to end.
type dataset struct {
	name     string // says if it is generated
	schema   format.Schema
	metadata map[string]string
	peer.Table
	keys  string // Table.Keys
	batch int    // records in a batch
	// lengths has the elements in each field of each distinct record. Whole samples would
	// fill the heap with pointers, and slow down each contender that allocates.
	lengths []int
	tensors []tensor.Tensor // the same fields ready-made, or nil
}

// add appends a distinct record.
func (d *dataset) add(sample format.Sample) {
	if d.schema == nil {
		d.schema, _ = format.SchemaOf(sample) // a bad one fails when it is written
	}
	if d.Ends == nil {
		d.Ends = []int{0}
	}
	for _, f := range d.schema {
		d.Values, d.lengths = append(d.Values, sample[f.Name].Bytes()...), append(d.lengths, sample[f.Name].Len())
	}
	d.Ends = append(d.Ends, len(d.Values))
}

func (d *dataset) distinct() int { return len(d.Ends) - 1 }

func (d *dataset) key(i int) string { return d.keys[i*d.KeySize : (i+1)*d.KeySize] }

// fill makes sample record i, without copying. Ragged fields must be vectors.
func (d *dataset) fill(sample format.Sample, i int) format.Sample {
	if d.tensors != nil {
		for k := range d.schema {
			sample[d.schema[k].Name] = d.tensors[i*len(d.schema)+k]
		}
		return sample
	}
	value, lengths := d.Value(i), d.lengths[i%d.distinct()*len(d.schema):]
	for k := range d.schema {
		f := &d.schema[k]
		size, shape := lengths[k]*f.DType.Size(), f.Shape
		if f.IsRagged() {
			shape = lengths[k : k+1]
		}
		sample[f.Name], _ = tensor.FromBytes(f.DType, value[:size], shape...) // an invalid one is refused
		value = value[size:]
	}
	return sample
}

// samples returns the first n distinct records, or all if there are fewer.
func (d *dataset) samples(n int) []format.Sample {
	samples := make([]format.Sample, min(n, d.distinct()))
	for i := range samples {
		samples[i] = d.fill(format.Sample{}, i)
	}
	return samples
}

// readyMade returns the dataset with its tensors made, as a peer's values are.
func (d *dataset) readyMade() *dataset {
	c, sample := *d, format.Sample{}
	for i := range d.Len() {
		d.fill(sample, i)
		for _, f := range d.schema {
			c.tensors = append(c.tensors, sample[f.Name])
		}
	}
	return &c
}

// once returns the dataset without its repeats.
func (d *dataset) once() *dataset { return d.first(d.distinct()) }

func (d *dataset) first(n int) *dataset {
	c := *d
	c.Keys = c.Keys[:n*c.KeySize]
	return &c
}

func (d *dataset) String() string { return fmt.Sprintf("%s %s", thousands(float64(d.Len())), d.name) }

// number gives the dataset n records, keyed as Caffe's and SINGA's are.
func (d *dataset) number(n int) {
	d.KeySize = 8
	for i := range n {
		d.Keys = fmt.Appendf(d.Keys, "%08d", i)
	}
}

func (l *lab) dataset(name string, build func(*dataset)) *dataset {
	if l.datasets[name] == nil {
		d := &dataset{name: name, batch: l.pick(256, 16)}
		build(d)
		d.keys = string(d.Keys)
		if l.datasets == nil {
			l.datasets = map[string]*dataset{}
		}
		l.datasets[name] = d
	}
	return l.datasets[name]
}

// has reports whether a file of real data is there to be used.
func (l *lab) has(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil && !l.tiny
}

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// images is Fashion-MNIST's training set ten times over, which no processor's cache holds.
func (l *lab) images() *dataset {
	return l.dataset("generated images", func(d *dataset) {
		if l.has(testenv.FashionMNISTDir(), "train-images-idx3-ubyte.gz") {
			train, _, err := mnist.Load(testenv.FashionMNISTDir())
			l.check(err)
			d.name = "Fashion-MNIST images"
			for i := range train.Labels.Len() {
				d.add(format.Sample{"image": train.Images.Row(i), "label": train.Labels.Row(i)})
			}
		} else {
			random := newRandom()
			for range l.pick(60_000, 32) {
				d.add(format.Sample{"image": tensor.New(ellipse(random), 28, 28), "label": tensor.Scalar(uint8(random.IntN(10)))})
			}
		}
		d.number(d.distinct() * l.pick(10, 2))
	})
}

// ellipse draws a grainy shape on black that covers about half of the image.
func ellipse(random *rand.Rand) []uint8 {
	pixels, grey := make([]uint8, 28*28), 60+random.IntN(150)
	width, height := 8+6*random.Float64(), 8+6*random.Float64()
	for i := range pixels {
		if math.Hypot((float64(i%28)-13.5)/width, (float64(i/28)-13.5)/height) < 1 {
			pixels[i] = uint8(grey + random.IntN(40))
		}
	}
	return pixels
}

// tensors is smooth float32 pictures with a little noise, of 588 KiB each.
func (l *lab) tensors() *dataset {
	return l.dataset("generated float32 tensors", func(d *dataset) {
		random, side := newRandom(), l.pick(224, 8)
		for range 32 {
			values, phase := make([]float32, 3*side*side), 6*random.Float64()
			for i := range values {
				values[i] = float32(math.Sin(phase+float64(i%side)/30)*math.Cos(float64(i/side)/20) + random.NormFloat64()/1000)
			}
			d.add(format.Sample{"x": tensor.New(values, 3, side, side)})
		}
		d.batch = 16
		d.number(l.pick(512, 32))
	})
}

// pictures is noise of the size of a small photo, 108 KiB.
func (l *lab) pictures() *dataset {
	return l.dataset("generated pictures", func(d *dataset) {
		source, side := rand.NewChaCha8([32]byte{}), l.pick(192, 8)
		for range 32 {
			pixels := make([]uint8, side*side*3)
			_, _ = source.Read(pixels) // it cannot fail
			d.add(format.Sample{"image": tensor.New(pixels, side, side, 3), "label": tensor.Scalar(pixels[0])})
		}
		d.batch = l.pick(64, 16)
		d.number(l.pick(4096, 32))
	})
}

// counters is many tiny records.
func (l *lab) counters() *dataset {
	return l.dataset("generated counters", func(d *dataset) {
		for i := range uint32(256) {
			d.add(format.Sample{"n": tensor.New(binary.LittleEndian.AppendUint32(nil, i))})
		}
		d.number(l.pick(6_000_000, 1000))
	})
}

// chess is the positions of the games twenty times over, under rising ids.
func (l *lab) chess() *dataset {
	return l.dataset("generated positions", func(d *dataset) {
		path, isReal := l.games()
		if isReal {
			d.name = "chess positions"
		}
		ds := l.open(path)
		d.schema, d.metadata = ds.Schema(), ds.Metadata()
		var plies []int
		for r, err := range ds.Scan("") {
			l.check(err)
			_, ply, _ := episodes.ParseKey(r.Key)
			plies = append(plies, ply)
			d.add(r.Sample)
		}
		game := 0
		for _, ply := range slices.Repeat(plies, l.pick(20, 2)) {
			if ply == 0 {
				game++
			}
			d.Keys = episodes.AppendKey(d.Keys, fmt.Sprintf("%010d", game), ply) // as long as a Writer's ids
		}
		d.KeySize = len(episodes.Key("0000000000", 0))
	})
}
