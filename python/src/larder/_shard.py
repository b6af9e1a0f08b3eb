"""One store of a dataset: its schema, metadata and encodings."""

import re
from collections.abc import Callable
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

from larder._binfile import Store
from larder._codecs import parse_definition
from larder._errors import MalformedError, SchemaError, corrupt
from larder._ledger import Lineage, Origin, Place, parse_lineage, parse_previous
from larder._payload import Decoder
from larder._schema import Schema, parse_metadata, parse_schema

_T = TypeVar("_T")

# Shards that share an encoding share its decoder, so that their records are decoded together.
_decoders: WeakValueDictionary[tuple[Schema, bytes], Decoder] = WeakValueDictionary()


class Shard:
    """A snapshot of a store, and what its reserved records say."""

    def __init__(self, store: Store, earlier: "Shard | None" = None) -> None:
        self.store = store
        self.schema: Schema = ()
        self.metadata: dict[str, str] = {}
        self.lineage = Lineage()
        self.previous: Place | None = None
        """The shard that the same writer closed before it made this one."""
        self._encodings: dict[int, int] = {}
        self._decoders: dict[int, Decoder] = {}
        if earlier and store.continues(earlier.store):
            self._decoders = earlier._decoders
            if store.reserved == earlier.store.reserved:
                self.schema, self.metadata, self._encodings = earlier.schema, earlier.metadata, earlier._encodings
                self.lineage, self.previous = earlier.lineage, earlier.previous
                self._require_schema()
                return

        metadata: dict[int, int] = {}
        for offset in store.reserved:
            key = store.records.key(offset, check=True)
            if key == b"!larder/schema":
                self.schema = self._parse(offset, parse_schema)
            elif key == b"!larder/lineage":
                self.lineage = self._parse(offset, partial(parse_lineage, store.id))
            elif key == b"!larder/previous":
                self.previous = self._parse(offset, parse_previous)
            elif found := re.fullmatch(rb"!larder/(encoding|metadata)/(\d{6,18})", key):
                (self._encodings if found[1] == b"encoding" else metadata)[int(found[2])] = offset
        for _, offset in sorted(metadata.items()):
            self.metadata |= self._parse(offset, parse_metadata)
        self._require_schema()

    def _require_schema(self) -> None:
        if self.store.count and not self.schema:
            raise SchemaError(f"{self.store.path!r} holds keys and values with no schema, so it is not a dataset")

    def _parse(self, offset: int, parse: Callable[[bytes], _T]) -> _T:
        try:
            return parse(bytes(self.store.records.payloads([offset], check=True)[0]))
        except MalformedError as error:
            raise corrupt(self.store.path, offset, error) from None

    def refreshed(self) -> "Shard":
        """Return a snapshot of what is at the path now, which is this one if nothing has changed."""
        store = self.store.refreshed()
        return self if store is self.store else Shard(store, self)

    def origins(self) -> list[Origin]:
        """Return where the records were first appended, which for most shards is here."""
        return [*self.lineage.origins, Origin(self.store.id, [range(self.lineage.count(), self.store.count)])]

    def decoder(self, encoding: int) -> Decoder:
        """Return the decoder for the payloads that name an encoding."""
        if decoder := self._decoders.get(encoding):
            return decoder
        if encoding == 0:
            decoder = self._shared_decoder(bytes(len(self.schema)))
        elif encoding in self._encodings:
            decoder = self._parse(self._encodings[encoding], self._shared_decoder)
        else:
            raise MalformedError(f"the store lacks the record's encoding, number {encoding}")
        self._decoders[encoding] = decoder
        return decoder

    def _shared_decoder(self, definition: bytes) -> Decoder:
        decoder = _decoders.get((self.schema, definition))
        if decoder is None:
            decoder = Decoder(self.schema, parse_definition(self.schema, definition))
            _decoders[self.schema, definition] = decoder
        return decoder
