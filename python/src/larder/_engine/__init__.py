"""The engine: the `larder` command, as a child process that does the package's work in Go.

Package cmd/larder/internal/engine is the other half, and describes the protocol.
"""

from larder._engine.command import HOW_TO_INSTALL
from larder._engine.handle import Handle, Pending, Request, call, create, file_path, located
from larder._engine.process import available
from larder._engine.reply import Reply
from larder._engine.values import columns, sample

__all__ = [
    "HOW_TO_INSTALL",
    "Handle",
    "Pending",
    "Reply",
    "Request",
    "available",
    "call",
    "columns",
    "create",
    "file_path",
    "located",
    "sample",
]
