"""Times packed batches of chess positions through larder.selfplay, and through cpprb's buffer in memory.

    python python/bench/sampling.py chess.json        a kZero set, stored 20 times over

All runs on one core, which Larder's engine shares with Python. The samplers take turns, and the median turn counts.
A ratio is the median of those within each round, since a shared machine changes speed from one second to the next.
cpprb holds the same fields, with each policy padded to the longest.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cpprb  # type: ignore[import-untyped, import-not-found, unused-ignore]
import numpy as np
from peers import use_one_core

import larder
from larder import selfplay
from larder._engine import command

SIZE = 256
SHARDS = 270
# The first touch of each mapped page is a fault, which a long run does not pay.
WARM_UP_SECONDS = 0.5

Step = Callable[[], object]


def store(source: Path, copies: int, scratch: Path) -> dict[str, Path]:
    """Return the stores to compare, and write them unless an earlier run has."""
    paths = {
        "level 0": scratch / "level0.bin",
        "level 1": scratch / "level1.bin",
        f"{SHARDS} shards": scratch / "shards",
    }
    for path, level in zip(paths.values(), "010", strict=True):
        flags = ["--level", level]
        if path.name == "shards":
            flags += ["--shard-size", str((scratch / "level0.bin").stat().st_size // SHARDS * 975 // 1000)]
        if not path.exists():
            subprocess.run([command.find(), "import", *[source] * copies, path, *flags], check=True)
    return paths


def larder_step(path: Path, *, prioritised: bool) -> Step:
    priorities = larder.replay.Priorities() if prioritised else None
    sampler = selfplay.open(path).sampler(SIZE, packed=True, priorities=priorities)
    errors = np.random.default_rng(1).random(SIZE)
    return (lambda: sampler.update_priorities(next(sampler).ids, errors)) if prioritised else sampler.__next__


def cpprb_step(path: Path, copies: int, *, prioritised: bool) -> Step:
    ds = larder.open(path)
    rows = ds[: len(ds) // copies]
    fields = {name: rows[name] for name in ("planes", "input_scalars", "scalars")}
    fields |= {"movers": rows["mover"][:, None], "policy": rows["policy_value"].pad()}
    fields["moves"] = rows["policy_index"].pad(-1, dtype=np.int32)
    layout = {name: {"shape": array.shape[1:], "dtype": array.dtype} for name, array in fields.items()}
    buffer: Any = (cpprb.PrioritizedReplayBuffer if prioritised else cpprb.ReplayBuffer)(len(ds), layout)
    for _ in range(copies):
        buffer.add(**fields)
    errors = np.random.default_rng(1).random(SIZE)
    if prioritised:
        return lambda: buffer.update_priorities(buffer.sample(SIZE, beta=0.4)["indexes"], errors)
    return lambda: buffer.sample(SIZE)


def rate(step: Step, seconds: float) -> float:
    count, start = 0, time.perf_counter()
    while (spent := time.perf_counter() - start) < seconds:
        step()
        count += SIZE
    return count / spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", type=Path, help="the .json of a kZero set")
    parser.add_argument("--copies", type=int, default=20, help="how many times its games are stored")
    parser.add_argument("--rounds", type=int, default=31, help="turns for each sampler")
    parser.add_argument("--seconds", type=float, default=0.1, help="the length of a turn")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to keep the stores for another run")
    args = parser.parse_args()
    use_one_core()

    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        paths = store(args.set, args.copies, folder)
        shards = len(larder.open(paths[f"{SHARDS} shards"]).snapshot())
        print(f"{len(larder.open(paths['level 0'])):,} positions; the folder has {shards} shards\n")
        print("| draws | sampler | positions/s | times cpprb |\n|---|---|--:|--:|")
        for draws, prioritised in ("uniform", False), ("prioritised, with updates", True):
            steps = {"cpprb": cpprb_step(paths["level 0"], args.copies, prioritised=prioritised)}
            steps |= {f"Larder, {name}": larder_step(path, prioritised=prioritised) for name, path in paths.items()}
            for step in steps.values():
                rate(step, WARM_UP_SECONDS)
            turns = [[rate(step, args.seconds) for step in steps.values()] for _ in range(args.rounds)]
            for i, name in enumerate(steps):
                median = statistics.median(rates[i] for rates in turns)
                ratio = statistics.median(rates[i] / rates[0] for rates in turns)
                print(f"| {draws} | {name} | {round(median, -3):,.0f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
