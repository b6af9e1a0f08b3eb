import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import pytest
from peer import ROOT, Peer


def missing(reason: str) -> NoReturn:
    """Skip a test for want of something, unless everything is meant to be here."""
    if os.environ.get("LARDER_REQUIRE_ALL"):
        pytest.fail(f"{reason}, and LARDER_REQUIRE_ALL is set")
    pytest.skip(reason)


@pytest.fixture(scope="session")
def go(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Peer]:
    if not shutil.which("go"):
        missing("Go is not installed, and it writes this test's stores")
    programs = tmp_path_factory.mktemp("go")
    command = ["go", "build", "-ldflags=-s -w", "-o", f"{programs}{os.sep}", "./internal/test/pypeer", "./cmd/larder"]
    subprocess.run(command, cwd=ROOT, check=True)
    peer = Peer(programs)
    with peer.process:
        yield peer
    shutil.rmtree(programs)


@pytest.fixture(scope="session")
def testdata() -> Path:
    """The folder of real data that LARDER_TESTDATA names."""
    folder = Path(os.environ.get("LARDER_TESTDATA") or "")
    if not (folder / "selfplay").is_dir():
        missing("LARDER_TESTDATA does not name the folder of real games")
    return folder
