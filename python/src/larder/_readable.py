"""What datasets and views share: choosing records and fields, and epochs."""

import copy
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

import numpy as np

from larder import _arrow, _engine, _notebook
from larder._batch import Batch, memory, samples
from larder._conversion import Conversion, Selection
from larder._epoch import Batches
from larder._errors import CorruptError
from larder._records import EngineRecords
from larder._schema import Field
from larder._spans import Array
from larder._state import Last, State, checked_state, integer, whole

if TYPE_CHECKING:
    from typing import Self

Key = str | bytes
Many = Sequence[int] | Sequence[str] | Sequence[bytes] | Array | slice

_DEFAULTS = {"shuffle": False, "by_shard": False, "mix": 1, "seed": 0, "epoch": 0, "ranks": 1, "last": "keep"}

# Going through all records reads about this much at a time: enough to spread the cost of a call.
_RECORDS_AT_ONCE = 16384
_BYTES_AT_ONCE = 2 << 20


class Readable:
    """Numbered records. `like` gives the fields to read and their conversions, which are otherwise all and none."""

    def __init__(self, records: EngineRecords, like: "Readable | None" = None) -> None:
        self._path = records.path
        self._current: EngineRecords | None = records
        self._selected: dict[str, None] | None = like._selected if like is not None else None
        self._conversions: dict[str, Conversion] = like._conversions if like is not None else {}
        self._known: tuple[object, Selection] | None = None

    @property
    def _records(self) -> EngineRecords:
        if (records := self._current) is None:
            raise ValueError(f"the dataset {self._path!r} is closed")
        return records

    def _selection(self, records: EngineRecords) -> Selection:
        """Return the fields to read, and their conversions."""
        if (known := self._known) and known[0] is records.schema:
            return known[1]
        names = dict.fromkeys(field.name for field in records.schema)
        if names:
            if unknown := [name for name in [*(self._selected or ()), *self._conversions] if name not in names]:
                raise KeyError(f"{self._path!r} has no field {unknown[0]!r}; it has {list(names)}")
            names = names if self._selected is None else self._selected
        selection = Selection(tuple(names), tuple(each for each in self._conversions.items() if each[0] in names))
        self._known = records.schema, selection
        return selection

    @property
    def schema(self) -> dict[str, Field]:
        """The fields as they are stored, by name. A folder has none until it has a shard."""
        records = self._records
        fields = {field.name: field for field in records.schema}
        return {name: fields[name] for name in self._selection(records).names}

    @property
    def metadata(self) -> dict[str, str]:
        """The entries that writers stored with the dataset."""
        return dict(self._records.metadata)

    def __len__(self) -> int:
        return self._records.count

    def __repr__(self) -> str:
        if self._current is None:
            return f"<larder.{type(self).__name__} {self._path!r}, closed>"
        fields = ", ".join(map(str, self.schema.values()))
        return f"<larder.{type(self).__name__} {self._path!r}, {len(self)} records of {fields or 'no fields'}>"

    def _repr_html_(self) -> str | None:
        """Show the schema and the first records in a notebook."""
        return None if self._current is None else _notebook.html_of(self)

    @overload
    def __getitem__(self, which: int | np.integer[Any] | Key) -> dict[str, Any]: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, which: Many) -> Batch: ...
    def __getitem__(self, which: Any) -> dict[str, Any]:
        records = self._records
        if isinstance(which, str | bytes):
            (number,) = self._find(records, [which])
        elif isinstance(which, int) or (not getattr(which, "ndim", 0) and isinstance(which, SupportsIndex)):
            number = self._number(records, which)
        else:
            return records.many(self._numbers(records, which), self._selection(records))
        return records.one(number, self._selection(records))

    def __getitems__(self, which: Many) -> list[dict[str, Any]]:
        """Read many records at once, and return a dict for each. PyTorch's `DataLoader` calls this."""
        batch = self[which]
        return samples(batch, len(batch.numbers))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch in self._runs():
            yield from samples(batch, len(batch.numbers))

    def _runs(self) -> Iterator[Batch]:
        """Give all records in order, in batches of whatever size is fast."""
        records = self._records
        selection = self._selection(records)
        start, size = 0, 1
        while start < records.count:
            numbers = np.arange(start, min(start + size, records.count), dtype=np.int64)
            try:
                batch = records.many(numbers, selection)
            except CorruptError:
                if size == 1:
                    raise
                size = 1  # The records before the damaged one are still due.
                continue
            start += size
            size = max(1, min(2 * size, _RECORDS_AT_ONCE, size * _BYTES_AT_ONCE // (memory(batch) + 1)))
            yield batch

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Give the records as a stream of Arrow, for pandas, Polars and DuckDB. It needs pyarrow."""
        return _arrow.stream(copy.copy(self)).__arrow_c_stream__(requested_schema)

    def __contains__(self, key: Key) -> bool:
        return self._records.find([_encoded(key)]) != [None]

    def key(self, number: int) -> str | None:
        """Return a record's key, or None if it has none."""
        records = self._records
        return records.key(self._number(records, number)).decode(errors="surrogateescape") or None

    def _find(self, records: EngineRecords, keys: Sequence[Key]) -> list[Any]:
        numbers = records.find(list(map(_encoded, keys)))
        if None in numbers:
            key = keys[numbers.index(None)]
            if any(field.name == key for field in records.schema):
                raise KeyError(f"{key!r} is a field of {self._path!r}, not a record's key; read it as ds[:][{key!r}]")
            raise KeyError(key)
        return numbers

    def _number(self, records: EngineRecords, index: SupportsIndex) -> int:
        number = integer("a record's number", index)
        if not -records.count <= number < records.count:
            raise IndexError(f"there is no record {number} among the {records.count} of {self._path!r}")
        return number % records.count

    def _numbers(self, records: EngineRecords, which: Any) -> Array:
        """Return a slice, numbers or keys as a new array of int64 numbers that are in range."""
        if isinstance(which, slice):
            return np.arange(*which.indices(records.count), dtype=np.int64)
        if hasattr(which, "__len__") and len(which) and isinstance(next(iter(which)), str | bytes):
            return np.array(self._find(records, list(which)), np.int64)
        numbers = np.asarray(which)
        if numbers.ndim != 1 or (len(numbers) and numbers.dtype.kind not in "iu"):
            raise TypeError("records are chosen by a number, a key, a slice, or a flat list of numbers or of keys")
        if not len(numbers):
            return np.empty(0, np.int64)
        lowest, highest = numbers.item(numbers.argmin()), numbers.item(numbers.argmax())
        if lowest >= 0 and highest < records.count:
            return numbers.astype(np.int64)
        self._number(records, lowest)
        self._number(records, highest)
        return numbers.astype(np.int64) % records.count

    def select(self, *fields: str) -> "Self":
        """Return a dataset that decodes only these fields. It is refreshed and closed apart from this one."""
        if not all(isinstance(name, str) for name in fields):
            raise TypeError('select takes names, as in select("image", "label")')
        selected = copy.copy(self)
        selected._selected = dict.fromkeys(fields)
        selected._selection(self._records)
        return selected

    def convert(self, conversions: Mapping[str, Conversion]) -> "Self":
        """Return a dataset whose reads convert or pad some fields. It is refreshed and closed apart from this one."""
        if not isinstance(conversions, Mapping) or not all(isinstance(c, Conversion) for c in conversions.values()):
            raise TypeError('conversions are given by field, as in {"image": larder.Conversion("float32", divide=255)}')
        converted = copy.copy(self)
        converted._conversions = {**self._conversions, **conversions}
        converted[:0]  # This raises if a conversion does not suit its field.
        return converted

    def batches(
        self,
        size: int | None = None,
        *,
        shuffle: bool | None = None,
        seed: int | None = None,
        epoch: int | None = None,
        rank: int | None = None,
        ranks: int | None = None,
        last: Last | None = None,
        by_shard: bool | None = None,
        mix: int | None = None,
        resume: Mapping[str, Any] | None = None,
        convert: Mapping[str, Conversion] | None = None,
        workers: int = 0,
    ) -> Batches:
        """Return one epoch, in the order that Go gives for the same settings.

        Args:
            size: The records in a batch.
            shuffle: Whether the order is random. It repeats for the same `seed` and `epoch`, which are 0 by default.
                `Batches.set_epoch` goes on to another epoch.
            rank: This reader's part of the epoch, among `ranks`. They are 0 and 1 by default.
            last: "keep", the default, reads each record once. "drop" and "pad" give every rank as many full batches,
                by leaving records out or by repeating some.
            by_shard: Whether to read `mix` shards at a time, which is 1 by default.
            resume: A `Batch.state` from Python or Go to go on from. It holds every setting but the rank, so they may
                be left out. `size` and `ranks` may differ from the state's, and no other.
            convert: How to change some fields, as by the method `convert`.
            workers: How many cores the engine decodes on. The order is the same for any number.
        """
        settings = {"size": size, "shuffle": shuffle, "seed": seed, "epoch": epoch}
        settings |= {"ranks": ranks, "by_shard": by_shard, "mix": mix}
        given = {name: value for name, value in {**settings, "last": last}.items() if value is not None}
        dataset = self.convert(convert) if convert else copy.copy(self)
        if resume is not None:
            state = _resumed(resume, given)
            dataset._current = self._records_of(state)
        elif size is None:
            raise TypeError("batches needs a size, or a state to resume")
        else:
            state = checked_state({"version": 1, "snapshot": [], "batch": 0, **_DEFAULTS, **given})

        size = whole("size", given.get("size", state["size"]), 1)
        ranks = whole("ranks", given.get("ranks", state["ranks"]), 1)
        if resume is not None and ranks > 1 and rank is None:
            message = (
                f"the epoch has {ranks} ranks, and a resume state names none, so this process gets rank 0's records"
            )
            warnings.warn(message + "; give each process its own rank=", stacklevel=2)
        rank = whole("rank", 0 if rank is None else rank, 0, ranks - 1)
        state, left = dataset._records.plan(state, rank, size, ranks, resume=resume is not None)
        return Batches(dataset, state, left, rank, whole("workers", workers, 0))

    def _records_of(self, state: State) -> EngineRecords:
        """Return the records to resume a state on."""
        return self._records

    def close(self) -> None:
        """Let go of the files. Arrays that were read stay valid, as do epochs and datasets that came from this one."""
        self._current = None

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __copy__(self) -> "Self":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _current=self._records, _known=None)
        return twin


def _resumed(resume: Mapping[str, Any], given: Mapping[str, Any]) -> State:
    """Return a user's state, if the settings that were given beside it allow going on from it."""
    state = checked_state(resume)
    for name, value in given.items():
        if value != resume[name]:
            message = f"{name} is {value!r}, but the resume state has {resume[name]!r}"
            if name not in ("size", "ranks"):
                raise ValueError(message)
            if not _engine.available():
                raise ValueError(f"{message}; changing it needs Larder's engine: {_engine.HOW_TO_INSTALL}")
    return state


def _encoded(key: Key) -> bytes:
    if not isinstance(key, str | bytes):
        raise TypeError(f"a key is str or bytes, not {type(key).__name__}")
    return key.encode(errors="surrogateescape") if isinstance(key, str) else key
