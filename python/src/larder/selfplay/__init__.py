"""Append self-play games, and sample their newest positions while the workers go on.

    with larder.selfplay.writer("games", "worker-3", spec=spec) as w:
        w.append(larder.selfplay.Game(planes=boards, policy=policies, played=moves, outcome="won", winner=1))

    games = larder.selfplay.open("games")
    sampler = games.sampler(256, window=500_000, skip_final=True, dense=True)
    while True:
        games.wait(1000)
        batch = next(sampler)
        train(batch["planes"], batch["dense_policy"], batch["scalars"])

The same games, options and seed give the same batches as Go's sampler.
"""

from larder.replay._sampler import EmptyError
from larder.selfplay._game import Game
from larder.selfplay._games import Games, open
from larder.selfplay._sampler import Batch, Sampler
from larder.selfplay._spec import SCALAR_NAMES, Spec
from larder.selfplay._writer import Writer, writer

__all__ = ["SCALAR_NAMES", "Batch", "EmptyError", "Game", "Games", "Sampler", "Spec", "Writer", "open", "writer"]
