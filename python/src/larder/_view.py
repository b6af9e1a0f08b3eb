"""One snapshot of a dataset. It never changes, so threads and forked processes can share it without a lock."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from larder._batch import Column, merge
from larder._cursor import Cursor, Cursors
from larder._errors import CorruptError, MalformedError, SchemaError, SnapshotError, corrupt
from larder._folder import open_shards as open_shards
from larder._ledger import Place
from larder._payload import Decoder, empty_column
from larder._shard import Shard
from larder._spans import Array, Spans, groups
from larder._state import Extent


class View:
    """A range of records in each of some shards, numbered from 0."""

    def __init__(self, path: str, shards: Sequence[Shard], snapshot: Sequence[Extent] | None = None) -> None:
        self.path = path
        self.all_shards = shards
        """Also those that have no records in the view."""
        if snapshot is None:
            found = [(shard, Place(shard.store.id, 0, shard.store.count)) for shard in shards if shard.store.count]
        else:
            found = _find_places(path, shards, snapshot)
        self.shards = [shard for shard, _ in found]
        """A shard that merges several of a snapshot's stores is here once for each."""
        self._places = [place for _, place in found]
        self.counts = [place.records for place in self._places]
        self.starts = list(accumulate(self.counts, initial=0))
        self.count = self.starts[-1]
        self._starts = np.array(self.starts)
        self._shifts = np.array([place.at for place in self._places], np.int64) - self._starts[:-1]
        """What turns the view's numbers into each shard's own."""

        self.schema = next((shard.schema for shard in [*self.shards, *shards] if shard.schema), ())
        for shard in self.shards:
            if shard.schema != self.schema and set(shard.schema) != set(self.schema):
                raise SchemaError(
                    f"the shards' schemas differ: {shard.store.path!r} has {', '.join(map(str, shard.schema))}, "
                    f"and {self.shards[0].store.path!r} has {', '.join(map(str, self.schema))}"
                )
        self.metadata = {name: value for shard in shards for name, value in shard.metadata.items()}

    def snapshot(self) -> list[Extent]:
        """Return the id and the number of records of each shard."""
        return [Extent(id=place.id, records=place.records) for place in self._places]

    def gained(self, before: "View") -> int:
        """Return how many records were appended since an earlier view. Those that an edit has moved are not new."""
        unchanged = set(before.shards) & set(self.shards)
        # For each origin, the number after its last record. Copies of a store have its id, and are taken in turn.
        ends: dict[str, deque[int]] = defaultdict(deque)
        for origin in (origin for shard in before.shards if shard not in unchanged for origin in shard.origins()):
            ends[origin.id].append(origin.runs[-1].stop if origin.runs else 0)
        new = 0
        for origin in (origin for shard in self.shards if shard not in unchanged for origin in shard.origins()):
            end = ends[origin.id].popleft() if ends[origin.id] else 0
            new += sum(len(range(max(run.start, end), run.stop)) for run in origin.runs)
        return new

    def pinned(self, snapshot: Sequence[Extent]) -> "View":
        """Return the view of a snapshot, which may have records that were written after this view's."""
        try:
            return View(self.path, self.all_shards, snapshot)
        except SnapshotError:
            return View(self.path, open_shards(self.path, self.all_shards), snapshot)

    def _locate(self, number: int) -> tuple[Shard, int]:
        """Return a record's shard, and its offset there."""
        place = bisect_right(self.starts, number) - 1
        shard = self.shards[place]
        return shard, shard.store.offset(number - self.starts[place] + self._places[place].at)

    def damage(self, number: int, cause: str) -> CorruptError:
        """Return the error for a record whose content is wrong."""
        shard, offset = self._locate(number)
        return corrupt(shard.store.path, offset, cause)

    def key(self, number: int, check: bool) -> bytes:
        """Return a record's key."""
        shard, offset = self._locate(number)
        return shard.store.records.key(offset, check)

    def find(self, key: bytes) -> int | None:
        """Return the number of the first record with a key."""
        for shard, start, place in zip(self.shards, self.starts, self._places, strict=False):
            if (number := shard.store.find(key)) is not None and 0 <= number - place.at < place.records:
                return start + number - place.at
        return None

    def one(self, number: int, names: Collection[str], check: bool) -> dict[str, Any]:
        """Return the named fields of a record, in the order of the names."""
        shard, offset = self._locate(number)
        cursor = Cursor(shard.store.records.payloads([offset], check)[0])
        try:
            sample = shard.decoder(cursor.uv()).one(cursor, names)
        except MalformedError as error:
            raise corrupt(shard.store.path, offset, error) from None
        return {name: sample[name] for name in names}

    def many(self, numbers: Array, names: Collection[str], check: bool) -> dict[str, Column]:
        """Return the named fields of many records, in the order of the names."""
        if not len(numbers):
            fields = {field.name: field for field in self.schema}
            return {name: empty_column(fields[name]) for name in names}
        try:
            columns = self._many(numbers, names, check)
        except MalformedError:
            for number in numbers.tolist():
                self.one(number, names, check)  # This raises the error again, with the record's place.
            raise
        return {name: columns[name] for name in names}

    def _many(self, numbers: Array, names: Collection[str], check: bool) -> dict[str, Column]:
        payloads, places, order = self._gather(numbers, check)
        cursors = Cursors(payloads)
        encodings = cursors.uv()
        rows_of: dict[Decoder, list[Array]] = defaultdict(list)
        for rows in groups(encodings, places):
            rows_of[self.shards[places[rows[0]]].decoder(int(encodings[rows[0]]))].append(rows)
        if len(rows_of) == 1:
            (decoder,) = rows_of
            return decoder.many(cursors.rest if order is None else cursors.rest.pick(np.argsort(order)), names)

        decoded = [np.concatenate(rows) for rows in rows_of.values()]
        parts = [decoder.many(cursors.rest.pick(rows), names) for decoder, rows in zip(rows_of, decoded, strict=True)]
        wanted_at = decoded if order is None else [order[rows] for rows in decoded]
        return {name: merge([part[name] for part in parts], wanted_at) for name in names}

    def _gather(self, numbers: Array, check: bool) -> tuple[Spans, Array, Array | None]:
        """Return the payloads shard after shard, the shard of each, and its place among the numbers if that differs."""
        if len(self.shards) == 1:
            store, local = self.shards[0].store, numbers + self._shifts[0]
            return store.records.gather(store.offsets(local), check), np.zeros(len(numbers), np.int64), None
        places = self._starts.searchsorted(numbers, side="right") - 1
        local = numbers + self._shifts[places]
        by_shard = list(groups(places))
        payloads: list[memoryview] = []
        for rows in by_shard:
            store = self.shards[places[rows[0]]].store
            offsets = store.offsets(local[rows]).tolist() if len(rows) > 8 else map(store.offset, local[rows].tolist())
            payloads += store.records.payloads(offsets, check)
        order = np.concatenate(by_shard)
        return Spans.join(payloads), places[order], order


def _find_places(path: str, shards: Sequence[Shard], snapshot: Sequence[Extent]) -> list[tuple[Shard, Place]]:
    """Return where the records of each extent are: in the store with its id, or where an edit has put them."""
    by_id: dict[str, deque[tuple[Shard, Place]]] = defaultdict(deque)
    for shard in shards:
        for place in Place(shard.store.id, 0, shard.store.count), *shard.lineage.places():
            by_id[place.id].append((shard, place))
    found = []
    for extent in snapshot:
        if not by_id[extent["id"]]:
            raise SnapshotError(f"{path!r} has no shard with the id {extent['id']!r}; it was removed or replaced")
        shard, place = by_id[extent["id"]].popleft()
        if place.records < extent["records"]:
            cause = f"has {place.records} records, and the snapshot has {extent['records']} of them"
            if place.id != shard.store.id:
                cause = f"lacks record {place.records} of the snapshot's store {place.id!r}: an edit has deleted it"
            raise SnapshotError(f"{shard.store.path!r} {cause}")
        found.append((shard, place._replace(records=extent["records"])))
    return found
