"""The public API keeps its promises: testdata/api-python.txt has a line for each, and only gains lines.

After adding to the API, record the additions with `python tests/test_api.py`.
"""

import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import larder

BASELINE = Path(__file__).parents[2] / "testdata" / "api-python.txt"
PROTOCOLS = {
    *("__len__", "__getitem__", "__getitems__", "__iter__", "__next__", "__contains__"),
    *("__enter__", "__exit__", "__arrow_c_stream__", "_repr_html_"),
}
# A module of an optional extra is public through its name alone.
EXTRAS = {"spark"}


def parameters(name: str, function: Any) -> Iterator[str]:
    """Give what a caller relies on: each parameter's name and place, and which ones must be given."""
    given = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for place, each in enumerate(given):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{name} takes {'*' if each.kind == each.VAR_POSITIONAL else '**'}"
            continue
        if each.kind != each.KEYWORD_ONLY:
            yield f"{name} takes {each.name} at {place}"
        if each.kind != each.POSITIONAL_ONLY:
            yield f"{name} takes {each.name}="
    needed = [each.name for each in given if each.default is each.empty and not str(each).startswith("*")]
    yield f"{name} needs only ({', '.join(needed)})"


def members(name: str, cls: type) -> Iterator[str]:
    for base in cls.__mro__[1:]:
        if base.__module__ == "builtins" or getattr(larder, base.__name__, None) is base:
            yield f"{name} is a {base.__name__}"
    ours = [base for base in cls.__mro__ if base.__module__.startswith("larder")]
    for member in {member for base in ours for member in (*vars(base), *inspect.get_annotations(base))}:
        if member in PROTOCOLS or not member.startswith("_"):
            yield f"{name}.{member}"
            if inspect.isfunction(value := getattr(cls, member, None)) and member not in PROTOCOLS:
                yield from parameters(f"{name}.{member}", value)


def features() -> set[str]:
    names = [each.name for each in pkgutil.iter_modules(larder.__path__) if not each.name.startswith("_")]
    found = {f"larder.{name}" for name in names}
    for module in [larder, *(importlib.import_module(f"larder.{name}") for name in names if name not in EXTRAS)]:
        for short in module.__all__:
            name, value = f"{module.__name__}.{short}", getattr(module, short)
            found.add(name)
            if inspect.isclass(value):
                found.update(members(name, value))
            elif inspect.isfunction(value):
                found.update(parameters(name, value))
    return found


def promised() -> set[str]:
    return set(BASELINE.read_text().splitlines())


def test_the_api_keeps_its_promises() -> None:
    assert sorted(promised() - features()) == []


def test_the_api_is_recorded() -> None:
    assert sorted(features() - promised()) == [], "run python tests/test_api.py"


if __name__ == "__main__":
    BASELINE.write_text("".join(f"{line}\n" for line in sorted(promised() | features())))
