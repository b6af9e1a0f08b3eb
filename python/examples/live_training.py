"""Two processes write samples, and a PyTorch loop trains on them as they come.

    python python/examples/live_training.py FOLDER

The task is to tell which of four fixed directions a noisy vector points in.
"""

import argparse
import multiprocessing
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import larder

DIRECTIONS = np.random.default_rng(0).normal(size=(4, 16)).astype(np.float32)
WRITERS = 2
EPOCHS = 6
FLUSH_EVERY = 500


def write(folder: Path, number: int, stop: Any) -> None:
    random = np.random.default_rng(number + 1)
    with larder.writer(folder, "append", shards=f"worker-{number}", level=1) as writer:
        while not stop.is_set():
            for label in random.integers(len(DIRECTIONS), size=FLUSH_EVERY):
                writer.put(None, {"x": DIRECTIONS[label] + random.normal(size=16).astype(np.float32), "label": label})
            writer.flush()
            time.sleep(0.1)


def train(folder: Path) -> float:
    """Return the accuracy in the last epoch."""
    import torch

    model = torch.nn.Linear(16, len(DIRECTIONS))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with larder.open(folder) as ds:
        for epoch in range(EPOCHS):
            ds.wait(WRITERS * FLUSH_EVERY, timeout=60)
            batches = ds.batches(256, shuffle=True, seed=1, epoch=epoch)
            right = 0
            for batch in torch.utils.data.DataLoader(batches, batch_size=None, num_workers=2):
                scores = model(batch["x"])
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(scores, batch["label"]).backward()
                optimizer.step()
                right += int((scores.argmax(1) == batch["label"]).sum())
            print(
                f"epoch {epoch}: {len(ds):,} records from {len(ds.snapshot())} shards, accuracy {right / len(ds):.3f}"
            )
        return right / len(ds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the shards go")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    stop = multiprocessing.Event()
    writers = [multiprocessing.Process(target=write, args=(folder, number, stop)) for number in range(WRITERS)]
    for writer in writers:
        writer.start()
    try:
        accuracy = train(folder)
    finally:
        stop.set()
        for writer in writers:
            writer.join()
    if accuracy < 0.9 or any(writer.exitcode for writer in writers):
        sys.exit("the model did not learn, or a writer failed")


if __name__ == "__main__":
    main()
