"""Times writing Fashion-MNIST, with keys, through Larder and through py-lmdb.

    python python/bench/writing.py

Each writer starts from the same arrays, and makes its store durable after every 10,000 records. All is on one core,
which Larder's engine shares with Python. The writers take turns, and the median turn counts.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import lmdb
from peers import FASHION_MNIST, Array, fashion_mnist, use_one_core

import larder

COMMIT = 10_000
BATCH = 1000


def with_lmdb(folder: Path, keys: list[bytes], images: Array, labels: Array) -> None:
    with lmdb.open(str(folder), map_size=1 << 40) as env:
        for start in range(0, len(keys), COMMIT):
            with env.begin(write=True) as transaction:
                for i in range(start, start + COMMIT):
                    transaction.put(keys[i], images[i].tobytes() + labels[i].tobytes())


def with_put(folder: Path, keys: list[bytes], images: Array, labels: Array) -> None:
    with larder.writer(folder / "train.bin") as writer:
        for start in range(0, len(keys), COMMIT):
            for i in range(start, start + COMMIT):
                writer.put(keys[i], {"image": images[i], "label": labels[i]})
            writer.flush()


def with_put_batch(folder: Path, keys: list[bytes], images: Array, labels: Array) -> None:
    with larder.writer(folder / "train.bin") as writer:
        for start in range(0, len(keys), COMMIT):
            for i in range(start, start + COMMIT, BATCH):
                rows = slice(i, i + BATCH)
                writer.put_batch({"image": images[rows], "label": labels[rows]}, keys[rows])
            writer.flush()


WRITERS: dict[str, Callable[[Path, list[bytes], Array, Array], None]] = {
    "py-lmdb": with_lmdb,
    "Larder, `put`": with_put,
    f"Larder, `put_batch` of {BATCH:,}": with_put_batch,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=FASHION_MNIST, help="the folder of the IDX files")
    parser.add_argument("--all-cores", action="store_true", help="do not keep to one core")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each writer")
    args = parser.parse_args()

    images, labels = fashion_mnist(args.data)
    keys = [b"%08d" % number for number in range(len(labels))]
    if not args.all_cores:
        use_one_core()
    rates: dict[str, list[float]] = {name: [] for name in WRITERS}
    for _ in range(args.rounds):
        for name, write in WRITERS.items():
            with tempfile.TemporaryDirectory() as folder:
                start = time.perf_counter()
                write(Path(folder), keys, images, labels)
                rates[name].append(len(keys) / (time.perf_counter() - start))

    medians = {name: statistics.median(each) for name, each in rates.items()}
    print("| writer | records/s | times py-lmdb |\n|---|--:|--:|")
    for name, median in medians.items():
        print(f"| {name} | {round(median, -3):,.0f} | {median / medians['py-lmdb']:.2f} |")


if __name__ == "__main__":
    main()
