"""The stores that the benchmarks compare. Each holds images with a label, and gives them in shuffled batches."""

import gzip
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import larder

Array = NDArray[Any]
Pair = tuple[Array, Array]
Epoch = Callable[[int], Iterator[Pair]]

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def fashion_mnist(folder: Path) -> Pair:
    """Return the 60,000 training images and their labels."""
    names = "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"
    pixels, classes = (gzip.decompress((folder / name).read_bytes()) for name in names)
    return np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28), np.frombuffer(classes, np.uint8, offset=8)


def use_one_core() -> None:
    """Keep this process, and the engine that it will start, on the same core."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


@dataclass
class Data:
    """Some images and their labels, `copies` times over."""

    images: Array
    labels: Array
    copies: int
    batch: int
    cold: bool = False

    def __len__(self) -> int:
        return len(self.labels) * self.copies

    def rows(self) -> Iterator[bytes]:
        """Give each image with its label after it."""
        rows = np.column_stack([self.images.reshape(len(self.images), -1), self.labels])
        return (row.tobytes() for _ in range(self.copies) for row in rows)

    def from_rows(self, rows: list[Any]) -> Pair:
        """Return contiguous arrays, in whichever way is faster for rows of this size."""
        size = self.images[0].size
        if size < 4096:
            table = np.frombuffer(b"".join(rows), np.uint8).reshape(-1, size + 1)
            images, labels = table[:, :size].copy(), table[:, size].copy()
        else:
            images, labels = np.empty((len(rows), size), np.uint8), np.array([row[size] for row in rows], np.uint8)
            for image, row in zip(images, rows, strict=True):
                image[:] = np.frombuffer(row, np.uint8, size)
        return images.reshape(-1, *self.images.shape[1:]), labels

    def shuffled(self, read: Callable[[Array], Pair]) -> Epoch:
        def epoch(seed: int) -> Iterator[Pair]:
            order = np.random.default_rng(seed).permutation(len(self))
            return (read(order[start : start + self.batch]) for start in range(0, len(order), self.batch))

        return epoch


def image_and_label(batch: larder.Batch) -> Pair:
    return batch["image"], batch["label"]


def write_larder(data: Data, folder: Path, level: int = 0, **options: Any) -> None:
    with larder.writer(folder if options else folder / "train.bin", level=level, **options) as writer:
        for _ in range(data.copies):
            for start in range(0, len(data.labels), data.batch):
                rows = slice(start, start + data.batch)
                writer.put_batch({"image": data.images[rows], "label": data.labels[rows]})


def read_larder(data: Data, folder: Path, workers: int = 0) -> Epoch:
    ds = larder.open(folder)
    return lambda seed: map(image_and_label, ds.batches(data.batch, shuffle=True, seed=seed, workers=workers))


def read_larder_by_numbers(data: Data, folder: Path) -> Epoch:
    """One call for each batch, so nothing is read ahead."""
    ds = larder.open(folder)
    return data.shuffled(lambda numbers: image_and_label(ds[numbers]))


def write_lmdb(data: Data, folder: Path) -> None:
    import lmdb

    with lmdb.open(str(folder), map_size=1 << 40, writemap=False) as env, env.begin(write=True) as transaction:
        transaction.cursor().putmulti(((b"%08d" % n, row) for n, row in enumerate(data.rows())), append=True)


def read_lmdb(data: Data, folder: Path) -> Epoch:
    """One transaction for all batches, keys made beforehand, and no Python statement for each small record."""
    import lmdb

    get: Any = lmdb.open(str(folder), readonly=True, lock=False, readahead=not data.cold).begin(buffers=True).get
    key = b"%08d".__mod__ if data.cold else [b"%08d" % number for number in range(len(data))].__getitem__
    return data.shuffled(lambda numbers: data.from_rows(list(map(get, map(key, numbers.tolist())))))


def write_memmap(data: Data, folder: Path) -> None:
    np.save(folder / "images.npy", np.concatenate([data.images] * data.copies))
    np.save(folder / "labels.npy", np.concatenate([data.labels] * data.copies))


def read_memmap(data: Data, folder: Path) -> Epoch:
    images, labels = (np.load(folder / name, mmap_mode="r") for name in ("images.npy", "labels.npy"))
    return data.shuffled(lambda numbers: (images[numbers], labels[numbers]))


def write_bagz(data: Data, folder: Path) -> None:
    import bagz

    with bagz.Writer(str(folder / "train.bag")) as writer:  # That extension means no compression.
        for row in data.rows():
            writer.write(row)


def read_bagz(data: Data, folder: Path) -> Epoch:
    import bagz

    options = bagz.Reader.Options(limits_storage=bagz.LimitsStorage.IN_MEMORY, max_parallelism=1)
    reader = bagz.Reader(str(folder / "train.bag"), options)
    return data.shuffled(lambda numbers: data.from_rows(reader.read_indices(numbers)))


def write_array_record(data: Data, folder: Path) -> None:
    from array_record.python import array_record_module as module

    writer = module.ArrayRecordWriter(str(folder / "train"), "group_size:1,uncompressed")
    for row in data.rows():
        writer.write(row)
    writer.close()


def read_array_record(data: Data, folder: Path) -> Epoch:
    from array_record.python import array_record_module as module

    reader = module.ArrayRecordReader(str(folder / "train"), "readahead_buffer_size:0,max_parallelism:0")
    return data.shuffled(lambda numbers: data.from_rows(reader.read(numbers.tolist())))


def write_lance(data: Data, folder: Path) -> None:
    import lance
    import pyarrow as pa

    images = pa.FixedSizeListArray.from_arrays(pa.array(data.images.reshape(-1)), data.images[0].size)
    table = pa.table({"image": images, "label": data.labels})
    lance.write_dataset(pa.concat_tables([table] * data.copies), str(folder / "train"))


def read_lance(data: Data, folder: Path) -> Epoch:
    import lance

    dataset = lance.dataset(str(folder / "train"))

    def read(numbers: Array) -> Pair:
        table = dataset.take(numbers)
        images = table["image"].combine_chunks().flatten().to_numpy()
        return images.reshape(-1, *data.images.shape[1:]), table["label"].to_numpy()

    return data.shuffled(read)


def write_streaming(data: Data, folder: Path) -> None:
    import streaming

    with streaming.MDSWriter(out=str(folder), columns={"row": "bytes"}) as writer:
        for row in data.rows():
            writer.write({"row": row})


def read_streaming(data: Data, folder: Path) -> Epoch:
    """`LocalDataset` is MosaicML Streaming's reader for shards that are already on disk."""
    import streaming

    dataset = streaming.LocalDataset(str(folder))
    return data.shuffled(lambda numbers: data.from_rows([dataset[i]["row"] for i in numbers.tolist()]))


