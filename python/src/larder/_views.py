"""Subsets, splits, mixes and joins, which copy no data. The engine makes them."""

import base64
import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np

from larder._engine import Handle
from larder._readable import Many, Readable
from larder._records import EngineRecords
from larder._state import MAX_WORD, whole

Operator = Literal["=", "==", "!=", "<", "<=", ">", ">=", "in", "not in"]

# As Go's reader.JoinBy numbers them.
_JOINS = "key", "position"


class Viewable(Readable):
    """Records that views can be made of. A view keeps the fields that were selected, and their conversions."""

    def subset(self, which: Many) -> "View":
        """Return the records that have some numbers or keys, in that order, or that a slice or a mask picks."""
        records = self._records
        if (mask := np.asarray(which)).dtype == np.bool_:
            if mask.shape != (records.count,):
                raise ValueError(f"a mask of shape {mask.shape} does not fit the {records.count} records")
            which = np.flatnonzero(mask)
        numbers = self._numbers(records, which)
        # The handle keeps the numbers, to make the view again in another process.
        narrow = numbers.astype(np.min_scalar_type(records.count))
        return self._view_of(records.handle, "view.subset", None, {"numbers": narrow})

    def where(self, field: str, op: Operator, value: Any) -> "View":
        """Return the records that meet a condition, such as `where("label", "in", [1, 3])`. It reads each record once.

        The field holds one number, bool or text in each record.
        """
        many = op in ("in", "not in")
        if many and (isinstance(value, str | bytes) or not isinstance(value, Iterable)):
            raise TypeError(f"{op!r} takes a list of values, not {value!r}")
        values = [base64.b64encode(_spelled(each)).decode() for each in (value if many else [value])]
        return self._view_of(self._records.handle, "view.where", {"field": field, "op": op, "values": values})

    def split(self, share: float, *, seed: int = 0) -> tuple["View", "View"]:
        """Return the rest and a random share, as in `train, held_out = ds.split(0.1)`. It reads each record once.

        The seed and a record's key decide its side, so it stays there as the dataset grows or is compacted. A record
        with no key is placed by its number.
        """
        args = {"share": _finite("share", share), "seed": whole("seed", seed, 0, MAX_WORD)}
        both, _ = self._records.handle.create("view.split", args)
        return self._view_of(both, "split.side", {"side": 0}), self._view_of(both, "split.side", {"side": 1})

    def balance(self, field: str, *, length: int | None = None, seed: int = 0) -> "View":
        """Return a `larder.mix` in which each value of a field comes equally often. It reads each record once."""
        return self._view_of(self._records.handle, "view.balance", {"field": field, **_mix_options(length, seed)})

    def join(self, other: "Viewable", by: Literal["key", "position"] = "key") -> "View":
        """Return these records with the fields of `other` too. No field may be in both; `select` the others first.

        By key, it reads each record of both once, and a key that `other` lacks raises `KeyError`. By position, it reads
        nothing, and the lengths must be equal.
        """
        if by not in _JOINS:
            raise ValueError(f'by must be "key" or "position", not {by!r}')
        args = {"right": _checked(other)._selected_fields(), "by": _JOINS.index(by)}
        handle, reply = self._selected_fields().create("view.join", args)
        joined = View(EngineRecords(self._path, handle, reply.value))
        joined._conversions = {**self._selected_conversions(), **other._selected_conversions()}
        return joined

    def _view_of(self, target: Handle, operation: str, args: Mapping[str, Any] | None, arrays: Any = None) -> "View":
        handle, reply = target.create(operation, args, arrays)
        return View(EngineRecords(self._path, handle, reply.value), like=self)

    def _selected_fields(self) -> Handle:
        """Return the engine's records without the fields that `select` left out."""
        handle = self._records.handle
        return handle if self._selected is None else handle.create("view.select", {"fields": list(self._selected)})[0]

    def _selected_conversions(self) -> dict[str, Any]:
        return dict(self._selection(self._records).conversions)


class View(Viewable):
    """Records of one or more datasets, from `subset`, `where`, `split`, `balance`, `join` or `larder.mix`.

    It reads like a dataset, and has the records that its datasets had when it was made. To resume an epoch, make the
    view in the same way and pass the state; the datasets may have grown meanwhile. A pickled view is made again.
    """


def mix(
    sources: Sequence[Viewable], weights: Sequence[float] | None = None, *, length: int | None = None, seed: int = 0
) -> View:
    """Return a view in which each dataset or view has its weight's share of every epoch.

    A small source repeats, reshuffled. A large one goes on in the next epoch where it left off, so give each epoch its
    number. Reading by number or key sees epoch 0, as do `subset`, `where`, `split` and `join`: mix last.

    Args:
        sources: They must have the same fields, or the same ones selected.
        weights: By default, the sources' lengths.
        length: The records in an epoch. By default, as many as the sources have together.
        seed: Chooses the order in which each source's records are drawn.
    """
    if isinstance(sources, Readable):
        raise TypeError("mix takes a list of datasets or views")
    if not (sources := [_checked(source) for source in sources]):
        raise ValueError("a mix needs at least one source")
    conversions = sources[0]._selected_conversions()
    if any(source._selected_conversions() != conversions for source in sources):
        raise ValueError("the sources of a mix are converted differently; convert the mix instead")
    first, *others = (source._selected_fields() for source in sources)
    shares = None if weights is None else [_finite("a weight", weight) for weight in weights]
    handle, reply = first.create("view.mix", {"others": others, "weights": shares, **_mix_options(length, seed)})
    mixed = View(EngineRecords(" and ".join(dict.fromkeys(source._path for source in sources)), handle, reply.value))
    mixed._conversions = conversions
    return mixed


def _checked(source: object) -> Viewable:
    if not isinstance(source, Viewable):
        raise TypeError(f"a view is made of datasets, as larder.open gives, or of views, not of {source!r}")
    return source


def _mix_options(length: int | None, seed: int) -> dict[str, int]:
    return {"length": 0 if length is None else whole("length", length, 1), "seed": whole("seed", seed, 0, MAX_WORD)}


def _finite(name: str, value: Any) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def _spelled(value: Any) -> bytes:
    """Return a condition's value as the text that Go reads in the field's dtype."""
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(value, bytes):
        return value
    if not isinstance(value, str | int | float):
        raise TypeError(f"a condition compares with numbers, bools, text or bytes, not {value!r}")
    return str(value).encode(errors="surrogateescape")
