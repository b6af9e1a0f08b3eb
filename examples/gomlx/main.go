// Gomlx trains a GoMLX classifier from a Larder dataset's shuffled batches. It is a
// module of its own, so that Larder does not depend on GoMLX.
//
//	larder import train-images-idx3-ubyte.gz train-labels-idx1-ubyte.gz train.bin
//	cd examples/gomlx && go run . train.bin
//
// The dataset needs the fields "image", of bytes, and "label", an integer. The model
// runs on GoMLX's backend in plain Go. Link its XLA backend to use a GPU.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"

	"github.com/gomlx/gomlx/backends/simplego"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/tensors"
	mlcontext "github.com/gomlx/gomlx/pkg/ml/context"
	"github.com/gomlx/gomlx/pkg/ml/layers/fnn"
	"github.com/gomlx/gomlx/pkg/ml/train"
	"github.com/gomlx/gomlx/pkg/ml/train/losses"
	"github.com/gomlx/gomlx/pkg/ml/train/metrics"
	"github.com/gomlx/gomlx/pkg/ml/train/optimizers"

	"github.com/larderdb/larder/reader"
)

const (
	batchSize   = 128
	hiddenUnits = 64
	heldOut     = 0.1 // of the records, to score the model on
)

func main() {
	epochs := flag.Int("epochs", 3, "passes over the training records")
	classes := flag.Int("classes", 10, "number of labels")
	flag.Parse()
	if flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: gomlx [-epochs N] [-classes N] STORE")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	_, err := run(ctx, os.Stdout, flag.Arg(0), *classes, *epochs)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "gomlx:", err)
		os.Exit(1)
	}
}

// run returns the share of the held-out records that the model gets right.
func run(ctx context.Context, out io.Writer, path string, classes, epochs int) (accuracy float32, err error) {
	ds, err := reader.Open(path)
	if err != nil {
		return 0, err
	}
	defer ds.Close()
	trainView, testView, err := reader.Split(ctx, ds, heldOut, 0)
	if err != nil {
		return 0, err
	}
	// GoMLX compiles the model anew for each shape, so training drops the short last batch.
	training := newFeed(ctx, "train", trainView, reader.BatchOptions{Size: batchSize, Shuffle: true, Last: reader.DropLast})
	defer training.Close()
	testing := newFeed(ctx, "held out", testView, reader.BatchOptions{Size: batchSize})
	defer testing.Close()

	backend, err := simplego.New("")
	if err != nil {
		return 0, err
	}
	defer backend.Finalize()
	model := func(variables *mlcontext.Context, _ any, inputs []*graph.Node) []*graph.Node {
		pixels := graph.Reshape(inputs[0], inputs[0].Shape().Dim(0), -1)
		return []*graph.Node{fnn.New(variables, pixels, classes).NumHiddenLayers(1, hiddenUnits).Done()}
	}
	trainer := train.NewTrainer(backend, mlcontext.New(), model, losses.SparseCategoricalCrossEntropyLogits,
		optimizers.Adam().Done(), nil, []metrics.Interface{metrics.NewSparseCategoricalAccuracy("accuracy", "acc")})

	loop := train.NewLoop(trainer)
	for epoch := range epochs {
		if _, err := loop.RunEpochs(training, 1); err != nil {
			return 0, err
		}
		scores, err := trainer.Eval(testing) // the losses, and then the metrics
		if err != nil {
			return 0, err
		}
		testing.Reset()
		accuracy = tensors.ToScalar[float32](scores[len(scores)-1])
		fmt.Fprintf(out, "epoch %d: held-out accuracy %.1f%%\n", epoch+1, 100*accuracy)
	}
	return accuracy, nil
}