class Peer(NamedTuple):
    name: str
    distribution: str
    """What to install."""
    folder: str
    """Peers that read the same files have the same one."""
    write: Callable[[Data, Path], None]
    read: Callable[[Data, Path], Epoch]


_write_shards = partial(write_larder, shards="train", shard_size=32_000_000)

PEERS = [
    Peer("py-lmdb", "lmdb", "lmdb", write_lmdb, read_lmdb),
    Peer("Larder level 0", "larder", "level0", write_larder, read_larder),
    Peer("Larder level 0, `ds[numbers]`", "larder", "level0", write_larder, read_larder_by_numbers),
    Peer("Larder in shards of 32 MB", "larder", "shards", _write_shards, read_larder),
    Peer("Larder level 1", "larder", "level1", partial(write_larder, level=1), read_larder),
    Peer("Larder level 9", "larder", "level9", partial(write_larder, level=9), read_larder),
    Peer(
        "Larder level 9, `workers=2`",
        "larder",
        "level9",
        partial(write_larder, level=9),
        partial(read_larder, workers=2),
    ),
    Peer("np.memmap", "numpy", "memmap", write_memmap, read_memmap),
    Peer("Bagz", "bagz", "bagz", write_bagz, read_bagz),
    Peer("ArrayRecord", "array-record", "array-record", write_array_record, read_array_record),
    Peer("Lance", "pylance", "lance", write_lance, read_lance),
    Peer("MosaicML Streaming", "mosaicml-streaming", "streaming", write_streaming, read_streaming),
]
