"""How a dataset shows in a notebook: its schema and its first records. All that they hold stays text."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from larder._readable import Readable

_RECORDS, _FIELDS, _ELEMENTS, _CHARACTERS = 5, 40, 6, 120

# Jupyter would typeset text between dollar signs as mathematics.
_TABLE = '<table class="tex2jax_ignore mathjax_ignore">'


def html_of(dataset: "Readable") -> str:
    """Return a table with a column for each field, headed by its type."""
    fields = list(dataset.schema.values())
    shown = fields[:_FIELDS]
    classes = _class_names(dataset.metadata)
    records = dataset.select(*(field.name for field in shown)) if shown else dataset
    rows = [
        _row("th", ["", "key", *(field.name for field in shown)]),
        _row("td", ["", "", *(f"{field.dtype}{list(field.shape) or ''}" for field in shown)]),
    ]
    for number in range(min(len(records), _RECORDS)):
        record = records[number]
        cells = (_brief(record[field.name], classes.get(field.name)) for field in shown)
        rows.append(_row("td", [str(number), records.key(number) or "", *cells]))
    size = f"{len(dataset):,} records of {len(fields)} fields"
    title = f"<b>larder.{type(dataset).__name__}</b> <code>{_text(dataset._path)}</code>: {size}"
    return f"<div><p>{title}</p>{_TABLE}<thead>{''.join(rows[:2])}</thead>{''.join(rows[2:])}</table></div>"


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align: left">{_text(cell)}</{tag}>' for cell in cells) + "</tr>"


def _text(text: str) -> str:
    short = text if len(text) <= _CHARACTERS else text[:_CHARACTERS] + "…"
    return escape(short.encode(errors="backslashreplace").decode())


def _class_names(metadata: Mapping[str, str]) -> dict[str, Any]:
    """Return the lists of class names that the metadata has, by field."""
    names = {}
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        for field, feature in json.loads(metadata["huggingface"])["info"]["features"].items():
            names[field] = feature.get("names") if isinstance(feature, dict) else None
    with suppress(ValueError, LookupError):
        names["label"] = json.loads(metadata["classes"])
    return names


def _brief(value: Any, classes: Any) -> str:
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    if isinstance(value, str):
        return value
    array = np.asarray(value)
    if array.ndim == 0:
        named = array.dtype.kind in "iu" and isinstance(classes, list) and 0 <= array < len(classes)
        return f"{classes[int(array)]} ({array})" if named else str(array)
    if array.ndim > 1:
        return f"{array.dtype.name}{list(array.shape)}"
    words = [_brief(each, classes) for each in array[:_ELEMENTS]]
    return "[" + ", ".join(words + [f"… {len(array):,} in all"] * (len(array) > _ELEMENTS)) + "]"
