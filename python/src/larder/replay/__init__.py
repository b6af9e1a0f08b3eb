"""A replay buffer on disk: actors append episodes, and a trainer samples the newest steps while they go on.

    with larder.replay.writer("buffer", "actor-3") as w:
        w.append({"obs": frames, "action": actions, "reward": rewards}, generation=7, terminal=True)

    episodes = larder.replay.open("buffer")
    sampler = episodes.sampler(256, window=500_000, max_reuse=4, priorities=larder.replay.Priorities())
    batch = next(sampler)
    sampler.update_priorities(batch.ids, errors)

It needs the engine. The same episodes, options and seed give the same batches as in Go.
"""

from larder.replay._episodes import Episode, Episodes, open
from larder.replay._options import Growth, Priorities, Returns, Weights
from larder.replay._sampler import Batch, EmptyError, Sampler, Steps
from larder.replay._writer import Writer, writer

__all__ = [
    "Batch",
    "EmptyError",
    "Episode",
    "Episodes",
    "Growth",
    "Priorities",
    "Returns",
    "Sampler",
    "Steps",
    "Weights",
    "Writer",
    "open",
    "writer",
]
