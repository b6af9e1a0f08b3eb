"""Finds the `larder` command."""

import functools
import importlib.metadata
import os
import shutil
from pathlib import Path

from larder._errors import EngineError

_NAME = "larder.exe" if os.name == "nt" else "larder"

HOW_TO_INSTALL = (
    "install Larder's wheel for this platform, or install the package again where Go is present, "
    "or put the command on PATH with: go install github.com/larderdb/larder/cmd/larder@latest"
)


class NoEngineError(EngineError):
    """There is no command to run, or the user wants none."""


def chosen() -> str:
    """Return what the user has set: a command, "off", or nothing."""
    return os.environ.get("LARDER_ENGINE", "")


def find() -> str:
    """Return the command that LARDER_ENGINE names, or else the package's own, or else the one on PATH."""
    if chosen() == "off":
        raise NoEngineError("this needs Larder's engine, and LARDER_ENGINE is off; unset it, and " + HOW_TO_INSTALL)
    if command := chosen() or _installed() or shutil.which(_NAME):
        return command
    raise NoEngineError("this needs Larder's engine, the `larder` command, and there is none; " + HOW_TO_INSTALL)


@functools.cache
def _installed() -> str | None:
    """Return the command that came with the package. Its folder is not on PATH unless the environment is active."""
    site = Path(__file__).parents[2]
    places = [site / "bin" / _NAME]  # Where `pip install --target` puts it.
    for distribution in importlib.metadata.distributions(name="larder", path=[str(site)]):
        places += [site / file for file in distribution.files or () if file.name == _NAME]
    return next((str(place) for place in places if place.is_file()), None)
