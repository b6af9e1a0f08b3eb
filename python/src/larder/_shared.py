"""A few numbers that a process shares with the workers that it starts."""

import mmap
import os
from multiprocessing.context import get_spawning_popen
from multiprocessing.heap import Arena
from typing import Any

_WORD = 8


class SharedWords:
    """Unsigned 64-bit words, which forked and spawned children read and write too. Any other pickle is a copy."""

    def __init__(self, values: list[int]) -> None:
        self.owner = os.getpid()
        """The process that made them."""
        self._count = len(values)
        # A fork inherits this memory, and it costs no descriptor.
        self._words = [memoryview(mmap.mmap(-1, _WORD * len(values))).cast("Q")]
        self._file: Any = None
        for i, value in enumerate(values):
            self[i] = value

    def __getitem__(self, i: int) -> int:
        return self._words[-1][i]

    def __setitem__(self, i: int, value: int) -> None:
        for words in self._words:
            words[i] = value

    def __reduce__(self) -> tuple[Any, ...]:
        values = [self[i] for i in range(self._count)]
        if not get_spawning_popen():
            return SharedWords, (values,)
        if not self._file:
            # A spawned child needs memory that can be sent to it. Earlier forks go on with the first.
            self._file = Arena(_WORD * self._count)
            self._words.append(memoryview(self._file.buffer).cast("Q"))
            for i, value in enumerate(values):
                self[i] = value
        return _joined, (self._file, self._count, self.owner)


def _joined(file: Any, count: int, owner: int) -> SharedWords:
    shared = SharedWords([0] * count)
    shared.owner, shared._file, shared._words = owner, file, [memoryview(file.buffer).cast("Q")]
    return shared
