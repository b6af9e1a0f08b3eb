"""Times shuffled batches of Fashion-MNIST through Larder and through each peer that is installed.

    python python/bench/reading.py                  600,000 images, 256 at a time, from the page cache
    python python/bench/reading.py --large          9,000 records of 110 kB, 64 at a time
    python python/bench/reading.py --cold --copies 85 --only lmdb shards

Every reader must deliver images and labels as contiguous arrays, on one core, which Larder's engine shares with Python.
The readers take turns, and the median turn counts.
"""

import argparse
import gc
import importlib.metadata
import itertools
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from peers import FASHION_MNIST, PEERS, Data, Epoch, Peer, fashion_mnist, use_one_core

import larder

# A large record is this many images.
LARGE = 140
# The first touch of each mapped page is a fault, which later epochs do not pay.
WARM_UP_SECONDS = 1.5


def stored(peer: Peer, data: Data, scratch: Path) -> Path:
    """Return a peer's folder. Unless an earlier run left it, write it, and check what it gives."""
    folder = scratch / f"{peer.folder}-{len(data)}x{data.images[0].size}"
    done = folder.with_suffix(".done")
    if not done.exists():
        folder.mkdir(parents=True)
        peer.write(data, folder)
        known = {(image.tobytes(), label) for image, label in zip(data.images, data.labels, strict=True)}
        for images, labels in itertools.islice(peer.read(data, folder)(0), 20):
            if not known.issuperset(zip(map(np.ndarray.tobytes, images), labels, strict=True)):
                sys.exit(f"{peer.name} did not deliver the training set")
        done.touch()
    return folder


def files(folder: Path) -> list[Path]:
    return [file for file in folder.rglob("*") if file.is_file()]


def evict(folder: Path) -> None:
    """Drop a folder's files from the page cache, once the last turn's reader has let go of them."""
    gc.collect()
    time.sleep(0.2)
    for file in files(folder):
        with file.open("rb") as opened:
            os.fsync(opened.fileno())
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def rate(epoch: Epoch, seed: int, seconds: float) -> float:
    """Return the records per second of an epoch after its first batch, or of as much as is read in some time."""
    batches = epoch(seed)
    next(batches)
    count, start = 0, time.perf_counter()
    for _, labels in batches:
        count += len(labels)
        if time.perf_counter() - start > seconds:
            break
    return count / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=FASHION_MNIST, help="the folder of the IDX files")
    parser.add_argument("--copies", type=int, help="how many times the images are stored")
    parser.add_argument("--large", action="store_true", help=f"make each record of {LARGE} images")
    parser.add_argument("--batch", type=int, help="the records in a batch")
    parser.add_argument("--cold", action="store_true", help="empty the page cache of the files before each turn")
    parser.add_argument("--all-cores", action="store_true", help="do not keep to one core")
    parser.add_argument("--rounds", type=int, default=9, help="turns for each reader")
    parser.add_argument("--seconds", type=float, default=0.25, help="the longest turn")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to keep the stores for another run")
    parser.add_argument("--only", nargs="+", metavar="WORD", default=[""], help="readers whose names have a word")
    args = parser.parse_args()

    images, labels = fashion_mnist(args.data)
    if args.large:
        count = len(images) // LARGE
        images, labels = images[: count * LARGE].reshape(count, -1, 28), labels[:count]
    copies, batch = (21, 64) if args.large else (10, 256)
    data = Data(images, labels, args.copies or copies, args.batch or batch, args.cold)
    if not args.all_cores:
        use_one_core()

    versions = {}
    for peer in PEERS:
        if any(word in peer.name for word in args.only) and (args.all_cores or "workers" not in peer.name):
            try:
                ours = peer.distribution == "larder"
                versions[peer] = larder.__version__ if ours else importlib.metadata.version(peer.distribution)
            except importlib.metadata.PackageNotFoundError:
                print(f"left out {peer.name}: pip install {peer.distribution}", file=sys.stderr)

    with tempfile.TemporaryDirectory() as scratch:
        folders = {peer: stored(peer, data, args.keep or Path(scratch)) for peer in versions}
        epochs = {} if args.cold else {peer: peer.read(data, folder) for peer, folder in folders.items()}
        for epoch in epochs.values():
            rate(epoch, 0, WARM_UP_SECONDS)
        rates: dict[Peer, list[float]] = {peer: [] for peer in folders}
        for seed, (peer, folder) in itertools.product(range(args.rounds), folders.items()):
            if args.cold:
                evict(folder)
            rates[peer].append(rate(epochs.get(peer) or peer.read(data, folder), seed, args.seconds))

        medians = {peer.name: statistics.median(each or [0]) for peer, each in rates.items()}
        print("| reader | version | MB | records/s | times py-lmdb |\n|---|---|--:|--:|--:|")
        for peer, version in versions.items():
            size, median = sum(file.stat().st_size for file in files(folders[peer])), medians[peer.name]
            ratio = f"{median / medians['py-lmdb']:.2f}" if medians.get("py-lmdb") else ""
            print(f"| {peer.name} | {version} | {size / 1e6:,.0f} | {round(median, -2):,.0f} | {ratio} |")


if __name__ == "__main__":
    main()
