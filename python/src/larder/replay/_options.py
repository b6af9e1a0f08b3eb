"""The options of samplers. The engine checks their values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from larder._state import MAX_INT, MAX_WORD, whole

Generations = range | tuple[int | None, int | None]
"""A `range`, or the first and the last generation, either of which may be None."""


@dataclass(frozen=True)
class Priorities:
    """Draw a step of priority p in proportion to `(p + epsilon) ** alpha`. New steps get the highest p so far."""

    alpha: float = 0.6
    beta: float = 0.4
    """How far `Batch.weights` make up for that, from 0 for not at all to 1 for wholly."""
    epsilon: float = 1e-8


@dataclass(frozen=True)
class Weights:
    """Draw each step in proportion to a number that is stored with it. With `Priorities` it is the first priority."""

    field: str
    """A numeric field. For self-play games it may name a scalar, such as "kdl_policy"."""
    element: int = 0
    """The weight's place in the field, in C order."""
    share: float = 0.0
    """Unless it is 0, each episode stays as likely as in a uniform draw: this share of its weight is spread by the
    field, and the rest evenly. KataGo's is 0.5."""


@dataclass(frozen=True)
class Returns:
    """Add sums of discounted rewards over `n` steps, and the steps to bootstrap from.

    The last step of an episode that was cut short is there to bootstrap from. Its reward is in no sum, and it is not
    drawn.
    """

    n: int = 1
    discount: float = 0.99
    field: str = "reward"
    next: Sequence[str] | None = None
    """The fields of `Batch.next`. By default they are those of the batch."""


@dataclass(frozen=True)
class Growth:
    """Make the window grow with the steps that were ever produced, by KataGo's formula and with its defaults."""

    exponent: float = 0.65
    rate: float = 0.4
    """What each new step adds to the window at first."""
    scale: int = 0
    """About how many steps that rate lasts for. 0 is the window's first size."""
    max: int = 0
    """The size at which the window stops growing. 0 is none."""


def settings(
    *,
    size: int,
    window: int,
    seed: int,
    history: int,
    unroll: int,
    growth: Growth | None,
    generations: Generations | None,
    max_reuse: float | None,
    weights: Weights | str | None,
    priorities: Priorities | None,
    resume: Mapping[str, Any] | None,
    catch_up: bool,
) -> dict[str, Any]:
    """Return the arguments that the engine takes as `samplerSettings`."""
    if max_reuse is not None and not 0 < max_reuse < math.inf:
        raise ValueError(f"max_reuse must be above 0, or None for no limit, not {max_reuse}")
    if not isinstance(resume, Mapping | None):
        raise TypeError(f"resume must be the dict that a sampler's state_dict() gave, not {type(resume).__name__}")
    return {
        "size": whole("size", size, 1),
        "window": whole("window", window, 0),
        "seed": whole("seed", seed, 0, MAX_WORD),
        "history": whole("history", history, 0),
        "unroll": whole("unroll", unroll, 0),
        "growth": option("growth", growth, Growth),
        "generations": None if generations is None else first_and_last(generations),
        "max_reuse": max_reuse,
        "weights": option("weights", Weights(weights) if isinstance(weights, str) else weights, Weights),
        "priorities": option("priorities", priorities, Priorities),
        "resume": None if resume is None else dict(resume),
        "catch_up": bool(catch_up),
    }


def option(name: str, value: Any, kind: type) -> dict[str, Any] | None:
    """Return one of this module's classes as plain data."""
    if value is None:
        return None
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a larder.replay.{kind.__name__}, not {value!r}")
    members: dict[str, Any] = asdict(value)  # type: ignore[call-overload]
    for member, given in members.items():
        if kind.__annotations__[member] is int:
            members[member] = whole(f"the {member} of {name}", given, 0)
        elif kind.__annotations__[member] is float:
            members[member] = finite(f"the {member} of {name}", given)
        elif member == "next" and given is not None:
            members[member] = names(f"the next of {name}", given)
    return members


def finite(name: str, value: float) -> float:
    """Return a setting that must be a number that JSON can hold."""
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def names(what: str, fields: Sequence[str]) -> list[str]:
    """Return a setting that must be a list of fields."""
    if isinstance(fields, str):
        raise TypeError(f"{what} must be a list of names, such as [{fields!r}]")
    return list(fields)


def first_and_last(generations: Generations) -> dict[str, int]:
    """Return a range of generations as the engine takes it."""
    if isinstance(generations, range) and generations.step == 1:
        generations = generations.start, generations.stop - 1
    if not isinstance(generations, tuple | list) or len(generations) != 2:
        raise TypeError(f"generations must be a range without a step, or (first, last), not {generations!r}")
    first, last = generations
    return {
        "first": -MAX_INT if first is None else whole("the first generation", first, -MAX_INT),
        "last": MAX_INT if last is None else whole("the last generation", last, -MAX_INT),
    }
