"""The Go side of the tests: the program internal/test/pypeer, and the `larder` command."""

import base64
import json
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from samples import Sample, Value

from larder import Field

ROOT = Path(__file__).parents[2]


class GoError(Exception):
    """Go refused a request."""


class Peer:
    def __init__(self, programs: Path) -> None:
        self.programs = programs
        self.process = subprocess.Popen([programs / "pypeer"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, op: str, path: Path, shard: str = "", /, **args: Any) -> Any:
        assert self.process.stdin
        assert self.process.stdout
        print(
            json.dumps({"op": op, "path": str(path), "shard": shard, "args": args}), file=self.process.stdin, flush=True
        )
        answer = json.loads(self.process.stdout.readline())
        if "error" in answer:
            raise GoError(answer["error"])
        return answer["result"]

    def larder(self, *args: str | Path, cwd: Path | None = None) -> str:
        done = subprocess.run([self.programs / "larder", *args], capture_output=True, text=True, check=False, cwd=cwd)
        if done.returncode:
            raise GoError(done.stderr)
        return done.stdout

    @contextmanager
    def writer(self, path: Path, schema: Sequence[Field] = (), shard: str = "", **options: Any) -> Iterator["Writer"]:
        self.ask("open", path, shard, schema=[vars(field) for field in schema] or None, **options)
        try:
            yield Writer(self, path, shard)
        finally:
            self.ask("close", path, shard)

    def write(
        self, path: Path, schema: Sequence[Field], samples: Sequence[Sample], keys: Sequence[str] = (), **options: Any
    ) -> Path:
        with self.writer(path, schema, **options) as writer:
            writer.put(samples, keys, flush=False)
        return path


class Writer:
    def __init__(self, peer: Peer, path: Path, shard: str) -> None:
        self.peer, self.path, self.shard = peer, path, shard

    def put(
        self,
        samples: Sequence[Sample],
        keys: Sequence[str] = (),
        metadata: Mapping[str, str] | None = None,
        flush: bool = True,
    ) -> None:
        """Append one batch."""
        records = [
            {"key": _base64(_bytes(key)), "fields": {name: _encoded(value) for name, value in sample.items()}}
            for sample, key in zip(samples, keys or [""] * len(samples), strict=True)
        ]
        self.peer.ask("put", self.path, self.shard, records=records, metadata=metadata, flush=flush)

    def play(self, games: int, seed: int) -> None:
        self.peer.ask("play", self.path, self.shard, games=games, seed=seed)


def _bytes(item: str | bytes) -> bytes:
    return item.encode(errors="surrogateescape") if isinstance(item, str) else item


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _encoded(value: Value) -> dict[str, Any]:
    dtype, array = value
    encoded = {"dtype": dtype, "shape": array.shape}
    if array.dtype == object:
        items = [_bytes(item) for item in array.flat]
        return {**encoded, "data": _base64(b"".join(items)), "offsets": list(accumulate(map(len, items), initial=0))}
    if dtype == "bfloat16":
        array = (array.reshape(-1).view(np.uint32) >> 16).astype(np.uint16)
    return {**encoded, "data": _base64(array.tobytes())}
