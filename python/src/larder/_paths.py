"""Tells which files a path stands for, and refuses the stores that this package cannot read."""

import os
import re
import shlex
from collections.abc import Sequence

from larder._errors import BackendError, SchemaError
from larder._ledger import output_token

_BINFILE = "BinFile"
_PASSED_OVER = re.compile(r"^\.|\.(index|lock|tmp[^.]*|torn-[^.]*)\Z")
_ALWAYS_A_SHARD = re.compile(r"\.bin\Z|^shard\.dat\Z|.-\d{6,}\.(csv|bolt|badger|lmdb)\Z")
_NAMED_AS_A_STORE = re.compile(r"\.(csv|bolt|badger|lmdb)\Z")
_STEM = re.compile(r"(?s)(.+)-([0-9]{6,10})(?:\.mixed)?")
_CSV_HEADER = re.compile(rb'(\xef\xbb\xbf)?\s*"?larder key"?,"?larder value"?,')


def absolute(path: str | os.PathLike[str]) -> str:
    """Return a local path that holds in any working directory."""
    path = os.fsdecode(path)
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", path):
        command = f"larder sync {_quoted(path)} FOLDER"
        raise BackendError(f"{path!r} is remote, and Python reads local files; mirror it with: {command}")
    if not path:
        raise FileNotFoundError("the dataset's path is empty")
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def is_folder(path: str) -> bool:
    """Report whether a path is a folder of shards, and not one store."""
    return os.path.isdir(path) and not _backend(path)


def list_shards(folder: str, names: Sequence[str]) -> list[str]:
    """Return the paths of those of a folder's entries that are shards, in order."""
    entries = (os.path.join(folder, name) for name in sorted(names, key=os.fsencode))
    return [entry for entry in entries if _is_shard(entry)]


def _is_shard(path: str) -> bool:
    name = os.path.basename(path)
    if _PASSED_OVER.search(name):
        return False
    if _ALWAYS_A_SHARD.search(name) and not os.path.isdir(path):
        return True
    try:
        os.stat(path)  # It may be a link to nothing.
        return _backend(path) is not None
    except OSError:
        return bool(_NAMED_AS_A_STORE.search(name))  # Opening it will tell why it cannot be read.


def finished_shards(paths: Sequence[str]) -> set[str]:
    """Return the shards that an edit made, and those that their writer has rolled past."""
    stems = {path: path.rpartition(".e")[0] for path in paths if output_token(os.path.basename(path))}
    outputs = set(stems)
    stems |= {path: path.removesuffix(".bin") for path in paths if path not in outputs}
    numbered = {path: (found[1], int(found[2])) for path, stem in stems.items() if (found := _STEM.fullmatch(stem))}
    listed = set(numbered.values())
    return outputs | {path for path, (writer, serial) in numbered.items() if (writer, serial + 1) in listed}


def require_binfile(path: str) -> None:
    """Raise an error if the path is a store of another backend, or no regular file."""
    backend = _backend(path)
    if backend not in (None, _BINFILE):
        command = f"larder import {_quoted(path)} NEW.bin"
        raise BackendError(f"{path!r} is a store of {backend}, and Python reads BinFile; convert it with: {command}")
    if not os.path.isfile(path):
        os.stat(path)
        raise SchemaError(f"{path!r} is not a regular file, so it is not a Larder store")


def _backend(path: str) -> str | None:
    """Return the backend that a path's content is a store of."""
    if os.path.isdir(path):
        markers = {"data.mdb": "LMDB", "KEYREGISTRY": "Badger"}
        return next((name for marker, name in markers.items() if os.path.exists(os.path.join(path, marker))), None)
    if not os.path.isfile(path):
        return None
    with open(path, "rb", buffering=0) as file:
        start = file.read(64)
    if re.match(rb"sg[\0\1]{2}", start):
        return _BINFILE
    if _CSV_HEADER.match(start):
        return "CSV"
    return {0xED0CDAED: "bbolt", 0xBEEFC0DE: "LMDB"}.get(int.from_bytes(start[16:20], "little"))


def _quoted(path: str) -> str:
    """Return a path as one word of a command that is safe to show."""
    return shlex.quote(path) if path.isprintable() else "PATH"
