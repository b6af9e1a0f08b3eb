"""Samples the soak's folder until standard input ends. A line there says that pruning has begun."""

import sys
import threading
import time

import larder
import numpy as np

path, window = sys.argv[1], int(sys.argv[2])
pruning, ended = threading.Event(), threading.Event()


def listen() -> None:
    for _ in sys.stdin:
        pruning.set()
    ended.set()


def check(who: np.ndarray, planes: np.ndarray) -> None:
    assert (planes.argmax(axis=-1) == who.sum(axis=-1) % 8).all()


threading.Thread(target=listen, daemon=True).start()
games = larder.selfplay.open(path)
sampler = games.sampler(64, window=window)
counted, batches = len(games), 0
print("ready", flush=True)
while not (ended.is_set() and batches):
    counted += games.refresh()
    time.sleep(0.03)  # So that edits take shards from under it.
    if not len(games):
        continue
    try:
        batch = next(sampler)
        who = games.dataset.select("input_scalars")[:]["input_scalars"]
    except (FileNotFoundError, larder.SnapshotError):
        if not pruning.is_set():
            raise
        continue
    check(batch["input_scalars"], batch["planes"])
    assert len(np.unique(who, axis=0)) == len(who), "a position is there twice"
    if not pruning.is_set():
        appended = sum(4 * (int(who[who[:, 0] == writer, 1].max()) + 1) for writer in np.unique(who[:, 0]))
        assert counted == len(who) == appended, (counted, len(who), appended)
    batches += 1
print(batches, "batches in Python", file=sys.stderr)
