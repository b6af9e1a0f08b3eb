"""Puts the `larder` command into a wheel, as a script that pip installs on PATH.

With LARDER_WHEEL set, as build.py does, the wheel is for that platform and must have the command. Otherwise it is for
this machine, and is plain Python unless Go and the rest of the repository are here.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

REPOSITORY = Path(__file__).resolve().parents[2]


class CommandHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        platform = os.environ.get("LARDER_WHEEL")
        try:
            command = compile_command(Path(self._scratch.name), portable=bool(platform))
        except (OSError, subprocess.CalledProcessError) as error:
            if platform:
                raise
            print(f"larder is built without its engine, and will look for one on PATH: {error}", file=sys.stderr)
            return
        build_data["shared_scripts"] = {str(command): command.name}
        build_data["pure_python"] = False
        build_data.update({"tag": f"py3-none-{platform}"} if platform else {"infer_tag": True})

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def compile_command(folder: Path, *, portable: bool) -> Path:
    """Build the command. One for this machine alone has the LMDB backend if its C library is installed."""
    if not (REPOSITORY / "cmd" / "larder").is_dir():
        raise FileNotFoundError("the command's source is not beside the package's")
    command = ["go", "build", "-trimpath", "-ldflags=-s -w", "-o", f"{folder}{os.sep}"]
    if not portable and "-tags" not in os.environ.get("GOFLAGS", "") and _has_lmdb():
        command.append("-tags=lmdb")
    subprocess.run([*command, "./cmd/larder"], cwd=REPOSITORY, check=True)
    return next(folder.iterdir())


def _has_lmdb() -> bool:
    return bool(shutil.which("pkg-config")) and subprocess.call(["pkg-config", "--exists", "lmdb"]) == 0
